/*
 * Sorts positions by their labels; see groups.h. Labels that change between the phases give wrong
 * ranks, so each is checked before it is used.
 */
#include "kernels/gpu/groups.h"
#include "kernels/gpu/kernel/counting.hpp"
#include "kernels/gpu/kernel/lists.hpp"

#if defined(PASS_SORT)

enum { MOST_VALUES = 1 << GPU_MOST_DIGIT_BITS };

GRED_INLINE uint32_t load_number(const thread_context &self, int slot, int64_t at)
{
    return *GRED_GLOBAL(const uint32_t, self.row[slot] + at * 4);
}

GRED_INLINE void store_number(const thread_context &self, int slot, int64_t at, uint32_t number)
{
    *GRED_GLOBAL(uint32_t, self.row[slot] + at * 4) = number;
}

/* The position that has a rank after the earlier digits. */
GRED_INLINE uint32_t position_at(const thread_context &self, int64_t rank)
{
    uint32_t position = self.work->dtype[GRED_X] ? load_number(self, GRED_X, rank) : (uint32_t)rank;

    return position < (uint32_t)self.inner.valid ? position : 0;
}

GRED_INLINE uint32_t group_of(const thread_context &self, uint32_t position)
{
    uint64_t label = list_entry<GRED_LABELS, LABELS_TYPE, LABELS_SIZE>(self, position);

    return (uint32_t)(label < (uint64_t)self.work->groups ? label : self.work->groups);
}

/* One part of the labels, and the digit that they are sorted by. */
struct part {
    int64_t first, end, parts;
    uint32_t shift, mask, values;

    METHOD part(const thread_context &self)
    {
        first = self.chunk * self.work->chunk;
        end = saturate(first + self.work->chunk, 0, self.positions);
        parts = self.work->own[GPU_SORT_PARTS];
        shift = (uint32_t)self.work->own[GPU_DIGIT_SHIFT];
        mask = (uint32_t)self.work->own[GPU_DIGIT_MASK];
        values = (uint32_t)self.work->own[GPU_DIGIT_VALUES];
    }

    METHOD uint32_t digit_of(const thread_context &self, uint32_t position) const
    {
        return group_of(self, position) >> shift & mask;
    }
};

#if PHASE == GPU_SORT_COUNT

GRED_INLINE void run(params p, const thread_context &self)
{
    __shared__ uint32_t counts[MOST_VALUES];
    part own(self);

    for (uint32_t value = threadIdx.x; value < own.values; value += BLOCK)
        counts[value] = 0;
    __syncthreads();
    for (int64_t rank = own.first + threadIdx.x; rank < own.end; rank += BLOCK)
        atomic_add(&counts[own.digit_of(self, position_at(self, rank))], 1);
    __syncthreads();
    for (uint32_t value = threadIdx.x; value < own.values; value += BLOCK)
        store_number(self, GRED_PER_ROW, value * own.parts + self.chunk, counts[value]);
}

#elif PHASE == GPU_SORT_SCAN

GRED_INLINE void run(params p, const thread_context &self)
{
    int64_t parts = self.work->own[GPU_SORT_PARTS], end = (self.chunk + 1) * parts;
    uint32_t earlier = 0;

    for (int64_t first = end - parts; first < end; first += BLOCK) {
        int64_t at = first + threadIdx.x;
        prefix sums = block_prefix(at < end ? load_number(self, GRED_PER_ROW, at) : 0);

        if (at < end)
            store_number(self, GRED_PER_ROW, at, earlier + sums.before);
        earlier += sums.total;
        __syncthreads();
    }
    if (threadIdx.x == 0)
        store_number(self, GRED_Y, self.chunk, earlier);
}

#elif PHASE == GPU_SORT_SCATTER

enum { BLOCK_WARPS = BLOCK / 32 };

struct ranking {
    uint32_t next[MOST_VALUES];               /* the rank for the next label with each value */
    uint32_t lanes[BLOCK_WARPS][MOST_VALUES]; /* a bit for each lane that has such a label now */
};

GRED_INLINE void find_first_ranks(const thread_context &self, const part &own, ranking &ranks)
{
    uint32_t lesser = 0;

    for (uint32_t first = 0; first < own.values; first += BLOCK) {
        uint32_t value = first + threadIdx.x;
        prefix sums = block_prefix(value < own.values ? load_number(self, GRED_Y, value) : 0);
        uint32_t rank = lesser + sums.before;

        if (value < own.values) {
            if (self.chunk)
                rank += load_number(self, GRED_PER_ROW, value * own.parts + self.chunk);
            else if (self.work->dtype[GRED_OFFSETS])
                store_number(self, GRED_OFFSETS, value, rank);
            ranks.next[value] = rank;
            UNROLL
            for (int warp = 0; warp < BLOCK_WARPS; warp++)
                ranks.lanes[warp][value] = 0;
        }
        lesser += sums.total;
        __syncthreads();
    }
}

/* A label's rank comes after those of the earlier threads that have the same digit. */
GRED_INLINE void run(params p, const thread_context &self)
{
    __shared__ ranking ranks;
    uint32_t own_warp = threadIdx.x / 32, own_bit = 1u << threadIdx.x % 32;
    part own(self);

    find_first_ranks(self, own, ranks);
    for (int64_t first = own.first; first < own.end; first += BLOCK) {
        bool has_label = first + threadIdx.x < own.end;
        uint32_t position = has_label ? position_at(self, first + threadIdx.x) : 0;
        uint32_t digit = has_label ? own.digit_of(self, position) : 0, earlier = 0, alike = 0;

        if (has_label)
            atomic_add(&ranks.lanes[own_warp][digit], own_bit);
        __syncthreads();
        UNROLL
        for (uint32_t warp = 0; warp < BLOCK_WARPS; warp++) {
            uint32_t lanes = ranks.lanes[warp][digit];

            if (warp == own_warp)
                earlier = alike + __popc(lanes & (own_bit - 1));
            alike += __popc(lanes);
        }

        uint32_t rank = ranks.next[digit] + earlier;

        __syncthreads();
        if (has_label) {
            ranks.lanes[own_warp][digit] = 0;
            if (!earlier)
                ranks.next[digit] = rank + alike;
            if (rank < self.positions)
                store_number(self, GRED_OUT, rank, position);
        }
        __syncthreads();
    }
}

#else

GRED_INLINE void run(params p, const thread_context &self)
{
    int64_t group = self.chunk * BLOCK + threadIdx.x;
    uint32_t low = 0, high = (uint32_t)self.inner.valid;

    if (group >= self.positions)
        return;
    while (low < high) {
        uint32_t middle = (low + high) / 2;

        if (group_of(self, position_at(self, middle)) < group)
            low = middle + 1;
        else
            high = middle;
    }
    store_number(self, GRED_OFFSETS, group, low);
}

#endif
#endif
