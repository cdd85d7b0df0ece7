/* Runs an operator on the groups and the pieces of one cell; see groups.h. */
#include "kernels/gpu/kernel/group_states.hpp"

#if defined(PASS_GROUPS) && PHASE == GPU_GROUPS_FOLD

GRED_INLINE void run(params p, const thread_context &self)
{
    for_each_turn(self, [&](const turn &now, int piece) INLINED {
        fetch_members(p, self, now);

        group_state s = fold_groups(p, self, now);

        if (!now.leads_group(self))
            return;
        if (piece >= 0)
            store_group(piece_state(self, self.chunk, piece), s);
        else
            finish_group(p, self, now.group, s);
    });
}

#elif defined(PASS_GROUPS) && PHASE == GPU_GROUPS_MERGE

/* The address of the state of piece `number` of the group that begins in the block's cell. */
GRED_INLINE uint64_t state_of_piece(const thread_context &self, int64_t number)
{
    return piece_state(self, self.chunk + number, number ? GPU_LATER_PIECE : GPU_FIRST_PIECE);
}

/* With wrong offsets, many groups could claim all the later cells, and take quadratic time. */
GRED_INLINE bool owns_piece(const thread_context &self, int64_t number)
{
    const gpu_piece *later = &cell_at(self, self.chunk + number)->pieces[GPU_LATER_PIECE];

    return !number || (later->length && later->first_cell == self.chunk);
}

enum { MERGED_AT_ONCE = WORD_BITS == 32 ? 8 : 4 };

/* Merges a few states into the first of them: those from `first` on that lie `apart`. */
struct piece_merger {
    params p;
    const thread_context &self;
    int64_t first, apart, pieces;

    template <class Part> METHOD void merge(int field) const
    {
        int64_t offset = field * sizeof(word);
        state states[MERGED_AT_ONCE];
        auto leaf = [&](int n) INLINED { return states[n]; };

        UNROLL
        for (int n = 0; n < MERGED_AT_ONCE; n++)
            states[n] = first + n * apart < pieces
                            ? load_state<Part>(state_of_piece(self, first + n * apart) + offset)
                            : Part::identity();
        store_state<Part>(state_of_piece(self, first) + offset, 0,
                          fold_in_thread<Part, MERGED_AT_ONCE>(p, leaf, 0));
    }
};

GRED_INLINE void run(params p, const thread_context &self)
{
    const gpu_piece *piece = &cell_at(self, self.chunk)->pieces[GPU_FIRST_PIECE];
    int64_t pieces = piece->pieces;

    for (int64_t apart = 1; apart < pieces; apart *= MERGED_AT_ONCE) {
        for (int64_t first = own_worker() * MERGED_AT_ONCE * apart;
             self.has_rows && first + apart < pieces && owns_piece(self, first);
             first += WORKERS * MERGED_AT_ONCE * apart)
            merge_parts(piece_merger{p, self, first, apart, pieces});
        __syncthreads();
    }
    if ((OUT_TYPE || INDEX_SIZE) && pieces && self.has_rows && !own_worker())
        finish_group(p, self, piece->group, load_group(state_of_piece(self, 0)));
}

#elif defined(PASS_GROUPS) && PHASE != GPU_GROUPS_CELLS

GRED_INLINE void store_outputs(params p, const thread_context &self, const turn &now, state group,
                               real maximum)
{
    factors common = row_factors(p, group, maximum);
    real left_out = row_left_out(p, group);

    store_members(p, self, now, [&](real x, bool chosen) INLINED {
        real output = row_output(p, x, 0, row_term(p, x, 0, maximum), common);

        return !MASKED || chosen ? output : left_out;
    });
}

/* Ranks before the first group and after the last are spread over the cells as if they were keys.
 */
GRED_INLINE void store_ungrouped(params p, const thread_context &self)
{
    int64_t first = self.chunk * TILE_POSITIONS;
    int64_t end = saturate(first + TILE_POSITIONS, 0, self.inner.valid);
    int64_t low = group_start(self, 0), high = group_start(self, self.work->groups);

    if (!self.has_rows || (low <= first && end <= high))
        return;
    for (int64_t rank = first + own_worker(); rank < end; rank += WORKERS)
        if (rank < low || rank >= high)
            store_member(p, self, rank, row_left_out(p, row_of_no_group()));
}

GRED_INLINE void normalize(params p, const thread_context &self, const turn &now, int piece)
{
    real maximum = find_maximum(p, self, now);
    state chunk = fold_chunks(p, self, now, maximum);

    if (piece < 0)
        store_outputs(p, self, now, chunk, maximum);
    else if (now.leads_group(self))
        store_group(piece_state(self, self.chunk, piece), chunk);
}

GRED_INLINE void apply(params p, const thread_context &self, const turn &now, int piece)
{
    int64_t first_cell = cell_at(self, self.chunk)->pieces[piece].first_cell;
    state group = self.has_rows ? load_group(piece_state(self, first_cell, GPU_FIRST_PIECE))
                                : Fold::identity();

    store_outputs(p, self, now, group, REUSES_TERMS ? find_maximum(p, self, now) : 0);
}

GRED_INLINE void run(params p, const thread_context &self)
{
    for_each_turn(self, [&](const turn &now, int piece) INLINED {
        fetch_members(p, self, now);
        if constexpr (PHASE == GPU_GROUPS_APPLY)
            apply(p, self, now, piece);
        else
            normalize(p, self, now, piece);
    });
    if (PHASE == GPU_GROUPS_NORMALIZE)
        store_ungrouped(p, self);
}

#endif
