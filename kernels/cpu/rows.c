/* The softmax family: per chunk its peak, its terms and their sum; then the outputs. */
#include "kernels/cpu/run.h"

static const struct gred_row_info *info_of(const struct cpu_run *run)
{
    return &gred_row_operators[run->pass->row];
}

/* Makes room for the terms and peaks of the chunk that begins at `first`. */
static struct cpu_kept take_chunk(struct cpu_run *run, int64_t first)
{
    int64_t count = gred_min(GRED_ROW_CHUNK, run->work->positions - first);
    struct cpu_kept kept = {.peaks = cpu_take_words(run, run->lanes)};

    if (info_of(run)->output_from_terms)
        kept.terms = cpu_take_words(run, run->lanes * count);
    return kept;
}

/* Terms that the output does not need go to fresh scratch, which is still in the cache. */
static void open_chunk(struct cpu_run *run, int64_t first, struct cpu_kept kept,
                       struct cpu_chunk *chunk)
{
    int64_t count = gred_min(GRED_ROW_CHUNK, run->work->positions - first);

    chunk->peaks = kept.peaks;
    chunk->terms =
        (struct cpu_tile){.data = kept.terms ? kept.terms : cpu_take_words(run, run->lanes * count),
                          .pitch = run->along ? count : run->lanes,
                          .lanes = run->lanes,
                          .count = count,
                          .along = run->along};
}

static void read_inputs(struct cpu_run *run, int64_t first, struct cpu_chunk *chunk)
{
    cpu_read_tile(run, GRED_X, first, chunk->terms.count, &chunk->x);
    if (info_of(run)->inputs == 2)
        cpu_read_tile(run, GRED_DY, first, chunk->terms.count, &chunk->dy);
    else
        chunk->dy = chunk->x;
}

static void find_peaks(struct cpu_run *run, struct cpu_chunk *chunk)
{
    const struct cpu_fold_kernels *peak = run->kernels->folds[GRED_FOLD_peak];
    /* The last step also writes a second field, which lands in free scratch. */
    struct cpu_panel peaks = {chunk->peaks, run->scratch - (char *)chunk->peaks};
    struct cpu_tile x = chunk->x;

    if (!info_of(run)->has_peak)
        return;
    x.ahead.item = 0; /* prefetching is left to the terms, whose arithmetic hides the wait */
    peak->fold[CPU_WORDS](run->params, &x, peaks, run->scratch);
    peak->finish(run->params, peaks, peaks, run->lanes);
}

void cpu_fold_chunk(struct cpu_run *run, int64_t first, struct cpu_panel out)
{
    struct cpu_chunk chunk;

    open_chunk(run, first, run->kept ? run->kept[first / GRED_ROW_CHUNK] : take_chunk(run, first),
               &chunk);
    read_inputs(run, first, &chunk);
    find_peaks(run, &chunk);
    if (!run->along || run->lanes > 1 || run->pass->fold == GRED_FOLD_entropy_sum ||
        !run->row->lone_terms(run->params, &chunk, out)) {
        run->row->terms(run->params, &chunk);
        run->kernels->folds[info_of(run)->term_fold]->fold[CPU_WORDS](run->params, &chunk.terms,
                                                                      out, run->scratch);
    }
    run->row->seal(chunk.peaks, out, run->lanes);
    cpu_add_extras(run, first, &chunk, out);
}

static void write_outputs(struct cpu_run *run, int64_t first, const struct cpu_chunk *chunk,
                          struct cpu_panel rows)
{
    struct cpu_panel factors = cpu_take_panel(run, 2, run->lanes);
    struct cpu_tile out = chunk->terms;

    /* The results can replace the terms, unless the last vector of a line runs into the next. */
    if (out.pitch & (run->kernels->lanes - 1) && (out.lanes > 1 || !out.along))
        out.data = cpu_take_words(run, out.lanes * out.count);
    run->row->factors(run->params, rows, chunk->peaks, factors, run->lanes);
    run->row->output(run->params, chunk, factors, out.data);
    cpu_write_tile(run, first, &out);
}

void cpu_normalize(struct cpu_run *run)
{
    struct cpu_kept kept[CPU_KEPT_WORDS / GRED_ROW_CHUNK];
    struct cpu_panel rows = cpu_take_states(run);
    int64_t count = gred_ceil_div(run->work->positions, GRED_ROW_CHUNK);

    for (int64_t c = 0; c < count; c++)
        kept[c] = take_chunk(run, c * GRED_ROW_CHUNK);
    run->kept = kept;
    cpu_fold_range(run, 0, run->work->chunk, rows);
    run->kept = NULL;

    char *mark = run->scratch;

    for (int64_t c = 0; c < count; c++, run->scratch = mark) {
        struct cpu_chunk chunk;

        open_chunk(run, c * GRED_ROW_CHUNK, kept[c], &chunk);
        if (info_of(run)->output_from_terms)
            chunk.x = chunk.dy = chunk.terms;
        else
            read_inputs(run, c * GRED_ROW_CHUNK, &chunk);
        write_outputs(run, c * GRED_ROW_CHUNK, &chunk, rows);
    }
}

void cpu_apply(struct cpu_run *run, int64_t first, int64_t length)
{
    struct cpu_panel rows = cpu_take_states(run);
    int64_t end = gred_min(first + length, run->work->positions);
    char *mark = run->scratch;

    cpu_read_states(run, GRED_AUX, 0, rows);
    for (; first < end; first += GRED_ROW_CHUNK, run->scratch = mark) {
        struct cpu_chunk chunk;

        open_chunk(run, first, take_chunk(run, first), &chunk);
        read_inputs(run, first, &chunk);
        if (info_of(run)->output_from_terms) {
            find_peaks(run, &chunk);
            run->row->terms(run->params, &chunk);
        }
        write_outputs(run, first, &chunk, rows);
    }
}
