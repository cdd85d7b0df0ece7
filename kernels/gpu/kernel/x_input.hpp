/* How a kernel reads x: a tile at a time, or one element outside the tile. */
#include "kernels/gpu/kernel/load_store.hpp"
#include "kernels/gpu/kernel/running_max.hpp"

/* Filler is read as a value that changes nothing, if there is one. For -infinity, see chunk.hpp. */
#ifdef ROW
constexpr filling X_FILLING = HAS_EXP_TERMS ? WITH_MINUS_INFINITY : UNFILLED;
#else
constexpr filling X_FILLING = FOLD_TRAITS & GRED_IGNORES_MINUS_ZERO ? WITH_MINUS_ZERO : UNFILLED;
#endif

typedef input<GRED_X, X_TYPE, X_SIZE, (FOLD_TRAITS & GRED_READS_INTEGERS) != 0, X_FILLING> x_input;

/* Folds each of the thread's rows over the whole tile. */
template <class Fold, class Input>
GRED_INLINE void fold_input(params p, const thread_context &self, const Input &x,
                            state (&rows)[WIDTH])
{
    if constexpr (suits_running_max<Fold>()) {
        UNROLL
        for (int w = 0; w < WIDTH; w++)
            rows[w] = running_max_of(p, x, w);
        fold_threads<Fold, WARPS>(p, self, rows);
    } else {
        fold_rows<Fold, WARPS>(
            p, self, [&](int e) INLINED { return Input::FILLED || x.has(e); },
            [&](int e) INLINED { return Fold::enter(p, x.get(p, e), x.index(p, e)); }, rows);
    }
}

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
