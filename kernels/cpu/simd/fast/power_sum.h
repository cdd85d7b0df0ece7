/* The fast paths of the fold power_sum, for p = 2; ../shortcuts.h says what each is. */
#ifndef GRED_CPU_FAST_POWER_SUM_H
#define GRED_CPU_FAST_POWER_SUM_H

#include "kernels/cpu/simd/fast/out_of_range.h"

#define NEUTRAL 0
#define FAST_EIGHT power_sum_of_eight
#define FAST_BLOCK power_sum_of_block

/* Between these, no square underflows in the units of the greatest one. */
#define LEAST_SQUARE 0x1p-400
#define GREATEST_SQUARE 0x1p400

/* Powers of two change no rounding, so the plain sum only has to be put into the state's units. */
GRED_INLINE state sum_powers(params p, const real *x, int count)
{
    real squares[8], largest = splat(0);
    mask is_small = splat_word(0);

    UNROLL
    for (int i = 0; i < count; i++) {
        squares[i] = x[i] * x[i];
        largest = larger(magnitude(x[i]), largest);
        is_small |= (squares[i] < splat(LEAST_SQUARE)) & (x[i] != splat(0));
    }
    UNROLL
    for (int level = 0; level < __builtin_ctz((unsigned)count); level++) {
        UNROLL
        for (int i = 0; i < count / 2 >> level; i++)
            squares[i] = squares[2 * i] + squares[2 * i + 1];
    }
    if (p->p != 2 || any_lane(is_small | ~(squares[0] < splat(GREATEST_SQUARE))))
        return fold_out_of_range(p, x, count, false);

    real exponent = split_normal(largest).exponent * splat(2);

    return pick_state(largest == splat(0), power_sum_identity(),
                      state_of_2(squares[0] * power_of_two(-exponent), exponent));
}

GRED_INLINE bool power_sum_of_eight(params p, enum cpu_source source, const real x[8], uword index,
                                    unsigned_integer step, state *s)
{
    *s = sum_powers(p, x, 8);
    return true;
}

GRED_INLINE bool power_sum_of_block(params p, real x[LANES], state *s)
{
    transpose(x);
    *s = sum_powers(p, x, LANES);
    return true;
}

#endif
