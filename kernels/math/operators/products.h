/*
 * prod and prod-nonzero of floats. The exponent is kept apart, so nothing overflows on the way:
 * a zero among finite values gives zero, and a product that fits is found.
 */
#ifndef GRED_MATH_PRODUCTS_H
#define GRED_MATH_PRODUCTS_H

#include "kernels/math/state.h"

#if WORD_BITS == 64

enum { PRODUCT_FRACTION, PRODUCT_EXPONENT };

GRED_INLINE state product_identity(void)
{
    return state_of_2(splat(1), splat(0));
}

GRED_INLINE state product_enter(params p, real x, word index)
{
    mask skipped = (x == splat(0)) & everywhere(p->step == GRED_STEP_SKIP_ZEROS);
    wide_real parts = split(pick(skipped, splat(1), x));

    return state_of_2(parts.fraction, parts.exponent);
}

GRED_INLINE state product_merge(params p, state a, state b)
{
    real fraction = a.field[PRODUCT_FRACTION] * b.field[PRODUCT_FRACTION];
    real exponent = a.field[PRODUCT_EXPONENT] + b.field[PRODUCT_EXPONENT];
    mask carry = (magnitude(fraction) >= splat(2)) & (magnitude(fraction) < infinity());

    return pick_state(carry, state_of_2(fraction * splat(0.5), exponent + splat(1)),
                      state_of_2(fraction, exponent));
}

GRED_INLINE result product_finish(params p, state s)
{
    return result_of(scale(s.field[PRODUCT_FRACTION], s.field[PRODUCT_EXPONENT]));
}

#endif
#endif
