/*
 * How a block divides the groups of a cell among its threads. A row has WORKERS threads. Each takes
 * a *share*: up to SHARE members that follow each other in one group, from a multiple of SHARE on.
 * A share is thus a subtree of its group's fixed order, wherever the group begins.
 *
 * In one *turn* the block takes a piece, or as many whole groups as there are workers for.
 */
#include "kernels/gpu/groups.h"
#include "kernels/gpu/kernel/counting.hpp"
#include "kernels/gpu/kernel/lists.hpp"

#if defined(PASS_GROUPS) && PHASE != GPU_GROUPS_CELLS

enum { WORKERS = THREADS_PER_ROW, SHARE = STEPS * RUN };

GRED_INLINE int own_worker()
{
    return threadIdx.x % BLOCK / COLUMNS;
}

GRED_INLINE const gpu_cell *cell_at(const thread_context &self, int64_t number)
{
    return GRED_GLOBAL(const gpu_cell, self.row[GRED_LEVELS] + number * sizeof(gpu_cell));
}

/* The address of the state of a cell's piece, for the thread's row. */
GRED_INLINE uint64_t piece_state(const thread_context &self, int64_t cell, int which)
{
    return self.row[GRED_PER_ROW] +
           (cell * GPU_CELL_PIECES + which) * self.work->own[GPU_PIECE_STRIDE];
}

struct turn {
    int64_t first; /* the ranks that it has */
    int length;
    int most_shares; /* no group has more */

    /* The thread's own part. It has no group if `shares` is 0. */
    int64_t group;
    int share, shares;
    int from, count; /* within the turn's ranks */

    METHOD bool leads_group(const thread_context &self) const
    {
        return self.has_rows && shares && !share;
    }

    /* `begin` and `end` are those of the group, within the turn. */
    METHOD void take_share(const thread_context &self, int begin, int end)
    {
        from = begin + share * SHARE;
        count = self.has_rows ? LESSER(end - from, SHARE) : 0;
    }
};

GRED_INLINE turn turn_of_piece(const thread_context &self, const gpu_piece *piece)
{
    int length = (int)piece->length, shares = (length + SHARE - 1) / SHARE;
    turn now = {piece->first, length, shares, piece->group};

    if (own_worker() < shares) {
        now.share = own_worker();
        now.shares = shares;
        now.take_share(self, 0, length);
    }
    return now;
}

/* How many of these ascending numbers are at most `limit`. */
GRED_INLINE int count_up_to(const int (&numbers)[WORKERS], int limit)
{
    int count = 0;

    UNROLL
    for (int step = WORKERS / 2; step; step /= 2)
        count += numbers[count + step - 1] <= limit ? step : 0;
    return count + (numbers[count] <= limit);
}

/*
 * Takes groups from `*next` on, and advances that. Each gets a share even if it is empty. They are
 * taken to follow each other, so wrong offsets can only make the turn end beyond the axis.
 */
GRED_INLINE turn turn_of_groups(const thread_context &self, int64_t *next, int64_t end_group)
{
    __shared__ int share_ends[WORKERS], ends[WORKERS];
    __shared__ uint32_t most_shares;
    __shared__ int64_t first;
    int thread = threadIdx.x % BLOCK, length = 0, shares = 0;

    if (thread < WORKERS && *next + thread < end_group) {
        int64_t start = group_start(self, *next + thread);

        length = (int)saturate(group_start(self, *next + thread + 1) - start, 0, TILE_POSITIONS);
        shares = length ? (length + SHARE - 1) / SHARE : 1;
        if (thread == 0) {
            first = start;
            most_shares = 1;
        }
    }

    int share_end = block_prefix<0>(shares).before + shares;
    int end = block_prefix<1>(length).before + length;

    if (thread < WORKERS) {
        share_ends[thread] = share_end;
        ends[thread] = end;
    }
    if (shares > 1 && share_end <= WORKERS)
        atomic_raise(&most_shares, shares);
    __syncthreads();

    int taken = count_up_to(share_ends, WORKERS), own = count_up_to(share_ends, own_worker());
    turn now = {first, ends[taken - 1], (int)most_shares, *next + own};

    if (own < taken) {
        int first_share = own ? share_ends[own - 1] : 0;

        now.share = own_worker() - first_share;
        now.shares = share_ends[own] - first_share;
        now.take_share(self, own ? ends[own - 1] : 0, ends[own]);
    }
    *next += taken;
    return now;
}

/* Calls take(turn, piece) for each turn of the block's cell. For whole groups, `piece` is -1. */
template <class Take> GRED_INLINE void for_each_turn(const thread_context &self, const Take &take)
{
    const gpu_cell *cell = cell_at(self, self.chunk);
    int64_t next = cell->first_group;
    int64_t end_group = PHASE == GPU_GROUPS_APPLY ? 0 : cell->end_group;
    int room = 2 * TILE_POSITIONS; /* true offsets never give a cell more */

    for (int piece = GPU_CELL_PIECES - 1; piece >= 0 || next < end_group; piece -= piece >= 0) {
        turn now = piece >= 0 ? turn_of_piece(self, &cell->pieces[piece])
                              : turn_of_groups(self, &next, end_group);

        room -= now.length;
        if (room < 0 || now.first + now.length > self.inner.valid)
            return;
        if (now.length || piece < 0) {
            take(now, piece);
            __syncthreads();
        }
    }
}

GRED_INLINE constexpr int levels_of(int leaves)
{
    return leaves > 1 ? 1 + levels_of(leaves / 2) : 0;
}

/* run(step) is the state of RUN members. Subtrees wait as the carries of a binary counter do. */
template <class Fold, class Run>
GRED_INLINE state fold_share(params p, const turn &now, const Run &run)
{
    constexpr int LEVELS = levels_of(STEPS);
    state waiting[LEVELS + 1] = {}, s = Fold::identity();

    NO_UNROLL
    for (int step = 0; step * RUN < now.count; step++) {
        bool is_last = (step + 1) * RUN >= now.count, carries = true;

        if constexpr (Fold::traits & GRED_ANY_ORDER) {
            s = Fold::merge(p, s, run(step));
            continue;
        }
        s = run(step);
        UNROLL
        for (int level = 0; level < LEVELS; level++) {
            bool has_partner = step >> level & 1;

            waiting[level] = pick_state(carries && !has_partner, s, waiting[level]);
            if (carries && has_partner)
                s = Fold::merge(p, waiting[level], s);
            carries &= has_partner || is_last;
        }
    }
    return s;
}

/*
 * Merges the shares of each group. Its first worker gets the result, or with FOR_ALL each of them.
 * Every thread must call this. Each fold has its own shared memory; to run one again takes a
 * barrier.
 */
template <class Fold, bool FOR_ALL>
GRED_INLINE state fold_shares(params p, const turn &now, state s)
{
    __shared__ real exchanged[Fold::fields][BLOCK];
    int thread = threadIdx.x % BLOCK;
    auto post = [&]() INLINED {
        UNROLL
        for (int f = 0; f < Fold::fields; f++)
            exchanged[f][thread] = s.field[f];
    };
    auto posted = [&](int workers_on) INLINED {
        state other = Fold::identity();

        UNROLL
        for (int f = 0; f < Fold::fields; f++)
            other.field[f] = exchanged[f][thread + workers_on * COLUMNS];
        return other;
    };

    for (int apart = 1; apart < now.most_shares; apart *= 2) {
        int in_pair = now.share & (2 * apart - 1);

        if (in_pair == apart)
            post();
        __syncthreads();
        if (in_pair == 0 && now.share + apart < now.shares)
            s = Fold::merge(p, s, posted(apart));
    }
    if (!FOR_ALL || now.most_shares == 1)
        return s;
    if (now.share == 0)
        post();
    __syncthreads();
    return posted(-now.share);
}

#endif
