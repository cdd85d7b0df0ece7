/*
 * min, max, absmax, argmin and argmax are one fold: the greatest pair (key, rank) of integers.
 * The key orders the values, upside down for min. The rank orders the indices of equal keys as
 * the tie rule says; its low bit keeps a float's sign, which the key loses for zeros.
 *
 * A NaN's sign is not kept, since NVIDIA's conversions drop it. Stored states may still have that
 * bit set, which no result depends on.
 */
#ifndef GRED_MATH_EXTREMA_H
#define GRED_MATH_EXTREMA_H

#include "kernels/math/state.h"

enum { EXTREMUM_KEY, EXTREMUM_RANK };

#define KEY_OF_OMITTED (WORD_MIN + 1)

/* All ones if `condition`, for use with ^ and &. */
GRED_INLINE word ones_if(int condition)
{
    return splat_word(condition ? -1 : 0);
}

GRED_INLINE word doubled(word w)
{
    return (word)((uword)w << 1);
}

GRED_INLINE state extremum_identity(void)
{
    return state_of_2(real_of(splat_word(WORD_MIN)), real_of(splat_word(WORD_MIN)));
}

GRED_INLINE state extremum_enter(params p, real x, word index)
{
    word size = bits_of(x) & WORD_MAX;
    mask nan = is_nan(x);
    word sign = pick_word(nan, splat_word(0), bits_of(x) >> (WORD_BITS - 1));
    word negate = (sign ^ ones_if(p->step == GRED_STEP_MIN)) & ones_if(p->step != GRED_STEP_ABS);
    word key = pick_word(nan, splat_word(p->omit_nan ? KEY_OF_OMITTED : WORD_MAX),
                         (size ^ negate) - negate);
    word order = pick_word(nan, ones_if(!p->nan_last), ones_if(!p->tie_last));

    return state_of_2(real_of(key), real_of(doubled(index ^ order) - sign));
}

GRED_INLINE mask extremum_beats(state a, state b)
{
    word a_key = bits_of(a.field[EXTREMUM_KEY]), b_key = bits_of(b.field[EXTREMUM_KEY]);
    mask outranks = bits_of(a.field[EXTREMUM_RANK]) > bits_of(b.field[EXTREMUM_RANK]);

    return (a_key > b_key) | ((a_key == b_key) & outranks);
}

GRED_INLINE state extremum_merge(params p, state a, state b)
{
    return pick_state(extremum_beats(b, a), b, a);
}

/* An index that was inverted to make the first one win is the only kind that is negative. */
GRED_INLINE word index_of_rank(word rank)
{
    return pick_word(rank == WORD_MIN, splat_word(-1), (rank >> 1) ^ (rank >> (WORD_BITS - 1)));
}

GRED_INLINE result extremum_finish(params p, state s)
{
    word key = bits_of(s.field[EXTREMUM_KEY]), rank = bits_of(s.field[EXTREMUM_RANK]);
    word size = pick_word(key < 0, (word)(-(uword)key), key);
    word sign = (word)((uword)rank << (WORD_BITS - 1)) & ones_if(p->step != GRED_STEP_ABS);
    real of_nothing = p->step == GRED_STEP_MIN ? infinity() : -infinity();
    result r;

    /* Both keys of NaN have the size WORD_MAX, which is a NaN. */
    r.value = pick(key == WORD_MIN, p->step == GRED_STEP_ABS ? splat(0) : of_nothing,
                   real_of(size | sign));
    r.index = pick_word(key == KEY_OF_OMITTED, splat_word(-1), index_of_rank(rank));
    return r;
}

#if WORD_BITS == 64

GRED_INLINE state int_extremum_identity(void)
{
    return extremum_identity();
}

GRED_INLINE state int_extremum_enter(params p, real x, word index)
{
    word value = bits_of(x);
    word key = value ^ ones_if(p->step == GRED_STEP_MIN);

    /* Magnitudes reach 2^63, so they are moved down by that much. */
    if (p->step == GRED_STEP_ABS)
        key = pick_word(value < 0, (word)(-(uword)value), value) ^ WORD_MIN;
    return state_of_2(real_of(key), real_of(doubled(index ^ ones_if(!p->tie_last))));
}

GRED_INLINE state int_extremum_merge(params p, state a, state b)
{
    return extremum_merge(p, a, b);
}

GRED_INLINE result int_extremum_finish(params p, state s)
{
    word key = bits_of(s.field[EXTREMUM_KEY]), rank = bits_of(s.field[EXTREMUM_RANK]);
    word value = key ^ ones_if(p->step == GRED_STEP_MIN);
    result r;

    if (p->step == GRED_STEP_ABS)
        value = pick_word(key < 0, key ^ WORD_MIN, splat_word(WORD_MAX));
    r.value = real_of(pick_word(rank == WORD_MIN, splat_word(p->empty_extremum), value));
    r.index = index_of_rank(rank);
    return r;
}

#endif
#endif
