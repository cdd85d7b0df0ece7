/*
 * Folds an inner tile that has a choice. Its rows may differ in length.
 *
 * Each row is cut into vectors, and those of all rows queue up. Whenever LANES vectors are waiting,
 * the lanes of each are merged, which gives a vector of states. The states of each row then lie
 * together, and are folded in the same way, until each row has one. So a short row costs only one
 * vector, and memory is read straight through.
 */
#ifndef GRED_CPU_CHOSEN_INNER_H
#define GRED_CPU_CHOSEN_INNER_H

#include "kernels/cpu/simd/chosen_leaves.h"

struct queue {
    real (*waiting)[FIELDS];
    int count;
    struct cpu_panel to;
    struct cpu_prefetch ahead;
    int64_t unfetched; /* elements that were read since the latest prefetch */
};

static __attribute__((noinline)) void merge_waiting(params p, real (*waiting)[FIELDS],
                                                    struct cpu_panel to)
{
    state v[LANES];

    UNROLL
    for (int i = 0; i < LANES; i++)
        v[i] = get_state((struct cpu_panel){(char *)waiting[i], sizeof(real)}, 0, FIELDS);
    put_state(to, 0, merge_lanes(p, v), FIELDS);
}

GRED_INLINE void enqueue(params p, struct queue *queue, state s)
{
    put_state((struct cpu_panel){(char *)queue->waiting[queue->count], sizeof(real)}, 0, s, FIELDS);
    if (__builtin_expect(++queue->count < LANES, true))
        return;
    if (!ANY_ORDER)
        prefetch_next(&queue->ahead, queue->unfetched, LANES * LANES);
    merge_waiting(p, queue->waiting, queue->to);
    queue->to.data += sizeof(real);
    queue->unfetched = queue->count = 0;
}

GRED_INLINE void empty_queue(params p, struct queue *queue)
{
    while (queue->count)
        enqueue(p, queue, fold_identity());
}

/* ---- The elements of a row ---- */

struct chosen_row {
    const char *x, *mask, *weights; /* without a mask, all are chosen */
    const int32_t *members;
    int64_t count, index;
};

GRED_INLINE const char *side_at(const struct cpu_side *side, int64_t line, int64_t at, int64_t size)
{
    return side->data + line * side->pitch + (side->repeats ? 0 : at * size);
}

/* A row that is left out whole becomes the empty one at its end. */
GRED_INLINE struct chosen_row find_row(const struct cpu_tile *tile, const struct cpu_choice *choice,
                                       enum cpu_source source, int64_t number)
{
    const struct cpu_side *side = &choice->mask;
    int64_t line = choice->starts ? 0 : number;
    int64_t first = choice->starts ? choice->starts[number] : 0;
    int64_t end = choice->starts ? choice->starts[number + 1] : tile->count;

    if (side->repeats && !*side_at(side, line, 0, 1))
        first = end;
    return (struct chosen_row){
        .x = (const char *)tile->data + (line * tile->pitch + first) * size_of(source),
        .mask = side->data && !side->repeats ? side_at(side, line, first, 1) : NULL,
        .weights = WEIGHS ? side_at(&choice->weights, line, first, sizeof(scalar)) : NULL,
        .members = TRACKS_INDEX && choice->members ? choice->members + first : NULL,
        .count = end - first,
        .index =
            tile->index + line * tile->lane_weight + (choice->members ? 0 : first * tile->weight)};
}

GRED_INLINE mask chosen_at(const struct chosen_row *row, int64_t at, int64_t count)
{
    return row->mask ? load_mask_part(row->mask + at, count) : first_lanes(count);
}

GRED_INLINE uword index_at(const struct chosen_row *row, int64_t weight, int64_t at)
{
    typedef int32_t members __attribute__((vector_size(LANES * 4), aligned(1), may_alias));

    if (row->members)
        return (uword) __builtin_convertvector(*(const members *)(row->members + at), word) +
               (unsigned_integer)row->index;
    return (uword)lane_numbers() * (unsigned_integer)weight +
           (unsigned_integer)(row->index + at * weight);
}

GRED_INLINE state enter_at(params p, const struct cpu_tile *tile, const struct cpu_choice *choice,
                           enum cpu_source source, const struct chosen_row *row, int64_t at,
                           int64_t count)
{
    const scalar *weights = (const scalar *)(const void *)row->weights;
    real weight = !WEIGHS ? splat(0)
                  : choice->weights.repeats
                      ? splat(*weights)
                      : load_part(CPU_WORDS, (const char *)(weights + at), count);

    return enter_chosen(p, load_part(source, row->x + at * size_of(source), count), weight,
                        chosen_at(row, at, count), (word)index_at(row, tile->weight, at));
}

/* Returns how many vectors it has queued, which is at least one. */
GRED_INLINE int64_t queue_in_order(params p, params shared, const struct cpu_tile *tile,
                                   const struct cpu_choice *choice, enum cpu_source source,
                                   const struct chosen_row *row, struct queue *queue)
{
    int64_t at = 0;

    NO_UNROLL
    for (; at + LANES < row->count; at += LANES) {
        queue->unfetched += LANES;
        enqueue(shared, queue, enter_at(p, tile, choice, source, row, at, LANES));
    }
    queue->unfetched += row->count - at;
    enqueue(shared, queue, enter_at(p, tile, choice, source, row, at, row->count - at));
    return at / LANES + 1;
}

/* Where the order is free, each lane folds its own share of a row. */
GRED_INLINE state fold_in_lanes(params p, const struct cpu_tile *tile,
                                const struct cpu_choice *choice, enum cpu_source source,
                                const struct chosen_row *row, struct cpu_prefetch *ahead)
{
    unsigned_integer step = (unsigned_integer)tile->weight * LANES;
    const unsigned_integer offsets[8] = {0,        step,     2 * step, 3 * step,
                                         4 * step, 5 * step, 6 * step, 7 * step};
    state s = fold_identity();
    int64_t at = 0, eights_end = row->members ? 0 : row->count & -(8 * LANES);

    NO_UNROLL
    for (; at < eights_end; at += 8 * LANES) {
        struct chosen_eight eight;

        prefetch_next(ahead, 8 * LANES, 8 * LANES);
        UNROLL
        for (int i = 0; i < 8; i++) {
            eight.x[i] = load_vector(source, row->x + (at + i * LANES) * size_of(source));
            eight.chosen[i] = chosen_at(row, at + i * LANES, LANES);
            eight.weights[i] = splat(0);
        }
        s = fold_merge(
            p, s, fold_chosen_eight(p, &eight, index_at(row, tile->weight, at), offsets, true));
    }
    if (row->count - at > LANES)
        prefetch_next(ahead, row->count - at, 8 * LANES);
    NO_UNROLL
    for (; at < row->count; at += LANES)
        s = fold_merge(
            p, s, enter_at(p, tile, choice, source, row, at, gred_min(row->count - at, LANES)));
    return s;
}

/* ---- Levels ---- */

/*
 * Sets how many states each row has in the queue's panel. `shared` is `p` for functions that are
 * not inlined, so that `p` can stay in registers.
 */
GRED_INLINE void queue_elements(params p, params shared, const struct cpu_tile *tile,
                                const struct cpu_choice *choice, enum cpu_source source,
                                struct queue *queue, int32_t *counts)
{
    for (int64_t number = 0; number < cpu_rows_of(tile, choice); number++) {
        struct chosen_row row = find_row(tile, choice, source, number);

        if (ANY_ORDER)
            enqueue(shared, queue, fold_in_lanes(p, tile, choice, source, &row, &queue->ahead));
        else
            counts[number] = (int32_t)queue_in_order(p, shared, tile, choice, source, &row, queue);
    }
}

/* It may write over `from`, since it has read a vector for each state that it writes. */
GRED_INLINE void queue_states(params p, struct cpu_panel from, int32_t *counts, int64_t rows,
                              struct queue *queue)
{
    for (int64_t row = 0; row < rows; row++) {
        int64_t count = counts[row];

        NO_UNROLL
        for (int64_t at = 0; at < count; at += LANES)
            enqueue(
                p, queue,
                pick_state(first_lanes(count - at), get_state(from, at, FIELDS), fold_identity()));
        from.data += count * (int64_t)sizeof(scalar);
        counts[row] = (int32_t)((count + LANES - 1) / LANES);
    }
}

GRED_INLINE int64_t longest_row(const struct cpu_tile *tile, const struct cpu_choice *choice)
{
    int32_t longest = choice->starts ? 0 : (int32_t)tile->count;

    for (int64_t i = 0; choice->starts && i < choice->segments; i++)
        if (choice->starts[i + 1] - choice->starts[i] > longest)
            longest = choice->starts[i + 1] - choice->starts[i];
    return longest;
}

static void fold_chosen_inner(params options, const struct cpu_tile *given_tile,
                              const struct cpu_choice *given_choice, struct cpu_panel out,
                              char *scratch)
{
    const struct gred_params p = *options;
    const struct cpu_choice choice = *given_choice;
    const struct cpu_tile tile = *given_tile;
    int64_t rows = cpu_rows_of(&tile, &choice);
    int64_t most_states = ANY_ORDER ? 1 : gred_ceil_div(longest_row(&tile, &choice), LANES);
    int64_t room = gred_round_up(tile.lanes * tile.count / LANES + rows + 2 * LANES, 16);
    struct cpu_panel states = {scratch, room * (int64_t)sizeof(scalar)};
    int32_t *counts = (int32_t *)(void *)(scratch + FIELDS * states.pitch);
    real waiting[LANES][FIELDS];
    struct queue queue = {waiting, .to = most_states > 1 ? states : out, .ahead = tile.ahead};

    if (IS_SOURCE(tile.source, CPU_F16))
        queue_elements(&p, options, &tile, &choice, CPU_F16, &queue, counts);
    else if (IS_SOURCE(tile.source, CPU_BF16))
        queue_elements(&p, options, &tile, &choice, CPU_BF16, &queue, counts);
    else if (IS_SOURCE(tile.source, CPU_F32))
        queue_elements(&p, options, &tile, &choice, CPU_F32, &queue, counts);
    else
        queue_elements(&p, options, &tile, &choice, CPU_WORDS, &queue, counts);
    empty_queue(options, &queue);
    while (most_states > 1) {
        most_states = gred_ceil_div(most_states, LANES);
        queue = (struct queue){waiting, .to = most_states > 1 ? states : out};
        queue_states(options, states, counts, rows, &queue);
        empty_queue(options, &queue);
    }
}

#endif
