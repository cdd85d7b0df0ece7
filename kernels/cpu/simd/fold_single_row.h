/*
 * Folds one contiguous row, which it reads straight through. Folding the lanes of LANES consecutive
 * vectors gives one vector whose lanes are consecutive subtrees. That is repeated, level by level,
 * until lane 0 has the whole row.
 */
#ifndef GRED_CPU_FOLD_SINGLE_ROW_H
#define GRED_CPU_FOLD_SINGLE_ROW_H

#include "kernels/cpu/simd/fold_block.h"

struct single_row {
    real blocks[CPU_SINGLE_ROW_POSITIONS / (LANES * LANES) + LANES][FIELDS];
    real tail[LANES]; /* the elements after the last whole block */
};

GRED_INLINE struct cpu_panel block_of(struct single_row *row, int64_t block)
{
    return (struct cpu_panel){(char *)row->blocks[block], sizeof(real)};
}

static __attribute__((noinline, unused)) void
finish_single_row(params p, struct single_row *row, int64_t length, struct cpu_panel out)
{
    int64_t count = length / (LANES * LANES), rest = length % (LANES * LANES);
    /* The tail's states go behind those of the blocks, and are folded to one more block. */
    int64_t first = rest ? count : 0, end = count + gred_ceil_div(rest, LANES), to = first;
    state v[LANES];

    NO_UNROLL
    for (int64_t i = 0; i * LANES < rest; i++) {
        state s = fold_enter(p, row->tail[i], splat_word(0));

        put_state(block_of(row, count + i), 0,
                  pick_state(first_lanes(rest - i * LANES), s, fold_identity()), FIELDS);
    }
    for (; rest || end != 1; end = to, first = to = rest = 0) {
        for (; first + LANES <= end; first += LANES) {
            UNROLL
            for (int i = 0; i < LANES; i++)
                v[i] = get_state(block_of(row, first + i), 0, FIELDS);
            put_state(block_of(row, to++), 0, merge_lanes(p, v), FIELDS);
        }
        if (first == end)
            continue;
        UNROLL
        for (int i = 0; i < LANES; i++)
            v[i] =
                first + i < end ? get_state(block_of(row, first + i), 0, FIELDS) : fold_identity();
        put_state(block_of(row, to++), 0, merge_lanes(p, v), FIELDS);
    }
    put_state(out, 0, merge_within(p, get_state(block_of(row, 0), 0, FIELDS)), FIELDS);
}

GRED_INLINE void fold_single_row(params p, enum cpu_source source, struct cpu_tile *tile,
                                 struct cpu_panel out)
{
    struct single_row row;
    const char *from = tile->data;
    int64_t left = tile->count, size = size_of(source);

    for (int64_t block = 0; left >= LANES * LANES; left -= LANES * LANES) {
        real x[LANES];

        prefetch_next(&tile->ahead, LANES * LANES, LANES * LANES);
        UNROLL
        for (int i = 0; i < LANES; i++, from += LANES * size)
            x[i] = load_vector(source, from);
        put_state(block_of(&row, block++), 0, fold_block(p, x, LANES), FIELDS);
    }
    NO_UNROLL
    for (int i = 0; left > 0; left -= LANES, from += LANES * size)
        row.tail[i++] = load_part(source, from, gred_min(left, LANES));
    finish_single_row(p, &row, tile->count, out);
}

#endif
