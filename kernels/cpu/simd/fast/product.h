/* The fast paths of the fold product; ../shortcuts.h says what each is. */
#ifndef GRED_CPU_FAST_PRODUCT_H
#define GRED_CPU_FAST_PRODUCT_H

#include "kernels/cpu/simd/fast/out_of_range.h"

#define SOURCES FLOAT_SOURCES
#define NEUTRAL 1
#define FAST_EIGHT product_of_eight
#define FAST_BLOCK product_of_block

/* A product of four such factors is still a normal number, as is one of four narrower floats. */
#define LEAST_FACTOR 0x1p-250

GRED_INLINE mask has_small_factor(const real *x, int count)
{
    real least = magnitude(x[0]);

    UNROLL
    for (int i = 1; i < count; i++)
        least = smaller(magnitude(x[i]), least);
    return least < splat(LEAST_FACTOR);
}

/* A zero, a NaN or an overflow on the way shows in the product. So does an underflow at the end. */
GRED_INLINE state state_of_product(params p, real product, mask is_doubtful, const real *x,
                                   int count, bool is_block)
{
    mask is_normal = (magnitude(product) > splat(0x1p-1022)) & (magnitude(product) < infinity());

    if (__builtin_expect(any_lane(is_doubtful | ~is_normal), false))
        return fold_out_of_range(p, x, count, is_block);

    wide_real parts = split_normal(product);

    return state_of_2(parts.fraction, parts.exponent);
}

GRED_INLINE bool product_of_eight(params p, enum cpu_source source, const real x[8], uword index,
                                  unsigned_integer step, state *s)
{
    real product = ((x[0] * x[1]) * (x[2] * x[3])) * ((x[4] * x[5]) * (x[6] * x[7]));

    *s = state_of_product(p, product, source == CPU_WORDS ? has_small_factor(x, 8) : splat_word(0),
                          x, 8, false);
    return true;
}

GRED_INLINE bool product_of_block(params p, real x[LANES], state *s)
{
    real v[LANES];

    UNROLL
    for (int i = 0; i < LANES; i++)
        v[i] = x[i];
    UNROLL
    for (int level = 0; level < __builtin_ctz(LANES); level++) {
        UNROLL
        for (int i = 0; i < LANES / 2 >> level; i++)
            v[i] = evens(v[2 * i], v[2 * i + 1], 1 << level < BLOCK_LANES) *
                   odds(v[2 * i], v[2 * i + 1], 1 << level < BLOCK_LANES);
    }
    *s = state_of_product(p, v[0], has_small_factor(x, LANES), x, LANES, true);
    return true;
}

#endif
