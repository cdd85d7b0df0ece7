/* sum, mean, var and std with weights. */
#ifndef GRED_MATH_WEIGHTED_H
#define GRED_MATH_WEIGHTED_H

#include "kernels/math/state.h"

GRED_INLINE mask is_left_out(params p, real x, real weight)
{
    return (weight == splat(0)) | (is_nan(x) & everywhere(p->omit_nan));
}

/* ---- weighted_sum ---- */

enum { WEIGHTED_TOTAL, WEIGHTED_WEIGHT };

/* Weights that cancel add up to +0, so a weight of -0 shows that no element has entered. */
GRED_INLINE state weighted_sum_identity(void)
{
    return state_of_2(splat(-0.0), splat(-0.0));
}

GRED_INLINE state weighted_sum_weigh(params p, real x, real weight)
{
    mask left_out = is_left_out(p, x, weight);

    return state_of_2(pick(left_out, splat(-0.0), weight * x), pick(left_out, splat(-0.0), weight));
}

GRED_INLINE state weighted_sum_merge(params p, state a, state b)
{
    return state_of_2(a.field[WEIGHTED_TOTAL] + b.field[WEIGHTED_TOTAL],
                      a.field[WEIGHTED_WEIGHT] + b.field[WEIGHTED_WEIGHT]);
}

GRED_INLINE result weighted_sum_finish(params p, state s)
{
    real total = s.field[WEIGHTED_TOTAL], weight = s.field[WEIGHTED_WEIGHT];

    if (p->step == GRED_STEP_MEAN)
        return result_of(pick(weight == splat(0), not_a_number(), total / weight));
    return result_of(pick(bits_of(weight) == WORD_MIN, splat(0), total));
}

#if WORD_BITS == 64

/*
 * ---- weighted_moments: the total weight, the mean, and the squared deviations from it ----
 *
 * A merge moves the mean of the heavier state towards that of the lighter. An outlier with a tiny
 * weight then shifts it only by its share. The mean is kept as a pivot plus an offset, or a spread
 * that is tiny beside it would be rounded away. The pivot is the heavier state's, and not the first
 * value, which could be such an outlier.
 */

enum { SPREAD_WEIGHT, SPREAD_PIVOT, SPREAD_SQUARES, SPREAD_OFFSET };

GRED_INLINE state weighted_moments_identity(void)
{
    return state_of(splat(0));
}

/* A negative weight, and a value or a weight that is not finite, make the squares NaN. */
GRED_INLINE state weighted_moments_weigh(params p, real x, real weight)
{
    real deviation = x - x; /* NOLINT(misc-redundant-expression) */
    real squares = pick(weight < splat(0), not_a_number(), deviation * weight);

    return pick_state(is_left_out(p, x, weight), weighted_moments_identity(),
                      state_of_3(magnitude(weight), x, squares));
}

GRED_INLINE state weighted_moments_merge(params p, state a, state b)
{
    mask b_is_heavier = b.field[SPREAD_WEIGHT] > a.field[SPREAD_WEIGHT];
    state heavy = pick_state(b_is_heavier, b, a), light = pick_state(b_is_heavier, a, b);
    real weight = a.field[SPREAD_WEIGHT] + b.field[SPREAD_WEIGHT];
    real gap = (light.field[SPREAD_PIVOT] - heavy.field[SPREAD_PIVOT]) +
               (light.field[SPREAD_OFFSET] - heavy.field[SPREAD_OFFSET]);
    real shift = gap * (light.field[SPREAD_WEIGHT] / weight);
    real offset = heavy.field[SPREAD_OFFSET];
    real squares = a.field[SPREAD_SQUARES] + b.field[SPREAD_SQUARES];
    mask is_alone = light.field[SPREAD_WEIGHT] == splat(0);

    squares =
        pick(is_alone, squares, fused(light.field[SPREAD_WEIGHT] * (gap - shift), gap, squares));
    return with_field(state_of_3(weight, heavy.field[SPREAD_PIVOT], squares), SPREAD_OFFSET,
                      pick(is_alone, offset, offset + shift));
}

GRED_INLINE result weighted_moments_finish(params p, state s)
{
    real weight = s.field[SPREAD_WEIGHT];
    real variance = s.field[SPREAD_SQUARES] / larger(weight - splat(p->correction), splat(0));

    variance = pick(weight == splat(0), not_a_number(), variance);
    return result_of(p->step == GRED_STEP_ROOT ? root(variance) : variance);
}

#endif
#endif
