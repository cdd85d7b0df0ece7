/* The fast paths of the fold moments; ../shortcuts.h says what each is. */
#ifndef GRED_CPU_FAST_MOMENTS_H
#define GRED_CPU_FAST_MOMENTS_H

#include "kernels/cpu/simd/fold_tree.h"
#include "kernels/cpu/simd/walking.h"

#define SOURCES FLOAT_SOURCES
#define FAST_EIGHT moments_of_eight
#define FAST_CHOSEN moments_of_chosen
#define FAST_BLOCK moments_of_block
#define FAST_CHOSEN_BLOCK moments_of_chosen_block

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
    /* With merge_all() here, GCC 12 keeps more of the states on the stack. */
    UNROLL
    for (int left = count / 4; left > 0; left /= 2) {
        UNROLL
        for (int i = 0; i < left; i++)
            v[i] = moments_merge(p, v[2 * i], v[2 * i + 1]);
    }
    return v[0];
}

GRED_INLINE bool moments_of_eight(params p, enum cpu_source source, const real x[8], uword index,
                                  unsigned_integer step, state *s)
{
    *s = moments_of_pairs(p, x, 8);
    return true;
}

GRED_INLINE bool moments_of_block(params p, real x[LANES], state *s)
{
    if (LANES < 4)
        return false;
    transpose(x);
    *s = moments_of_pairs(p, x, LANES);
    return true;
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
    return merge_all(p, v, count / 2);
}

GRED_INLINE bool moments_of_chosen(params p, const real x[8], const mask chosen[8], uword index,
                                   unsigned_integer step, state *s)
{
    *s = moments_of_chosen_pairs(p, x, chosen, 8);
    return true;
}

GRED_INLINE bool moments_of_chosen_block(params p, real x[LANES], const integer bits[LANES],
                                         uword index, unsigned_integer step, state *s)
{
    word all_bits = bits_of(load(bits));
    mask chosen[LANES];

    if (!any_lane(all_bits != ALL_LANE_BITS) && moments_of_block(p, x, s))
        return true;
    transpose(x);
    UNROLL
    for (int i = 0; i < LANES; i++)
        chosen[i] = (all_bits & 1 << i) != 0;
    *s = moments_of_chosen_pairs(p, x, chosen, LANES);
    return true;
}

#endif
