/*
 * The softmax family. Each row operator NAME in the list in lib/work.h defines:
 *
 *   real    NAME_term(params, x, dy, maximum)            what an element adds to its chunk
 *   state   NAME_chunk_state(maximum, terms)                    the chunk's state, from the sum of
 * its terms factors NAME_factors(params, row, maximum)           what a chunk needs to know of its
 * row real    NAME_output(params, x, dy, term, factors) an element's result
 *
 * `maximum` is the maximum of the element's own chunk. An element's term therefore does not wait
 * for the rest of the row, and softmax can reuse it instead of taking a second exp.
 */
#ifndef GRED_MATH_ROW_OPERATORS_H
#define GRED_MATH_ROW_OPERATORS_H

#include "kernels/math/sums.h"

#define ROW_CONSTANTS(name, terms, chunks, inputs, needs_max, output_from_terms) \
    name##_term_fields = terms##_fields, name##_chunk_fields = chunks##_fields,  \
    name##_inputs = inputs, name##_needs_max = needs_max,                        \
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

/* `usual`, unless the row's maximum is infinite: then NaN, or `if_masked` for a row of only -inf.
 */
GRED_INLINE real unless_infinite(params p, state row, real usual, real if_masked)
{
    mask masked = (row.field[EXP_MAX] == -infinity()) & (row.field[EXP_REST] >= splat(0));

    return pick(magnitude(row.field[EXP_MAX]) < infinity(), usual,
                pick(masked & everywhere(p->masked_zero), if_masked, not_a_number()));
}

/* ---- softmax = exp(x - maximum) * (exp(maximum - the row's maximum) / D) ---- */

GRED_INLINE real softmax_term(params p, real x, real dy, real maximum)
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

GRED_INLINE real softmax_output(params p, real x, real dy, real term, factors f)
{
    return term * f.first;
}

/* ---- log-softmax = (x - the row's maximum) - ln D ---- */

GRED_INLINE real log_softmax_term(params p, real x, real dy, real maximum)
{
    return softmax_term(p, x, dy, maximum);
}

GRED_INLINE state log_softmax_chunk_state(real maximum, state terms)
{
    return state_of_3(maximum, terms.field[0], terms.field[1]);
}

GRED_INLINE factors log_softmax_factors(params p, state row, real maximum)
{
    return factors_of(row.field[EXP_MAX], unless_infinite(p, row, exp_sum_log(row), infinity()));
}

GRED_INLINE real log_softmax_output(params p, real x, real dy, real term, factors f)
{
    return exponent_against(p, x, f.first) - f.second;
}

/* ---- softmax-backward = y * (dy - sum(dy * y)) ---- */

GRED_INLINE real softmax_backward_term(params p, real y, real dy, real maximum)
{
    return dy * y;
}

GRED_INLINE state softmax_backward_chunk_state(real maximum, state terms)
{
    return terms;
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

GRED_INLINE state log_softmax_backward_chunk_state(real maximum, state terms)
{
    return terms;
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
