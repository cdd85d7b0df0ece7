/* The fast paths of the fold wide_moments; ../shortcuts.h says what each is. */
#ifndef GRED_CPU_FAST_WIDE_MOMENTS_H
#define GRED_CPU_FAST_WIDE_MOMENTS_H

#include "kernels/cpu/simd/fast/moment_pairs.h"
#include "kernels/cpu/simd/fast/out_of_range.h"

/* With two lanes a block would be a lone pair, and for SSE2 these branches crash GCC 12. */
#if LANES >= 4

#define SOURCES (1 << CPU_F32)
#define FAST_EIGHT wide_moments_of_eight
#define FAST_CHOSEN wide_moments_of_chosen
#define FAST_BLOCK wide_moments_of_block
#define FAST_CHOSEN_BLOCK wide_moments_of_chosen_block

/*
 * Values are ordinary if they are 0, or within this factor of 1, as all finite f32 are. Their
 * moments are then multiples of 2^-404, so they are normal numbers even in units of the largest.
 */
#define ORDINARY_RANGE 0x1p150

/* Finds the largest magnitude, passing over NaN. Returns whether the others are all ordinary. */
GRED_INLINE bool are_ordinary(const real *x, int count, bool may_be_tiny, real *largest)
{
    real least = splat(1);

    *largest = splat(0);
    UNROLL
    for (int i = 0; i < count; i++) {
        *largest = larger(magnitude(x[i]), *largest);

        /* The bits just below those of 0 are a NaN. */
        if (may_be_tiny)
            least = smaller(real_of((word)((uword)bits_of(magnitude(x[i])) - 1)), least);
    }
    return !any_lane((least < splat(1 / ORDINARY_RANGE)) | (*largest > splat(ORDINARY_RANGE)));
}

/* From a state of the fold moments to the one that the largest of its values would have led to. */
GRED_INLINE state in_units_of_largest(state s, real largest)
{
    real exponent = split_normal(largest).exponent;

    s.field[MOMENT_EXPONENT] = splat(0);
    s = moments_in_units_of(s, exponent);
    s.field[MOMENT_EXPONENT] = pick(largest == splat(0), splat(-2 * EXPONENT_BIAS), exponent);
    return s;
}

GRED_INLINE bool has_nan(const real *x, int count)
{
    real total = magnitude(x[0]);

    UNROLL
    for (int i = 1; i < count; i++)
        total += magnitude(x[i]);
    return any_lane(is_nan(total));
}

GRED_INLINE state wide_moments_of(params p, const real *x, int count, bool may_be_tiny)
{
    bool leaves_out = has_nan(x, count);
    mask are_numbers[8];
    real largest;

    if (__builtin_expect(
            !are_ordinary(x, count, may_be_tiny, &largest) || (leaves_out && !p->omit_nan), false))
        return fold_out_of_range(p, x, count, false);

    if (!leaves_out)
        return in_units_of_largest(moments_of_pairs(p, x, count), largest);
    UNROLL
    for (int i = 0; i < count; i++)
        are_numbers[i] = ~is_nan(x[i]);
    return in_units_of_largest(moments_of_chosen_pairs(p, x, are_numbers, count), largest);
}

GRED_INLINE bool wide_moments_of_eight(params p, enum cpu_source source, const real x[8],
                                       uword index, unsigned_integer step, state *s)
{
    *s = wide_moments_of(p, x, 8, source == CPU_WORDS);
    return true;
}

GRED_INLINE bool wide_moments_of_block(params p, real x[LANES], state *s)
{
    transpose(x);
    *s = wide_moments_of(p, x, LANES, true);
    return true;
}

/* What is not chosen is omitted, as a NaN would be. So a NaN that is chosen must be omitted too. */
GRED_INLINE bool wide_moments_of_some(params p, const real *x, const mask *chosen, int count,
                                      state *s)
{
    static const struct gred_params omitting = {.omit_nan = true};
    mask keeps_nan = splat_word(0);
    real values[8];

    UNROLL
    for (int i = 0; i < count; i++) {
        keeps_nan |= chosen[i] & is_nan(x[i]);
        values[i] = pick(chosen[i], x[i], not_a_number());
    }
    if (!p->omit_nan && any_lane(keeps_nan))
        return false;
    *s = wide_moments_of(&omitting, values, count, true);
    return true;
}

GRED_INLINE bool wide_moments_of_chosen(params p, const real x[8], const mask chosen[8],
                                        uword index, unsigned_integer step, state *s)
{
    return wide_moments_of_some(p, x, chosen, 8, s);
}

GRED_INLINE bool wide_moments_of_chosen_block(params p, real x[LANES], const integer bits[LANES],
                                              uword index, unsigned_integer step, state *s)
{
    word all_bits = bits_of(load(bits));
    mask chosen[LANES];

    transpose(x);
    UNROLL
    for (int i = 0; i < LANES; i++)
        chosen[i] = (all_bits & 1 << i) != 0;
    return wide_moments_of_some(p, x, chosen, LANES, s);
}

#endif
#endif
