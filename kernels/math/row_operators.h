/*
 * The softmax family. Each row operator NAME in the list in lib/work.h defines:
 *
 *   real    NAME_term(params, x, dy, peak)            what an element adds to its chunk
 *   state   NAME_seal(peak, terms)                    the chunk's state, from the sum of its terms
 *   factors NAME_factors(params, row, peak)           what a chunk needs to know of its row
 *   real    NAME_output(params, x, dy, term, factors) an element's result
 *
 * `peak` is the maximum of the element's own chunk. An element's term therefore does not wait
 * for the rest of the row, and softmax can reuse it instead of taking a second exp.
 */
#ifndef GRED_MATH_ROW_OPERATORS_H
#define GRED_MATH_ROW_OPERATORS_H

#include "kernels/math/sums.h"

#define ROW_CONSTANTS(name, terms, chunks, inputs, has_peak, output_from_terms) \
    name##_term_fields = terms##_fields, name##_chunk_fields = chunks##_fields, \
    name##_inputs = inputs, name##_has_peak = has_peak,                         \
    name##_output_from_terms = output_from_terms,
enum { GRED_ROW_OPERATORS(ROW_CONSTANTS) };

typedef struct {
    real first, second;
} factors;

GRED_INLINE factors factors_of(real first, real second)
{
    factors f = {first, second};

    return f;
}

/* `usual`, unless the row's peak is infinite: then NaN, or `if_masked` for a row of only -inf. */
GRED_INLINE real unless_infinite(params p, state row, real usual, real if_masked)
{
    mask masked = (row.field[EXP_PEAK] == -infinity()) & (row.field[EXP_REST] >= splat(0));

    return pick(magnitude(row.field[EXP_PEAK]) < infinity(), usual,
                pick(masked & everywhere(p->masked_zero), if_masked, not_a_number()));
}

/* ---- softmax = exp(x - peak) * (exp(peak - the row's peak) / D) ---- */

GRED_INLINE real softmax_term(params p, real x, real dy, real peak)
{
    return exp_bounded(exponent_against(p, x, peak));
}

GRED_INLINE state softmax_seal(real peak, state terms)
{
    return state_of_3(peak, terms.field[0], splat(0));
}

GRED_INLINE factors softmax_factors(params p, state row, real peak)
{
    real shrink = exp_bounded(exponent_against(p, peak, row.field[EXP_PEAK]));
    real factor = shrink * (splat(1) / row.field[EXP_REST]);

    return factors_of(unless_infinite(p, row, factor, splat(0)), splat(0));
}

GRED_INLINE real softmax_output(params p, real x, real dy, real term, factors f)
{
    return term * f.first;
}

/* ---- log-softmax = (x - the row's peak) - ln D ---- */

GRED_INLINE real log_softmax_term(params p, real x, real dy, real peak)
{
    return softmax_term(p, x, dy, peak);
}

GRED_INLINE state log_softmax_seal(real peak, state terms)
{
    return state_of_3(peak, terms.field[0], terms.field[1]);
}

GRED_INLINE factors log_softmax_factors(params p, state row, real peak)
{
    return factors_of(row.field[EXP_PEAK], unless_infinite(p, row, exp_sum_log(row), infinity()));
}

GRED_INLINE real log_softmax_output(params p, real x, real dy, real term, factors f)
{
    return exponent_against(p, x, f.first) - f.second;
}

/* ---- softmax-backward = y * (dy - sum(dy * y)) ---- */

GRED_INLINE real softmax_backward_term(params p, real y, real dy, real peak)
{
    return dy * y;
}

GRED_INLINE state softmax_backward_seal(real peak, state terms)
{
    return terms;
}

GRED_INLINE factors softmax_backward_factors(params p, state row, real peak)
{
    return factors_of(row.field[0], splat(0));
}

GRED_INLINE real softmax_backward_output(params p, real y, real dy, real term, factors f)
{
    return y * (dy - f.first);
}

/* ---- log-softmax-backward = dy - exp(y) * sum(dy) ---- */

GRED_INLINE real log_softmax_backward_term(params p, real y, real dy, real peak)
{
    return dy;
}

GRED_INLINE state log_softmax_backward_seal(real peak, state terms)
{
    return terms;
}

GRED_INLINE factors log_softmax_backward_factors(params p, state row, real peak)
{
    return factors_of(-row.field[0], splat(0));
}

GRED_INLINE real log_softmax_backward_output(params p, real y, real dy, real term, factors f)
{
    return fused(exp_any(y), f.first, dy);
}

#endif
