/* The fast paths of the fold counted_sum; ../shortcuts.h says what each is. */
#ifndef GRED_CPU_FAST_COUNTED_SUM_H
#define GRED_CPU_FAST_COUNTED_SUM_H

#include "kernels/cpu/simd/fold_tree.h"
#include "kernels/cpu/simd/walking.h"

#define SOURCES (WORD_BITS == 32 ? FLOAT_SOURCES : 0)
#define FAST_EIGHT counted_sum_of_eight
#define FAST_CHOSEN counted_sum_of_chosen
#define FAST_BLOCK counted_sum_of_block
#define FAST_CHOSEN_BLOCK counted_sum_of_chosen_block

GRED_INLINE real sum_of_eight(const real x[8])
{
    return ((x[0] + x[1]) + (x[2] + x[3])) + ((x[4] + x[5]) + (x[6] + x[7]));
}

GRED_INLINE bool counted_sum_of_chosen(params p, const real x[8], const mask chosen[8], uword index,
                                       unsigned_integer step, state *s)
{
    word count = splat_word(0);
    real addends[8];

    if (p->omit_nan)
        return false;
    UNROLL
    for (int i = 0; i < 8; i++) {
        addends[i] = pick(chosen[i], x[i], splat(-0.0));
        count -= chosen[i];
    }
    *s = state_of_2(sum_of_eight(addends), real_of(count));
    return true;
}

/* Unless NaN is omitted, every element counts. */
GRED_INLINE bool counted_sum_of_eight(params p, enum cpu_source source, const real x[8],
                                      uword index, unsigned_integer step, state *s)
{
    static const struct gred_params keeping_nan;
    mask are_numbers[8];

    *s = state_of_2(sum_of_eight(x), real_of(splat_word(8)));
    if (!p->omit_nan)
        return true;
    UNROLL
    for (int i = 0; i < 8; i++)
        are_numbers[i] = ~is_nan(x[i]);
    return counted_sum_of_chosen(&keeping_nan, x, are_numbers, index, step, s);
}

/* How many of the low 16 bits are set. */
GRED_INLINE word count_bits(word bits)
{
    bits -= bits >> 1 & 0x5555;
    bits = (bits & 0x3333) + (bits >> 2 & 0x3333);
    bits = (bits + (bits >> 4)) & 0x0f0f;
    return LANES > 8 ? (bits + (bits >> 8)) & 0x1f : bits;
}

/* A row's count is at most LANES, so those of several rows are added in the bytes of one word. */
GRED_INLINE bool counted_sum_of_block(params p, real x[LANES], state *s)
{
    enum { BYTES = WORD_BITS / 8, VECTORS = (LANES + BYTES - 1) / BYTES };
    word omitted = splat_word(0);

    if (p->omit_nan) {
        word packed[VECTORS] = {0};

        UNROLL
        for (int i = 0; i < LANES; i++) {
            packed[i / BYTES] += is_nan(x[i]) & (integer)1 << 8 * (i % BYTES);
            x[i] = pick(is_nan(x[i]), splat(-0.0), x[i]);
        }
        UNROLL
        for (int v = 0; v < VECTORS; v++) {
            UNROLL
            for (int level = 0; level < __builtin_ctz(LANES); level++)
                packed[v] =
                    bits_of(
                        evens(real_of(packed[v]), real_of(packed[v]), 1 << level < BLOCK_LANES)) +
                    bits_of(odds(real_of(packed[v]), real_of(packed[v]), 1 << level < BLOCK_LANES));
            omitted |= packed[v] & (lane_numbers() / BYTES == v);
        }
        omitted = omitted >> lane_numbers() % BYTES * 8 & 0xff;
    }
    *s = state_of_2(sums_of_lanes(x), real_of(LANES - omitted));
    return true;
}

GRED_INLINE bool counted_sum_of_chosen_block(params p, real x[LANES], const integer bits[LANES],
                                             uword index, unsigned_integer step, state *s)
{
    if (p->omit_nan)
        return false;
    if (!any_lane(bits_of(load(bits)) != ALL_LANE_BITS))
        return counted_sum_of_block(p, x, s);
    UNROLL
    for (int i = 0; i < LANES; i++)
        x[i] = pick(lanes_of_bits(bits[i]), x[i], splat(-0.0));
    *s = state_of_2(sums_of_lanes(x), real_of(count_bits(bits_of(load(bits)))));
    return true;
}

#endif
