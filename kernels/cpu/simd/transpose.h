/*
 * Short lines would leave most of a vector empty. These functions transpose a dense tile of `lines`
 * lines of `length` words into `length` long lines that lie `pitch` words apart, and back. Both
 * work on whole vectors and whole 16-byte blocks, and so read and write past the end of either
 * tile.
 */
#ifndef GRED_CPU_TRANSPOSE_H
#define GRED_CPU_TRANSPOSE_H

#include "kernels/cpu/simd/reading.h"

GRED_INLINE void store_block(scalar *to, real x, int number)
{
    union {
        real whole;
        loose_block blocks[VECTOR_BYTES / 16];
    } both = {x};

    *(loose_block *)to = both.blocks[number];
}

static void transpose_to_long(void *to, int64_t pitch, const void *from, int64_t lines,
                              int64_t length)
{
    for (int64_t line = 0; line < lines; line += LANES) {
        const scalar *short_lines = (const scalar *)from + line * length;
        scalar *long_lines = (scalar *)to + line;

        for (int64_t at = 0; at < length; at += BLOCK_LANES) {
            real x[BLOCK_LANES];

            UNROLL
            for (int i = 0; i < BLOCK_LANES; i++)
                x[i] = gather_blocks(short_lines + i * length + at, BLOCK_LANES * length);
            transpose_first(x, BLOCK_LANES);
            UNROLL
            for (int i = 0; i < BLOCK_LANES; i++)
                store(long_lines + (at + i) * pitch, x[i]);
        }
    }
}

/* What a line's last block spills into the next lines is overwritten later. */
static void transpose_to_short(void *to, const void *from, int64_t pitch, int64_t lines,
                               int64_t length)
{
    for (int64_t line = 0; line < lines; line += LANES) {
        const scalar *long_lines = (const scalar *)from + line;
        scalar *short_lines = (scalar *)to + line * length;

        for (int64_t at = (length - 1) & -BLOCK_LANES; at >= 0; at -= BLOCK_LANES) {
            real x[BLOCK_LANES];

            UNROLL
            for (int i = 0; i < BLOCK_LANES; i++)
                x[i] = load(long_lines + (at + i) * pitch);
            transpose_first(x, BLOCK_LANES);
            UNROLL
            for (int i = 0; i < LANES; i++)
                store_block(short_lines + i * length + at, x[i % BLOCK_LANES], i / BLOCK_LANES);
        }
    }
}

#endif
