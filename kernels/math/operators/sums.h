/* Folds that add: sum, mean and log-sum, and the sums behind the softmax family. */
#ifndef GRED_MATH_SUMS_H
#define GRED_MATH_SUMS_H

#include "kernels/math/state.h"

/* ---- sum ---- */

/* Only -0 leaves every addend alone: +0 would turn -0 into +0. */
GRED_INLINE state sum_identity(void)
{
    return state_of(splat(-0.0));
}

GRED_INLINE state sum_enter(params p, real x, word index)
{
    return state_of(x);
}

GRED_INLINE state sum_merge(params p, state a, state b)
{
    return state_of(a.field[0] + b.field[0]);
}

GRED_INLINE result sum_last_step(params p, real total, real count)
{
    if (p->step == GRED_STEP_MEAN)
        return result_of(total / count);
    return result_of(p->step == GRED_STEP_LOG ? log_any(total) : total);
}

GRED_INLINE result sum_finish(params p, state s)
{
    return sum_last_step(p, s.field[0], splat((scalar)p->count));
}

/* ---- counted_sum: where the count is not known beforehand ---- */

/* The count takes two fields, each exact as a real, since 2^40 fits no 32-bit word. */
enum { COUNTED_TOTAL, COUNTED_LOW, COUNTED_HIGH };

GRED_INLINE state counted_sum_identity(void)
{
    return sum_identity();
}

GRED_INLINE state counted_sum_enter(params p, real x, word index)
{
    return pick_state(is_nan(x) & everywhere(p->omit_nan), counted_sum_identity(),
                      state_of_2(x, real_of(splat_word(1))));
}

GRED_INLINE state counted_sum_merge(params p, state a, state b)
{
    uword low = (uword)bits_of(a.field[COUNTED_LOW]) + (uword)bits_of(b.field[COUNTED_LOW]);
    uword high = (uword)bits_of(a.field[COUNTED_HIGH]) + (uword)bits_of(b.field[COUNTED_HIGH]);

    return state_of_3(a.field[COUNTED_TOTAL] + b.field[COUNTED_TOTAL],
                      real_of((word)(low & (FRACTION_UNIT - 1))),
                      real_of((word)(high + (low >> FRACTION_BITS))));
}

GRED_INLINE result counted_sum_finish(params p, state s)
{
    real count = fused(to_real(bits_of(s.field[COUNTED_HIGH])), splat(FRACTION_UNIT),
                       to_real(bits_of(s.field[COUNTED_LOW])));

    return sum_last_step(p, pick(count == splat(0), splat(0), s.field[COUNTED_TOTAL]), count);
}

/* ---- maximum: the maximum that a softmax chunk is taken against. It passes over NaN. ---- */

GRED_INLINE state row_max_identity(void)
{
    return state_of(-infinity());
}

GRED_INLINE state row_max_enter(params p, real x, word index)
{
    return state_of(larger(x, -infinity()));
}

GRED_INLINE state row_max_merge(params p, state a, state b)
{
    return state_of(larger(a.field[0], b.field[0]));
}

/* Adding 0 hides which of +0 and -0 the order of merging kept. */
GRED_INLINE result row_max_finish(params p, state s)
{
    return result_of(s.field[0] + splat(0));
}

/* ---- split_sum: counts the terms that are 1, and adds the others, which 1 would swamp ---- */

GRED_INLINE state split_sum_identity(void)
{
    return state_of_2(splat(-0.0), splat(0));
}

GRED_INLINE state split_sum_enter(params p, real x, word index)
{
    mask one = x == splat(1);

    return state_of_2(pick(one, splat(0), x), pick(one, x, splat(0)));
}

GRED_INLINE state split_sum_merge(params p, state a, state b)
{
    return state_of_2(a.field[0] + b.field[0], a.field[1] + b.field[1]);
}

GRED_INLINE result split_sum_finish(params p, state s)
{
    return result_of(s.field[0] + s.field[1]);
}

/* ---- exp_sum: sum exp(x - MAX) = REST + ONES. The softmax family merges its chunks so. ---- */

enum { EXP_MAX, EXP_REST, EXP_ONES };

GRED_INLINE real over_temperature(params p, real distance)
{
    return p->temperature == 1 ? distance : distance / splat((scalar)p->temperature);
}

/* (x - maximum) / T. Equal infinities give 0, so a masked chunk has a finite sum. */
GRED_INLINE real exponent_against(params p, real x, real maximum)
{
    return over_temperature(p, pick(x == maximum, splat(0), x - maximum));
}

GRED_INLINE state exp_sum_identity(void)
{
    return state_of_3(-infinity(), splat(0), splat(0));
}

GRED_INLINE state exp_sum_merge(params p, state a, state b)
{
    mask b_wins = b.field[EXP_MAX] > a.field[EXP_MAX];
    mask tie = b.field[EXP_MAX] == a.field[EXP_MAX];
    state winner = pick_state(b_wins, b, a), loser = pick_state(b_wins, a, b);
    real shrink = exp_bounded(exponent_against(p, loser.field[EXP_MAX], winner.field[EXP_MAX]));
    real share = loser.field[EXP_REST] + pick(tie, splat(0), loser.field[EXP_ONES]);

    return state_of_3(winner.field[EXP_MAX], fused(share, shrink, winner.field[EXP_REST]),
                      winner.field[EXP_ONES] + pick(tie, loser.field[EXP_ONES], splat(0)));
}

/* ln D, where D is that sum. It stays accurate where one element far outweighs the rest. */
GRED_INLINE real exp_sum_log(state s)
{
    return log_one_plus(s.field[EXP_REST] + larger(s.field[EXP_ONES] - splat(1), splat(0)));
}

GRED_INLINE result exp_sum_finish(params p, state s)
{
    return result_of(s.field[EXP_MAX] + exp_sum_log(s));
}

#endif
