/* Folds an inner tile, in which each row is a line of memory. Each row ends up in one lane. */
#ifndef GRED_CPU_FOLD_INNER_H
#define GRED_CPU_FOLD_INNER_H

#include "kernels/cpu/simd/fold_block.h"

GRED_INLINE state block_at(params p, enum cpu_source source, const char *const row[LANES],
                           int64_t at, int64_t count)
{
    real x[LANES];

    UNROLL
    for (int i = 0; i < LANES; i++)
        x[i] = load_part(source, row[i] + at * size_of(source), count);
    return fold_block(p, x, count);
}

/*
 * Folds BLOCK_LANES blocks, reading each row's vectors one after another. An unaligned vector
 * shares its cache lines with its neighbours, and rows that lie whole pages apart would evict them.
 */
GRED_INLINE state blocks_by_rows(params p, const char *const row[LANES], int64_t at)
{
    state v[BLOCK_LANES];

    UNROLL
    for (int turn = 0; turn < BLOCK_LANES; turn++) {
        real x[LANES];

        UNROLL
        for (int i = 0; i < LANES; i++)
            x[i] = load(row[i - i % BLOCK_LANES + turn] +
                        (at + i % BLOCK_LANES * LANES) * size_of(CPU_WORDS));
        v[turn] = fold_block(p, x, LANES);
    }
    UNROLL
    for (int level = 0; level < __builtin_ctz(BLOCK_LANES); level++) {
        UNROLL
        for (int i = 0; i < BLOCK_LANES / 2 >> level; i++)
            v[i] = merge_neighbours(p, v[2 * i], v[2 * i + 1], level);
    }
    return v[0];
}

/* `blocks` is a constant. */
GRED_INLINE state blocks_at(params p, enum cpu_source source, const char *const row[LANES],
                            int64_t at, int blocks)
{
    state v[MOST_BLOCKS_TO_A_PUSH];

#ifdef FAST_RUN
    if (__builtin_expect(FAST_RUN(p, source, row, at, &v[0]), true))
        return v[0];
#endif
    if (FIELDS == 1 && source == CPU_WORDS && VECTOR_BYTES == 64) {
        UNROLL
        for (int i = 0; i < blocks / BLOCK_LANES; i++)
            v[i] = blocks_by_rows(p, row, at + i * BLOCK_LANES * LANES);
        return merge_all(p, v, blocks / BLOCK_LANES);
    }
#ifdef HAS_LOAD_COLUMNS
    if (source != CPU_WORDS) {
        UNROLL
        for (int i = 0; i < blocks / 2; i++) {
            real x[8];

            load_columns(source, row, at + 8 * i, x);
            v[i] = fold_vectors(p, source, x, (uword)splat_word(0), 0);
        }
        return merge_all(p, v, blocks / 2);
    }
#endif
    UNROLL
    for (int i = 0; i < blocks; i++)
        v[i] = block_at(p, source, row, at + i * LANES, LANES);
    return merge_all(p, v, blocks);
}

/*
 * Folds square blocks of LANES positions of LANES rows. A memory-bound fold merges several blocks
 * before each push onto the stack.
 */
GRED_INLINE state fold_inner_in_order(params p, enum cpu_source source, struct cpu_tile *tile,
                                      const char *const row[LANES])
{
    state stack[STACK_DEPTH], top = fold_identity();
    int64_t blocks = (int64_t)((uint64_t)tile->count / LANES), rest = tile->count & (LANES - 1);
    int64_t block = 0;
    const int run = blocks_to_a_push(source);

    for (; block + run <= blocks && IS_MEMORY_BOUND; block += run) {
        int level = __builtin_ctz((unsigned)run);

        prefetch_next(&tile->ahead, run * LANES * LANES, run * LANES * LANES);
        if (tile->lead) {
            UNROLL
            for (int i = 0; i < LANES; i++)
                prefetch_stream(row[i] + block * LANES * size_of(source), tile->lead,
                                run * LANES * size_of(source));
        }
        top = push_onto(p, stack + level, block >> level,
                        blocks_at(p, source, row, block * LANES, run));
    }
    for (; block < blocks; block++) {
        prefetch_next(&tile->ahead, LANES * LANES, LANES * LANES);
        top = push_onto(p, stack, block, block_at(p, source, row, block * LANES, LANES));
    }
    if (rest) {
        prefetch_next(&tile->ahead, LANES * rest, LANES * LANES);
        top = push_onto(p, stack, blocks++, block_at(p, source, row, block * LANES, rest));
    }
    return drain(p, stack, blocks, top);
}

/*
 * Where the order is free, each lane folds its own share of a row, and the lanes merge at the end.
 */
GRED_INLINE state fold_inner_any_order(params p, enum cpu_source source, struct cpu_tile *tile,
                                       const char *const row[LANES], int64_t rows, int64_t index,
                                       int64_t row_weight)
{
    unsigned_integer weight = (unsigned_integer)tile->weight;
    uword indices = (uword)lane_numbers() * weight + (unsigned_integer)index;
    int64_t size = size_of(source), count = tile->count, eights_end = count & -(8 * LANES);
    state v[LANES];

#ifdef FAST_ROWS
    if (rows == LANES && FAST_ROWS(p, row, count, v))
        return merge_lanes(p, v);
#endif
    if (IDEMPOTENT && eights_end && count - eights_end > 2 * LANES)
        eights_end = count; /* the last eight vectors overlap the ones before */

    int64_t turn = tile->uncached ? TURN_VECTORS * LANES : eights_end;

    UNROLL
    for (int i = 0; i < LANES; i++)
        set_state(&v[i], fold_identity());
#ifdef FAST_SEARCH
    int64_t found[LANES];

    if (count >= SEARCHED_VECTORS * LANES && FAST_SEARCH(p, source, tile, row, rows, found)) {
        NO_UNROLL
        for (int64_t i = 0; i < rows; i++) {
            uword own = indices + (unsigned_integer)(i * row_weight + found[i] * tile->weight);

            set_state(&v[i], fold_eight(p, source, row[i] + found[i] * size, LANES * size, LANES,
                                        own, weight * LANES));
        }
        count = eights_end = 0;
    }
#endif
    for (int64_t begin = 0; begin < eights_end; begin += turn) {
        NO_UNROLL
        for (int64_t i = 0; i < rows; i++) {
            int64_t end = gred_min(begin + turn, eights_end);
            state s = v[i];

            NO_UNROLL
            for (int64_t next = begin; next < end; next += 8 * LANES) {
                int64_t at = gred_min(next, count - 8 * LANES);
                uword own = indices + (unsigned_integer)(i * row_weight + at * tile->weight);

                prefetch_next(&tile->ahead, gred_min(end - next, 8 * LANES), 8 * LANES);
                if (tile->lead)
                    prefetch_stream(row[i] + at * size, tile->lead, 8 * LANES * size);
                s = fold_merge(p, s,
                               fold_eight(p, source, row[i] + at * size, LANES * size, LANES, own,
                                          weight * LANES));
            }
            set_state(&v[i], s);
        }
    }
    rows = eights_end < count ? rows : 0;
    NO_UNROLL
    for (int64_t i = 0; i < rows; i++) {
        uword own = indices + (unsigned_integer)(i * row_weight + eights_end * tile->weight);
        int64_t at = eights_end, rest = count & (LANES - 1);
        state s = v[i];

        prefetch_next(&tile->ahead, count - at, 8 * LANES);
        NO_UNROLL
        for (; at + LANES <= count; at += LANES, own += weight * LANES)
            s = fold_merge(p, s, fold_enter(p, load_vector(source, row[i] + at * size), (word)own));
        if (rest) {
            state last = fold_enter(p, load_part(source, row[i] + at * size, rest), (word)own);

            s = fold_merge(p, s, pick_state(first_lanes(rest), last, fold_identity()));
        }
        set_state(&v[i], s);
    }
    return merge_lanes(p, v);
}

/*
 * Folds dense rows of up to 16 bytes, and returns how many it has done. It reads 16 bytes for each,
 * so it must leave the last rows alone.
 */
GRED_INLINE int64_t fold_tiny_rows(params p, struct cpu_tile *tile, struct cpu_panel out)
{
    const scalar *rows = tile->data;
    int64_t count = tile->count, lane = 0;

    for (; lane + LANES < tile->lanes; lane += LANES, rows += LANES * count) {
        real x[BLOCK_LANES];
        state v[BLOCK_LANES];

        prefetch_next(&tile->ahead, LANES * count, LANES * BLOCK_LANES);
        UNROLL
        for (int i = 0; i < BLOCK_LANES; i++)
            x[i] = gather_blocks(rows + i * count, BLOCK_LANES * count);
        transpose_first(x, BLOCK_LANES);
        UNROLL
        for (int i = 0; i < BLOCK_LANES; i++)
            v[i] = i < 2 || i < count ? fold_enter(p, x[i], splat_word(0)) : fold_identity();
        put_state(out, lane, merge_all(p, v, BLOCK_LANES), FIELDS);
    }
    return lane;
}

/* See struct row_group for which rows share a vector. */
GRED_INLINE void fold_inner(params p, enum cpu_source source, struct cpu_tile *tile,
                            struct cpu_panel out)
{
    int64_t pitch = tile->pitch * size_of(source), part = rows_in_part(tile, pitch);
    int64_t done = 0;

    if (FIELDS == 1 && !(FOLD_TRAITS & GRED_ANY_ORDER) && source == CPU_WORDS && !part &&
        tile->count >= 2 && tile->count <= BLOCK_LANES && tile->pitch == tile->count)
        done = fold_tiny_rows(p, tile, out);
    for (int64_t number = done / LANES; number * LANES < tile->lanes; number++) {
        struct row_group group = group_rows(tile, part, number);
        const char *row[LANES];
        state s;

        UNROLL
        for (int i = 0; i < LANES; i++)
            row[i] = (const char *)tile->data + group.first * pitch + i * (group.gap * pitch);
        if (group.rows < LANES) {
            UNROLL
            for (int i = 1; i < LANES; i++)
                row[i] = i < group.rows ? row[i] : row[0];
        }
        if (FOLD_TRAITS & GRED_ANY_ORDER)
            s = fold_inner_any_order(p, source, tile, row, group.rows,
                                     tile->index + group.first * tile->lane_weight,
                                     group.gap * tile->lane_weight);
        else
            s = fold_inner_in_order(p, source, tile, row);
        put_group_state(out, group, s, FIELDS);
    }
}

#endif
