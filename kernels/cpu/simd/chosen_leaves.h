/* The leaves of the tree where there is a choice: only some lanes enter the fold FOLD. */
#ifndef GRED_CPU_CHOSEN_LEAVES_H
#define GRED_CPU_CHOSEN_LEAVES_H

#include "kernels/cpu/simd/shortcuts.h"

enum {
    WEIGHS = (FOLD_TRAITS & GRED_WEIGHS) != 0,
    TRACKS_INDEX = (FOLD_TRAITS & GRED_TRACKS_INDEX) != 0
};

/* Whether a tile's `source` is the constant `candidate`, if the fold reads that at all. */
#define IS_SOURCE(source, candidate) (SOURCES >> (candidate)&1 && (source) == (candidate))

GRED_INLINE state enter_chosen(params p, real x, real weight, mask chosen, word index)
{
#if FOLD_TRAITS & GRED_WEIGHS
    return fold_weigh(p, x, pick(chosen, weight, splat(0)));
#else
    return pick_state(chosen, fold_enter(p, x, index), fold_identity());
#endif
}

/* Eight vectors of elements. x[i] has the index `index + offsets[i]`. */
struct chosen_eight {
    real x[8], weights[8];
    mask chosen[8];
};

/* `is_even` says that the offsets are the multiples of offsets[1], or that they do not matter. */
GRED_INLINE state fold_chosen_eight(params p, const struct chosen_eight *eight, uword index,
                                    const unsigned_integer offsets[8], bool is_even)
{
    state v[8];

#ifdef FAST_CHOSEN
    if (is_even && FAST_CHOSEN(p, eight->x, eight->chosen, index, offsets[1], &v[0]))
        return v[0];
#endif
    UNROLL
    for (int i = 0; i < 8; i++)
        v[i] = enter_chosen(p, eight->x[i], eight->weights[i], eight->chosen[i],
                            (word)(index + offsets[i]));
    return merge_all(p, v, 8);
}

#endif
