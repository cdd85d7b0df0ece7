/* The extra field of logprob and entropy; see kernels/math/answers.h. A tile is one chunk of
 * softmax. */
#include "kernels/gpu/kernel/chunk.hpp"
#include "kernels/gpu/kernel/element.hpp"
#include "kernels/math/answers.h"

/* Entropy's terms and gaps go through one tree, so that no term waits in a register for another. */
struct TermsAndGaps : Terms {
    enum { GAPS = Terms::fields, fields };

    static METHOD state with_gaps(state terms, real gaps)
    {
        terms.field[GAPS] = gaps;
        return terms;
    }

    static METHOD state identity()
    {
        return with_gaps(Terms::identity(), sum_identity().field[0]);
    }

    static METHOD state merge(params p, state a, state b)
    {
        return with_gaps(Terms::merge(p, a, b), a.field[GAPS] + b.field[GAPS]);
    }
};

GRED_INLINE void fold_entropy(params p, const thread_context &self, chunk &held,
                              state (&rows)[WIDTH])
{
    held.take_terms(p, self);
    fold_rows<TermsAndGaps, WARPS>(
        p, self, [&](int e) INLINED { return held.has(e); },
        [&](int e) INLINED {
            real term = held.term(p, e);
            real gap = weighted_gap(p, held.x.get(p, e), held.maxima[e % WIDTH], term);

            return TermsAndGaps::with_gaps(Terms::enter(p, term, 0), gap);
        },
        rows);
    UNROLL
    for (int w = 0; w < WIDTH; w++)
        rows[w] = with_extra(OWN(chunk_state)(held.maxima[w], rows[w]),
                             rows[w].field[TermsAndGaps::GAPS]);
}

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
    return found.value(p);
}

GRED_INLINE void fold_with_extras(params p, const thread_context &self, chunk &held,
                                  state (&rows)[WIDTH])
{
    if constexpr ((int)Fold::number == GRED_FOLD_entropy_sum)
        fold_entropy(p, self, held, rows);
    else
        held.fold(p, self, rows);
    if constexpr ((int)Fold::number == GRED_FOLD_target_sum) {
        UNROLL
        for (int w = 0; w < WIDTH; w++)
            if (self.has_rows && !self.lane && !self.warp)
                rows[w] = with_extra(rows[w], element_at_target(p, self, w));
    }
}
