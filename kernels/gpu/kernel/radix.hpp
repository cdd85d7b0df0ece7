/*
 * Finds the keys at some ranks one digit after another; see order.h.
 *
 * A block takes COLUMNS series side by side. The first threads of each hold one *target* each,
 * which is a rank and the digits of its key so far. Targets with the same prefix share a set of
 * counts.
 */
#include "kernels/gpu/kernel/series.hpp"

#if defined(PASS_ORDER) && PHASE != GPU_ORDER_SORT

enum { KEY_BITS = X_SIZE * 8 };

/* Digits are those of the key plus this, which makes the least one 0. */
GRED_INLINE uword key_bias()
{
    bool is_unsigned = X_TYPE == GRED_U8 || X_TYPE == GRED_U16 || X_TYPE == GRED_BOOL;

    return is_unsigned ? 0 : (uword)1 << LESSER(KEY_BITS - 1, WORD_BITS - 1);
}

/* One for each thread, at worker * COLUMNS + column; the counters are interleaved likewise. */
struct radix_boards {
    uword posted[BLOCK], prefixes[BLOCK];
    uint64_t sums[BLOCK];
};

struct radix {
    radix_boards *boards;
    int worker, column;
    int targets, bits;
    int left, shift; /* the digit lies between these bits */
    gpu_target target;
    int set; /* of counts, for the thread's target */

    METHOD radix(const thread_context &self, radix_boards *shared)
        : boards(shared), worker(worker_in_row()), column(self.column),
          targets((int)self.work->own[GPU_TARGETS]), bits((int)self.work->own[GPU_RADIX_BITS]),
          left(0), shift(0), target{0, 0, 0}, set(0)
    {
    }

    METHOD int at(int number) const
    {
        return number * COLUMNS + column;
    }

    METHOD int counts() const
    {
        return targets << bits;
    }

    /* Sorts the prefixes of each series. A prefix's set is the first place that it then has. */
    METHOD void start_digit(int bits_left)
    {
        uword prefix = (uword)target.prefix;
        int place = 0;

        /* Or hipRTC keeps all that follows from these through the loop over digits, and spills. */
        worker = opaque_int(worker);
        targets = opaque_int(targets);
        bits = opaque_int(bits);
        left = bits_left;
        shift = left > bits ? left - bits : 0;
        set = 0;
        boards->posted[at(worker)] = prefix;
        __syncthreads();
        for (int other = 0; worker < targets && other < targets; other++) {
            set += boards->posted[at(other)] < prefix;
            place += other < worker && boards->posted[at(other)] == prefix;
        }
        if (worker < targets)
            boards->prefixes[at(set + place)] = prefix;
        __syncthreads();
    }

    /* `counters` and `nans` are in shared memory. The block must clear them before start_digit().
     */
    METHOD void clear(uint32_t *counters, uint32_t *nans) const
    {
        for (int i = worker; i < counts(); i += THREADS_PER_ROW)
            counters[at(i)] = 0;
        if (!worker)
            nans[column] = 0;
    }

    METHOD void count(const thread_context &self, series own, uint32_t *counters,
                      uint32_t *nans) const
    {
        auto raise = [&](uint32_t i, uint32_t by) INLINED { atomic_add(&counters[at(i)], by); };
        uint32_t nan_count = 0, digit_mask = (1u << (left - shift)) - 1;
        repeats same = {0, 0};

        for (int first = worker; first < (int)own.length; first += THREADS_PER_ROW * RUN) {
            some_elements<RUN> x;

            x.load(self, own, first, THREADS_PER_ROW);
            UNROLL
            for (int e = 0; e < RUN; e++) {
                nan_count += x.is_nan(e);
                if (!x.chosen[e] || x.is_nan(e))
                    continue;

                uword key = (uword)x.key(e) + key_bias(), prefix = key >> (left - 1) >> 1;
                int found = 0;

                NO_UNROLL
                for (int step = targets / 2; step; step /= 2)
                    found += boards->prefixes[at(found + step - 1)] < prefix ? step : 0;
                if (boards->prefixes[at(found)] == prefix)
                    same.add((found << bits) + ((uint32_t)(key >> shift) & digit_mask), raise);
            }
        }
        same.finish(raise);
        if (nan_count)
            atomic_add(&nans[column], nan_count);
        __syncthreads();
    }

    METHOD int number_of_q(const thread_context &self) const
    {
        return (int)self.work->own[GPU_FIRST_Q] + worker / 2;
    }

    /* The first digit's counts say how many elements there are. */
    METHOD void aim(params p, const thread_context &self, int64_t numbers, int64_t nans)
    {
        quantile_place place = place_in_series(p, self, LESSER(number_of_q(self), self.work->k - 1),
                                               count_ranked(p, false, numbers + nans, 0, nans));

        target.rank = worker % 2 ? place.upper : place.lower;
        target.fraction = place.fraction;
    }

    /* Moves past the counts below the rank, and says how many. Changed input may exhaust them. */
    template <class Count> METHOD int pass_counts(int first, int most, const Count &count_at)
    {
        int passed = 0;

        for (; passed + 1 < most; passed++) {
            int64_t count = (int64_t)count_at(first + passed);

            if (target.rank < count)
                break;
            target.rank -= count;
        }
        return passed;
    }

    /* Each thread sums a span of the counts. A target then finds its span, and its digit in that.
     */
    template <class Count>
    METHOD void narrow(params p, const thread_context &self, int64_t nans, const Count &count_at)
    {
        int span = counts() > THREADS_PER_ROW ? counts() / THREADS_PER_ROW : 1;
        int spans = (1 << bits) / span; /* in a set */
        auto sum_at = [&](int i) INLINED { return boards->sums[at(i)]; };
        uint64_t sum = 0;

        for (int i = 0; self.has_rows && worker * span < counts() && i < span; i++)
            sum += count_at(worker * span + ((i + worker) & (span - 1))); /* in different banks */
        boards->sums[at(worker)] = sum;
        __syncthreads();
        if (self.has_rows && worker < targets) {
            if (left == KEY_BITS) {
                sum = 0;
                for (int i = 0; i < spans; i++)
                    sum += sum_at(i);
                aim(p, self, (int64_t)sum, nans);
            }

            int digit = pass_counts(set * spans, spans, sum_at) * span;

            digit += pass_counts((set << bits) + digit, span, count_at);
            target.prefix = target.prefix << (left - shift) | (digit & ((1 << (left - shift)) - 1));
        }
        __syncthreads();
    }

    METHOD void write(params p, const thread_context &self, int64_t group) const
    {
        boards->posted[at(worker)] = (uword)target.prefix - key_bias();
        __syncthreads();
        if (self.has_rows && worker < targets && worker % 2 == 0 &&
            number_of_q(self) < self.work->k)
            write_quantile(p, self, group, number_of_q(self), (integer)boards->posted[at(worker)],
                           (integer)boards->posted[at(worker + 1)], target.fraction);
        __syncthreads();
    }
};

#endif
