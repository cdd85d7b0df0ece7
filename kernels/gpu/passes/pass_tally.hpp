/* Counts a chunk of some rows in bins: in shared memory if they fit, and else in the output. */
#include "kernels/gpu/kernel/series.hpp"
#include "kernels/math/bins.h"

#if defined(PASS_TALLY) && PHASE == GPU_TALLY_CLEAR

GRED_INLINE void run(params p, const thread_context &self)
{
    series own = series_of_chunk(self);

    for (int i = worker_in_row(); self.has_rows && i < (int)own.length; i += THREADS_PER_ROW)
        *GRED_GLOBAL(uint64_t, address_of_result(self, (uint32_t)own.first + i)) = 0;
}

#elif defined(PASS_TALLY)

/* Tries the two edges that equal bins would have round x, and searches if they do not hold it. */
GRED_INLINE uint32_t find_bin(const thread_context &self, const bin_scale &scale, double x)
{
    int low = 0, high = scale.bins, next = (int)nearest_edge(&scale, x);

    /* x has passed at least `low` edges, and at most `high`. */
    NO_UNROLL
    for (int tries = 0; low < high; tries++) {
        bool passes = x >= level_at(self, next);

        low = passes ? next + 1 : low;
        high = passes ? high : next;
        next = tries ? (low + high) / 2 : passes ? low : high - 1;
    }
    return (uint32_t)(int)bin_of(&scale, x, low);
}

template <class Raise> GRED_INLINE void count_chunk(const thread_context &self, const Raise &raise)
{
    int bins = (int)gred_list_in(self.work, GRED_LEVELS)->length - 1;
    bin_scale scale = bin_scale_of(level_at(self, 0), level_at(self, bins), bins);
    series own = series_of_chunk(self);
    repeats same = {0, 0};

    for (int first = worker_in_row(); first < (int)own.length; first += THREADS_PER_ROW * RUN) {
        some_elements<RUN> x;

        x.load(self, own, first, THREADS_PER_ROW);
        UNROLL
        for (int e = 0; e < RUN; e++) {
            uint32_t bin = x.chosen[e] ? find_bin(self, scale, decode_f64(X_TYPE, x.bits[e])) : ~0u;

            if (bin < (uint32_t)self.work->k)
                same.add(bin, raise);
        }
    }
    same.finish(raise);
}

GRED_INLINE void run(params p, const thread_context &self)
{
    __shared__ uint32_t counters[GPU_COUNTERS];
    int copies = (int)self.work->own[GPU_TALLY_COPIES], k = self.work->k, worker = worker_in_row();
    auto first_copy = [&](int bin)
                          INLINED { return (bin * BLOCK_ROWS + self.row_in_block) * copies; };
    auto add_to_output = [&](uint32_t bin, uint32_t count) INLINED {
        atomic_add(GRED_GLOBAL(uint64_t, address_of_result(self, bin)), count);
    };

    for (int i = (int)(threadIdx.x % BLOCK); i < k * BLOCK_ROWS * copies; i += BLOCK)
        counters[i] = 0;
    __syncthreads();
    count_chunk(self, [&](uint32_t bin, uint32_t count) INLINED {
        if (PHASE == GPU_TALLY_STORE || copies)
            atomic_add(&counters[first_copy(bin) + (worker & (copies - 1))], count);
        else
            add_to_output(bin, count);
    });
    __syncthreads();
    for (int bin = worker; copies && self.has_rows && bin < k; bin += THREADS_PER_ROW) {
        uint32_t count = 0;

        for (int i = 0; i < copies; i++)
            count += counters[first_copy(bin) + ((i + worker) & (copies - 1))];
        if (PHASE == GPU_TALLY_STORE)
            *GRED_GLOBAL(uint64_t, address_of_result(self, bin)) = count;
        else if (count)
            add_to_output(bin, count);
    }
}

#endif
