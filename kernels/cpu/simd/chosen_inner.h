/* Folds an inner tile that has a choice. As in fold_inner.h, each row has a lane if it can. */
#ifndef GRED_CPU_CHOSEN_INNER_H
#define GRED_CPU_CHOSEN_INNER_H

#include "kernels/cpu/simd/chosen_segments.h"

/* The blocks that one call folds. */
#define BLOCKS_TO_A_CALL 16

/* The rows that share a vector. If they are too few, the first stands in for the others. */
struct chosen_rows {
    int64_t places[LANES], weight_places[LANES];
    const char *masks[LANES];
    integer indices[LANES];
    real held_weights[LANES];
    struct blocks blocks;
};

GRED_INLINE void find_rows(const struct cpu_tile *tile, const struct cpu_choice *choice,
                           struct row_group group, struct chosen_rows *rows)
{
    const struct cpu_side *weights = &choice->weights;

    for (int i = 0; i < LANES; i++) {
        int64_t row = group.first + (i < group.rows ? i * group.gap : 0);

        rows->places[i] = row * tile->pitch;
        if (choice->mask.pitch || (choice->mask.data && !i))
            rows->masks[i] = choice->mask.data + row * choice->mask.pitch;
        if (WEIGHS)
            rows->weight_places[i] = row * (weights->pitch / (int64_t)sizeof(scalar));
        if (TRACKS_INDEX)
            rows->indices[i] = (integer)(row * tile->lane_weight);
    }
    rows->blocks = blocks_of(tile, choice);
    rows->blocks.places = rows->places;
    rows->blocks.indices = rows->indices;
    rows->blocks.weights = (const scalar *)(const void *)weights->data;
    rows->blocks.weight_places = rows->weight_places;
    rows->blocks.are_alike = !choice->mask.pitch && !weights->pitch;
    if (WEIGHS && weights->repeats)
        hold_weights(&rows->blocks, weights->data, rows->weight_places, rows->held_weights);
}

/* Reads a mask for the next `count` positions of each row. A whole word of bits is quickest. */
GRED_INLINE word load_row_bits(const struct chosen_rows *rows, int64_t at, int64_t count,
                               bool is_shared)
{
    int lines = is_shared ? 1 : LANES;
    integer bits[LANES];

    UNROLL
    for (int i = 0; i < lines; i++) {
        const char *bytes = rows->masks[i] + at;

        bits[i] = count == WORD_BITS ? load_mask_word(bytes) : load_mask_bits(bytes, count);
    }
    return is_shared ? splat_word(bits[0]) : bits_of(load(bits));
}

GRED_INLINE void read_masks(const struct chosen_rows *rows, int64_t at, int64_t end, word *bits,
                            bool is_shared)
{
    NO_UNROLL
    for (; at + WORD_BITS <= end; at += WORD_BITS) {
        word many = load_row_bits(rows, at, WORD_BITS, is_shared);

        for (int i = 0; !is_shared && at % 64 == 0 && i < LANES; i++)
            __builtin_prefetch(rows->masks[i] + at + 2 * BLOCKS_TO_A_CALL * LANES, 0, 2);
        UNROLL
        for (int shift = 0; shift < WORD_BITS; shift += LANES)
            *bits++ = many >> shift & ALL_LANE_BITS;
    }
    NO_UNROLL
    for (; at < end; at += LANES)
        *bits++ = load_row_bits(rows, at, gred_min(end - at, LANES), is_shared);
}

/* Writes the bits of the blocks that have the positions from `at` up to `end`. */
GRED_INLINE void choose_lanes(const struct cpu_side *side, const struct chosen_rows *rows,
                              int64_t at, int64_t end, word *bits)
{
    word row_bits = splat_word(ALL_LANE_BITS);

    if (side->data && !side->repeats) {
        if (side->pitch)
            read_masks(rows, at, end, bits, false);
        else
            read_masks(rows, at, end, bits, true);
        return;
    }
    for (int i = 0; side->data && i < LANES; i++)
        row_bits[i] = *rows->masks[side->pitch ? i : 0] ? ALL_LANE_BITS : 0;
    for (; at < end; at += LANES)
        *bits++ = row_bits & (((integer)1 << gred_min(end - at, LANES)) - 1);
}

/* Whether the last vector of each row may run into the rows that follow. */
GRED_INLINE bool can_run_over(const struct cpu_tile *tile, const struct cpu_choice *choice,
                              struct row_group group)
{
    int64_t later_rows = tile->lanes - 1 - (group.first + (group.rows - 1) * group.gap);

    return tile->pitch == tile->count && later_rows * tile->count >= LANES &&
           (!WEIGHS || choice->weights.repeats);
}

GRED_INLINE state fold_rows(params p, struct cpu_tile *tile, const struct cpu_choice *choice,
                            struct row_group group)
{
    real folded[FIELDS][BLOCKS_TO_A_CALL];
    word bits[BLOCKS_TO_A_CALL];
    const struct cpu_panel states = {(char *)folded, sizeof folded[0]};
    state stack[STACK_DEPTH], top = fold_identity();
    struct chosen_rows rows;
    int64_t pushed = 0;

    find_rows(tile, choice, group, &rows);
    for (int64_t first = 0; first < tile->count; first += BLOCKS_TO_A_CALL * LANES) {
        int64_t count = gred_min(tile->count - first, BLOCKS_TO_A_CALL * LANES);
        int64_t blocks = (int64_t)((uint64_t)count / LANES), rest = count & (LANES - 1), block = 0;

        choose_lanes(&choice->mask, &rows, first, first + count, bits);
        rows.blocks.bits = (const integer *)bits;
        fold_blocks(p, &rows.blocks, blocks, states, &tile->ahead, LANES * LANES);
        if (rest && can_run_over(tile, choice, group))
            fold_blocks(p, &rows.blocks, 1, panel_from(states, blocks++ * LANES), &tile->ahead,
                        LANES * rest);
        else if (rest)
            fold_last_block(p, &rows.blocks, rest, panel_from(states, blocks++ * LANES),
                            &tile->ahead, LANES * rest);
        for (; IS_MEMORY_BOUND && block + 4 <= blocks; block += 4, pushed += 4) {
            state v[4];

            UNROLL
            for (int i = 0; i < 4; i++)
                v[i] = get_state(states, (block + i) * LANES, FIELDS);
            top = push_onto(p, stack + 2, pushed >> 2, merge_all(p, v, 4));
        }
        NO_UNROLL
        for (; block < blocks; block++)
            top = push_onto(p, stack, pushed++, get_state(states, block * LANES, FIELDS));
    }
    return drain(p, stack, pushed, top);
}

/* Whether rows are so few that they are best folded one by one, at a cost of some blocks each. */
GRED_INLINE bool are_few(const struct cpu_tile *tile, int64_t rows)
{
    return rows * (tile->count + 4 * LANES * LANES) < LANES * tile->count;
}

static void fold_chosen_inner(params p, const struct cpu_tile *given,
                              const struct cpu_choice *choice, struct cpu_panel out, char *scratch)
{
    struct cpu_tile tile = *given;
    int64_t part = rows_in_part(&tile, tile.pitch * size_of(tile.source));

    if (choice->starts) {
        fold_segments(p, &tile, choice, 0, out, scratch);
        return;
    }
    for (int64_t number = 0; number * LANES < tile.lanes; number++) {
        struct row_group group = group_rows(&tile, part, number);

        if (!are_few(&tile, group.rows))
            put_group_state(out, group, fold_rows(p, &tile, choice, group), FIELDS);
        else
            for (int64_t row = group.first; row < group.first + group.rows; row++)
                fold_segments(p, &tile, choice, row, panel_from(out, row), scratch);
    }
}

#endif
