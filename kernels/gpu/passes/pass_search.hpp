/*
 * A search: a block reads a chunk of the table once, a tile at a time, for all its queries. The
 * entries of a launch all have the same part of the same table, and each brings its own queries.
 */
#include "kernels/gpu/kernel/search_tile.hpp"

#if defined(PASS_SEARCH)

GRED_INLINE const gpu_entry *sharing_entry(const gpu_launch *launch, uint32_t number)
{
#ifndef TABLE_ONLY
    if (!launch->table)
        return &launch->single;
#endif
    return entry_at(launch, number);
}

/* The sum of the squares of each query of a cosine, by four lanes with four chains each. */
GRED_INLINE void find_squares(seating &all, int depth)
{
    seat &s = all.seats[threadIdx.x / 4 % SEATS];
    bool is_wanted = threadIdx.x / 4 < SEATS && s.k && s.metric == GRED_METRIC_COSINE;
    int lane = threadIdx.x % 4, blocks = (depth + GRED_PAIR_BLOCK - 1) / GRED_PAIR_BLOCK;

    for (int block = 0; block < blocks; block++) {
        int end = is_wanted ? LESSER(depth, (block + 1) * GRED_PAIR_BLOCK) : 0;
        term chains[4] = {};

        NO_UNROLL
        for (int at = block * GRED_PAIR_BLOCK + 4 * lane; at < end; at += GRED_CHAINS) {
            auto bits = gather<Y_SIZE, 4>(s.query + at * s.query_step, s.query_step, end - at);

            UNROLL
            for (int c = 0; c < 4; c++) {
                term y = decode_term(Y_TYPE, bits.get(c));

                chains[c] = add_product(chains[c], y, y);
            }
        }

        subtotal sum = sum_of_chains<4>(chains);

        sum += sum_of_neighbour(sum, 1);
        sum += sum_of_neighbour(sum, 2);
        if (is_wanted && lane == 0)
            s.squares = with_earlier_blocks((real)sum, s, 0, block, block == blocks - 1);
    }
}

/* It has no rows if it lies past the end of the table. */
GRED_INLINE table_chunk chunk_of(const gpu_entry *entry, int64_t chunk)
{
    const gred_work *work = &entry->work;
    int64_t first = chunk * work->chunk, left = work->positions - first;
    int64_t pitch = work->dims[GRED_TABLE_DIM].stride[GRED_X];
    int64_t step = work->dims[GRED_DEPTH_DIM].stride[GRED_X];
    int depth = (int)work->dims[GRED_DEPTH_DIM].extent;
    uint64_t address = entry->address[GRED_X] + first * pitch;

    return {address,
            pitch,
            step,
            first,
            (int)(left < 0             ? 0
                  : left < work->chunk ? left
                                       : work->chunk),
            depth,
            row_transit::is_whole(address | pitch, step, depth),
            pitch == X_SIZE && step != X_SIZE};
}

GRED_INLINE void seat_queries(seating &all, const gpu_launch *launch, int64_t queries_before,
                              int64_t list)
{
    seat &s = all.seats[threadIdx.x % SEATS];

    if (threadIdx.x < SEATS) {
        s = seat();
        NO_UNROLL
        for (uint32_t n = 0; n < launch->count; n++) {
            const gpu_entry *entry = sharing_entry(launch, n);
            int64_t own = (int64_t)threadIdx.x - entry->work.own[GPU_SEARCH_FIRST_SEAT];
            int64_t query = entry->first_row + queries_before + own;

            if (own >= 0 && query < entry->end_row)
                take_seat(s, entry, query, list);
        }
        if (s.metric == GRED_METRIC_COSINE)
            atomicMax(&all.has_cosines, 1u);
        if (s.k && !query_transit::is_whole(s.query, s.query_step, all.table.depth))
            atomicMax(&all.has_loose_queries, 1u);
    }
    __syncthreads();
    if (all.has_cosines)
        find_squares(all, all.table.depth);
    __syncthreads();
    if (threadIdx.x < SEATS)
        set_bar(all, s, s.is_listed ? candidate_in(s.best, s.k - 1) : no_candidate());
}

/* The next piece of the rows and of the queries. */
struct next_piece {
    row_transit rows;
    query_transit queries;

    METHOD void load_rows(const seating &all, int tile, int at)
    {
        const table_chunk table = all.table;

        rows.load(table.is_whole, table.goes_across, at, table.depth, [&](int row) INLINED {
            return line{table.address + (uint32_t)(tile + row) * table.pitch, table.step,
                        tile + row < table.rows};
        });
    }

    METHOD void load_queries(const seating &all, int at)
    {
        queries.load(!all.has_loose_queries, false, at, all.table.depth, [&](int number) INLINED {
            const seat &s = all.seats[number];

            return line{s.query, s.query_step, s.query != 0};
        });
    }

    METHOD void store(const seating &all, pieces &piece) const
    {
        rows.store(all.table.goes_across, piece.rows);
        queries.store(false, piece.queries);
    }
};

/* What a thread has of a tile in the end: one row's sums with a bench of queries. */
struct row_sums {
    real xy[BENCH];
};

/* Takes a block of pairs from `at` on, of which `next` has the first piece. Returns where it ends.
 */
GRED_INLINE int sum_block(tile_chains &chains, const seating &all, pieces &piece, next_piece &next,
                          int at)
{
    do {
        next.store(all, piece);
        __syncthreads();

        int left = all.table.depth - at;
        int steps = (LESSER(left, PIECE) + GRED_CHAINS - 1) / GRED_CHAINS;

        at += PIECE;
        next.load_rows(all, left > PIECE ? all.tile : all.tile + TILE_ROWS, left > PIECE ? at : 0);
        if (SEATS == GPU_MANY_QUERIES)
            next.load_queries(all, left > PIECE ? at : 0);

        const seat &first = all.seats[tile_place().first_seat];

        if (all.has_cosines && threadIdx.x < TILE_ROWS * CHAIN_LANES)
            chains.take_squares(piece, steps);
        if (first.k && first.metric == GRED_METRIC_L2)
            chains.take<true>(piece, steps);
        else if (first.k)
            chains.take<false>(piece, steps);

        /* A few come from the cache sooner than the rows do, and would crowd the registers. */
        if (SEATS == GPU_FEW_QUERIES)
            next.load_queries(all, at < all.table.depth ? at : 0);
        __syncthreads();
    } while (at % GRED_PAIR_BLOCK && at < all.table.depth);
    return at;
}

GRED_INLINE void end_squares(const tile_chains &chains, seating &all, int block, bool is_last)
{
    uint32_t row = own_thread() / CHAIN_LANES;
    subtotal sum = sum_of_chains<CHAINS>(chains.xx);

    UNROLL
    for (int distance = 1; distance < CHAIN_LANES; distance *= 2)
        sum += sum_of_neighbour(sum, distance);
    if (row < TILE_ROWS && threadIdx.x % CHAIN_LANES == 0)
        all.row_squares[row] =
            with_earlier_blocks((real)sum, all.seats[0], GPU_SEARCH_TILE + row, block, is_last);
    __syncthreads();
}

GRED_INLINE row_sums end_products(const tile_chains &chains, const seating &all, int block,
                                  bool is_last)
{
    tile_place me;
    const seat *bench = all.seats + me.first_seat;
    row_sums sums = {};

    /* Benches fill up in order, and the whole of a wave of 64 must take part in a shuffle. */
    if (!all.seats[own_thread() / 64 * 64 / BENCH_THREADS * BENCH].k)
        return sums;
    UNROLL
    for (int q = 0; q < BENCH; q++)
        sums.xy[q] = total_of(chains.xy[q]);
    if ((is_last && !block) || me.lane >= THREAD_ROWS)
        return sums;
    UNROLL
    for (int q = 0; q < BENCH; q++)
        if (bench[q].k)
            sums.xy[q] = with_earlier_blocks(sums.xy[q], bench[q], me.own_row(), block, is_last);
    return sums;
}

GRED_INLINE row_sums sum_tile(seating &all, pieces &piece, next_piece &next)
{
    for (int at = 0;;) {
        tile_chains chains = {};

        at = sum_block(chains, all, piece, next, at);

        int block = (at - 1) / GRED_PAIR_BLOCK;
        bool is_last = at >= all.table.depth;
        row_sums sums = end_products(chains, all, block, is_last);

        if (all.has_cosines)
            end_squares(chains, all, block, is_last);
        if (is_last)
            return sums;
    }
}

GRED_INLINE void offer_row(seating &all, row_sums sums)
{
    tile_place me;
    seat *bench = all.seats + me.first_seat;
    int row = all.tile + me.own_row();

    if (!bench->k || me.lane >= THREAD_ROWS || row >= all.table.rows)
        return;

    real sign = bench->metric == GRED_METRIC_L2 ? -1 : 1, squares = 0, norm = 1;
    uint32_t passed = 0;

    if (bench->metric == GRED_METRIC_COSINE) {
        squares = all.row_squares[me.own_row()];
        norm = is_moderate(squares) ? root(squares) : not_a_number();
    }
    UNROLL
    for (int q = 0; q < BENCH; q++)
        passed |= (uint32_t)(bench[q].k && !(sign * sums.xy[q] <= bench[q].bound * norm)) << q;

    /* The sums move down instead of being indexed, which would put them in scratch memory. */
    NO_UNROLL
    for (seat *s = bench; passed; passed >>= 1, s++) {
        if (passed & 1)
            offer(all, *s, all.table.first_row + row, sums.xy[0], squares);
        UNROLL
        for (int q = 1; q < BENCH; q++)
            sums.xy[q - 1] = sums.xy[q];
    }
}

GRED_INLINE void search(const gpu_launch *launch)
{
    __shared__ seating all;
    __shared__ union {
        pieces piece;
        candidate sorted[GPU_SEARCH_SORTED];
    } room;

    /* Blocks that read the same chunk are neighbours, so that the cache can serve all but one. */
    const gpu_entry *entry = sharing_entry(launch, 0);
    uint32_t list = blockIdx.x / entry->row_blocks;
    next_piece next;
    int end_of_tile;

    if (threadIdx.x == 0) {
        all.table = chunk_of(entry, entry->first_chunk + list);
        all.tile = 0;
        all.has_cosines = all.has_loose_queries = all.is_crowded = 0;
    }
    __syncthreads();
    seat_queries(all, launch, (int64_t)(blockIdx.x % entry->row_blocks) * SEATS, list);
    __syncthreads();
    next.load_rows(all, 0, 0);
    next.load_queries(all, 0);
    do {
        offer_row(all, sum_tile(all, room.piece, next));
        end_of_tile = all.tile + TILE_ROWS;
        __syncthreads();
        if (threadIdx.x == 0)
            all.tile = end_of_tile;
        if (all.is_crowded || end_of_tile >= all.table.rows)
            sort_in_finds(all, room.sorted);
    } while (end_of_tile < all.table.rows);
}

#endif
