/* The leaves of the tree: a few vectors of elements enter the fold FOLD, and are merged. */
#ifndef GRED_CPU_FOLD_BLOCK_H
#define GRED_CPU_FOLD_BLOCK_H

#include "kernels/cpu/simd/shortcuts.h"

/*
 * Lane i of the result is the fold of the first `count` lanes of x[i]. For a state of one field it
 * is cheapest to shuffle the states as they merge. For several it is cheaper to transpose the
 * elements before they enter.
 */
GRED_INLINE state fold_block(params p, real x[LANES], int64_t count)
{
    state v[LANES];

#ifdef NEUTRAL
    UNROLL
    for (int i = 0; i < LANES; i++)
        x[i] = count < LANES ? pick(first_lanes(count), x[i], splat(NEUTRAL)) : x[i];
    count = LANES;
#endif
#ifdef FAST_BLOCK
    if (count == LANES && FAST_BLOCK(p, x, &v[0]))
        return v[0];
#endif
    if (FIELDS > 1)
        transpose(x);
    UNROLL
    for (int i = 0; i < LANES; i++) {
        v[i] = fold_enter(p, x[i], splat_word(0));
        if (count < LANES)
            v[i] = pick_state(FIELDS > 1 ? splat_word(i) < (integer)count : first_lanes(count),
                              v[i], fold_identity());
    }
    return FIELDS > 1 ? merge_all(p, v, LANES) : merge_lanes(p, v);
}

/* Eight vectors of elements, folded lane by lane. */
GRED_INLINE state fold_vectors(params p, enum cpu_source source, const real x[8], uword index,
                               unsigned_integer step)
{
    state v[8];

#ifdef FAST_EIGHT
    if (__builtin_expect(FAST_EIGHT(p, source, x, index, step, &v[0]), true))
        return v[0];
#endif
    UNROLL
    for (int i = 0; i < 8; i++)
        v[i] = fold_enter(p, x[i], (word)(index + step * (unsigned)i));
    return merge_all(p, v, 8);
}

/* The same from memory, where they lie `pitch` bytes apart and have `count` elements each. */
GRED_INLINE state fold_eight(params p, enum cpu_source source, const char *from, int64_t pitch,
                             int64_t count, uword index, unsigned_integer step)
{
    real x[8];

    UNROLL
    for (int i = 0; i < 8; i++)
        x[i] = load_part(source, from + i * pitch, count);
    return fold_vectors(p, source, x, index, step);
}

#endif
