/*
 * Folds the segments of one line, which may have any lengths.
 *
 * Each segment is cut into vectors, and those of all segments make one list, which is folded a
 * block at a time. The states of each segment then lie together, and are folded in the same way,
 * until each segment has one. So a short segment costs one vector, and memory is read in order.
 */
#ifndef GRED_CPU_CHOSEN_SEGMENTS_H
#define GRED_CPU_CHOSEN_SEGMENTS_H

#include "kernels/cpu/simd/chosen_blocks.h"
#include "kernels/cpu/simd/vector_list.h"

GRED_INLINE void fold_listed_elements(params p, struct cpu_tile *tile,
                                      const struct cpu_choice *choice, int64_t line,
                                      const struct vector_list *list, struct cpu_panel out)
{
    const char *weights = WEIGHS ? choice->weights.data + line * choice->weights.pitch : NULL;
    int64_t count = gred_ceil_div(list->count, LANES), whole = count;
    int64_t fetched = gred_ceil_div(tile->count, count);
    struct blocks blocks = blocks_of(tile, choice);
    real held[LANES];

    blocks.have_own_places = true;
    blocks.x += line * tile->pitch * size_of(tile->source);
    blocks.places = blocks.weight_places = list->places;
    blocks.bits = list->bits;
    blocks.weights = (const scalar *)(const void *)weights;
    blocks.index += line * tile->lane_weight;
    blocks.member_step = 1;
    if (WEIGHS && choice->weights.repeats)
        hold_weights(&blocks, weights, NULL, held);
    while (whole && list->places[whole * LANES - 1] + LANES > tile->count)
        whole--;
    fold_blocks(p, &blocks, whole, out, &tile->ahead, fetched);
    for (; whole < count; whole++)
        fold_last_block(p, &blocks, tile->count, panel_from(out, whole * LANES), &tile->ahead,
                        fetched);
}

/* It may write over `from`, since it has read a vector for each state that it writes. */
static void fold_listed_states(params options, struct cpu_panel from,
                               const struct vector_list *given, struct cpu_panel out)
{
    const struct gred_params p = *options;
    const struct vector_list list = *given;

    NO_UNROLL
    for (int64_t first = 0; first < list.count; first += LANES) {
        state stack[LANES];

        UNROLL
        for (int i = 0; i < LANES; i++)
            push_lanes(&p, stack, i,
                       pick_state(lanes_of_bits(list.bits[first + i]),
                                  get_state(from, list.places[first + i], FIELDS),
                                  fold_identity()));
        put_state(out, first, stack[__builtin_ctz(LANES)], FIELDS);
    }
}

/* Folds line `line` of a tile, as the choice's segments or else as one. */
static ONE_COPY void fold_segments(params p, struct cpu_tile *tile, const struct cpu_choice *choice,
                                   int64_t line, struct cpu_panel out, char *scratch)
{
    const int32_t whole_line[CPU_MOST_LANES + 1] = {0, (int32_t)tile->count};
    const char *bytes = choice->mask.data ? choice->mask.data + line * choice->mask.pitch : NULL;
    int64_t segments = choice->starts ? choice->segments : 1;
    int64_t room = gred_round_up((tile->count + segments) / LANES + segments + 2 * LANES, 16);
    struct vector_list list = {.places = (int64_t *)(void *)scratch};

    list.bits = (integer *)(list.places + room);
    list.starts = (int32_t *)(list.bits + room);

    struct cpu_panel states = {(char *)(list.starts + room), room * (int64_t)sizeof(scalar)};

    list_vectors(choice->starts ? choice->starts : whole_line, segments, &list);
    if (bytes && !choice->mask.repeats)
        mask_vectors(bytes, tile->count, list);
    else if (bytes && !*bytes)
        memset(list.bits, 0, (size_t)list.count * sizeof *list.bits);
    fold_listed_elements(p, tile, choice, line, &list, list.count > segments ? states : out);
    while (list.count > segments) {
        list_vectors(list.starts, segments, &list);
        fold_listed_states(p, states, &list, list.count > segments ? states : out);
    }
}

#endif
