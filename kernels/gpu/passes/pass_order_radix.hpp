/* The passes that find quantiles by their digits; see order.h and radix.hpp. */
#include "kernels/gpu/kernel/radix.hpp"

#if defined(PASS_ORDER) && PHASE != GPU_ORDER_SORT

GRED_INLINE const gpu_cell *cell_of_block(const thread_context &self)
{
    return GRED_GLOBAL(const gpu_cell, self.row[GPU_ORDER_CELLS] + self.chunk * sizeof(gpu_cell));
}

#if PHASE == GPU_ORDER_SELECT

GRED_INLINE void select_in_series(params p, const thread_context &self, int64_t group, series own)
{
    __shared__ uint32_t counters[GPU_COUNTERS], nans[COLUMNS];
    __shared__ radix_boards boards;
    radix search(self, &boards);

    NO_UNROLL
    for (int left = KEY_BITS; left > 0; left -= search.bits) {
        search.clear(counters, nans);
        search.start_digit(left);
        search.count(self, own, counters, nans);
        search.narrow(p, self, nans[self.column],
                      [&](int i) INLINED { return counters[search.at(i)]; });
    }
    search.write(p, self, group);
}

/*
 * Each thread looks at one of the cell's groups, and the block then takes those that are its own.
 * Wrong offsets could give every one of them the greatest length, and the block seconds of work.
 */
GRED_INLINE void select_in_groups(params p, const thread_context &self)
{
    enum { CELL_KEYS = GPU_CHUNK_ELEMENTS / COLUMNS };
    __shared__ struct {
        int64_t first;
        int length, number;
    } listed[BLOCK];
    __shared__ uint32_t list_length;
    const gpu_cell *cell = cell_of_block(self);
    int64_t end = cell->end_group + (cell->pieces[GPU_FIRST_PIECE].length != 0);
    int64_t least = self.work->own[GPU_MOST_SORTED] + 1, most = self.work->own[GPU_MOST_SELECTED];
    int thread = threadIdx.x % BLOCK;
    int room = 2 * CELL_KEYS; /* with true offsets, only the last group goes beyond the cell */

    for (int64_t first = cell->first_group; first < end; first += BLOCK) {
        series seen = first + thread < end ? series_of_group(self, first + thread) : series{0, -1};

        if (!thread)
            list_length = 0;
        __syncthreads();
        if (seen.length >= least && seen.length <= most)
            listed[atomic_add(&list_length, 1)] = {seen.first, (int)seen.length, thread};
        __syncthreads();
        NO_UNROLL
        for (uint32_t i = 0; i < list_length; i++) {
            room -= LESSER(listed[i].length + 1, CELL_KEYS);
            if (room < 0)
                return;
            select_in_series(p, self, first + listed[i].number,
                             {listed[i].first, listed[i].length});
        }
        __syncthreads();
    }
}

GRED_INLINE void run(params p, const thread_context &self)
{
    if constexpr (IS_GROUPED)
        select_in_groups(p, self);
    else
        select_in_series(p, self, 0, {0, self.positions});
}

#else

/* A part of a long series, and the address of its search. */
struct long_piece {
    series part;
    int64_t group;
    uint64_t search;

    METHOD uint64_t target_of(const radix &thread) const
    {
        return search + 8 + thread.worker * sizeof(gpu_target);
    }

    METHOD uint64_t count_at(const radix &thread, int number) const
    {
        return search + 8 + thread.targets * sizeof(gpu_target) + number * 8;
    }
};

/* Its length is 0 if the block's cell has no such piece. All threads agree on that. */
GRED_INLINE long_piece piece_of_block(const thread_context &self, int which)
{
    const int64_t *own = self.work->own;

    if (!IS_GROUPED)
        return {series_of_chunk(self), 0, self.row[GPU_ORDER_SEARCHES]};

    const gpu_piece *piece = &cell_of_block(self)->pieces[which];
    uint32_t cells = (uint32_t)own[GPU_MOST_SELECTED] / (GPU_CHUNK_ELEMENTS / COLUMNS);

    return {{piece->first, piece->pieces > cells ? piece->length : 0},
            piece->group,
            self.row[GPU_ORDER_SEARCHES] +
                (uint32_t)piece->first_cell / cells *
                    GPU_SEARCH_BYTES(own[GPU_TARGETS], own[GPU_RADIX_BITS])};
}

GRED_INLINE void resume(radix &search, const thread_context &self, const long_piece &piece)
{
    int left = (int)self.work->own[GPU_BITS_LEFT];

    if (self.has_rows && search.worker < search.targets && left < KEY_BITS)
        search.target = *GRED_GLOBAL(const gpu_target, piece.target_of(search));
    search.start_digit(left);
}

#endif

#if PHASE == GPU_ORDER_COUNT

GRED_INLINE void run(params p, const thread_context &self)
{
    __shared__ uint32_t counters[GPU_COUNTERS], nans[COLUMNS];
    __shared__ radix_boards boards;

    NO_UNROLL
    for (int which = 0; which < (IS_GROUPED ? GPU_CELL_PIECES : 1); which++) {
        long_piece piece = piece_of_block(self, which);
        radix search(self, &boards);

        if (!piece.part.length)
            continue;
        search.clear(counters, nans);
        resume(search, self, piece);
        search.count(self, piece.part, counters, nans);
        for (int i = search.worker; i < search.counts(); i += THREADS_PER_ROW)
            if (counters[search.at(i)])
                atomic_add(GRED_GLOBAL(uint64_t, piece.count_at(search, i)),
                           counters[search.at(i)]);
        if (!search.worker && nans[self.column])
            atomic_add(GRED_GLOBAL(uint64_t, piece.search), nans[self.column]);
    }
}

#elif PHASE == GPU_ORDER_NARROW

/* It leaves the counts 0 again. */
GRED_INLINE void run(params p, const thread_context &self)
{
    __shared__ radix_boards boards;
    long_piece piece = piece_of_block(self, GPU_FIRST_PIECE);
    radix search(self, &boards);

    if (!piece.part.length)
        return;
    resume(search, self, piece);
    search.narrow(p, self, self.has_rows ? load_bits<8>(piece.search) : 0,
                  [&](int i) INLINED { return load_bits<8>(piece.count_at(search, i)); });
    for (int i = search.worker; self.has_rows && i < search.counts(); i += THREADS_PER_ROW)
        *GRED_GLOBAL(uint64_t, piece.count_at(search, i)) = 0;
    if (self.has_rows && !search.worker)
        *GRED_GLOBAL(uint64_t, piece.search) = 0;
    if (!search.shift)
        search.write(p, self, piece.group);
    else if (self.has_rows && search.worker < search.targets)
        *GRED_GLOBAL(gpu_target, piece.target_of(search)) = search.target;
}

#endif

#endif
