/* Folds on 64-bit integers, which wrap: sums, products, and the counts behind any and all. */
#ifndef GRED_MATH_INTEGERS_H
#define GRED_MATH_INTEGERS_H

#include "kernels/math/state.h"

#if WORD_BITS == 64

GRED_INLINE state integer_state(uword value)
{
    return state_of(real_of((word)value));
}

GRED_INLINE uword integer_in(state s)
{
    return (uword)bits_of(s.field[0]);
}

GRED_INLINE real one_if(mask condition)
{
    return real_of(pick_word(condition, splat_word(1), splat_word(0)));
}

/* ---- int_sum ---- */

GRED_INLINE state int_sum_identity(void)
{
    return state_of(splat(0));
}

GRED_INLINE state int_sum_enter(params p, real x, word index)
{
    return state_of(x);
}

GRED_INLINE state int_sum_merge(params p, state a, state b)
{
    return integer_state(integer_in(a) + integer_in(b));
}

GRED_INLINE result int_sum_finish(params p, state s)
{
    return result_of(s.field[0]);
}

/* ---- int_product ---- */

GRED_INLINE state int_product_identity(void)
{
    return integer_state((uword)splat_word(1));
}

GRED_INLINE state int_product_enter(params p, real x, word index)
{
    mask skipped = (bits_of(x) == 0) & everywhere(p->step == GRED_STEP_SKIP_ZEROS);

    return pick_state(skipped, int_product_identity(), state_of(x));
}

GRED_INLINE state int_product_merge(params p, state a, state b)
{
    return integer_state(integer_in(a) * integer_in(b));
}

GRED_INLINE result int_product_finish(params p, state s)
{
    return result_of(s.field[0]);
}

/* ---- nonzero: counts the values that are not zero, or for `all` those that are ---- */

GRED_INLINE state nonzero_identity(void)
{
    return int_sum_identity();
}

GRED_INLINE state nonzero_enter(params p, real x, word index)
{
    return state_of(one_if((x == splat(0)) ^ everywhere(p->step != GRED_STEP_ALL)));
}

GRED_INLINE state nonzero_merge(params p, state a, state b)
{
    return int_sum_merge(p, a, b);
}

GRED_INLINE result nonzero_finish(params p, state s)
{
    if (p->step == GRED_STEP_PLAIN)
        return result_of(s.field[0]);
    return result_of(one_if((bits_of(s.field[0]) == 0) ^ everywhere(p->step != GRED_STEP_ALL)));
}

#endif
#endif
