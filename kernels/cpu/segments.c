/*
 * Runs many short groups of one row at once. They are read as one line. Steps that reduce give each
 * group a lane, and steps that map give each element one, with its group's values spread out.
 */
#include "kernels/cpu/groups.h"

int64_t cpu_segments_room(const struct cpu_run *run)
{
    return run->in_place ? CPU_CHOSEN_ELEMENTS : CPU_TILE_BYTES / run->pass->word;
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
    struct cpu_chunk elements; /* an outer tile with one position, and a lane for each element */
    struct cpu_panel maxima, states;
};

static struct cpu_tile as_one_row(const struct cpu_tile *tile)
{
    return (struct cpu_tile){.data = tile->data,
                             .pitch = tile->lanes,
                             .lanes = 1,
                             .count = tile->lanes,
                             .is_inner = true};
}

static void fold_line(struct cpu_run *run, enum gred_fold fold, const struct cpu_segments *segments,
                      const struct cpu_tile *elements, struct cpu_panel out)
{
    struct cpu_tile line = as_one_row(elements);
    struct cpu_choice choice = choice_of(segments);

    run->kernels->folds[fold]->fold_chosen(run->params, &line, &choice, out, run->scratch);
}

static void spread(const struct cpu_run *run, const struct cpu_segments *segments, void *to,
                   const void *values)
{
    run->kernels->spread(to, values, segments->starts, segments->count);
}

static void fold_terms(struct cpu_run *run, const struct cpu_segments *segments,
                       struct packed *packed)
{
    struct cpu_chunk *elements = &packed->elements;
    int64_t length = length_of(segments);
    struct cpu_tile x;

    cpu_read_tile(run, GRED_X, segments->first, length, &x);
    elements->x = (struct cpu_tile){
        .data = x.data, .pitch = length, .lanes = length, .count = 1, .ahead = x.ahead};
    elements->y = elements->terms = elements->x;
    elements->terms.data = cpu_take_words(run, length);
    elements->maxima = cpu_take_words(run, length);
    packed->maxima = cpu_take_panel(run, 2, segments->count);
    packed->states = take_states(run, segments);

    fold_line(run, GRED_FOLD_row_max, segments, &elements->x, packed->maxima);
    run->kernels->folds[GRED_FOLD_row_max]->finish(run->params, packed->maxima, packed->maxima,
                                                   segments->count);
    spread(run, segments, elements->maxima, packed->maxima.data);
    run->row->terms(run->params, elements);
    if (run->fills) {
        struct cpu_tile terms = as_one_row(&elements->terms);

        cpu_fill(run, segments->first, &terms, &terms, 0);
    }
    fold_line(run, gred_row_operators[run->pass->row].term_fold, segments, &elements->terms,
              packed->states);
    run->row->chunk_state(packed->maxima.data, packed->states, segments->count);
}

static void mend_outputs(struct cpu_run *run, const struct cpu_segments *segments,
                         const struct packed *packed)
{
    const struct cpu_tile *out = &packed->elements.terms, line = as_one_row(out);
    struct cpu_side mask = cpu_read_side(run, GRED_WHERE, segments->first, &line);

    run->row->left_out(run->params, &packed->states, packed->maxima.data, segments->count);
    spread(run, segments, packed->elements.maxima, packed->maxima.data);
    run->kernels->fill(out, out, &mask, packed->elements.maxima, true);
}

void cpu_normalize_segments(struct cpu_run *run, const struct cpu_segments *segments)
{
    struct packed packed;

    if (!length_of(segments))
        return;
    run->in_segments = true;
    fold_terms(run, segments, &packed);

    struct cpu_panel factors = cpu_take_panel(run, 2, segments->count);
    struct cpu_tile out = as_one_row(&packed.elements.terms);
    struct cpu_panel by_element = {packed.elements.maxima, 0};

    by_element.pitch = (char *)cpu_take_words(run, out.count) - by_element.data;
    run->row->factors(run->params, packed.states, packed.maxima.data, factors, segments->count);
    for (int f = 0; f < 2; f++)
        spread(run, segments, by_element.data + f * by_element.pitch,
               factors.data + f * factors.pitch);
    run->row->output(run->params, &packed.elements, by_element, out.data);
    if (cpu_has_false_outputs(run, factors, segments->count))
        mend_outputs(run, segments, &packed);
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
