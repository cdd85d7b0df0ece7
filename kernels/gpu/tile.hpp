/*
 * The one geometry of all kernels. A block holds a tile of rows x positions in registers; the
 * strategies of strategy.c differ only in these defines:
 *
 *   BLOCK     threads in a block, which holds one or more teams
 *   COLUMNS   threads of a team that stand side by side, each on its own rows
 *   WIDTH     neighbouring rows that one thread takes
 *   SHARERS   threads of a team that share the positions of each row
 *   RUN       consecutive positions that one thread takes
 *   STEPS     such runs per thread. Within a step, a warp's runs are neighbours, so loads coalesce.
 *   PACKET    elements per access: across rows if WIDTH > 1, and along them otherwise
 *
 * All are powers of two, so every thread, warp and block holds whole subtrees of the fixed order.
 */
#include "kernels/gpu/launch.h"
#include "lib/locate.h"

#define LESSER(a, b) ((int)(a) < (int)(b) ? (int)(a) : (int)(b))

enum {
    TEAM = COLUMNS * SHARERS,
    WARP_SHARERS = LESSER(SHARERS, 32 / COLUMNS),
    WARPS = SHARERS / WARP_SHARERS, /* in a team */
    WARP_POSITIONS = WARP_SHARERS * STEPS * RUN,
    BLOCK_ROWS = BLOCK / SHARERS * WIDTH,

    /* A thread numbers its elements by step, then place in the run, then row. */
    ELEMENTS = STEPS * RUN * WIDTH,
    PACKETS = ELEMENTS / PACKET
};

/* Where a packet's first element lies in its row. */
struct spot {
    int64_t offset, index;
    int valid; /* positions that are data from here on, if fewer than PACKET */
};

static __device__ __attribute__((noinline)) spot find_anywhere(const gred_work *work, int slot,
                                                               int64_t position)
{
    gred_place place = gred_locate_position(work, position);
    spot found = {0, place.index, (int)(place.run < PACKET ? place.run : PACKET)};

    UNROLL
    for (int s = 0; s < GRED_SLOTS; s++)
        found.offset = s == slot ? place.offset[s] : found.offset;
    return found;
}

/* One thread's part of the tile. */
struct share {
    const gred_work *work;
    const gred_dim *reduced;
    uint64_t row[GRED_SLOTS]; /* addresses of its first row */
    bool has_rows;            /* threads without any still take part in shuffles and barriers */
    int64_t chunk, first_position;
    int column, sharer; /* within the team; `sharer` within the warp */
    int warp;           /* within the team */

    METHOD int positions_before(int packet) const
    {
        int nth = packet * PACKET / WIDTH;

        return nth / RUN * (WARP_SHARERS * RUN) + nth % RUN;
    }

    METHOD spot find(int slot, int packet) const
    {
        int64_t position = first_position + positions_before(packet);
        int64_t left = has_rows ? work->positions - position : 0;
        spot found = {0, 0, 0};

        if (ADDRESSING == GPU_GENERAL)
            return left > 0 ? find_anywhere(work, slot, position) : found;
        if (ADDRESSING == GPU_NESTED) {
            int64_t outer = position >> (__ffsll((int64_t)reduced[0].span) - 1);

            position &= reduced[0].span - 1;
            left = left > 0 ? reduced[0].valid - position : 0;
            found.offset = outer * reduced[1].stride[slot];
            found.index = outer * reduced[1].weight;
        }
        found.offset += position * reduced[0].stride[slot];
        found.index += position * reduced[0].weight;
        found.valid = (int)(left < 0 ? 0 : left < PACKET ? left : PACKET);
        return found;
    }

    /* How many elements of a packet are data, and the bytes from each to the next. */
    METHOD int count(spot at) const
    {
        return WIDTH > 1 && at.valid ? WIDTH : at.valid;
    }

    METHOD int64_t packet_stride(int slot) const
    {
        return WIDTH > 1 ? work->dims[0].stride[slot] : reduced[0].stride[slot];
    }

    METHOD uint64_t address_of_row(int slot, int w) const
    {
        return row[slot] + w * work->dims[0].stride[slot];
    }
};

GRED_INLINE const gpu_entry *entry_at(gpu_launch launch, uint32_t number)
{
    return GRED_GLOBAL(const gpu_entry, launch.table + number * sizeof(gpu_entry));
}

GRED_INLINE const gpu_entry *entry_of_block(gpu_launch launch)
{
    uint32_t low = 0, high = (uint32_t)launch.count;

    while (high - low > 1) {
        uint32_t middle = (low + high) / 2;

        if (entry_at(launch, middle)->first_block <= blockIdx.x)
            low = middle;
        else
            high = middle;
    }
    return entry_at(launch, low);
}

GRED_INLINE share find_share(gpu_launch launch)
{
    const gpu_entry *entry = entry_of_block(launch);
    const gred_work *work = &entry->work;
    uint32_t block = blockIdx.x - entry->first_block;
    uint32_t radix = entry->chunks_vary_fastest ? entry->chunks : entry->row_blocks;
    uint32_t slow = block / radix, fast = block - slow * radix;
    int thread = threadIdx.x, team = thread / TEAM, sharer = thread % TEAM / COLUMNS;
    share mine;

    mine.work = work;
    mine.reduced = work->dims + work->kept_rank;
    mine.column = thread % COLUMNS;
    mine.sharer = sharer % WARP_SHARERS;
    mine.warp = sharer / WARP_SHARERS;
    mine.chunk = entry->first_chunk + (entry->chunks_vary_fastest ? fast : slow);
    mine.first_position =
        mine.chunk * (WARPS * WARP_POSITIONS) + mine.warp * WARP_POSITIONS + mine.sharer * RUN;

    int64_t row = entry->first_row +
                  (int64_t)(entry->chunks_vary_fastest ? slow : fast) * BLOCK_ROWS +
                  (team * COLUMNS + mine.column) * WIDTH;

    mine.has_rows = row < entry->end_row;
    UNROLL
    for (int slot = 0; slot < GRED_SLOTS; slot++)
        mine.row[slot] = entry->address[slot] + row * work->dims[0].stride[slot];
    if (work->kept_rank > 1) {
        gred_place place = gred_locate_row(work, row);

        UNROLL
        for (int slot = 0; slot < GRED_SLOTS; slot++)
            mine.row[slot] = entry->address[slot] + place.offset[slot];
    }
    return mine;
}
