#include "kernels/cpu/run.h"
#include "lib/copy.h"
#include "lib/dtype.h"

/* A tile of several longer rows would not stay in the first-level cache. */
#define LONG_ROW 1024

/* For shorter rows, scattering the states of a far tile would cost more than it saves. */
#define SHORT_ROW 16

#define LARGE_INPUT_BYTES (256 * GRED_KIB)
#define LARGE_OUTPUT_BYTES (16 * GRED_MIB)

/* Tiles follow the input's memory, unless their lines would be too short to fill vectors. */
static bool lies_along(const struct cpu_run *run)
{
    const struct gred_work *work = run->work;
    /* Rows that are folded in any order pay more to meet in one vector at the end. */
    int64_t shortest = run->row || gred_folds[run->pass->fold].traits & GRED_ANY_ORDER ? 7 : 2;

    if (run->pass->across)
        return run->row && work->dims[0].extent < 4 && work->positions >= 32;
    return (run->row ? work->positions : gred_reduced_dims(work)->valid) >= shortest ||
           work->dims[0].extent < 4;
}

/* Sets `in_place` and `source`. */
static void choose_source(struct cpu_run *run)
{
    static const enum cpu_source sources[GRED_STATE + 1] = {
        [GRED_F16] = CPU_F16, [GRED_BF16] = CPU_BF16, [GRED_F32] = CPU_F32};
    const struct gred_dim *inner = gred_reduced_dims(run->work);
    const struct gred_dim *line = run->along ? inner : run->work->dims;
    enum cpu_source source = sources[run->work->dtype[GRED_X]];
    bool tiles_keep_to_blocks =
        inner->extent >= inner->valid || inner->extent == gred_pow2_ceil(inner->extent);

    if (run->row || line->stride[GRED_X] != run->work->size[GRED_X] || !tiles_keep_to_blocks)
        return;
    if (run->work->k || (gred_is_summary(run->pass->fold) &&
                         (!source || !run->along || line->extent < CPU_LEAST_SURVEY)))
        return;
    run->in_place = cpu_holds_words(run, GRED_X);
    if (!run->in_place && source && run->fold->fold[source] && !run->params->replace_nan &&
        line->extent >= run->kernels->lanes) {
        run->in_place = true;
        run->source = source;
    }
}

static int find_spare_dim(const struct cpu_run *run)
{
    const struct gred_dim *dims = gred_reduced_dims(run->work);

    if (run->pass->kind != GRED_PASS_FOLD || run->row || !run->along || dims[0].extent > LONG_ROW)
        return 0;
    for (int d = 1; d < run->work->reduced_rank; d++)
        if (dims[d].span && dims[d].extent >= run->kernels->lanes)
            return d;
    return 0;
}

static int64_t measure_short_line(const struct cpu_run *run)
{
    const struct gred_dim *line = run->work->dims, *inner = gred_reduced_dims(run->work);
    int64_t bytes = line->extent * run->work->size[GRED_X];

    if (run->pass->kind != GRED_PASS_FOLD || run->along || !run->in_place || !run->large_input ||
        !run->fold->fold_parts[run->source])
        return 0;

    bool dense = line->valid % line->extent == 0 && inner->extent == inner->valid &&
                 inner->stride[GRED_X] == bytes;

    return dense && line->extent >= run->kernels->lanes && bytes < CPU_LONG_LINE_BYTES ? bytes : 0;
}

/* The most positions in a tile. */
static int64_t choose_leaf(const struct cpu_run *run)
{
    const struct gred_work *work = run->work;
    const struct gred_dim *inner = gred_reduced_dims(work);

    if (run->pass->kind == GRED_PASS_MERGE || run->pass->kind == GRED_PASS_ZERO)
        return 1;
    if (run->row)
        return GRED_ROW_CHUNK;

    /* A tile keeps to one axis, and if it can, to one block of it. */
    int64_t longest = gred_min(inner->span, gred_pow2_ceil(inner->extent));

    if (run->in_place && gred_is_summary(run->pass->fold))
        return gred_min(longest, CPU_SUMMARY_POSITIONS);
    if (run->along)
        return gred_min(longest,
                        run->in_place ? CPU_TILE_POSITIONS : 2 * CPU_TILE_BYTES / run->pass->word);

    int64_t rows = gred_min(work->dims[0].extent, CPU_BAND_ROWS);
    int64_t line_bytes = rows * (run->in_place ? work->size[GRED_X] : run->pass->word);
    int64_t lines = !run->in_place                     ? CPU_TILE_BYTES / line_bytes
                    : line_bytes < CPU_LONG_LINE_BYTES ? CPU_FETCHED_BYTES / line_bytes
                                                       : GRED_ROW_CHUNK;

    return gred_min(longest, gred_max(gred_pow2_floor(lines), 8));
}

/* The most rows in a band. */
static int64_t choose_band(const struct cpu_run *run)
{
    int64_t positions = gred_max(run->work->positions, 1), lanes = run->kernels->lanes;
    int64_t tile_words = CPU_TILE_BYTES / run->pass->word;

    if (run->pass->kind == GRED_PASS_SELECT)
        return run->along ? gred_max(tile_words / positions, 1)
                          : gred_clamp(tile_words / run->work->k, 32, 256);
    if (run->row && run->pass->kind != GRED_PASS_ZERO && run->along)
        return positions > LONG_ROW ? 1 : gred_max(tile_words / positions / lanes, 1) * lanes;
    if (run->row && run->pass->kind != GRED_PASS_ZERO)
        return gred_clamp(CPU_KEPT_WORDS / 16 / positions / 32 * 32, cpu_least_row_band(run->work),
                          CPU_BAND_ROWS / 2);
    if (run->in_place && run->along && run->leaf <= SHORT_ROW)
        return gred_min(CPU_FETCHED_BYTES / run->work->size[GRED_X] / run->leaf, CPU_BAND_ROWS);
    if (run->in_place)
        return CPU_BAND_ROWS;
    if (run->pass->kind != GRED_PASS_FOLD || !run->along)
        return CPU_BAND_ROWS / 2;
    return run->leaf > LONG_ROW ? 1 : gred_max(tile_words / run->leaf, lanes);
}

/* Rows too few to fill the lanes go one at a time, if pieces of one row can fill them instead. */
static int64_t trim_band(const struct cpu_run *run, int64_t rows)
{
    if (!run->along || run->row || run->pass->kind != GRED_PASS_FOLD ||
        (!run->spare_dim && run->leaf <= LONG_ROW))
        return rows;
    return gred_max(rows & -run->kernels->lanes, 1);
}

static void zero_band(const struct cpu_run *run)
{
    static const char zeros[GRED_SUMMARY_STATE_BYTES];

    gred_copy_run(run->band[GRED_OUT], run->work->dims[0].stride[GRED_OUT], zeros, 0, run->lanes,
                  run->work->size[GRED_OUT]);
}

static void fold_band(struct cpu_run *run, int64_t chunk)
{
    struct cpu_panel states = cpu_take_states(run);

    cpu_fold_range(run, chunk * run->work->chunk, run->work->chunk, states);
    cpu_write_states(run, chunk * run->work->chunk_stride, states);
}

static void run_band(struct cpu_run *run, int64_t chunk)
{
    switch (run->pass->kind) {
    case GRED_PASS_FOLD:
    case GRED_PASS_MERGE:
        fold_band(run, chunk);
        break;
    case GRED_PASS_NORMALIZE:
        cpu_normalize(run);
        break;
    case GRED_PASS_APPLY:
        cpu_apply(run, chunk * run->work->chunk, run->work->chunk);
        break;
    case GRED_PASS_SELECT:
        cpu_select(run, chunk);
        break;
    case GRED_PASS_ZERO:
        zero_band(run);
        break;
    }
}

static void point_at(struct cpu_run *run, char *const memory[GRED_MEMORIES],
                     const struct gred_place *place)
{
    for (int slot = 0; slot < GRED_SLOTS; slot++) {
        char *base = memory[run->pass->operands[slot].memory]; /* an empty input has none */

        if (run->work->dtype[slot] && base)
            run->band[slot] = base + run->pass->operands[slot].offset + place->offset[slot];
    }
}

/* Whether a band of short lines is a long stream, by itself or together with the next. */
static bool bands_are_streams(const struct cpu_run *run)
{
    const struct gred_work *work = run->work;
    int64_t stretch = gred_min(gred_reduced_dims(work)->valid, work->chunk) * run->short_line;

    return stretch >= CPU_STREAM_BYTES ||
           (stretch && work->kept_rank > 1 && work->dims[1].stride[GRED_X] == stretch);
}

/* Takes a band from each part of the slice at once. Returns how many rows that has done. */
static int64_t fold_bands_in_parts(struct cpu_run *run, struct gred_slice slice,
                                   char *const memory[GRED_MEMORIES], void *scratch)
{
    const struct gred_work *work = run->work;
    int64_t line = work->dims[0].extent;

    if (!bands_are_streams(run) || slice.first_row % line || slice.chunks != 1)
        return 0;

    int64_t rows = slice.rows / (CPU_PARTS * line) * line;

    run->lanes = line;
    for (int64_t row = slice.first_row; row < slice.first_row + rows; row += line) {
        struct gred_place places[CPU_PARTS];
        int64_t offsets[CPU_PARTS];

        for (int part = 0; part < CPU_PARTS; part++) {
            places[part] = gred_locate_row(work, row + part * rows);
            offsets[part] = places[part].offset[GRED_X] - places[0].offset[GRED_X];
        }
        run->scratch = scratch;
        point_at(run, memory, &places[0]);

        struct cpu_panel states =
            cpu_fold_parts(run, offsets, slice.first_chunk * work->chunk, work->chunk);

        for (int part = 0; part < CPU_PARTS; part++, states.data += line * run->pass->word) {
            point_at(run, memory, &places[part]);
            cpu_write_states(run, slice.first_chunk * work->chunk_stride, states);
        }
    }
    return CPU_PARTS * rows;
}

void cpu_run_slice(const struct cpu_variant *variant, const struct gred_pass *pass,
                   struct gred_slice slice, char *const memory[GRED_MEMORIES], void *scratch)
{
    const struct gred_work *work = &pass->work;
    unsigned traits = gred_folds[pass->fold].traits;
    int real_type = pass->word == 4 ? GRED_F32 : GRED_F64;
    const struct cpu_word_kernels *kernels = pass->word == 4 ? variant->narrow : variant->wide;
    const struct cpu_answer_kernels *answers =
        pass->word == 4 ? variant->narrow_answers : variant->wide_answers;
    int64_t results = work->rows * (gred_pass_maps_elements(pass) ? work->positions : 1);
    struct cpu_run run = {
        .pass = pass,
        .work = work,
        .params = &work->params,
        .kernels = kernels,
        .fold = gred_is_summary(pass->fold)
                    ? answers->summaries[pass->fold == GRED_FOLD_wide_summary]
                    : kernels->folds[pass->fold],
        .row = kernels->rows[pass->row],
        .edges = variant->edges,
        .answers = answers,
        .reads = traits & GRED_READS_INTEGERS ? GRED_I64 : real_type,
        .yields = traits & GRED_YIELDS_INTEGERS ? GRED_I64 : real_type,
        .large_input = (double)work->rows * (double)work->positions * work->size[GRED_X] >=
                       (double)LARGE_INPUT_BYTES,
        .bypasses_cache = results * (work->size[GRED_OUT] + work->size[GRED_AUX] * !pass->row) >=
                          LARGE_OUTPUT_BYTES,
    };

    run.along = lies_along(&run);
    choose_source(&run);
    run.spare_dim = find_spare_dim(&run);
    run.leaf = choose_leaf(&run);
    run.short_line = measure_short_line(&run);
    memcpy(run.lane_stride, work->dims[0].stride, sizeof run.lane_stride);

    int64_t band = choose_band(&run), end = slice.first_row + slice.rows;
    int64_t row = slice.first_row + fold_bands_in_parts(&run, slice, memory, scratch);
    struct gred_place next = gred_locate_row(work, row);

    for (; row < end; row += run.lanes) {
        struct gred_place place = next;

        run.lanes = trim_band(&run, gred_min(gred_min(place.run, end - row), band));
        if (row + run.lanes < work->rows)
            next = gred_locate_row(work, row + run.lanes);
        point_at(&run, memory, &place);
        for (int slot = 0; slot < GRED_SLOTS; slot++)
            run.band_step[slot] = next.offset[slot] - place.offset[slot];
        for (int64_t chunk = 0; chunk < slice.chunks; chunk++) {
            run.scratch = scratch;
            run_band(&run, slice.first_chunk + chunk);
        }
    }
    if (run.bypasses_cache)
        run.edges->fence();
}
