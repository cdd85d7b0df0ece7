/*
 * entropy: a fold over the chunks of log-softmax. With the gaps g = (maximum - x) / T, the entropy
 * is ln D + sum g exp(-g) / D. The state keeps that sum after the fields of exp_sum. Neither part
 * is ever negative, so nothing cancels.
 */
#ifndef GRED_MATH_ENTROPY_H
#define GRED_MATH_ENTROPY_H

#include "kernels/math/operators/softmax.h"

enum { ENTROPY_GAPS = exp_sum_fields };

/* What an element adds to the sum of gaps, given its term exp(-g). An infinite gap adds nothing. */
GRED_INLINE real entropy_sum_second_term(params p, real x, real maximum, real term)
{
    return pick(term == splat(0), splat(0), (splat(0) - exponent_against(p, x, maximum)) * term);
}

GRED_INLINE state entropy_sum_identity(void)
{
    return with_field(exp_sum_identity(), ENTROPY_GAPS, splat(0));
}

/* Every gap of the loser grows by the one between the maxima. */
GRED_INLINE state entropy_sum_merge(params p, state a, state b)
{
    mask b_wins = b.field[EXP_MAX] > a.field[EXP_MAX];
    state winner = pick_state(b_wins, b, a), loser = pick_state(b_wins, a, b);
    real exponent = exponent_against(p, loser.field[EXP_MAX], winner.field[EXP_MAX]);
    real shrink = exp_bounded(exponent);
    real gaps =
        fused(-exponent, loser.field[EXP_REST] + loser.field[EXP_ONES], loser.field[ENTROPY_GAPS]);

    return with_field(
        exp_sum_merge(p, a, b), ENTROPY_GAPS,
        fused(pick(shrink == splat(0), splat(0), gaps), shrink, winner.field[ENTROPY_GAPS]));
}

GRED_INLINE result entropy_sum_finish(params p, state s)
{
    real total = s.field[EXP_REST] + s.field[EXP_ONES];
    real usual = exp_sum_log(s) + s.field[ENTROPY_GAPS] / total;

    return result_of(pick((total == splat(0)) & has_temperature(p), splat(0),
                          unless_infinite(p, s, usual, splat(0))));
}

#endif
