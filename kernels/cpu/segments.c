/* Runs many short groups of one row at once. They are read as one line, and each gets a lane. */
#include "kernels/cpu/groups.h"

int64_t cpu_segments_room(const struct cpu_run *run)
{
    if (run->row)
        return GRED_ROW_CHUNK;
    return run->in_place ? 2 * CPU_CHOSEN_ELEMENTS : 2 * CPU_TILE_BYTES / run->pass->word;
}

/* A row operator has a quicker way for a single row. */
int64_t cpu_longest_segment(const struct cpu_run *run)
{
    return cpu_segments_room(run) / (run->row ? 8 : 1);
}

static int64_t length_of(const struct cpu_segments *segments)
{
    return segments->starts[segments->count];
}

static struct cpu_choice choice_of(const struct cpu_segments *segments)
{
    return (struct cpu_choice){.starts = segments->starts, .segments = segments->count};
}

static struct cpu_panel take_states(struct cpu_run *run, const struct cpu_segments *segments)
{
    return cpu_take_panel(run, gred_folds[run->pass->fold].fields, segments->count);
}

/* ---- Row operators. Each group is a single chunk. ---- */

struct packed {
    struct cpu_chunk chunk;
    struct cpu_panel states;
};

/* The line of a chunk's tile, as a single row. */
static struct cpu_tile as_one_row(const struct cpu_tile *tile)
{
    return (struct cpu_tile){.data = tile->data,
                             .pitch = tile->count,
                             .lanes = 1,
                             .count = tile->count,
                             .is_inner = true};
}

static void fold_line(struct cpu_run *run, enum gred_fold fold, const struct cpu_segments *segments,
                      const struct cpu_tile *elements, struct cpu_panel out)
{
    struct cpu_tile line = as_one_row(elements);
    struct cpu_choice choice = choice_of(segments);

    run->kernels->folds[fold]->fold_chosen(run->params, &line, &choice, out, run->scratch);
}

static void fold_terms(struct cpu_run *run, const struct cpu_segments *segments,
                       struct packed *packed)
{
    struct cpu_chunk *chunk = &packed->chunk;
    struct cpu_panel maxima = cpu_take_panel(run, 2, segments->count);

    cpu_read_tile(run, GRED_X, segments->first, length_of(segments), &chunk->x);
    chunk->x.lanes = segments->count;
    chunk->x.pitch = chunk->x.ahead.pitch = 0;
    chunk->y = chunk->terms = chunk->x;
    chunk->terms.data = cpu_take_words(run, chunk->x.count);
    chunk->maxima = maxima.data;
    chunk->starts = segments->starts;
    packed->states = take_states(run, segments);

    fold_line(run, GRED_FOLD_row_max, segments, &chunk->x, maxima);
    run->kernels->folds[GRED_FOLD_row_max]->finish(run->params, maxima, maxima, segments->count);
    run->row->terms(run->params, chunk);
    if (run->fills && !run->kernels->are_finite(maxima.data, segments->count)) {
        struct cpu_tile terms = as_one_row(&chunk->terms);

        cpu_fill(run, segments->first, &terms, &terms, 0);
    }
    fold_line(run, gred_row_operators[run->pass->row].term_fold, segments, &chunk->terms,
              packed->states);
    run->row->chunk_state(maxima.data, packed->states, segments->count);
}

static void mend_outputs(struct cpu_run *run, const struct cpu_segments *segments,
                         struct cpu_panel states, const struct cpu_tile *out)
{
    struct cpu_side mask = cpu_read_side(run, GRED_WHERE, segments->first, out);
    char *values = cpu_take_words(run, segments->count);
    int64_t word = run->pass->word;

    run->row->left_out(run->params, &states, values, segments->count);
    for (int64_t i = 0; i < segments->count; i++) {
        struct cpu_tile own = *out;
        struct cpu_side own_mask = mask;

        own.data = (char *)out->data + segments->starts[i] * word;
        own.count = segments->starts[i + 1] - segments->starts[i];
        own_mask.data += mask.repeats ? 0 : segments->starts[i];
        run->kernels->fill(&own, &own, &own_mask, values + i * word, false);
    }
}

void cpu_normalize_segments(struct cpu_run *run, const struct cpu_segments *segments)
{
    struct packed packed;

    if (!length_of(segments))
        return;
    run->in_segments = true;
    fold_terms(run, segments, &packed);

    struct cpu_panel factors = cpu_take_panel(run, 2, segments->count);
    struct cpu_tile out = as_one_row(&packed.chunk.terms);

    out.data = cpu_take_words(run, out.count);
    run->row->factors(run->params, packed.states, packed.chunk.maxima, factors, segments->count);
    run->row->output(run->params, &packed.chunk, factors, out.data);
    if (cpu_has_false_outputs(run, factors, segments->count))
        mend_outputs(run, segments, packed.states, &out);
    cpu_write_tile(run, segments->first, &out);
    run->in_segments = false;
}

/* ---- Reductions ---- */

struct cpu_panel cpu_fold_segments(struct cpu_run *run, const struct cpu_segments *segments)
{
    struct packed packed = {.states = take_states(run, segments)};

    run->in_segments = true;
    if (!length_of(segments))
        run->fold->clear(packed.states, segments->count);
    else if (run->row)
        fold_terms(run, segments, &packed);
    else
        cpu_fold_chosen(run, segments->first, length_of(segments), choice_of(segments),
                        packed.states);
    run->in_segments = false;
    return packed.states;
}

void cpu_write_groups(const struct cpu_run *run, int64_t group, int64_t count,
                      struct cpu_panel states)
{
    struct cpu_run results = *run;

    for (int slot = GRED_OUT; slot < GRED_SLOTS; slot++) {
        int64_t stride = slot == GRED_OUT ? run->work->group_stride : run->work->index_group_stride;

        if (stride)
            results.band[slot] += group * stride;
        if (count > 1)
            results.lane_stride[slot] = stride;
    }
    results.lanes *= count;
    cpu_write_states(&results, 0, states);
}
