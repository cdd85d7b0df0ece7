/*
 * The fixed order on a GPU: within a thread, then between the lanes of a warp, then between the
 * warps of a team. Every thread of the block must call these functions. The first thread of a row
 * gets the result. In a NORMALIZE pass, or from a fold in any order, all its threads do.
 */
#include "kernels/gpu/kernel/tile.hpp"

#include "all_operators.h"

#ifdef PASS_NORMALIZE
enum { ALL_NEED_RESULTS = true };
#else
enum { ALL_NEED_RESULTS = false };
#endif

/* Gives the functions of the fold `name` a type, for templates. A fold may lack `enter` or `weigh`.
 */
#define DEFINE_FOLD(Type, name)                                                        \
    struct Type {                                                                      \
        enum {                                                                         \
            number = MEMBER(GRED_FOLD, name),                                          \
            fields = MEMBER(name, fields),                                             \
            reals = MEMBER(name, reals),                                               \
            traits = MEMBER(name, traits)                                              \
        };                                                                             \
        static METHOD state identity()                                                 \
        {                                                                              \
            return MEMBER(name, identity)();                                           \
        }                                                                              \
        template <class Real> static METHOD state enter(params p, Real x, word index)  \
        {                                                                              \
            return MEMBER(name, enter)(p, x, index);                                   \
        }                                                                              \
        template <class Real> static METHOD state weigh(params p, Real x, Real weight) \
        {                                                                              \
            return MEMBER(name, weigh)(p, x, weight);                                  \
        }                                                                              \
        static METHOD state merge(params p, state a, state b)                          \
        {                                                                              \
            return MEMBER(name, merge)(p, a, b);                                       \
        }                                                                              \
        static METHOD auto finish(params p, state s)                                   \
        {                                                                              \
            return MEMBER(name, finish)(p, s);                                         \
        }                                                                              \
    }

#if !(FOLD_TRAITS & GRED_IS_SUMMARY)
DEFINE_FOLD(Fold, FOLD);
#endif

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

/* Whether merge(a, b) is merge(b, a). */
template <class Fold> GRED_INLINE constexpr bool commutes()
{
    return (Fold::traits & (GRED_ANY_ORDER | GRED_COMMUTES)) != 0;
}

/* Exchanges states with the row's lane whose number differs in `bit`. */
template <class Fold> GRED_INLINE state swapped(state s, int bit)
{
    UNROLL
    for (int f = 0; f < Fold::fields; f++)
        s.field[f] = from_neighbour(s.field[f], bit * COLUMNS);
    return s;
}

/* Merges the row's lanes whose numbers differ in the bits from FROM up to, but without, TO. */
template <class Fold, int FROM, int TO>
GRED_INLINE state fold_lanes(params p, const thread_context &self, state s)
{
    UNROLL
    for (int bit = FROM; bit < TO; bit *= 2) {
        state other = swapped<Fold>(s, bit);
        bool later = ALL_NEED_RESULTS && !commutes<Fold>() && self.lane & bit;

        s = Fold::merge(p, pick_state(later, other, s), pick_state(later, s, other));
    }
    return s;
}

/*
 * Each step must be folded over the lanes before steps are merged with each other. Instead of every
 * lane doing that for every step, two neighbouring lanes split each pair of steps between them. At
 * the end a lane has the step whose number is its own low bits.
 */
template <class Fold, int COUNT, class Step>
GRED_INLINE state fold_steps_transposed(params p, const thread_context &self, const Step &step,
                                        int first)
{
    if constexpr (COUNT == 1) {
        return step(first);
    } else {
        state a = fold_steps_transposed<Fold, COUNT / 2>(p, self, step, first);
        state b = fold_steps_transposed<Fold, COUNT / 2>(p, self, step, first + COUNT / 2);
        bool later = self.lane & COUNT / 2;
        state other = swapped<Fold>(pick_state(later, a, b), COUNT / 2);

        if (commutes<Fold>())
            return Fold::merge(p, pick_state(later, b, a), other);
        return Fold::merge(p, pick_state(later, other, a), pick_state(later, b, other));
    }
}

template <class Has> GRED_INLINE bool has_all(const Has &has, int first)
{
    bool all = true;

    UNROLL
    for (int n = first; n < first + RUN; n++)
        all &= has(n);
    return all;
}

/* The subtree over one run. has(n) says whether leaf(n) is data. */
template <class Fold, class Has, class Leaf>
GRED_INLINE state fold_run(params p, const Has &has, const Leaf &leaf, int first)
{
    /* Without filler the counts in a large state are constants, and most of a merge vanishes. */
    if constexpr (Fold::fields > 3 && RUN > 1 && ADDRESSING == GPU_FLAT) {
        if (has(first + RUN - 1) && (!MASKED || has_all(has, first)))
            return fold_in_thread<Fold, RUN>(p, leaf, first);
        if (!MASKED && !has(first))
            return Fold::identity();
    }
    return fold_in_thread<Fold, RUN>(
        p, [&](int n) INLINED { return pick_state(has(n), leaf(n), Fold::identity()); }, first);
}

/* step(n) is the state of this thread's nth run in one row. */
template <class Fold, class Step>
GRED_INLINE state fold_in_warp(params p, const thread_context &self, const Step &step)
{
    if constexpr (Fold::traits & GRED_ANY_ORDER) {
        return fold_lanes<Fold, 1, LANES_PER_ROW>(p, self, fold_in_thread<Fold, STEPS>(p, step, 0));
    } else {
        enum { BATCH = LESSER(STEPS, LANES_PER_ROW) }; /* the steps that are transposed at once */
        auto batch = [&](int n) INLINED {
            state s = fold_steps_transposed<Fold, BATCH>(p, self, step, n * BATCH);

            return fold_lanes<Fold, 1, BATCH>(p, self,
                                              fold_lanes<Fold, BATCH, LANES_PER_ROW>(p, self, s));
        };

        return fold_in_thread<Fold, STEPS / BATCH>(p, batch, 0);
    }
}

/*
 * Merges the states of COUNT warps that lie APART from each other, in each aligned group of
 * COUNT * APART. Each instance has its own shared memory; to run one again takes a barrier.
 */
template <class Fold, int COUNT, int APART>
GRED_INLINE void fold_warps(params p, const thread_context &self, state (&rows)[WIDTH])
{
    if constexpr (COUNT > 1) {
        enum { READERS = LESSER(COUNT, LANES_PER_ROW), EACH = COUNT / READERS };
        __shared__ real exchanged[WIDTH][Fold::fields][BLOCK / 32][COLUMNS];
        int warp = threadIdx.x / 32;
        int first = warp - warp % (COUNT * APART) + self.lane % READERS * EACH * APART;

        UNROLL
        for (int i = 0; i < WIDTH * Fold::fields; i++)
            if (self.lane == 0)
                exchanged[i % WIDTH][i / WIDTH][warp][self.column] =
                    rows[i % WIDTH].field[i / WIDTH];
        __syncthreads();
        UNROLL
        for (int w = 0; w < WIDTH; w++) {
            auto leaf = [&](int n) INLINED {
                state s = Fold::identity();

                UNROLL
                for (int f = 0; f < Fold::fields; f++)
                    s.field[f] = exchanged[w][f][first + n * APART][self.column];
                return s;
            };

            rows[w] = fold_lanes<Fold, 1, READERS>(p, self, fold_in_thread<Fold, EACH>(p, leaf, 0));
        }
    }
}

/*
 * Folds each of the thread's rows over COUNT warps. has(e) says whether its element e is data, and
 * element(e) is then the state of that.
 */
template <class Fold, int COUNT, class Has, class Element>
GRED_INLINE void fold_rows(params p, const thread_context &self, const Has &has,
                           const Element &element, state (&rows)[WIDTH])
{
    UNROLL
    for (int w = 0; w < WIDTH; w++)
        rows[w] = fold_in_warp<Fold>(p, self, [&](int step) INLINED {
            return fold_run<Fold>(
                p, [&](int n) INLINED { return has(n * WIDTH + (MASKED ? w : 0)); },
                [&](int n) INLINED { return element(n * WIDTH + w); }, step * RUN);
        });
    fold_warps<Fold, COUNT, 1>(p, self, rows);
}

/* The same for a fold in any order, where `rows` already holds the thread's own part. */
template <class Fold, int COUNT>
GRED_INLINE void fold_threads(params p, const thread_context &self, state (&rows)[WIDTH])
{
    UNROLL
    for (int w = 0; w < WIDTH; w++)
        rows[w] = fold_lanes<Fold, 1, LANES_PER_ROW>(p, self, rows[w]);
    fold_warps<Fold, COUNT, 1>(p, self, rows);
}

/*
 * Where a block folds a row of several tiles, one thread of the row calls this after each. Subtrees
 * wait for their partners as the carries of a binary counter do, and after the last tile `rows` has
 * the whole row. PART tells apart the folds of one kernel, each of which needs its own memory.
 */
template <class Fold, int PART = 0>
GRED_INLINE void merge_earlier_tiles(params p, const thread_context &self, state (&rows)[WIDTH])
{
    if constexpr (TILES > 1) {
        enum { LEVELS = 3 };
        static_assert(TILES <= 1 << LEVELS, "a subtree would have no place to wait");
        __shared__ real waiting[LEVELS][Fold::fields][WIDTH][ROUND_ROWS / WIDTH];
        bool is_last = self.tile == self.tiles() - 1;
        int own = self.row_in_block / WIDTH;

        for (int level = 0; level < LEVELS; level++) {
            bool has_partner = self.tile >> level & 1;

            if (!has_partner && is_last)
                continue;
            UNROLL
            for (int w = 0; w < WIDTH; w++) {
                state earlier = Fold::identity();

                UNROLL
                for (int f = 0; f < Fold::fields; f++) {
                    if (has_partner)
                        earlier.field[f] = waiting[level][f][w][own];
                    else
                        waiting[level][f][w][own] = rows[w].field[f];
                }
                if (has_partner)
                    rows[w] = Fold::merge(p, earlier, rows[w]);
            }
            if (!has_partner)
                return;
        }
    }
}
