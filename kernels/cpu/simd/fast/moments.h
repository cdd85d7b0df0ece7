/* The fast paths of the fold moments; ../shortcuts.h says what each is. */
#ifndef GRED_CPU_FAST_MOMENTS_H
#define GRED_CPU_FAST_MOMENTS_H

#include "kernels/cpu/simd/fast/moment_pairs.h"
#include "kernels/cpu/simd/walking.h"

#define SOURCES FLOAT_SOURCES
#define FAST_EIGHT moments_of_eight
#define FAST_CHOSEN moments_of_chosen
#define FAST_BLOCK moments_of_block
#define FAST_CHOSEN_BLOCK moments_of_chosen_block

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
