/* How a kernel reads x, with its mask and weights: a tile at a time, or one element outside the
 * tile. */
#include "kernels/gpu/kernel/load_store.hpp"
#include "kernels/gpu/kernel/running_max.hpp"
#include "kernels/gpu/kernel/sides.hpp"

/* Filler is read as a value that changes nothing, if there is one. For -infinity, see chunk.hpp. */
#ifdef ROW
constexpr filling X_FILLING = HAS_EXP_TERMS ? WITH_MINUS_INFINITY : UNFILLED;
#else
constexpr filling X_FILLING = FOLD_TRAITS & GRED_IGNORES_MINUS_ZERO ? WITH_MINUS_ZERO : UNFILLED;
#endif

typedef input<GRED_X, X_TYPE, X_SIZE, (FOLD_TRAITS & GRED_READS_INTEGERS) != 0,
              MASKED ? UNFILLED : X_FILLING>
    bare_x;

/* What the mask leaves out is like filler. Call choose() between load() and any use. */
struct x_input : bare_x {
    static constexpr bool FILLED = MASKED ? X_FILLING == WITH_MINUS_INFINITY : bare_x::FILLED;

    mask_side where;
    weights_side weights;

    METHOD void load(const thread_context &self)
    {
        auto is_data = [&](int e) INLINED { return bare_x::has(e); };

        bare_x::load(self);
        if (MASKED)
            where.load(self, is_data);
        if (WEIGHS)
            weights.load(self, is_data);
    }

    /* This waits for the mask, so all of a kernel's loads should come first. */
    METHOD void choose()
    {
        if (MASKED)
            where.compress();
    }

    METHOD void forget()
    {
        at.forget();
        if (MASKED)
            where.forget();
    }

    METHOD bool has(int e) const
    {
        if (!MASKED)
            return bare_x::has(e);
        return where.chooses(e) && (!mask_side::ALONG || bare_x::has(e));
    }

    METHOD real get(params p, int e) const
    {
        return MASKED && FILLED && !has(e) ? -infinity() : bare_x::get(p, e);
    }

    /* 0 for what is not data. */
    METHOD real weight(int e) const
    {
        real given = OF_WIDTH(decode_)(Y_TYPE, weights.get(weights_side::number_of(e)));

        return (MASKED || weights_side::ALONG) && !has(e) ? 0 : given;
    }
};

/* A tile is too small to carry anything into the last field, which then need not be merged. */
template <class Fold> struct without_carry : Fold {
    enum { fields = Fold::fields - 1 };

    static METHOD state merge(params p, state a, state b)
    {
        return with_field(Fold::merge(p, a, b), fields, 0);
    }
};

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
    } else if constexpr (suits_packed_keys<Fold>()) {
        UNROLL
        for (int w = 0; w < WIDTH; w++)
            rows[w] = X_IS_SIGNED && p->step == GRED_STEP_ABS
                          ? greatest_packed_key<Fold, true>(p, x, w)
                          : greatest_packed_key<Fold, false>(p, x, w);
        fold_threads<Fold, WARPS>(p, self, rows);
    } else if constexpr (Fold::traits & GRED_WEIGHS) {
        fold_rows<Fold, WARPS>(
            p, self, [](int) INLINED { return true; },
            [&](int e) INLINED { return Fold::weigh(p, x.get(p, e), x.weight(e)); }, rows);
    } else {
        auto has = [&](int e) INLINED { return Input::FILLED || x.has(e); };
        auto enter = [&](int e) INLINED { return Fold::enter(p, x.get(p, e), x.index(p, e)); };

        if constexpr (MASKED && Fold::traits & GRED_CARRIES)
            fold_rows<without_carry<Fold>, WARPS>(p, self, has, enter, rows);
        else
            fold_rows<Fold, WARPS>(p, self, has, enter, rows);
    }
}

struct element {
    x_input::element bits;
    int64_t index; /* without the offset */
    bool is_chosen;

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
        is_chosen =
            !MASKED || *GRED_GLOBAL(const uint8_t, self.address_of_row(GRED_WHERE, w) +
                                                       side_offset<GRED_WHERE>(self, position));
    }

    METHOD real value(params p) const
    {
        return x_input::decode(p, bits);
    }
};
