/*
 * The fixed order on a GPU: within a thread, then between the lanes of a warp, then between the
 * warps of a team. Every thread of the block must call these, and every one gets the result.
 */
#include "kernels/gpu/tile.hpp"
#include "kernels/math/folds.h"

/* Gives the functions of the fold `name` a type, for templates. */
#define DEFINE_FOLD(Type, name)                                                       \
    struct Type {                                                                     \
        enum {                                                                        \
            fields = MEMBER(name, fields),                                            \
            reals = MEMBER(name, reals),                                              \
            traits = MEMBER(name, traits)                                             \
        };                                                                            \
        static METHOD state identity()                                                \
        {                                                                             \
            return MEMBER(name, identity)();                                          \
        }                                                                             \
        static METHOD state enter(params p, bool present, real x, word index)         \
        {                                                                             \
            return pick_state(present, MEMBER(name, enter)(p, x, index), identity()); \
        }                                                                             \
        static METHOD state merge(params p, state a, state b)                         \
        {                                                                             \
            return MEMBER(name, merge)(p, a, b);                                      \
        }                                                                             \
        static METHOD result finish(params p, state s)                                \
        {                                                                             \
            return MEMBER(name, finish)(p, s);                                        \
        }                                                                             \
    }

/* The subtree over leaf(first) ... leaf(first + COUNT - 1). */
template <class Fold, int COUNT, class Leaf>
GRED_INLINE state fold_in_thread(params p, const Leaf &leaf, int first)
{
    if constexpr (COUNT == 1) {
        return leaf(first);
    } else {
        state earlier = fold_in_thread<Fold, COUNT / 2>(p, leaf, first);

        return Fold::merge(p, earlier, fold_in_thread<Fold, COUNT / 2>(p, leaf, first + COUNT / 2));
    }
}

/* Gives `sent` to the sharer whose number differs in `bit`, and merges what comes with `kept`. */
template <class Fold>
GRED_INLINE state trade(params p, const share &mine, int bit, state kept, state sent)
{
    bool later = mine.sharer & bit;

    UNROLL
    for (int f = 0; f < Fold::fields; f++)
        sent.field[f] = from_neighbour(sent.field[f], bit * COLUMNS);
    if (Fold::traits & GRED_ANY_ORDER)
        return Fold::merge(p, kept, sent);
    return Fold::merge(p, pick_state(later, sent, kept), pick_state(later, kept, sent));
}

/* Merges the sharers whose numbers differ in the bits from FROM up to, but without, TO. */
template <class Fold, int FROM, int TO>
GRED_INLINE state fold_sharers(params p, const share &mine, state s)
{
    UNROLL
    for (int bit = FROM; bit < TO; bit *= 2)
        s = trade<Fold>(p, mine, bit, s, s);
    return s;
}

/*
 * Each step must be folded over the sharers before steps are merged with each other. Rather than
 * all sharers doing that for all steps, two neighbours split each pair of steps between them. At
 * the end a sharer has the step whose number is its own low bits.
 */
template <class Fold, int COUNT, class Leaf>
GRED_INLINE state deal_steps(params p, const share &mine, const Leaf &leaf, int first)
{
    if constexpr (COUNT == 1) {
        return fold_in_thread<Fold, RUN>(p, leaf, first * RUN);
    } else {
        state a = deal_steps<Fold, COUNT / 2>(p, mine, leaf, first);
        state b = deal_steps<Fold, COUNT / 2>(p, mine, leaf, first + COUNT / 2);
        bool later = mine.sharer & COUNT / 2;

        return trade<Fold>(p, mine, COUNT / 2, pick_state(later, b, a), pick_state(later, a, b));
    }
}

/* leaf(n) is the state of this thread's nth position in one row. */
template <class Fold, class Leaf>
GRED_INLINE state fold_in_warp(params p, const share &mine, const Leaf &leaf)
{
    if constexpr (Fold::traits & GRED_ANY_ORDER) {
        return fold_sharers<Fold, 1, WARP_SHARERS>(p, mine,
                                                   fold_in_thread<Fold, STEPS * RUN>(p, leaf, 0));
    } else {
        state s = deal_steps<Fold, STEPS>(p, mine, leaf, 0);

        return fold_sharers<Fold, 1, STEPS>(p, mine,
                                            fold_sharers<Fold, STEPS, WARP_SHARERS>(p, mine, s));
    }
}

/*
 * Merges the states of COUNT warps that lie APART from each other, in each aligned group of
 * COUNT * APART. Each instance has its own shared memory and runs once, so one barrier is enough.
 */
template <class Fold, int COUNT, int APART>
GRED_INLINE void fold_warps(params p, const share &mine, state (&rows)[WIDTH])
{
    if constexpr (COUNT > 1) {
        enum { READERS = LESSER(COUNT, WARP_SHARERS), EACH = COUNT / READERS };
        __shared__ real posted[WIDTH][Fold::fields][BLOCK / 32][COLUMNS];
        int warp = threadIdx.x / 32;
        int first = warp - warp % (COUNT * APART) + mine.sharer % READERS * EACH * APART;

        UNROLL
        for (int i = 0; i < WIDTH * Fold::fields; i++)
            if (mine.sharer == 0)
                posted[i % WIDTH][i / WIDTH][warp][mine.column] = rows[i % WIDTH].field[i / WIDTH];
        __syncthreads();
        UNROLL
        for (int w = 0; w < WIDTH; w++) {
            auto leaf = [&](int n) {
                state s = Fold::identity();

                UNROLL
                for (int f = 0; f < Fold::fields; f++)
                    s.field[f] = posted[w][f][first + n * APART][mine.column];
                return s;
            };

            rows[w] =
                fold_sharers<Fold, 1, READERS>(p, mine, fold_in_thread<Fold, EACH>(p, leaf, 0));
        }
    }
}

/* Folds each of the thread's rows over COUNT warps. element(e) is the state of its element e. */
template <class Fold, int COUNT, class Element>
GRED_INLINE void fold_rows(params p, const share &mine, const Element &element,
                           state (&rows)[WIDTH])
{
    UNROLL
    for (int w = 0; w < WIDTH; w++)
        rows[w] = fold_in_warp<Fold>(p, mine, [&](int n) { return element(n * WIDTH + w); });
    fold_warps<Fold, COUNT, 1>(p, mine, rows);
}
