/*
 * What a contrast is: a fold of two inputs that says how they differ, as kl and compare do. It
 * works in f64, in this order:
 *
 *   1. The positions of a row, with their filler, are cut into blocks of GRED_PAIR_BLOCK.
 *   2. In a block, chain j of GRED_CONTRAST_CHAINS has the pairs j, j + 32, ... It goes through
 * them twice, in order: first to find their extremes, and then to add terms that depend on those.
 *   3. The chains are states of the fold. They merge in the usual order, and so do the blocks.
 *
 * Besides what state.h lists, such a fold NAME defines these. A chain begins as the identity.
 *
 *   state NAME_survey(params, state, pairing)   a step of the first sweep
 *   state NAME_step(params, state, pairing)     a step of the second, which needs no index
 *   state NAME_end_chain(params, state)
 *
 * A pair that is not data must change no bit of the state.
 */
#ifndef GRED_MATH_CONTRAST_H
#define GRED_MATH_CONTRAST_H

#include "kernels/math/state.h"

enum { CONTRAST_STEPS = GRED_PAIR_BLOCK / GRED_CONTRAST_CHAINS };

typedef struct {
    real x, y;
    real difference; /* x - y, of the elements before they were rounded to f64 */
    word index;
    mask is_data;
} pairing;

/* Applies the option `nan`. */
GRED_INLINE pairing without_nans(params p, pairing pair)
{
    mask has_nan = is_nan(pair.x) | is_nan(pair.y);

    pair.is_data = pair.is_data & ((has_nan & everywhere(p->omit_nan)) == 0);
    pair.x = pick(is_nan(pair.x) & everywhere(p->replace_nan), splat(0), pair.x);
    pair.y = pick(is_nan(pair.y) & everywhere(p->replace_nan), splat(0), pair.y);
    return pair;
}

#endif
