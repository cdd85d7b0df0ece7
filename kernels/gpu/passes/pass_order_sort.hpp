/*
 * Sorts short series with a bitonic network, and writes their quantiles; see order.h. The threads
 * of a series hold STEPS keys each, which end up as consecutive ranks. They begin in any order, so
 * the loads can coalesce.
 */
#include "kernels/gpu/kernel/series.hpp"

#if defined(PASS_ORDER) && PHASE == GPU_ORDER_SORT

struct sorter {
    integer keys[STEPS];
    int thread, worker; /* in the block, and in the series */

    /* Orders each pair of the thread's own keys whose numbers differ in the bits `flipped`. */
    METHOD void order_pairs(int flipped)
    {
        UNROLL
        for (int e = 0; e < STEPS; e++) {
            if (e > (e ^ flipped))
                continue;

            integer a = keys[e], b = keys[e ^ flipped];

            keys[e] = a < b ? a : b;
            keys[e ^ flipped] = a < b ? b : a;
        }
    }

    METHOD void post(integer *board) const
    {
        UNROLL
        for (int e = 0; e < STEPS; e++)
            board[e * BLOCK + thread] = keys[e];
        __syncthreads();
    }

    /* The same for the keys of two workers, where REVERSED flips all bits of the keys' numbers. */
    template <bool REVERSED> METHOD void exchange(integer *board, int flipped)
    {
        bool keeps_lesser = worker < (worker ^ flipped);

        post(board);
        UNROLL
        for (int e = 0; e < STEPS; e++) {
            integer other =
                board[(REVERSED ? STEPS - 1 - e : e) * BLOCK + (thread ^ flipped * COLUMNS)];

            keys[e] = (other < keys[e]) == keeps_lesser ? other : keys[e];
        }
        __syncthreads();
    }

    /* Each merge of two sorted runs compares their mirror images, and then ever closer pairs. */
    METHOD void sort(integer *board, int workers)
    {
        UNROLL
        for (int size = 2; size <= STEPS; size *= 2) {
            order_pairs(size - 1);
            UNROLL
            for (int distance = STEPS / 4; distance; distance /= 2)
                if (distance <= size / 4)
                    order_pairs(distance);
        }
        NO_UNROLL
        for (int size = 2; size <= workers; size *= 2) {
            exchange<true>(board, size - 1);
            NO_UNROLL
            for (int distance = size / 4; distance; distance /= 2)
                exchange<false>(board, distance);
            UNROLL
            for (int distance = STEPS / 2; distance; distance /= 2)
                order_pairs(distance);
        }
    }
};

GRED_INLINE void run(params p, const thread_context &self)
{
    __shared__ integer board[STEPS * BLOCK];
    __shared__ uint32_t totals[BLOCK]; /* of a series: its elements, and above them its NaN */

    int most = (int)self.work->own[GPU_MOST_SORTED];
    int workers = IS_GROUPED ? most / STEPS : THREADS_PER_ROW;
    int64_t group = IS_GROUPED ? (self.chunk * THREADS_PER_ROW + worker_in_row()) >>
                                     (__ffsll((int64_t)workers) - 1)
                               : 0;
    bool exists = self.has_rows && (!IS_GROUPED || group < self.work->groups);
    series own = {0, IS_GROUPED ? 0 : self.positions};
    some_elements<STEPS> x;
    sorter sorted;
    uint32_t total = 0;

    sorted.thread = (int)(threadIdx.x % BLOCK);
    sorted.worker = worker_in_row() & (workers - 1);
    if (IS_GROUPED && exists)
        own = series_of_group(self, group);
    if (own.length > most) {
        own.length = 0;
        exists = false;
    }
    x.load(self, own, sorted.worker, workers);
    totals[sorted.thread] = 0;
    __syncthreads();
    UNROLL
    for (int e = 0; e < STEPS; e++) {
        sorted.keys[e] = x.chosen[e] ? x.key(e) : TOP_KEY;
        total += (x.chosen[e] != 0) + ((uint32_t)x.is_nan(e) << 16);
    }

    int leader = sorted.thread - sorted.worker * COLUMNS;

    if (total)
        atomic_add(&totals[leader], total);
    sorted.sort(board, workers);
    sorted.post(board);

    int64_t count = count_ranked(p, false, totals[leader] & 0xffff, 0, totals[leader] >> 16);
    auto key_at = [&](int64_t rank) INLINED {
        return board[(uint32_t)rank % STEPS * BLOCK + leader + (uint32_t)rank / STEPS * COLUMNS];
    };

    NO_UNROLL
    for (int i = sorted.worker; exists && i < self.work->k; i += workers) {
        quantile_place place = place_in_series(p, self, i, count);

        write_quantile(p, self, group, i, key_at(place.lower), key_at(place.upper), place.fraction);
    }
}

#endif
