/*
 * stats. Its state is those of several folds side by side, and each device runs them in turn on
 * elements that it has read once:
 *
 *   MOMENTS              moments, or for wide_summary wide_moments, of the finite elements
 *   LEAST, GREATEST      extremum, which reads anything else as an omitted NaN
 *   ZEROS ... INFINITIES int_sum, each
 */
#ifndef GRED_MATH_SUMMARY_H
#define GRED_MATH_SUMMARY_H

#include "kernels/math/operators/extrema.h"
#include "kernels/math/operators/moments.h"

#if WORD_BITS == 64

/* The fold that each kind of summary has as its MOMENTS. */
#define summary_moments_fold moments
#define wide_summary_moments_fold wide_moments

/* The first field of each part. */
enum {
    SUMMARY_MOMENTS = 0,
    SUMMARY_LEAST = SUMMARY_MOMENTS + wide_moments_fields,
    SUMMARY_GREATEST = SUMMARY_LEAST + extremum_fields,
    SUMMARY_ZEROS = SUMMARY_GREATEST + extremum_fields,
    SUMMARY_NANS,
    SUMMARY_INFINITIES,
    SUMMARY_FIELDS,
    SUMMARY_COUNTS = SUMMARY_FIELDS - SUMMARY_ZEROS
};

/* `counts` has zeros, NaNs and infinities. Without a wide exponent, that field is 0. */
typedef struct {
    state moments, least, greatest, counts;
} summary_state;

/* The members of a gred_summary, in its order. */
typedef struct {
    real member[RECORD_WORDS];
} summary_result;

GRED_INLINE real finite_or_nan(real x)
{
    return pick(is_finite(x), x, not_a_number());
}

/* The options for one of the two extrema. */
GRED_INLINE struct gred_params params_for_part(params p, int part)
{
    struct gred_params own = *p;

    own.step = part == SUMMARY_LEAST ? GRED_STEP_MIN : GRED_STEP_PLAIN;
    return own;
}

/* `value`, or NaN if the row has no finite element. Every NaN becomes the same one. */
GRED_INLINE real unless_empty(mask empty, real value)
{
    return pick(empty | is_nan(value), not_a_number(), value);
}

GRED_INLINE summary_result summary_finish(params p, summary_state s)
{
    struct gred_params down = params_for_part(p, SUMMARY_LEAST),
                       up = params_for_part(p, SUMMARY_GREATEST);
    result least = extremum_finish(&down, s.least), greatest = extremum_finish(&up, s.greatest);
    real n = s.moments.field[MOMENT_COUNT], exponent = s.moments.field[MOMENT_EXPONENT];
    real pivot = s.moments.field[MOMENT_PIVOT], sum = s.moments.field[MOMENT_SUM];
    real total = fused(n, pivot, sum);
    real mean = pick(sum == splat(0), pivot, total / n);
    /* sum (d + pivot)^2 = sum d^2 + pivot * (sum d + sum (d + pivot)) */
    real squares = fused(pivot, sum + total, s.moments.field[MOMENT_SQUARES]);
    real zeros = s.counts.field[0], nans = s.counts.field[1], infinities = s.counts.field[2];
    uword count = (uword)(bits_of(n + splat(FRACTION_UNIT)) & (FRACTION_UNIT - 1)) +
                  (uword)bits_of(nans) + (uword)bits_of(infinities);
    mask empty = n == splat(0);
    summary_result r = {{
        real_of((word)count),
        nans,
        infinities,
        zeros,
        real_of(least.index),
        real_of(greatest.index),
        unless_empty(empty, least.value),
        unless_empty(empty, greatest.value),
        unless_empty(empty, scale(mean, exponent)),
        unless_empty(empty, wide_moments_finish(p, s.moments).value),
        scale(root(larger(squares, splat(0))), exponent),
    }};

    return r;
}

#endif
#endif
