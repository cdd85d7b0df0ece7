/* Folds an outer tile that has a choice. It sweeps over the rows once for every eight lines. */
#ifndef GRED_CPU_CHOSEN_OUTER_H
#define GRED_CPU_CHOSEN_OUTER_H

#include "kernels/cpu/simd/chosen_leaves.h"

/* A line that is absent, or left out whole, has the addresses of another, and so costs no read. */
struct eight_lines {
    const char *x[8], *mask[8], *weights[8];
    uintptr_t next[8]; /* the lines of the next sweep */
    integer is_present[8];
    unsigned_integer index, offsets[8];
    int present;
    bool is_even;
};

GRED_INLINE bool has_line(const struct cpu_tile *tile, const struct cpu_side *side, int64_t line)
{
    return line < tile->count && (!side->repeats || side->data[line * side->pitch]);
}

GRED_INLINE void find_lines(const struct cpu_tile *tile, const struct cpu_choice *choice,
                            int64_t first, struct eight_lines *lines)
{
    static const char all_true[LANES] = {EACH_LANE(SAME_IN_LANE, 1)};
    int64_t pitch = tile->pitch * size_of(tile->source), stand_in = first;
    const struct cpu_side *side = &choice->mask;

    lines->present = 0;
    for (int i = 0; i < 8; i++) {
        bool is_present = has_line(tile, side, first + i);

        lines->is_present[i] = -is_present;
        lines->present += is_present;
        stand_in = is_present ? first + i : stand_in;
    }
    for (int i = 0; i < 8; i++) {
        int64_t line = lines->is_present[i] ? first + i : stand_in;

        lines->x[i] = (const char *)tile->data + (tile->places ? tile->places[line] : line) * pitch;
        lines->mask[i] = side->data && !side->repeats ? side->data + line * side->pitch : all_true;
        if (WEIGHS)
            lines->weights[i] = choice->weights.data + line * choice->weights.pitch;

        int64_t next = first + 8 + i;

        if (next < tile->count && !has_line(tile, side, next))
            lines->next[i] = (uintptr_t)lines->x[i];
        else
            lines->next[i] = (uintptr_t)tile->data +
                             (uintptr_t)((tile->places ? tile->places[next] : next) * pitch);
    }
}

GRED_INLINE void number_lines(const struct cpu_tile *tile, const int32_t *members, int64_t first,
                              struct eight_lines *lines)
{
    lines->index =
        (unsigned_integer)(tile->index + (members ? members[first] : first * tile->weight));
    lines->is_even = true;
    for (int i = 0; i < 8; i++) {
        lines->offsets[i] =
            (unsigned_integer)(members ? members[first + i] - members[first] : i * tile->weight);
        lines->is_even &=
            !TRACKS_INDEX || i < 2 || lines->offsets[i] == (unsigned)i * lines->offsets[1];
    }
}

/* `count` is LANES, unless the lines are shorter. They then hold words. */
GRED_INLINE void load_lines(enum cpu_source source, const char *const line[8], int64_t lane,
                            int64_t count, real x[8])
{
#define LOAD_LINES(its_source, its_count) \
    UNROLL                                \
    for (int i = 0; i < 8; i++)           \
    x[i] = load_part(its_source, line[i] + lane * size_of(its_source), its_count)

    if (IS_SOURCE(source, CPU_F16)) {
        LOAD_LINES(CPU_F16, LANES);
    } else if (IS_SOURCE(source, CPU_BF16)) {
        LOAD_LINES(CPU_BF16, LANES);
    } else if (IS_SOURCE(source, CPU_F32)) {
        LOAD_LINES(CPU_F32, LANES);
    } else if (count == LANES) {
        LOAD_LINES(CPU_WORDS, LANES);
    } else {
        LOAD_LINES(CPU_WORDS, count);
    }
}

/* `by_line` is a constant, and says that each line has one value of the mask and one weight. */
GRED_INLINE state fold_lines_at(params p, const struct cpu_tile *tile,
                                const struct cpu_choice *choice, const struct eight_lines *lines,
                                struct chosen_eight eight, int64_t lane, bool by_line)
{
    bool has_bytes = !by_line && choice->mask.data && !choice->mask.repeats;
    uword index = (uword)splat_word((integer)lines->index);

    load_lines(tile->source, lines->x, lane, gred_min(tile->lanes, LANES), eight.x);
#ifdef FAST_EIGHT
    state s;

    if ((!has_bytes || !choice->mask.pitch) && lines->present == 8 && lines->is_even &&
        FAST_EIGHT(p, CPU_WORDS, eight.x, index, lines->offsets[1], &s))
        return has_bytes ? pick_state(load_mask(lines->mask[0] + lane), s, fold_identity()) : s;
#endif
    /* A branch around this loop would crash GCC 12 where SSE2 compares 64-bit words. */
    UNROLL
    for (int i = 0; i < 8; i++)
        if (!by_line)
            eight.chosen[i] &= load_mask(lines->mask[i] + (has_bytes ? lane : 0));
    if (WEIGHS && !by_line && !choice->weights.repeats)
        load_lines(CPU_WORDS, lines->weights, lane, LANES, eight.weights);
    return fold_chosen_eight(p, &eight, index, lines->offsets, lines->is_even);
}

/* With `by_line`, the compiler works out all that depends on the weights alone before the loop. */
GRED_INLINE void sweep_chosen(params p, const struct cpu_tile *tile,
                              const struct cpu_choice *choice, const struct eight_lines *lines,
                              const struct sweep *sweep, struct cpu_prefetch *ahead, bool by_line)
{
    int64_t last = gred_max(tile->lanes - LANES, 0), size = size_of(tile->source);
    bool fetches_lines = tile->places || tile->uncached;
    struct chosen_eight eight;

    UNROLL
    for (int i = 0; i < 8; i++) {
        eight.chosen[i] = splat_word(lines->is_present[i]);
        eight.weights[i] = splat(WEIGHS ? *(const scalar *)(const void *)lines->weights[i] : 0);
    }

    /* The last step may overlap another. */
    NO_UNROLL
    for (int64_t next = 0; next < tile->lanes; next += LANES) {
        int64_t lane = gred_min(next, last);
        state s = fold_identity();

        prefetch_next(ahead, sweep->count * gred_min(tile->lanes - next, LANES), 8 * LANES);
        if (fetches_lines) {
            UNROLL
            for (int i = 0; i < 8; i++)
                __builtin_prefetch((const void *)(lines->next[i] + (uintptr_t)(lane * size)), 0, 2);
        }
        if (by_line || lines->present)
            s = fold_lines_at(p, tile, choice, lines, eight, lane, by_line);
        merge_and_store(p, sweep, lane, &s, 1);
    }
}

static void fold_chosen_outer(params options, const struct cpu_tile *given_tile,
                              const struct cpu_choice *given_choice, struct cpu_panel out,
                              char *scratch)
{
    const struct gred_params p = *options;
    const struct cpu_choice choice = *given_choice;
    const struct cpu_tile tile = *given_tile;
    struct cpu_prefetch ahead = tile.ahead;
    bool by_line =
        (!choice.mask.data || choice.mask.repeats) && (!WEIGHS || choice.weights.repeats);
    char *earlier[STACK_DEPTH];

    for (int64_t first = 0; first < tile.count; first += 8) {
        struct sweep sweep = {
            .count = gred_min(tile.count - first, 8), .earlier = earlier, .to = out};
        struct eight_lines lines;

        stack_sweep(&sweep, first / 8, first + 8 >= tile.count, tile.lanes, FIELDS, scratch);
        find_lines(&tile, &choice, first, &lines);
        number_lines(&tile, TRACKS_INDEX ? choice.members : NULL, first, &lines);
        if (SOURCES != 0 && by_line && lines.present && (!WEIGHS || !p.omit_nan))
            sweep_chosen(&p, &tile, &choice, &lines, &sweep, &ahead, true);
        else
            sweep_chosen(&p, &tile, &choice, &lines, &sweep, &ahead, false);
    }
}

#endif
