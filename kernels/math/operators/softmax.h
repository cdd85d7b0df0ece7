/* The softmax family: four row operators, as row_operator.h describes them. */
#ifndef GRED_MATH_SOFTMAX_H
#define GRED_MATH_SOFTMAX_H

#include "kernels/math/operators/sums.h"
#include "kernels/math/row_operator.h"

/* See row_temperature(). */
GRED_INLINE mask has_temperature(params p)
{
    return everywhere(p->temperature > 0);
}

/* `usual`, unless the maximum is infinite: then NaN, or `if_masked` for a row of only -inf. */
GRED_INLINE real unless_infinite(params p, state row, real usual, real if_masked)
{
    mask masked = (row.field[EXP_MAX] == -infinity()) & (row.field[EXP_REST] >= splat(0));

    return pick(
        magnitude(row.field[EXP_MAX]) < infinity(), usual,
        pick(masked & everywhere(p->masked_zero) & has_temperature(p), if_masked, not_a_number()));
}

/* `usual`, even beside a NaN. But a row with nothing chosen follows the option `masked`. */
GRED_INLINE real unless_nothing_chosen(params p, state row, real usual)
{
    mask has_elements = row.field[EXP_REST] + row.field[EXP_ONES] != splat(0);

    return pick((has_elements | everywhere(p->masked_zero)) & has_temperature(p), usual,
                not_a_number());
}

GRED_INLINE state row_of_no_group(void)
{
    return state_of_2(splat(0), splat(1));
}

/* ---- softmax = exp(x - maximum) * (exp(maximum - the row's maximum) / D) ---- */

GRED_INLINE real softmax_term(params p, real x, real y, real maximum)
{
    return exp_bounded(exponent_against(p, x, maximum));
}

GRED_INLINE state softmax_chunk_state(real maximum, state terms)
{
    return state_of_3(maximum, terms.field[0], splat(0));
}

GRED_INLINE factors softmax_factors(params p, state row, real maximum)
{
    real shrink = exp_bounded(exponent_against(p, maximum, row.field[EXP_MAX]));
    real factor = shrink * (splat(1) / row.field[EXP_REST]);

    return factors_of(unless_infinite(p, row, factor, splat(0)), splat(0));
}

GRED_INLINE real softmax_output(params p, real x, real y, real term, factors f)
{
    return term * f.first;
}

GRED_INLINE real softmax_left_out(params p, state row)
{
    return unless_nothing_chosen(p, row, splat(0));
}

/* ---- log-softmax = (x - the row's maximum) - ln D ---- */

GRED_INLINE real log_softmax_term(params p, real x, real y, real maximum)
{
    return softmax_term(p, x, y, maximum);
}

GRED_INLINE state log_softmax_chunk_state(real maximum, state terms)
{
    return state_of_3(maximum, terms.field[0], terms.field[1]);
}

GRED_INLINE factors log_softmax_factors(params p, state row, real maximum)
{
    return factors_of(row.field[EXP_MAX], unless_infinite(p, row, exp_sum_log(row), infinity()));
}

GRED_INLINE real log_softmax_output(params p, real x, real y, real term, factors f)
{
    return exponent_against(p, x, f.first) - f.second;
}

GRED_INLINE real log_softmax_left_out(params p, state row)
{
    return unless_nothing_chosen(p, row, -infinity());
}

/* ---- softmax-backward = y * (dy - sum(dy * y)) ---- */

GRED_INLINE real softmax_backward_term(params p, real y, real dy, real maximum)
{
    return dy * y;
}

GRED_INLINE factors softmax_backward_factors(params p, state row, real maximum)
{
    return factors_of(row.field[0], splat(0));
}

GRED_INLINE real softmax_backward_output(params p, real y, real dy, real term, factors f)
{
    return y * (dy - f.first);
}

/* ---- log-softmax-backward = dy - exp(y) * sum(dy) ---- */

GRED_INLINE real log_softmax_backward_term(params p, real y, real dy, real maximum)
{
    return dy;
}

GRED_INLINE factors log_softmax_backward_factors(params p, state row, real maximum)
{
    return factors_of(-row.field[0], splat(0));
}

GRED_INLINE real log_softmax_backward_output(params p, real y, real dy, real term, factors f)
{
    return fused(exp_any(y), f.first, dy);
}

#endif
