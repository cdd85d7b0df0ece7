/*
 * Short rows that lie along memory would leave most of a vector empty. These turn a tile of them
 * into lines of rows side by side, and back. Both work on whole vectors of rows and
 * whole 16-byte blocks of positions, and so read and write past the end of either tile.
 */
#ifndef GRED_CPU_TURNING_H
#define GRED_CPU_TURNING_H

#include "kernels/cpu/kernels.h"
#include "kernels/cpu/lanes.h"

typedef scalar loose_block __attribute__((vector_size(16), aligned(1), may_alias));

/* A vector of blocks that lie `step` words apart. */
GRED_INLINE real gather_blocks(const scalar *from, int64_t step)
{
#define BLOCK_AT(number) (*(const loose_block *)(from + step * (number)))
#if VECTOR_BYTES == 16
    return BLOCK_AT(0);
#elif VECTOR_BYTES == 32
    return (real)_mm256_set_m128((__m128)BLOCK_AT(1), (__m128)BLOCK_AT(0));
#else
#if WORD_BITS == 32
#define PAIR_AT(number) \
    __builtin_shufflevector(BLOCK_AT(number), BLOCK_AT((number) + 1), LANES_8(NUMBER_OF_LANE, 0))
#else
#define PAIR_AT(number) \
    __builtin_shufflevector(BLOCK_AT(number), BLOCK_AT((number) + 1), LANES_4(NUMBER_OF_LANE, 0))
#endif
    return __builtin_shufflevector(PAIR_AT(0), PAIR_AT(2), EACH_LANE(NUMBER_OF_LANE, 0));
#endif
}

GRED_INLINE void store_block(scalar *to, real x, int number)
{
    union {
        real whole;
        loose_block blocks[VECTOR_BYTES / 16];
    } both = {x};

    *(loose_block *)to = both.blocks[number];
}

/* `from` is dense. */
static void turn_across(const struct cpu_tile *to, const struct cpu_tile *from)
{
    const scalar *rows = from->data;
    int64_t lanes = from->lanes, count = from->count, pitch = to->pitch;

    for (int64_t lane = 0; lane < lanes; lane += LANES, rows += LANES * count) {
        scalar *lines = (scalar *)to->data + lane;

        for (int64_t at = 0; at < count; at += BLOCK_LANES, lines += BLOCK_LANES * pitch) {
            real x[BLOCK_LANES];

            UNROLL
            for (int i = 0; i < BLOCK_LANES; i++)
                x[i] = gather_blocks(rows + i * count + at, BLOCK_LANES * count);
            transpose_first(x, BLOCK_LANES);
            UNROLL
            for (int i = 0; i < BLOCK_LANES; i++)
                store(lines + i * pitch, x[i]);
        }
    }
}

/* `to` is dense. What a row's last block spills into the next rows is overwritten later. */
static void turn_along(void *to, const struct cpu_tile *from)
{
    scalar *rows = to;
    int64_t lanes = from->lanes, count = from->count, pitch = from->pitch;

    for (int64_t lane = 0; lane < lanes; lane += LANES, rows += LANES * count) {
        const scalar *lines = (const scalar *)from->data + lane;

        for (int64_t at = (count - 1) & -BLOCK_LANES; at >= 0; at -= BLOCK_LANES) {
            real x[BLOCK_LANES];

            UNROLL
            for (int i = 0; i < BLOCK_LANES; i++)
                x[i] = load(lines + (at + i) * pitch);
            transpose_first(x, BLOCK_LANES);
            UNROLL
            for (int row = 0; row < LANES; row++)
                store_block(rows + row * count + at, x[row % BLOCK_LANES], row / BLOCK_LANES);
        }
    }
}

#endif
