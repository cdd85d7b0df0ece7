/* The fast paths of the fold split_sum; ../shortcuts.h says what each is. */
#ifndef GRED_CPU_FAST_SPLIT_SUM_H
#define GRED_CPU_FAST_SPLIT_SUM_H

#include "kernels/cpu/simd/fold_tree.h"
#include "kernels/cpu/simd/walking.h"

#define FAST_BLOCK split_sum_of_block

/* Terms are at most 1, and few of a chunk's are 1: most blocks are a plain sum. */
GRED_INLINE bool split_sum_of_block(params p, real x[LANES], state *s)
{
    real greatest = x[0];

    /* A NaN can hide a 1 from larger() only if it stays to the end, and then the test fails too. */
    UNROLL
    for (int i = 1; i < LANES; i++)
        greatest = larger(x[i], greatest);
    if (any_lane(~(greatest < splat(1))))
        return false;
    *s = state_of(sums_of_lanes(x));
    return true;
}

#endif
