/*
 * For fold_kernels.inc: the fixed order, a pairwise tree. Its lowest levels are unrolled; above
 * them, finished subtrees wait on a stack that works like a binary counter.
 */

/* Unlike an assignment, this leaves out the fields that the fold does not have. */
GRED_INLINE void OWN(set)(state *to, state s)
{
    UNROLL
    for (int f = 0; f < OWN(fields); f++)
        to->field[f] = s.field[f];
}

GRED_INLINE state OWN(push_onto)(params p, state *stack, int64_t pushed, state s)
{
    int level = 0;

    for (; pushed >> level & 1; level++)
        s = OWN(merge)(p, stack[level], s);
    OWN(set)(&stack[level], s);
    return s;
}

/* `top` is what the last push returned. */
GRED_INLINE state OWN(drain)(params p, const state *stack, int64_t pushed, state top)
{
    for (pushed &= pushed - 1; pushed; pushed &= pushed - 1)
        top = OWN(merge)(p, stack[__builtin_ctzll((uint64_t)pushed)], top);
    return top;
}

/* Folds a constant power of two of states, lane by lane. */
GRED_INLINE state OWN(merge_all)(params p, state *v, int count)
{
    UNROLL
    for (int level = 0; level < __builtin_ctz((unsigned)count); level++) {
        UNROLL
        for (int i = 0; i < count / 2 >> level; i++)
            v[i] = OWN(merge)(p, v[2 * i], v[2 * i + 1]);
    }
    return v[0];
}

/* Merges neighbouring lanes, or blocks of them: first those of a, then those of b. */
GRED_INLINE state OWN(merge_neighbours)(params p, state a, state b, int level)
{
    state earlier = a, later = b;

    UNROLL
    for (int f = 0; f < OWN(fields); f++) {
        earlier.field[f] = evens(a.field[f], b.field[f], 1 << level < BLOCK_LANES);
        later.field[f] = odds(a.field[f], b.field[f], 1 << level < BLOCK_LANES);
    }
    return OWN(merge)(p, earlier, later);
}

/* Every lane of the result is the fold of all the lanes. */
GRED_INLINE state OWN(merge_within)(params p, state s)
{
    UNROLL
    for (int level = 0; level < __builtin_ctz(LANES); level++)
        s = OWN(merge_neighbours)(p, s, s, level);
    return s;
}

/* Folds the lanes of each of LANES states: lane i of the result is that of v[i]. */
GRED_INLINE state OWN(merge_lanes)(params p, state v[LANES])
{
    UNROLL
    for (int level = 0; level < __builtin_ctz(LANES); level++) {
        UNROLL
        for (int i = 0; i < LANES / 2 >> level; i++)
            v[i] = OWN(merge_neighbours)(p, v[2 * i], v[2 * i + 1], level);
    }
    return v[0];
}

/*
 * The same from the first `count` lanes of each of LANES vectors of elements. One field is
 * cheapest shuffled as it shrinks; several, by shuffling the elements before they enter.
 */
GRED_INLINE state OWN(fold_block)(params p, real x[LANES], int64_t count)
{
    state v[LANES];

#ifdef BLOCK_SHORTCUT
    if (count == LANES && BLOCK_SHORTCUT(p, x, &v[0]))
        return v[0];
#endif
    if (OWN(fields) > 1)
        transpose(x);
    UNROLL
    for (int i = 0; i < LANES; i++) {
        v[i] = OWN(enter)(p, x[i], splat_word(0));
        if (count < LANES)
            v[i] = pick_state(OWN(fields) > 1 ? splat_word(i) < (integer)count : first_lanes(count),
                              v[i], OWN(identity)());
    }
    return OWN(fields) > 1 ? OWN(merge_all)(p, v, LANES) : OWN(merge_lanes)(p, v);
}

/* Eight vectors of elements, folded lane by lane. */
GRED_INLINE state OWN(fold_vectors)(params p, enum cpu_source source, const real x[8], uword index,
                                    unsigned_integer step)
{
    state v[8];

#ifdef SHORTCUT
    if (__builtin_expect(SHORTCUT(p, source, x, index, step, &v[0]), true))
        return v[0];
#endif
    UNROLL
    for (int i = 0; i < 8; i++)
        v[i] = OWN(enter)(p, x[i], (word)(index + step * (unsigned)i));
    return OWN(merge_all)(p, v, 8);
}

/* The same from memory, where they lie `pitch` bytes apart and have `count` elements each. */
GRED_INLINE state OWN(fold_eight)(params p, enum cpu_source source, const char *from, int64_t pitch,
                                  int64_t count, uword index, unsigned_integer step)
{
    real x[8];

    UNROLL
    for (int i = 0; i < 8; i++)
        x[i] = load_part(source, from + i * pitch, count);
    return OWN(fold_vectors)(p, source, x, index, step);
}
