/*
 * Some folds keep an exponent apart, so that nothing overflows. On values of ordinary size, plain
 * arithmetic rounds in the same way. Their fast paths try that first, and come here otherwise.
 */
#ifndef GRED_CPU_FAST_OUT_OF_RANGE_H
#define GRED_CPU_FAST_OUT_OF_RANGE_H

#include "kernels/cpu/simd/fold_tree.h"

static __attribute__((noinline)) void fold_copies(params p, real *x, int count, bool is_block,
                                                  state *s)
{
    state v[8];

    if (is_block)
        transpose(x);
#pragma GCC unroll 2
    for (int i = 0; i < count; i++)
        set_state(&v[i], fold_enter(p, x[i], splat_word(0)));
    for (; count > 1; count /= 2) {
        NO_UNROLL
        for (int i = 0; i < count / 2; i++)
            set_state(&v[i], fold_merge(p, v[2 * i], v[2 * i + 1]));
    }
    set_state(s, v[0]);
}

/* Folds up to eight vectors lane by lane, or a block. The copies let the caller keep registers. */
GRED_INLINE state fold_out_of_range(params p, const real *x, int count, bool is_block)
{
    real copies[8];
    state s, whole = fold_identity();

    UNROLL
    for (int i = 0; i < count; i++)
        copies[i] = x[i];
    fold_copies(p, copies, count, is_block, &s);
    set_state(&whole, s);
    return whole;
}

#endif
