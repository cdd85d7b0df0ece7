/*
 * Merges the states of the fold FOLD in the fixed order, a pairwise tree. Its lowest levels are
 * unrolled. Above them, finished subtrees wait on a stack that works like a binary counter.
 */
#ifndef GRED_CPU_FOLD_TREE_H
#define GRED_CPU_FOLD_TREE_H

#include "kernels/cpu/simd/walking.h"

/* After the lanes, which the arithmetic is written on. */
#include "all_operators.h"

/* Where FOLD is sum, these are sum_identity() and so on, in kernels/math/operators/. */
#define fold_identity MEMBER(FOLD, identity)
#define fold_enter MEMBER(FOLD, enter)
#define fold_weigh MEMBER(FOLD, weigh)
#define fold_merge MEMBER(FOLD, merge)
#define fold_finish MEMBER(FOLD, finish)

/* Within a tile a state has only FIELDS fields, since no tile is long enough to carry. */
enum {
    ALL_FIELDS = MEMBER(FOLD, fields),
    FIELDS = ALL_FIELDS - !!(MEMBER(FOLD, traits) & GRED_CARRIES),
    REALS = MEMBER(FOLD, reals)
};

/* Unlike an assignment, this leaves out the fields that the fold does not have. */
GRED_INLINE void set_state(state *to, state s)
{
    UNROLL
    for (int f = 0; f < FIELDS; f++)
        to->field[f] = s.field[f];
}

GRED_INLINE state push_onto(params p, state *stack, int64_t pushed, state s)
{
    int level = 0;

    for (; pushed >> level & 1; level++)
        s = fold_merge(p, stack[level], s);
    set_state(&stack[level], s);
    return s;
}

/* Merges all that is left on the stack. `top` is what the last push returned. */
GRED_INLINE state drain(params p, const state *stack, int64_t pushed, state top)
{
    for (pushed &= pushed - 1; pushed; pushed &= pushed - 1)
        top = fold_merge(p, stack[__builtin_ctzll((uint64_t)pushed)], top);
    return top;
}

/* Folds a constant power of two of states, lane by lane. */
GRED_INLINE state merge_all(params p, state *v, int count)
{
    UNROLL
    for (int level = 0; level < __builtin_ctz((unsigned)count); level++) {
        UNROLL
        for (int i = 0; i < count / 2 >> level; i++)
            v[i] = fold_merge(p, v[2 * i], v[2 * i + 1]);
    }
    return v[0];
}

/* Merges neighbouring lanes, or blocks of them: first those of a, then those of b. */
GRED_INLINE state merge_neighbours(params p, state a, state b, int level)
{
    state earlier = a, later = b;

    UNROLL
    for (int f = 0; f < FIELDS; f++) {
        earlier.field[f] = evens(a.field[f], b.field[f], 1 << level < BLOCK_LANES);
        later.field[f] = odds(a.field[f], b.field[f], 1 << level < BLOCK_LANES);
    }
    return fold_merge(p, earlier, later);
}

/* Every lane of the result is the fold of all the lanes. */
GRED_INLINE state merge_within(params p, state s)
{
    UNROLL
    for (int level = 0; level < __builtin_ctz(LANES); level++)
        s = merge_neighbours(p, s, s, level);
    return s;
}

/* Folds the lanes of each of LANES states: lane i of the result is that of v[i]. */
GRED_INLINE state merge_lanes(params p, state v[LANES])
{
    UNROLL
    for (int level = 0; level < __builtin_ctz(LANES); level++) {
        UNROLL
        for (int i = 0; i < LANES / 2 >> level; i++)
            v[i] = merge_neighbours(p, v[2 * i], v[2 * i + 1], level);
    }
    return v[0];
}

/* The same for states that come one by one, which takes fewer registers. `i` is a constant. */
GRED_INLINE void push_lanes(params p, state *stack, int i, state s)
{
    UNROLL
    for (int level = 0; level < __builtin_ctz(LANES); level++)
        if (level < __builtin_ctz(~(unsigned)i))
            s = merge_neighbours(p, stack[level], s, level);
    set_state(&stack[__builtin_ctz(~(unsigned)i)], s);
}

/* Merges a constant number of vectors of states with those that are waiting, and stores them. */
GRED_INLINE void merge_and_store(params p, const struct sweep *sweep, int64_t lane, state *s,
                                 int vectors)
{
    NO_UNROLL
    for (int w = 0; w < sweep->waiting; w++) {
        UNROLL
        for (int i = 0; i < vectors; i++)
            s[i] =
                fold_merge(p, get_state(waiting_panel(sweep, w), lane + i * LANES, FIELDS), s[i]);
    }
    UNROLL
    for (int i = 0; i < vectors; i++)
        put_state(sweep->to, lane + i * LANES, s[i], FIELDS);
}

#endif
