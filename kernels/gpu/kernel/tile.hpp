/*
 * The one geometry of all kernels. A block holds a tile of rows x positions in registers. The
 * strategies of strategy.c differ only in these defines:
 *
 *   BLOCK            threads in a block, which holds one or more teams
 *   COLUMNS          threads of a team that work side by side, each on its own rows
 *   WIDTH            neighbouring rows that one thread takes
 *   THREADS_PER_ROW  threads of a team that share the positions of each row
 *   RUN              consecutive positions that one thread takes
 *   STEPS            such runs per thread. In a step a warp's runs adjoin, so its loads coalesce.
 *   PACKET           elements per access: of neighbouring rows if WIDTH > 1, and else of one row
 *   ROUNDS           how often a block takes more rows, so that short rows keep loads in flight
 *   TILES            the most tiles that a block takes of one row, one after another
 *
 * All are powers of two, so every thread, warp and block holds whole subtrees of the fixed order.
 */
#include "kernels/gpu/launch.h"
#include "lib/locate.h"

#define LESSER(a, b) ((int)(a) < (int)(b) ? (int)(a) : (int)(b))

enum {
    MASKED = WHERE_TYPE != 0,
    WEIGHS = (FOLD_TRAITS & GRED_WEIGHS) != 0,

    TEAM = COLUMNS * THREADS_PER_ROW,
    LANES_PER_ROW = LESSER(THREADS_PER_ROW, 32 / COLUMNS),
    WARPS = THREADS_PER_ROW / LANES_PER_ROW, /* in a team */
    WARP_POSITIONS = LANES_PER_ROW * STEPS * RUN,
    TILE_POSITIONS = WARPS * WARP_POSITIONS,
    ROUND_ROWS = BLOCK / THREADS_PER_ROW * WIDTH,
    BLOCK_ROWS = ROUND_ROWS * ROUNDS,

    /* A thread numbers its elements by step, then place in the run, then row. */
    ELEMENTS = STEPS * RUN * WIDTH,
    PACKETS = ELEMENTS / PACKET
};

/* The distance from the thread's first position to that of its element e. */
GRED_INLINE constexpr int distance_to(int e)
{
    return e / WIDTH / RUN * (LANES_PER_ROW * RUN) + e / WIDTH % RUN;
}

/* Where a thread's part of the tile lies. */
struct thread_context {
    const gred_work *work;
    /* Copies, which the compiler need not read again after each store. */
    gred_dim row_dim, inner, outer; /* the innermost kept dimension, and two reduced ones */
    int64_t positions;

    uint64_t row[GRED_SLOTS]; /* addresses of its first row */
    bool has_rows;            /* threads without any still take part in shuffles and barriers */
    int row_in_block, rows_in_block;
    int64_t chunk, first_position;
    int tile;         /* within the chunk */
    int column, lane; /* its column in the team, and its number among a row's lanes in the warp */
    int warp;         /* within the team */

    METHOD uint64_t address_of_row(int slot, int w) const
    {
        return row[slot] + w * row_dim.stride[slot];
    }

    /* With ROUNDS > 1, rows lie at one stride. */
    METHOD thread_context in_round(int round) const
    {
        thread_context later = *this;

        UNROLL
        for (int slot = 0; slot < GRED_SLOTS; slot++)
            later.row[slot] = address_of_row(slot, round * ROUND_ROWS);
        later.row_in_block += round * ROUND_ROWS;
        later.has_rows = later.row_in_block < rows_in_block;
        return later;
    }

    /* With TILES > 1, a chunk is a whole row. */
    METHOD int tiles() const
    {
        return TILES > 1 ? ((int)positions + TILE_POSITIONS - 1) / TILE_POSITIONS : 1;
    }

    METHOD thread_context in_tile(int number) const
    {
        thread_context later = *this;

        later.tile = number;
        if (ACCESS == GPU_STRIDED)
            later.inner.stride[GRED_X] = opaque(inner.stride[GRED_X]);
        later.first_position += number * TILE_POSITIONS;
        return later;
    }
};

GRED_INLINE const gpu_entry *entry_at(const gpu_launch *launch, uint32_t number)
{
    return GRED_GLOBAL(const gpu_entry, launch->table + number * sizeof(gpu_entry));
}

/* A kernel that is always launched ALONE has its entry among its constants, and loads nothing. */
GRED_INLINE const gpu_entry *entry_of_block(const gpu_launch *launch)
{
#ifndef TABLE_ONLY
    if (ALONE || !launch->table)
        return &launch->single;
#endif

    uint32_t low = 0, high = (uint32_t)launch->count;

    while (high - low > 1) {
        uint32_t middle = (low + high) / 2;

        if (entry_at(launch, middle)->first_block <= blockIdx.x)
            low = middle;
        else
            high = middle;
    }
    return entry_at(launch, low);
}

GRED_INLINE thread_context find_context(const gpu_launch *launch)
{
    const gpu_entry *entry = entry_of_block(launch);
    const gred_work *work = &entry->work;
    uint32_t block = blockIdx.x - entry->first_block;
    uint32_t radix = entry->chunks_vary_fastest ? entry->chunks : entry->row_blocks;
    uint32_t slow = block / radix, fast = block - slow * radix;
    uint32_t thread = threadIdx.x % BLOCK, team = thread / TEAM, in_row = thread % TEAM / COLUMNS;
    const gred_dim *reduced = work->dims + (KEPT == GPU_FLAT     ? 1
                                            : KEPT == GPU_NESTED ? 2
                                                                 : work->kept_rank);
    thread_context self;

    self.work = work;
    self.row_dim = work->dims[0];
    self.inner = reduced[0];
    if (ADDRESSING == GPU_NESTED || SIDE_ADDRESSING == GPU_DIGITS)
        self.outer = reduced[1];
    self.positions = work->positions;
    self.column = thread % COLUMNS;
    self.lane = in_row % LANES_PER_ROW;
    self.warp = in_row / LANES_PER_ROW;
    self.tile = 0;
    self.chunk = TILES > 1 ? 0 : entry->first_chunk + (entry->chunks_vary_fastest ? fast : slow);
    self.first_position =
        self.chunk * TILE_POSITIONS + (self.warp * WARP_POSITIONS + self.lane * RUN);
    self.row_in_block = (team * COLUMNS + self.column) * WIDTH;

    int64_t first_row =
        entry->first_row + (int64_t)(entry->chunks_vary_fastest ? slow : fast) * BLOCK_ROWS;
    int64_t row = first_row + self.row_in_block;

    self.rows_in_block = LESSER(entry->end_row - first_row, BLOCK_ROWS);
    self.has_rows = BLOCK_ROWS == 1 || self.row_in_block < self.rows_in_block;
    UNROLL
    for (int slot = 0; slot < GRED_SLOTS; slot++)
        self.row[slot] = entry->address[slot] + row * self.row_dim.stride[slot];
    if (KEPT == GPU_NESTED) {
        uint32_t outer = (uint32_t)row / (uint32_t)self.row_dim.extent;
        uint32_t inner = (uint32_t)row - outer * (uint32_t)self.row_dim.extent;

        UNROLL
        for (int slot = 0; slot < GRED_SLOTS; slot++)
            self.row[slot] = entry->address[slot] + inner * self.row_dim.stride[slot] +
                             outer * work->dims[1].stride[slot];
    } else if (KEPT == GPU_GENERAL && work->kept_rank > 1) {
        gred_place place = gred_locate_row(work, row);

        UNROLL
        for (int slot = 0; slot < GRED_SLOTS; slot++)
            self.row[slot] = entry->address[slot] + place.offset[slot];
    }
    return self;
}
