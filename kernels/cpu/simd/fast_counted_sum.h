/* The fast paths of the fold counted_sum; shortcuts.h says what each is. */
#ifndef GRED_CPU_FAST_COUNTED_SUM_H
#define GRED_CPU_FAST_COUNTED_SUM_H

#include "kernels/cpu/simd/fold_tree.h"
#include "kernels/cpu/simd/walking.h"

#define SOURCES (WORD_BITS == 32 ? FLOAT_SOURCES : 0)
#define FAST_EIGHT counted_sum_of_eight
#define FAST_BLOCK counted_sum_of_block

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

GRED_INLINE bool counted_sum_of_block(params p, real x[LANES], state *s)
{
    if (p->omit_nan)
        return false;
    *s = state_of_2(sums_of_lanes(x), real_of(splat_word(LANES)));
    return true;
}

#endif
