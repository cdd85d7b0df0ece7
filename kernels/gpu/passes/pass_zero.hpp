/* Writes zeros to the padding of a blocked output. Each row is one element of it. */
#include "kernels/gpu/kernel/load_store.hpp"

#if defined(PASS_ZERO)

GRED_INLINE void run(params p, const thread_context &self)
{
    for (int at = 0; self.has_rows && at < self.work->size[GRED_OUT]; at += OUT_SIZE)
        *GRED_GLOBAL(out_packet::element, self.row[GRED_OUT] + at) = 0;
}

#endif
