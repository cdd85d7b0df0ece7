/*
 * var and std, in f64. With d = x - the first counted value, the squared deviations add up to
 * sum d^2 - (sum d)^2 / N. As that pivot is one of the values, the subtraction cancels at most a
 * factor of N, and a constant input gives exactly 0.
 *
 * Each state has its own pivot, so that a piece needs nothing from the pieces before it. Merging
 * moves the later sums to the earlier pivot, which takes no division.
 */
#ifndef GRED_MATH_MOMENTS_H
#define GRED_MATH_MOMENTS_H

#include "kernels/math/state.h"

#if WORD_BITS == 64

enum { MOMENT_PIVOT, MOMENT_SUM, MOMENT_SQUARES, MOMENT_COUNT, MOMENT_EXPONENT };

GRED_INLINE state moments_identity(void)
{
    return state_of(splat(0));
}

GRED_INLINE state moments_enter(params p, real x, word index)
{
    state s = state_of(x);

    s.field[MOMENT_COUNT] = splat(1);
    return s;
}

GRED_INLINE state moments_merge(params p, state a, state b)
{
    real n = b.field[MOMENT_COUNT], sum = b.field[MOMENT_SUM];
    real pivot =
        pick(a.field[MOMENT_COUNT] == splat(0), b.field[MOMENT_PIVOT], a.field[MOMENT_PIVOT]);
    real shift = pick(n == splat(0), splat(0), b.field[MOMENT_PIVOT] - pivot);
    real shifted_sum = fused(n, shift, sum);

    /* sum (d + shift)^2 = sum d^2 + shift * (sum d + sum (d + shift)) */
    a.field[MOMENT_PIVOT] = pivot;
    a.field[MOMENT_SUM] = a.field[MOMENT_SUM] + shifted_sum;
    a.field[MOMENT_SQUARES] =
        fused(shift, sum + shifted_sum, a.field[MOMENT_SQUARES] + b.field[MOMENT_SQUARES]);
    a.field[MOMENT_COUNT] = a.field[MOMENT_COUNT] + n;
    return a;
}

GRED_INLINE result moments_finish(params p, state s)
{
    real n = s.field[MOMENT_COUNT], sum = s.field[MOMENT_SUM];
    real deviations = larger(splat(0), s.field[MOMENT_SQUARES] - sum * sum / n);
    real variance = deviations / larger(n - splat(p->correction), splat(0));

    /* A row of one infinity or NaN has no differences, so only its pivot shows it. */
    variance = pick(magnitude(s.field[MOMENT_PIVOT]) < infinity(), variance, not_a_number());
    return result_of(p->step == GRED_STEP_ROOT ? root(variance) : variance);
}

/* ---- wide_moments: the same in units of 2^EXPONENT, so that f64 input cannot overflow. Powers of
 * two change no rounding, so where both folds apply they give the same bits. ---- */

GRED_INLINE state wide_moments_identity(void)
{
    state s = moments_identity();

    s.field[MOMENT_EXPONENT] = splat(-2 * EXPONENT_BIAS);
    return s;
}

GRED_INLINE state wide_moments_enter(params p, real x, word index)
{
    wide_real parts = split(x);
    state s = moments_enter(p, parts.fraction, index);

    s.field[MOMENT_EXPONENT] = pick(x == splat(0), splat(-2 * EXPONENT_BIAS), parts.exponent);
    return pick_state(is_nan(x) & everywhere(p->omit_nan), wide_moments_identity(), s);
}

GRED_INLINE state moments_in_units_of(state s, real exponent)
{
    real shrink = power_of_two(s.field[MOMENT_EXPONENT] - exponent);

    s.field[MOMENT_PIVOT] = s.field[MOMENT_PIVOT] * shrink;
    s.field[MOMENT_SUM] = s.field[MOMENT_SUM] * shrink;
    s.field[MOMENT_SQUARES] = s.field[MOMENT_SQUARES] * shrink * shrink;
    s.field[MOMENT_EXPONENT] = exponent;
    return s;
}

GRED_INLINE state wide_moments_merge(params p, state a, state b)
{
    real exponent = larger(a.field[MOMENT_EXPONENT], b.field[MOMENT_EXPONENT]);

    return moments_merge(p, moments_in_units_of(a, exponent), moments_in_units_of(b, exponent));
}

GRED_INLINE result wide_moments_finish(params p, state s)
{
    real exponent = s.field[MOMENT_EXPONENT] * splat(p->step == GRED_STEP_ROOT ? 1 : 2);

    return result_of(scale(moments_finish(p, s).value, exponent));
}

#endif
#endif
