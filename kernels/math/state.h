/*
 * What a fold is. Each fold NAME in the tables of lib/work.h defines these functions, once for all
 * devices, in a file in operators/:
 *
 *   state  NAME_identity(void)
 *   state  NAME_enter(params, real x, word index)   the state of one element
 *   state  NAME_merge(params, state a, state b)     a holds the earlier elements
 *   result NAME_finish(params, state s)
 *
 * A fold with the trait GRED_MERGES_ONLY has no enter. One with GRED_WEIGHS has this in its place,
 * which gives the identity for a weight of 0:
 *
 *   state  NAME_weigh(params, real x, real weight)
 *
 * One with GRED_SUMS_SECOND_TERM also defines
 *
 *   real   NAME_second_term(params, real x, real maximum, real term)
 *
 * With GRED_YIELDS_RECORD, NAME_finish() gives a state, whose first RECORD_WORDS fields are the
 * record. contrast.h has what a fold with GRED_CONTRASTS defines.
 *
 * Merging the identity into a state must not change any bit of it, because a GPU merges filler
 * where a CPU skips it. A field that is an integer keeps its bits in a real.
 *
 * The build includes every file in operators/ through the generated header all_operators.h. A
 * kernel is compiled for one fold, which the defines FOLD and FOLD_TRAITS describe.
 */
#ifndef GRED_MATH_STATE_H
#define GRED_MATH_STATE_H

#include "kernels/math/elementary.h"
#include "lib/work.h"

#if FOLD_TRAITS & GRED_YIELDS_RECORD
enum { MOST_FIELDS = 15 };
#else
enum { MOST_FIELDS = 5 };
#endif

/* Fields that a fold does not use cost nothing once its functions are inlined. */
typedef struct {
    real field[MOST_FIELDS];
} state;

typedef struct {
    real value;
    word index;
} result;

/* The members of a gred_summary, and of a gred_comparison. */
enum { RECORD_WORDS = 11 };

typedef const struct gred_params *params;

#define FOLD_CONSTANTS(name, fields, reals, element, result, traits) \
    name##_fields = fields, name##_reals = reals, name##_traits = traits,
enum { GRED_FOLDS(FOLD_CONSTANTS) };

/* MEMBER(FOLD, merge) is sum_merge where FOLD is defined as sum. */
#define PASTE(a, b) a##_##b
#define MEMBER(name, member) PASTE(name, member)

GRED_INLINE state state_of_3(real a, real b, real c)
{
    state s = {{a, b, c}};

    return s;
}

GRED_INLINE state state_of_2(real a, real b)
{
    return state_of_3(a, b, splat(0));
}

GRED_INLINE state state_of(real a)
{
    return state_of_2(a, splat(0));
}

GRED_INLINE state with_field(state s, int f, real value)
{
    s.field[f] = value;
    return s;
}

GRED_INLINE state pick_state(mask which, state a, state b)
{
    UNROLL
    for (int f = 0; f < MOST_FIELDS; f++)
        a.field[f] = pick(which, a.field[f], b.field[f]);
    return a;
}

GRED_INLINE result result_of(real value)
{
    result r = {value, splat_word(0)};

    return r;
}

/* A mask that is the same in every lane. */
GRED_INLINE mask everywhere(int condition)
{
    return splat_word(condition) != 0;
}

#endif
