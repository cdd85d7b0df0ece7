/* The softmax family: per chunk its peak, its terms and their sum; then the outputs. */
#include "kernels/cpu/run.h"

static const struct gred_row_info *info_of(const struct cpu_run *run)
{
    return &gred_row_operators[run->pass->row];
}

/* Makes room for the terms and peaks of the chunk that begins at `first`. */
static struct cpu_chunk take_chunk(struct cpu_run *run, int64_t first)
{
    int64_t count = gred_min(GRED_ROW_CHUNK, run->work->positions - first);
    struct cpu_chunk chunk = {.peaks = cpu_take_words(run, run->lanes)};

    chunk.terms = (struct cpu_tile){.data = cpu_take_words(run, run->lanes * count),
                                    .pitch = run->along ? count : run->lanes,
                                    .lanes = run->lanes,
                                    .count = count,
                                    .along = run->along,
                                    .ahead.first = (uintptr_t)chunk.peaks};
    return chunk;
}

static void read_inputs(struct cpu_run *run, int64_t first, struct cpu_chunk *chunk)
{
    chunk->x = cpu_read_tile(run, GRED_X, first, chunk->terms.count);
    chunk->dy = info_of(run)->inputs == 2 ? cpu_read_tile(run, GRED_DY, first, chunk->terms.count)
                                          : chunk->x;
}

static void compute_terms(struct cpu_run *run, struct cpu_chunk *chunk)
{
    if (info_of(run)->has_peak) {
        const struct cpu_fold_kernels *peak = &run->kernels->folds[GRED_FOLD_peak];
        /* The last step also writes a second field, which lands in free scratch. */
        struct cpu_panel peaks = {chunk->peaks, run->scratch - (char *)chunk->peaks};
        struct cpu_tile x = chunk->x;

        /* Prefetching is left to the terms, whose arithmetic hides the wait. */
        x.ahead = chunk->terms.ahead;
        peak->fold(run->params, &x, peaks);
        peak->finish(run->params, peaks, peaks, run->lanes);
    }
    run->kernels->rows[run->pass->row].terms(run->params, chunk);
}

void cpu_fold_chunk(struct cpu_run *run, int64_t first, struct cpu_panel out)
{
    struct cpu_chunk chunk = run->kept ? run->kept[first / GRED_ROW_CHUNK] : take_chunk(run, first);

    read_inputs(run, first, &chunk);
    compute_terms(run, &chunk);
    run->kernels->folds[info_of(run)->term_fold].fold(run->params, &chunk.terms, out);
    run->kernels->rows[run->pass->row].seal(chunk.peaks, out, run->lanes);
}

static void write_outputs(struct cpu_run *run, int64_t first, const struct cpu_chunk *chunk,
                          struct cpu_panel rows)
{
    const struct cpu_row_kernels *kernels = &run->kernels->rows[run->pass->row];
    struct cpu_panel factors = cpu_take_panel(run, 2, run->lanes);
    struct cpu_tile out = chunk->terms;

    out.data = cpu_take_words(run, out.lanes * out.count);
    kernels->factors(run->params, rows, chunk->peaks, factors, run->lanes);
    kernels->output(run->params, chunk, factors, out.data);
    cpu_write_tile(run, first, &out);
}

void cpu_normalize(struct cpu_run *run)
{
    struct cpu_chunk chunks[CPU_KEPT_WORDS / GRED_ROW_CHUNK];
    struct cpu_panel rows = cpu_take_states(run);
    int64_t count = gred_ceil_div(run->work->positions, GRED_ROW_CHUNK);

    for (int64_t c = 0; c < count; c++)
        chunks[c] = take_chunk(run, c * GRED_ROW_CHUNK);
    run->kept = chunks;
    cpu_fold_range(run, 0, run->work->chunk, rows);
    run->kept = NULL;

    char *mark = run->scratch;

    for (int64_t c = 0; c < count; c++, run->scratch = mark) {
        if (info_of(run)->output_from_terms)
            chunks[c].x = chunks[c].dy = chunks[c].terms;
        else
            read_inputs(run, c * GRED_ROW_CHUNK, &chunks[c]);
        write_outputs(run, c * GRED_ROW_CHUNK, &chunks[c], rows);
    }
}

void cpu_apply(struct cpu_run *run, int64_t first, int64_t length)
{
    struct cpu_panel rows = cpu_take_states(run);
    int64_t end = gred_min(first + length, run->work->positions);
    char *mark = run->scratch;

    cpu_read_states(run, GRED_AUX, 0, rows);
    for (; first < end; first += GRED_ROW_CHUNK, run->scratch = mark) {
        struct cpu_chunk chunk = take_chunk(run, first);

        read_inputs(run, first, &chunk);
        if (info_of(run)->output_from_terms)
            compute_terms(run, &chunk);
        write_outputs(run, first, &chunk, rows);
    }
}
