/* One element of x, for the few kernels that read outside a tile. Needs kernel.hpp's x_input. */
#include "kernels/gpu/kernel/load_store.hpp"

struct element {
    x_input::element bits;
    int64_t index; /* without the offset */

    /* `position` must be data. */
    METHOD void load(const thread_context &self, int w, int64_t position)
    {
#if ADDRESSING == GPU_FLAT
        int64_t offset = position * self.inner.stride[GRED_X];

        index = position * self.inner.weight;
#else
        location at = find_location<GRED_X>(self, position);
        int64_t offset = at.offset;

        index = at.index;
#endif
        bits = *GRED_GLOBAL(const x_input::element, self.address_of_row(GRED_X, w) + offset);
    }

    METHOD real value(params p) const
    {
        return x_input::decode(p, bits);
    }
};
