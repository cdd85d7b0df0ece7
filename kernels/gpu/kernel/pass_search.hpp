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

GRED_INLINE int blocks_in(int depth)
{
    return depth ? (depth + GRED_PAIR_BLOCK - 1) / GRED_PAIR_BLOCK : 1;
}

/* The sum of the squares of each query of a cosine, by four lanes with four chains each. */
GRED_INLINE void find_squares(seating &all, int depth)
{
    seat &s = all.seats[threadIdx.x / 4 % SEATS];
    bool is_wanted = threadIdx.x / 4 < SEATS && s.k && s.metric == GRED_METRIC_COSINE;
    int lane = threadIdx.x % 4, blocks = blocks_in(depth);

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

        term sum = sum_of_chains<4>(chains);

        sum += term_of_neighbour(sum, 1);
        sum += term_of_neighbour(sum, 2);
        if (is_wanted && lane == 0)
            s.squares = with_earlier_blocks((real)sum, s, 0, block, block == blocks - 1);
    }
}

GRED_INLINE void seat_queries(seating &all, const gpu_launch *launch, int64_t queries_before,
                              int64_t list, int depth)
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
    }
    __syncthreads();
    find_squares(all, depth);
    __syncthreads();
    if (threadIdx.x < SEATS)
        set_bar(all, s, s.is_listed ? candidate_in(s.best, s.k - 1) : no_candidate());
}

/* A block's chunk of the table. */
struct table_chunk {
    uint64_t address; /* of row 0 */
    int64_t pitch, step, end;
    int depth;
};

/* The next piece of the rows and of the queries. */
struct next_piece {
    transit<X_TYPE, X_SIZE, TILE_ROWS> rows;
    transit<Y_TYPE, Y_SIZE, SEATS> queries;

    METHOD void load(const table_chunk &table, const seating &all, int64_t tile, int at)
    {
        rows.load([&](int row, int column) INLINED {
            return line{table.address + (tile + row) * table.pitch + (at + column) * table.step,
                        table.step, tile + row < table.end ? table.depth - at - column : 0};
        });
        queries.load([&](int number, int column) INLINED {
            const seat &s = all.seats[number];

            return line{s.query + (at + column) * s.query_step, s.query_step,
                        s.k && tile < table.end ? table.depth - at - column : 0};
        });
    }
};

/* What a thread has of a tile in the end: one row's sums with a bench of queries. */
struct row_sums {
    real xy[BENCH], xx;
};

GRED_INLINE row_sums sum_tile(const table_chunk &table, const seating &all, pieces &piece,
                              next_piece &next, int64_t tile)
{
    tile_place me;
    const seat *bench = all.seats + me.first_seat;
    int metric = bench->k ? bench->metric : -1, blocks = blocks_in(table.depth);
    row_sums sums = {};

    for (int block = 0; block < blocks; block++) {
        int at = block * GRED_PAIR_BLOCK, end = LESSER(table.depth, at + GRED_PAIR_BLOCK);
        tile_chains chains = {};

        do {
            int steps = (LESSER(end - at, PIECE) + GRED_CHAINS - 1) / GRED_CHAINS;

            next.rows.store(piece.rows);
            next.queries.store(piece.queries);
            __syncthreads();
            at += PIECE;
            next.load(table, all, at < table.depth ? tile : tile + TILE_ROWS,
                      at < table.depth ? at : 0);
            if (metric == GRED_METRIC_DOT)
                chains.take<GRED_METRIC_DOT>(piece, me, steps);
            else if (metric == GRED_METRIC_COSINE)
                chains.take<GRED_METRIC_COSINE>(piece, me, steps);
            else if (metric == GRED_METRIC_L2)
                chains.take<GRED_METRIC_L2>(piece, me, steps);
            __syncthreads();
        } while (at < end);

        /* Benches fill up in order, and the whole of a wave of 64 must take part in a shuffle. */
        sums = row_sums();
        if (!all.seats[threadIdx.x / 64 * 64 / BENCH_THREADS * BENCH].k)
            continue;
        sums.xx = total_of(chains.xx);
        UNROLL
        for (int q = 0; q < BENCH; q++)
            sums.xy[q] = total_of(chains.xy[q]);
        if (blocks == 1 || me.lane >= THREAD_ROWS || !bench->k)
            continue;
        sums.xx = with_earlier_blocks(sums.xx, *bench, GPU_SEARCH_TILE + me.own_row(), block,
                                      block == blocks - 1);
        UNROLL
        for (int q = 0; q < BENCH; q++)
            if (bench[q].k)
                sums.xy[q] = with_earlier_blocks(sums.xy[q], bench[q], me.own_row(), block,
                                                 block == blocks - 1);
    }
    return sums;
}

GRED_INLINE void offer_row(const table_chunk &table, seating &all, int64_t tile, row_sums sums)
{
    tile_place me;
    seat *bench = all.seats + me.first_seat;
    int64_t row = tile + me.own_row();

    if (!bench->k || me.lane >= THREAD_ROWS || row >= table.end)
        return;

    real sign = bench->metric == GRED_METRIC_L2 ? -1 : 1, norm = 1;
    uint32_t passed = 0;

    if (bench->metric == GRED_METRIC_COSINE)
        norm = is_moderate(sums.xx) ? root(sums.xx) : not_a_number();
    UNROLL
    for (int q = 0; q < BENCH; q++)
        passed |= (uint32_t)(bench[q].k && !(sign * sums.xy[q] <= bench[q].bound * norm)) << q;

    /* The sums move down instead of being indexed, which would put them in scratch memory. */
    NO_UNROLL
    for (seat *s = bench; passed; passed >>= 1, s++) {
        if (passed & 1)
            offer(all, *s, row, sums.xy[0], sums.xx);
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
    const gred_work *work = &entry->work;
    int64_t list = blockIdx.x / entry->row_blocks;
    int64_t tile = (entry->first_chunk + list) * work->chunk, end = tile + work->chunk;
    table_chunk table = {entry->address[GRED_X], work->dims[GRED_TABLE_DIM].stride[GRED_X],
                         work->dims[GRED_DEPTH_DIM].stride[GRED_X],
                         end < work->positions ? end : work->positions,
                         (int)work->dims[GRED_DEPTH_DIM].extent};
    next_piece next;

    if (threadIdx.x == 0) {
        all.end = table.end;
        all.is_crowded = 0;
    }
    seat_queries(all, launch, (int64_t)(blockIdx.x % entry->row_blocks) * SEATS, list, table.depth);
    __syncthreads();
    next.rows.goes_across = table.pitch == X_SIZE && table.step != X_SIZE;
    next.queries.goes_across = false;
    next.load(table, all, tile, 0);
    do {
        offer_row(table, all, tile, sum_tile(table, all, room.piece, next, tile));
        __syncthreads();
        tile += TILE_ROWS;
        if (all.is_crowded || tile >= table.end)
            sort_in_finds(all, room.sorted);
    } while (tile < table.end);
}

#endif
