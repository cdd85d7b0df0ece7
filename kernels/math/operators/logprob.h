/*
 * logprob: a fold over the chunks of log-softmax. After the fields of exp_sum it keeps the element
 * at the row's target, or NaN if the target lies in another chunk. It keeps +inf for a target that
 * the mask leaves out.
 */
#ifndef GRED_MATH_LOGPROB_H
#define GRED_MATH_LOGPROB_H

#include "kernels/math/operators/softmax.h"

enum { TARGET_ELEMENT = exp_sum_fields };

/* What the state keeps of a chosen target. An element of +inf makes its row NaN anyway. */
GRED_INLINE real target_sum_element(real x)
{
    return pick(x == infinity(), not_a_number(), x);
}

GRED_INLINE state target_sum_identity(void)
{
    return with_field(exp_sum_identity(), TARGET_ELEMENT, not_a_number());
}

GRED_INLINE state target_sum_merge(params p, state a, state b)
{
    return with_field(
        exp_sum_merge(p, a, b), TARGET_ELEMENT,
        pick(is_nan(a.field[TARGET_ELEMENT]), b.field[TARGET_ELEMENT], a.field[TARGET_ELEMENT]));
}

GRED_INLINE result target_sum_finish(params p, state s)
{
    real unused = splat(0), target = s.field[TARGET_ELEMENT];
    real usual = log_softmax_output(p, target, unused, unused, log_softmax_factors(p, s, unused));

    return result_of(pick(target == infinity(), log_softmax_left_out(p, s), usual));
}

#endif
