/* The order in which a fold goes through a tile: the part that is the same for every fold. */
#ifndef GRED_CPU_WALKING_H
#define GRED_CPU_WALKING_H

#include "kernels/cpu/simd/panels.h"
#include "kernels/cpu/simd/reading.h"
#include "lib/util.h"

/* Enough for CPU_TILE_POSITIONS in blocks of two. */
#define STACK_DEPTH 20

/* The rows of an uncached tile take turns of this many vectors, to keep them all prefetched. */
#define TURN_VECTORS 16

/* In a shorter row, finding the winner again costs more than FAST_SEARCH saves. */
#define SEARCHED_VECTORS 128

/* ---- Outer tiles ---- */

/*
 * One pass over a few lines of an outer tile. Here the tree's stack is made of panels. The fold of
 * the lines is merged with the panels that are waiting, nearest first, and is stored in `to`.
 */
struct sweep {
    const char *from;
    int64_t count, index;
    char **earlier;
    int waiting;
    int64_t earlier_pitch;
    struct cpu_panel to;
};

typedef void sweep_kernel(params, struct cpu_tile *, const struct sweep *);

GRED_INLINE struct cpu_panel waiting_panel(const struct sweep *sweep, int number)
{
    return (struct cpu_panel){sweep->earlier[number], sweep->earlier_pitch};
}

/* Finds the panels of a tile's sweep `number` in `scratch`. The last sweep keeps its `to`. */
GRED_INLINE void stack_sweep(struct sweep *sweep, int64_t number, bool last, int64_t lanes,
                             int fields, char *scratch)
{
    int64_t pitch = ((lanes * (int64_t)sizeof(scalar) + 63) & -64) + CPU_SLACK;
    int level = __builtin_ctzll(~(uint64_t)number);

    for (uint64_t bits = last ? (uint64_t)number : (UINT64_C(1) << level) - 1; bits;
         bits &= bits - 1)
        sweep->earlier[sweep->waiting++] = scratch + __builtin_ctzll(bits) * fields * pitch;
    sweep->earlier_pitch = pitch;
    if (!last)
        sweep->to = (struct cpu_panel){scratch + level * fields * pitch, pitch};
}

/* How many lines of an outer tile one sweep folds. */
GRED_INLINE int64_t sweep_height(const struct cpu_tile *tile, int64_t size)
{
    return tile->lanes * size >= 256 ? 8 : gred_pow2_floor(4096 / (tile->lanes * size));
}

/* ---- Inner tiles ---- */

#define MOST_BLOCKS_TO_A_PUSH 16

/* Floats that are widened to four doubles make small blocks. */
GRED_INLINE int blocks_to_a_push(enum cpu_source source)
{
    return WORD_BITS == 64 && LANES == 4 && source != CPU_WORDS ? MOST_BLOCKS_TO_A_PUSH : 4;
}

/*
 * The rows of an inner tile that share a vector. Memory delivers several distant streams about 1.5
 * times as quickly as one, and neighbouring rows that are read together at half the speed. So each
 * lane takes its own part of an uncached tile, and runs through it row after row.
 */
struct row_group {
    int64_t first, gap, rows;
};

/* Parts that lie nearly whole pages apart would compete for a set of the first-level cache. */
static inline int64_t rows_in_part(const struct cpu_tile *tile, int64_t pitch)
{
    enum { PAGE_BYTES = 4096, NEAR_BYTES = 384 };
    int64_t most = tile->uncached ? tile->lanes / LANES : 0;

    for (int64_t rows = most; rows > most - most / 8; rows--)
        if (((rows * pitch + NEAR_BYTES) & (PAGE_BYTES - 1)) > 2 * NEAR_BYTES)
            return rows;
    return most;
}

GRED_INLINE struct row_group group_rows(const struct cpu_tile *tile, int64_t part, int64_t number)
{
    if (number < part)
        return (struct row_group){number, part, LANES};
    return (struct row_group){number * LANES, 1, gred_min(tile->lanes - number * LANES, LANES)};
}

GRED_INLINE void put_group_state(struct cpu_panel panel, struct row_group group, state s,
                                 int fields)
{
    if (group.gap == 1) {
        put_state(panel, group.first, s, fields);
        return;
    }
    UNROLL
    for (int f = 0; f < fields; f++) {
        integer *to = (integer *)(void *)(panel.data + f * panel.pitch) + group.first;

        UNROLL
        for (int i = 0; i < LANES; i++)
            to[i * group.gap] = bits_of(s.field[f])[i];
    }
}

#endif
