/* Folds the terms of a row operator to states, or to results. A tile is one chunk of its rows. */
#include "kernels/gpu/kernel/chunk.hpp"

#if defined(PASS_FOLD) && defined(ROW)

enum { LAST_FIELD = Fold::fields - 1 };

#if FOLD_TRAITS & GRED_SUMS_SECOND_TERM

/* Both kinds of term go through one tree, so that none waits in a register for another. */
struct BothTerms : Terms {
    enum { SECOND = Terms::fields, fields };

    static METHOD state identity()
    {
        return with_field(Terms::identity(), SECOND, sum_identity().field[0]);
    }

    static METHOD state merge(params p, state a, state b)
    {
        return with_field(Terms::merge(p, a, b), SECOND, a.field[SECOND] + b.field[SECOND]);
    }
};

GRED_INLINE void fold_terms(params p, const thread_context &self, chunk &held, state (&rows)[WIDTH])
{
    held.take_terms(p, self);
    fold_rows<BothTerms, WARPS>(
        p, self, [&](int e) INLINED { return held.has_term(e); },
        [&](int e) INLINED {
            real term = held.chosen_term(p, e);
            real second =
                MEMBER(FOLD, second_term)(p, held.x.get(p, e), held.maxima[e % WIDTH], term);

            return with_field(Terms::enter(p, term, 0), BothTerms::SECOND, second);
        },
        rows);
    UNROLL
    for (int w = 0; w < WIDTH; w++)
        rows[w] = with_field(row_chunk_state(held.maxima[w], rows[w]), LAST_FIELD,
                             rows[w].field[BothTerms::SECOND]);
}

#else

GRED_INLINE void fold_terms(params p, const thread_context &self, chunk &held, state (&rows)[WIDTH])
{
    held.fold(p, self, rows);
}

#endif

/* The element at the target of the thread's row w, or NaN if this tile does not have it. */
GRED_INLINE real element_at_target(params p, const thread_context &self, int w)
{
    typedef bits_of_size<PER_ROW_SIZE>::type target_bits;

    int64_t target = decode_i64(
        PER_ROW_TYPE, *GRED_GLOBAL(const target_bits, self.address_of_row(GRED_PER_ROW, w)));

    if (target < 0 || target >= p->count)
        return not_a_number();

    int64_t position = gred_position_of(self.work, target);
    element found;

    if (position / TILE_POSITIONS != self.chunk + self.tile)
        return not_a_number();
    found.load(self, w, position);
    return found.is_chosen ? target_sum_element(found.value(p)) : infinity();
}

GRED_INLINE void run(params p, const thread_context &self)
{
    chunk held = {};
    state rows[WIDTH];

    held.load_for_terms(self);
    held.x.choose();
    fold_terms(p, self, held, rows);
    if constexpr ((FOLD_TRAITS & GRED_GATHERS_TARGET) != 0) {
        UNROLL
        for (int w = 0; w < WIDTH; w++)
            if (self.has_rows && !self.lane && !self.warp)
                rows[w].field[LAST_FIELD] = element_at_target(p, self, w);
    }
    store_rows<Fold>(p, self, rows);
}

#endif
