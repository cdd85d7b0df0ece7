/* The extra field of logprob and entropy; see kernels/math/answers.h. A tile is one chunk here. */
#include "kernels/gpu/chunk.hpp"
#include "kernels/gpu/element.hpp"
#include "kernels/math/answers.h"

DEFINE_FOLD(Gaps, sum);

GRED_INLINE real element_at_target(params p, const share &mine, int w)
{
    typedef bits_of_size<DY_SIZE>::type target_bits;

    int64_t target =
        decode_i64(DY_TYPE, *GRED_GLOBAL(const target_bits, mine.address_of_row(GRED_DY, w)));

    if (target < 0 || target >= p->count)
        return not_a_number();

    int64_t position = gred_position_of(mine.work, target);
    element found;

    if (position / TILE_POSITIONS != mine.chunk)
        return not_a_number();
    found.load(mine, w, position);
    return found.value(p);
}

/* After held.fold(). */
GRED_INLINE void add_extras(params p, const share &mine, const chunk &held, state (&rows)[WIDTH])
{
    if constexpr ((int)Fold::number == GRED_FOLD_entropy_sum) {
        state gaps[WIDTH];

        fold_rows<Gaps, WARPS>(
            p, mine, [&](int e) { return held.has(e); },
            [&](int e) {
                return state_of(
                    weighted_gap(p, held.x.get(p, e), held.peaks[e % WIDTH], held.term(p, e)));
            },
            gaps);
        UNROLL
        for (int w = 0; w < WIDTH; w++)
            rows[w] = with_extra(rows[w], gaps[w].field[0]);
    }
    if constexpr ((int)Fold::number == GRED_FOLD_target_sum) {
        UNROLL
        for (int w = 0; w < WIDTH; w++)
            if (mine.has_rows && !mine.sharer && !mine.warp)
                rows[w] = with_extra(rows[w], element_at_target(p, mine, w));
    }
}
