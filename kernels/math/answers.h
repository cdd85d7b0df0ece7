/*
 * logprob and entropy: folds over the chunks of log-softmax. Each keeps one number beside the
 * state of exp_sum, which a kernel adds once it has sealed a chunk.
 */
#ifndef GRED_MATH_ANSWERS_H
#define GRED_MATH_ANSWERS_H

#include "kernels/math/row_operators.h"

enum { EXP_EXTRA = exp_sum_fields };

GRED_INLINE state with_extra(state s, real extra)
{
    s.field[EXP_EXTRA] = extra;
    return s;
}

/* ---- target_sum: the extra is the element at the row's target, or NaN if that lies elsewhere ----
 */

GRED_INLINE state target_sum_identity(void)
{
    return with_extra(exp_sum_identity(), not_a_number());
}

GRED_INLINE state target_sum_merge(params p, state a, state b)
{
    return with_extra(exp_sum_merge(p, a, b),
                      pick(is_nan(a.field[EXP_EXTRA]), b.field[EXP_EXTRA], a.field[EXP_EXTRA]));
}

GRED_INLINE result target_sum_finish(params p, state s)
{
    real unused = splat(0);

    return result_of(log_softmax_output(p, s.field[EXP_EXTRA], unused, unused,
                                        log_softmax_factors(p, s, unused)));
}

/*
 * ---- entropy_sum ----
 *
 * With the gaps g = (maximum - x) / T, the entropy is ln D + sum g exp(-g) / D. The extra is that
 * sum. Neither part is ever negative, so nothing cancels.
 */

/* What an element adds to the extra, given its term exp(-g). An infinite gap adds nothing. */
GRED_INLINE real weighted_gap(params p, real x, real maximum, real term)
{
    return pick(term == splat(0), splat(0), (splat(0) - exponent_against(p, x, maximum)) * term);
}

GRED_INLINE state entropy_sum_identity(void)
{
    return with_extra(exp_sum_identity(), splat(0));
}

/* Every gap of the loser grows by the one between the maxima. */
GRED_INLINE state entropy_sum_merge(params p, state a, state b)
{
    mask b_wins = b.field[EXP_MAX] > a.field[EXP_MAX];
    state winner = pick_state(b_wins, b, a), loser = pick_state(b_wins, a, b);
    real exponent = exponent_against(p, loser.field[EXP_MAX], winner.field[EXP_MAX]);
    real shrink = exp_bounded(exponent);
    real gaps =
        fused(-exponent, loser.field[EXP_REST] + loser.field[EXP_ONES], loser.field[EXP_EXTRA]);

    return with_extra(exp_sum_merge(p, a, b), fused(pick(shrink == splat(0), splat(0), gaps),
                                                    shrink, winner.field[EXP_EXTRA]));
}

GRED_INLINE result entropy_sum_finish(params p, state s)
{
    real total = s.field[EXP_REST] + s.field[EXP_ONES];
    real usual = exp_sum_log(s) + s.field[EXP_EXTRA] / total;

    return result_of(pick(total == splat(0), splat(0), unless_infinite(p, s, usual, splat(0))));
}

#endif
