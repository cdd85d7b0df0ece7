/* The states of the fold moments for up to eight vectors, which it is quickest to enter in pairs.
 */
#ifndef GRED_CPU_FAST_MOMENT_PAIRS_H
#define GRED_CPU_FAST_MOMENT_PAIRS_H

#include "kernels/cpu/simd/fold_tree.h"

GRED_INLINE state merge_moments(params p, state *v, int count)
{
    UNROLL
    for (int left = count / 2; left > 0; left /= 2) {
        UNROLL
        for (int i = 0; i < left; i++)
            v[i] = moments_merge(p, v[2 * i], v[2 * i + 1]);
    }
    return v[0];
}

/*
 * The state of a pair is its first element, the difference and the square of that. Merging two
 * elements would also turn a difference of -0 into +0, but merging two pairs hides that: for a -0
 * to survive, the later pair's shift and difference must both be -0, and they need opposite zeros
 * as its pivot.
 */
GRED_INLINE state moments_of_pairs(params p, const real *x, int count)
{
    state v[8];

    UNROLL
    for (int i = 0; i < count / 2; i++) {
        real difference = x[2 * i + 1] - x[2 * i];

        v[i] = state_of_3(x[2 * i], difference, difference * difference);
        v[i].field[MOMENT_COUNT] = splat(2);
    }
    return merge_moments(p, v, count / 2);
}

/* The same where some are left out. A pair may then end up alone, so it adds the +0 itself. */
GRED_INLINE state moments_of_chosen_pairs(params p, const real *x, const mask *chosen, int count)
{
    state v[8];

    UNROLL
    for (int i = 0; i < count / 2; i++) {
        mask first = chosen[2 * i], second = chosen[2 * i + 1];
        real pivot = pick(first, x[2 * i], pick(second, x[2 * i + 1], splat(0)));
        real difference = pick(second, x[2 * i + 1] - pivot, splat(0)) + splat(0);

        v[i] = state_of_3(pivot, difference, difference * difference);
        v[i].field[MOMENT_COUNT] =
            pick(first, splat(1), splat(0)) + pick(second, splat(1), splat(0));
    }
    return merge_moments(p, v, count / 2);
}

#endif
