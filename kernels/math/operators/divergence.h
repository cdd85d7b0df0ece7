/*
 * kl, as a contrast. Let a and b be the gaps (x - max x) / T and (y - max y) / T. With X = sum
 * exp(a) and Y = sum exp(b), the divergence is sum exp(a) (a - b) / X + ln(Y / X).
 *
 * For rows that are nearly equal, the two parts nearly cancel. That is why the arithmetic is f64
 * whatever the inputs are. For equal rows both parts are exactly 0.
 */
#ifndef GRED_MATH_DIVERGENCE_H
#define GRED_MATH_DIVERGENCE_H

#include "kernels/math/contrast.h"
#include "kernels/math/operators/softmax.h"

#if WORD_BITS == 64

/* KL_GAPS is infinite if y rules out an element that x does not, however small its term is. */
enum { KL_X_MAX, KL_Y_MAX, KL_X_SUM, KL_Y_SUM, KL_GAPS };

/* The maxima are never -inf, so that a logit of -inf always has the gap -inf, and the term 0. */
GRED_INLINE state divergence_identity(void)
{
    real lowest = -real_of(splat_word(INFINITY_BITS - 1));

    return state_of_2(lowest, lowest);
}

GRED_INLINE real logit_of(pairing pair, real side)
{
    return pick(pair.is_data, side, -infinity());
}

GRED_INLINE state divergence_survey(params p, state s, pairing pair)
{
    real x = logit_of(pair, pair.x), y = logit_of(pair, pair.y);

    s.field[KL_X_MAX] = larger(x, s.field[KL_X_MAX]);
    s.field[KL_Y_MAX] = larger(y, s.field[KL_Y_MAX]);
    s.field[KL_GAPS] = pick((x > y) & (y == -infinity()), infinity(), s.field[KL_GAPS]);
    return s;
}

GRED_INLINE state divergence_step(params p, state s, pairing pair)
{
    real a = over_temperature(p, logit_of(pair, pair.x) - s.field[KL_X_MAX]);
    real b = over_temperature(p, logit_of(pair, pair.y) - s.field[KL_Y_MAX]);
    real term = exp_bounded(a);

    s.field[KL_X_SUM] += term;
    s.field[KL_Y_SUM] += exp_bounded(b);
    s.field[KL_GAPS] = fused(term, pick(a < splat(EXP_LOWEST), splat(0), a - b), s.field[KL_GAPS]);
    return s;
}

GRED_INLINE state divergence_end_chain(params p, state s)
{
    return s;
}

/* One side of two states that merge: how far the lesser maximum trails, and exp of that. */
typedef struct {
    real maximum, gap, shrink;
} rescaling;

GRED_INLINE rescaling rescaling_of(params p, real a, real b)
{
    real gap = over_temperature(p, -magnitude(a - b));
    rescaling r = {larger(a, b), gap, exp_bounded(gap)};

    return r;
}

GRED_INLINE state divergence_rescaled(state s, rescaling x, rescaling y)
{
    mask x_trails = s.field[KL_X_MAX] != x.maximum, y_trails = s.field[KL_Y_MAX] != y.maximum;
    real shrink = pick(x_trails, x.shrink, splat(1)), sum = s.field[KL_X_SUM] * shrink;
    real growth = pick(x_trails, x.gap, splat(0)) - pick(y_trails, y.gap, splat(0));
    real gaps = fused(sum, pick(sum == splat(0), splat(0), growth), s.field[KL_GAPS] * shrink);

    s.field[KL_X_SUM] = sum;
    s.field[KL_Y_SUM] *= pick(y_trails, y.shrink, splat(1));
    s.field[KL_GAPS] = pick(s.field[KL_GAPS] == infinity(), infinity(), gaps);
    return s;
}

GRED_INLINE state divergence_merge(params p, state a, state b)
{
    rescaling x = rescaling_of(p, a.field[KL_X_MAX], b.field[KL_X_MAX]);
    rescaling y = rescaling_of(p, a.field[KL_Y_MAX], b.field[KL_Y_MAX]);
    state s = state_of_2(x.maximum, y.maximum);

    a = divergence_rescaled(a, x, y);
    b = divergence_rescaled(b, x, y);
    UNROLL
    for (int f = KL_X_SUM; f <= KL_GAPS; f++)
        s.field[f] = a.field[f] + b.field[f];
    return s;
}

GRED_INLINE result divergence_finish(params p, state s)
{
    real x_sum = s.field[KL_X_SUM], y_sum = s.field[KL_Y_SUM], gaps = s.field[KL_GAPS];
    real value = larger(gaps / x_sum + log_any(y_sum / x_sum), splat(0));

    value = pick(gaps == infinity(), gaps, pick(x_sum == splat(0), splat(0), value));
    return result_of(pick((x_sum + y_sum >= splat(0)) & has_temperature(p), value, not_a_number()));
}

#endif
#endif
