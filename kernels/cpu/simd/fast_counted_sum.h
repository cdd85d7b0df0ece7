/* The fast paths of the fold counted_sum; shortcuts.h says what each is. */
#ifndef GRED_CPU_FAST_COUNTED_SUM_H
#define GRED_CPU_FAST_COUNTED_SUM_H

#include "kernels/cpu/simd/fold_tree.h"
#include "kernels/cpu/simd/walking.h"

#define SOURCES (WORD_BITS == 32 ? FLOAT_SOURCES : 0)
#define FAST_EIGHT counted_sum_of_eight
#define FAST_CHOSEN counted_sum_of_chosen
#define FAST_BLOCK counted_sum_of_block
#define FAST_CHOSEN_BLOCK counted_sum_of_chosen_block

/* Unless NaN is omitted, every element counts. */
GRED_INLINE bool counted_sum_of_eight(params p, enum cpu_source source, const real x[8],
                                      uword index, unsigned_integer step, state *s)
{
    if (p->omit_nan)
        return false;
    *s = state_of_2(((x[0] + x[1]) + (x[2] + x[3])) + ((x[4] + x[5]) + (x[6] + x[7])),
                    real_of(splat_word(8)));
    return true;
}

GRED_INLINE bool counted_sum_of_chosen(params p, const real x[8], const mask chosen[8], uword index,
                                       unsigned_integer step, state *s)
{
    word count = splat_word(0);
    real addends[8];

    UNROLL
    for (int i = 0; i < 8; i++) {
        addends[i] = pick(chosen[i], x[i], splat(-0.0));
        count -= chosen[i];
    }
    if (!counted_sum_of_eight(p, CPU_WORDS, addends, index, step, s))
        return false;
    s->field[COUNTED_LOW] = real_of(count);
    return true;
}

GRED_INLINE bool counted_sum_of_block(params p, real x[LANES], state *s)
{
    if (p->omit_nan)
        return false;
    *s = state_of_2(sums_of_lanes(x), real_of(splat_word(LANES)));
    return true;
}

/* How many of the low 16 bits are set. */
GRED_INLINE word count_bits(word bits)
{
    bits -= bits >> 1 & 0x5555;
    bits = (bits & 0x3333) + (bits >> 2 & 0x3333);
    bits = (bits + (bits >> 4)) & 0x0f0f;
    return LANES > 8 ? (bits + (bits >> 8)) & 0x1f : bits;
}

GRED_INLINE bool counted_sum_of_chosen_block(params p, real x[LANES], const integer bits[LANES],
                                             uword index, unsigned_integer step, state *s)
{
    if (p->omit_nan || !any_lane(bits_of(load(bits)) != ALL_LANE_BITS))
        return counted_sum_of_block(p, x, s);
    UNROLL
    for (int i = 0; i < LANES; i++)
        x[i] = pick(lanes_of_bits(bits[i]), x[i], splat(-0.0));
    *s = state_of_2(sums_of_lanes(x), real_of(count_bits(bits_of(load(bits)))));
    return true;
}

#endif
