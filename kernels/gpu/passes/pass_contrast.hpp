/*
 * kl and compare. A thread follows one chain, and the threads of a row take the chains of its
 * blocks in order. So the usual tree over threads gives the order of kernels/math/contrast.h.
 */
#include "kernels/gpu/kernel/load_store.hpp"
#include "kernels/math/contrast.h"

#if defined(PASS_PAIRS) && FOLD_TRAITS & GRED_CONTRASTS

struct raw_pair {
    bits_of_size<X_SIZE>::type x;
    bits_of_size<Y_SIZE>::type y;

    /* Returns whether the pair is data. `offset(slot)` is in bytes from the start of the row. */
    template <class Offset>
    METHOD bool load(const thread_context &self, bool exists, const Offset &offset)
    {
        x = exists ? *GRED_GLOBAL(const decltype(x), self.row[GRED_X] + offset(GRED_X)) : 0;
        y = exists ? *GRED_GLOBAL(const decltype(y), self.row[GRED_Y] + offset(GRED_Y)) : 0;
        return exists &&
               (!MASKED || *GRED_GLOBAL(const uint8_t, self.row[GRED_WHERE] + offset(GRED_WHERE)));
    }

    METHOD pairing decode(params p, int64_t index, bool is_data) const
    {
        pairing pair = {decode_f64(X_TYPE, x), decode_f64(Y_TYPE, y), 0, index + p->index_offset,
                        is_data};

        pair.difference =
            needs_exact_difference(X_TYPE, Y_TYPE)
                ? exact_difference(X_TYPE, decode_i64(X_TYPE, x), Y_TYPE, decode_i64(Y_TYPE, y))
                : pair.x - pair.y;
        return REPLACES_NAN ? without_nans(p, pair) : pair;
    }
};

#if ADDRESSING == GPU_FLAT

/* The chain stays in registers for the second sweep, so each element is read once. */
GRED_INLINE state follow_chain(params p, const thread_context &self, int64_t first, int steps)
{
    raw_pair pairs[STEPS];
    uint32_t chosen = 0;
    state s = Fold::identity();
    auto position = [&](int n) INLINED { return first + n * GRED_CONTRAST_CHAINS; };

    UNROLL
    for (int n = 0; n < STEPS; n++)
        chosen |= (uint32_t)pairs[n].load(self, n < steps, [&](int slot) INLINED {
            return position(n) * self.inner.stride[slot];
        }) << n;
    UNROLL
    for (int n = 0; n < STEPS; n++)
        if (chosen >> n & 1)
            s = MEMBER(FOLD, survey)(p, s,
                                     pairs[n].decode(p, position(n) * self.inner.weight, true));
    chosen = (uint32_t)opaque_int((int)chosen);
    UNROLL
    for (int n = 0; n < STEPS; n++)
        if (chosen >> n & 1)
            s = MEMBER(FOLD, step)(p, s, pairs[n].decode(p, 0, true));
    return s;
}

#else

/* Finding a position is too long to unroll. So the second sweep reads again, mostly from a cache.
 */
GRED_INLINE state follow_chain(params p, const thread_context &self, int64_t first, int steps)
{
    state s = Fold::identity();

    NO_UNROLL
    for (int turn = 0; turn < 2 * steps; turn++) {
        int n = turn < steps ? turn : turn - steps;
        gred_place place = gred_locate_position(self.work, first + n * GRED_CONTRAST_CHAINS);
        raw_pair raw;
        bool is_data =
            raw.load(self, place.run > 0, [&](int slot) INLINED { return place.offset[slot]; });
        pairing pair = raw.decode(p, place.index, is_data);

        s = turn < steps ? MEMBER(FOLD, survey)(p, s, pair) : MEMBER(FOLD, step)(p, s, pair);
    }
    return s;
}

#endif

GRED_INLINE void run(params p, const thread_context &self)
{
    int thread = self.warp * LANES_PER_ROW + self.lane;
    int64_t first = self.chunk * self.work->chunk +
                    thread / GRED_CONTRAST_CHAINS * GRED_PAIR_BLOCK + thread % GRED_CONTRAST_CHAINS;
    int64_t rest = self.has_rows && first < self.positions ? self.positions - first : 0;
    int steps = rest < STEPS * GRED_CONTRAST_CHAINS
                    ? ((int)rest + GRED_CONTRAST_CHAINS - 1) / GRED_CONTRAST_CHAINS
                    : STEPS;
    state rows[] = {MEMBER(FOLD, end_chain)(p, follow_chain(p, self, first, steps))};

    fold_threads<Fold, WARPS>(p, self, rows);
    store_rows<Fold>(p, self, rows);
}

#endif
