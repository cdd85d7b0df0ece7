/*
 * vecdot, squared-distance and cosine, whose metric is PHASE. A thread follows RUN neighbouring
 * chains, in each of WIDTH rows, through one block of pairs. The threads of a row take the chains
 * of its blocks in order, so the usual tree over threads adds the chains and then the blocks.
 */
#include "kernels/gpu/kernel/pair_terms.hpp"

#if defined(PASS_PAIRS) && !(FOLD_TRAITS & GRED_CONTRASTS)

enum {
    THREADS_PER_BLOCK_OF_PAIRS = GRED_CHAINS / RUN,
    STEPS_AT_ONCE = LESSER(STEPS, 4) /* whose loads are in flight together */
};

/* One operand's packets for a thread's chains. */
template <int SLOT, int SIZE> struct pair_source {
    uint64_t next;
    int64_t step, apart; /* between packets, and within one */
    bool whole;
    packet<SIZE> packets[STEPS_AT_ONCE];

    METHOD void find(const thread_context &self, int64_t first, int left)
    {
        next = self.row[SLOT] + first * self.inner.stride[SLOT];
        step = GRED_CHAINS * self.inner.stride[SLOT];
        apart = WIDTH > 1 ? self.row_dim.stride[SLOT] : self.inner.stride[SLOT];
        whole = PACKET == 1 ||
                (apart == SIZE && (next | step) % alignof(packet<SIZE>) == 0 && left % RUN == 0);
    }

    /* `left` is the distance from the first of these packets to the end of the row. */
    METHOD void load(int left)
    {
        if (whole) {
            UNROLL
            for (int n = 0; n < STEPS_AT_ONCE; n++) {
                packets[n] = packet<SIZE>();
                if (n * GRED_CHAINS < left)
                    packets[n].load(next + n * step);
            }
        } else {
            UNROLL
            for (int n = 0; n < STEPS_AT_ONCE; n++)
                packets[n] = gather<SIZE, PACKET>(next + n * step, opaque(apart),
                                                  (left - n * GRED_CHAINS) * WIDTH);
        }
        next += STEPS_AT_ONCE * step;
    }
};

struct pair_chains {
    term sums[Fold::fields][PACKET];

    METHOD void take(params p, int i, term x, term y, bool is_chosen)
    {
        bool omits = REPLACES_NAN && p->omit_nan && (x != x || y != y);

        x = !is_chosen || omits || (REPLACES_NAN && x != x) ? 0 : x;
        y = !is_chosen || omits || (REPLACES_NAN && y != y) ? 0 : y;
        if (PHASE == GRED_METRIC_L2)
            x = y = x - y;
        UNROLL
        for (int f = 0; f < Fold::fields; f++)
            sums[f][i] = add_product(sums[f][i], f == PAIR_YY ? y : x, f == PAIR_XX ? x : y);
    }

    /* Adding +0 to each part of a block gives the same bits as adding it to their sum. */
    METHOD state state_of_row(int w) const
    {
        state s = Fold::identity();

        UNROLL
        for (int f = 0; f < Fold::fields; f++) {
            subtotal sum = sum_of_chains<RUN>(sums[f] + w);

            s.field[f] = Fold::traits & GRED_READS_INTEGERS ? real_of((word)sum) : (real)sum + 0;
        }
        return s;
    }
};

GRED_INLINE void run(params p, const thread_context &self)
{
    int thread = self.warp * LANES_PER_ROW + self.lane;
    int64_t first = self.chunk * self.work->chunk +
                    thread / THREADS_PER_BLOCK_OF_PAIRS * GRED_PAIR_BLOCK +
                    thread % THREADS_PER_BLOCK_OF_PAIRS * RUN;
    int64_t rest = self.has_rows && first < self.positions ? self.positions - first : 0;
    int left = rest < STEPS * GRED_CHAINS ? (int)rest : STEPS * GRED_CHAINS;
    pair_source<GRED_X, X_SIZE> x;
    pair_source<GRED_Y, Y_SIZE> y;
    pair_source<GRED_WHERE, 1> where;
    pair_chains chains = {};
    state rows[WIDTH];

    x.find(self, first, left);
    y.find(self, first, left);
    if (MASKED)
        where.find(self, first, left);
    NO_UNROLL
    for (; left > 0; left -= STEPS_AT_ONCE * GRED_CHAINS) {
        x.load(left);
        y.load(left);
        if (MASKED)
            where.load(left);
        UNROLL
        for (int e = 0; e < STEPS_AT_ONCE * PACKET; e++) {
            int n = e / PACKET, i = e % PACKET;

            chains.take(p, i, decode_term(X_TYPE, x.packets[n].get(i)),
                        decode_term(Y_TYPE, y.packets[n].get(i)),
                        !MASKED || where.packets[n].get(i));
        }
    }
    UNROLL
    for (int w = 0; w < WIDTH; w++)
        rows[w] = chains.state_of_row(w);
    fold_threads<Fold, WARPS>(p, self, rows);
    store_rows<Fold>(p, self, rows);
}

#endif
