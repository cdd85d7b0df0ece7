/*
 * What a row operator is. Each row operator NAME in the table in lib/work.h defines, in a file in
 * operators/ and for words of both widths:
 *
 *   real    NAME_term(params, x, y, maximum)         what an element adds to its chunk
 *
 * With the trait GRED_EXP_TERMS it also defines the function below. Without that trait its two
 * folds are the same, and `maximum` means nothing.
 *
 *   state   NAME_chunk_state(maximum, terms)         the chunk's state, from the fold of its terms
 *
 * The chunks' fold can then finish each row with one result. With GRED_HAS_OUTPUT each element can
 * get a result instead:
 *
 *   factors NAME_factors(params, row, maximum)       what a chunk needs to know of its row's state
 *   real    NAME_output(params, x, y, term, factors) an element's result
 *
 * With both traits, an element that a mask or the groups leave out gets this result:
 *
 *   real    NAME_left_out(params, row)
 *
 * Such an element is read as -inf, and its term is +0 whatever the maximum. The row of an element
 * that is in no group is row_of_no_group().
 *
 * `maximum` is that of the element's own chunk. A term therefore does not depend on the rest of the
 * row, and softmax can reuse it instead of taking a second exp.
 */
#ifndef GRED_MATH_ROW_OPERATOR_H
#define GRED_MATH_ROW_OPERATOR_H

#include "kernels/math/state.h"

typedef struct {
    real first, second;
} factors;

GRED_INLINE factors factors_of(real first, real second)
{
    factors f = {first, second};

    return f;
}

#define ROW_CONSTANTS(name, terms, chunks, inputs, traits)                     \
    name##_term_fold = GRED_FOLD_##terms, name##_term_fields = terms##_fields, \
    name##_chunk_fields = chunks##_fields, name##_inputs = inputs,
enum { GRED_ROW_OPERATORS(ROW_CONSTANTS) };

/* A kernel is compiled for one row operator, which the defines ROW and ROW_TRAITS describe. */
#ifdef ROW
enum {
    HAS_Y = MEMBER(ROW, inputs) == 2,
    HAS_EXP_TERMS = (ROW_TRAITS & GRED_EXP_TERMS) != 0,
    REUSES_TERMS = (ROW_TRAITS & GRED_REUSES_TERMS) != 0,
    TERMS_READ_X = !(ROW_TRAITS & GRED_TERMS_IGNORE_X)
};

#define row_term MEMBER(ROW, term)
#define row_factors MEMBER(ROW, factors)
#define row_output MEMBER(ROW, output)
#define row_left_out MEMBER(ROW, left_out)
#if ROW_TRAITS & GRED_EXP_TERMS
#define row_chunk_state MEMBER(ROW, chunk_state)
#else
#define row_chunk_state(maximum, terms) (terms)
#endif
#endif

#endif
