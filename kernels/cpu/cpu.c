#include "kernels/cpu/groups.h"
#include "kernels/math/temperature.h"
#include "lib/copy.h"
#include "lib/dtype.h"

#define LARGE_INPUT_BYTES (256 * GRED_KIB)

/*
 * An input of this size comes from main memory. The hardware prefetches many streams only a little
 * way ahead, so a kernel that has more to do than add gains by asking for them itself.
 */
#define DISTANT_INPUT_BYTES (8 * GRED_MIB)
#define LEAD_BYTES 1024

#define LARGE_OUTPUT_BYTES (16 * GRED_MIB)

static void zero_band(const struct cpu_run *run)
{
    static const char zeros[GRED_LARGE_STATE_BYTES];

    gred_copy_run(run->band[GRED_OUT], run->work->dims[0].stride[GRED_OUT], zeros, 0, run->lanes,
                  run->work->size[GRED_OUT]);
}

void cpu_fold_band(struct cpu_run *run, int64_t chunk)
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
        cpu_fold_band(run, chunk);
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
    default:
        break;
    }
}

static void point_at(struct cpu_run *run, const struct gred_place *place)
{
    for (int slot = 0; slot < GRED_SLOTS; slot++) {
        char *base = run->memory[run->pass->operands[slot].memory]; /* an empty input has none */

        if (run->work->dtype[slot] && base)
            run->band[slot] = base + run->pass->operands[slot].offset + place->offset[slot];
    }
}

/* Whether a band of short lines, alone or with the next band, is a long sequential stream. */
static bool bands_are_streams(const struct cpu_run *run)
{
    const struct gred_work *work = run->work;
    int64_t bytes = gred_min(gred_reduced_dims(work)->valid, work->chunk) * run->short_line;

    return bytes >= CPU_STREAM_BYTES ||
           (bytes && work->kept_rank > 1 && work->dims[1].stride[GRED_X] == bytes);
}

/*
 * Cuts the slice into CPU_PARTS parts and folds one band from each at a time. Returns how many rows
 * that has done.
 */
static int64_t fold_bands_in_parts(struct cpu_run *run, struct gred_slice slice)
{
    const struct gred_work *work = run->work;
    char *mark = run->scratch;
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
        point_at(run, &places[0]);

        struct cpu_panel states =
            cpu_fold_parts(run, offsets, slice.first_chunk * work->chunk, work->chunk);

        for (int part = 0; part < CPU_PARTS; part++, states.data += line * run->pass->word) {
            point_at(run, &places[part]);
            cpu_write_states(run, slice.first_chunk * work->chunk_stride, states);
        }
        run->scratch = mark;
    }
    return CPU_PARTS * rows;
}

/* The band is one row. The client could change its temperature at any time. */
static void take_temperature(struct cpu_run *run, struct gred_params *own)
{
    double given;

    run->io->load(GRED_F64, &given, run->work->dtype[GRED_TEMPERATURES],
                  run->band[GRED_TEMPERATURES], 0, 1);
    *own = run->work->params;
    own->temperature = row_temperature(given, run->pass->word);
    run->params = own;
}

void cpu_for_each_band(struct cpu_run *run, struct gred_slice slice, cpu_band_step *step)
{
    const struct gred_work *work = run->work;
    int64_t end = slice.first_row + slice.rows;
    struct gred_place next = gred_locate_row(work, slice.first_row);
    struct gred_params tempered;
    char *mark = run->scratch;

    for (int64_t row = slice.first_row; row < end && !run->is_abandoned; row += run->lanes) {
        struct gred_place place = next;
        int64_t rows = gred_min(place.run, end - row);

        run->first_row = row;
        run->lanes = cpu_band_lanes(run, rows);
        run->continues = run->lanes < rows;
        if (row + run->lanes < work->rows)
            next = gred_locate_row(work, row + run->lanes);
        point_at(run, &place);
        for (int slot = 0; slot < GRED_SLOTS; slot++)
            run->band_step[slot] = next.offset[slot] - place.offset[slot];
        if (work->dtype[GRED_TEMPERATURES])
            take_temperature(run, &tempered);
        for (int64_t chunk = 0; chunk < slice.chunks; chunk++, run->scratch = mark) {
            cpu_offer_pause(run, run->lanes);
            step(run, slice.first_chunk + chunk);
        }
    }
    run->params = &work->params;
}

void cpu_set_pass(struct cpu_run *run, const struct gred_pass *pass)
{
    const struct gred_work *work = &pass->work;
    unsigned traits = gred_folds[pass->fold].traits;
    int real_type = pass->word == 4 ? GRED_F32 : GRED_F64;
    int64_t results = work->rows * (gred_pass_maps_elements(pass) ? work->positions : 1);
    double input_bytes = (double)work->rows * (double)work->positions * work->size[GRED_X];

    run->pass = pass;
    run->work = work;
    run->params = &work->params;
    run->kernels = pass->word == 4 ? run->variant->narrow : run->variant->wide;
    run->fold = run->kernels->folds[pass->fold];
    run->row = run->kernels->rows[pass->row];
    run->reads = traits & GRED_READS_INTEGERS ? GRED_I64 : real_type;
    run->yields = traits & GRED_YIELDS_INTEGERS ? GRED_I64 : real_type;
    run->large_input = input_bytes >= (double)LARGE_INPUT_BYTES;
    run->lead = input_bytes >= (double)DISTANT_INPUT_BYTES ? LEAD_BYTES : 0;
    run->bypasses_cache =
        results * (work->size[GRED_OUT] + work->size[GRED_INDICES]) >= LARGE_OUTPUT_BYTES &&
        cpu_gains_by_streaming();
    memcpy(run->lane_stride, work->dims[0].stride, sizeof run->lane_stride);
}

static void run_tiled(struct cpu_run *run, struct gred_slice slice)
{
    cpu_choose_tiling(run, slice.rows);

    int64_t done = fold_bands_in_parts(run, slice);

    slice.first_row += done;
    slice.rows -= done;
    cpu_for_each_band(run, slice, run_band);
}

static void find_or_fold(struct cpu_run *run, int64_t chunk)
{
    if (cpu_find_extremes(run, chunk))
        return;

    struct cpu_run general = *run;

    run_tiled(&general, (struct gred_slice){run->first_row, run->lanes, chunk, 1});
    run->is_abandoned = general.is_abandoned;
}

static void run_bands(struct cpu_run *run, struct gred_slice slice)
{
    if (cpu_finds_extremes(run->pass)) {
        run->most_lanes = cpu_extremes_band(run->pass);
        cpu_for_each_band(run, slice, find_or_fold);
    } else if (cpu_ranks_in_lanes(run->pass)) {
        cpu_rank_in_lanes(run, slice);
    } else {
        run_tiled(run, slice);
    }
}

/* Whether an earlier pass has found a bad entry in a list, so that the job will fail. */
static bool is_doomed(const struct gred_pass *pass, const int64_t *verdicts)
{
    for (int i = 0; i < pass->verdicts; i++)
        if (verdicts[i])
            return true;
    return false;
}

void cpu_run_slice(const struct cpu_variant *variant, const struct gred_pass *pass,
                   struct gred_slice slice, char *const memory[GRED_MEMORIES], void *scratch,
                   struct cpu_pause *pause)
{
    static void (*const drivers[GRED_PASS_KINDS])(struct cpu_run *, struct gred_slice) = {
        [GRED_PASS_CHECK] = cpu_check_list,    [GRED_PASS_SORT] = cpu_sort_labels,
        [GRED_PASS_GROUPS] = cpu_run_groups,   [GRED_PASS_ORDER] = cpu_run_quantiles,
        [GRED_PASS_TALLY] = cpu_run_histogram, [GRED_PASS_PAIRS] = cpu_run_pairs,
        [GRED_PASS_SEARCH] = cpu_run_search,
    };
    struct cpu_run run = {.variant = variant,
                          .memory = memory,
                          .io = variant->io,
                          .pause = pause,
                          .scratch = scratch};

    if (is_doomed(pass, (const void *)memory[GRED_WORKSPACE]))
        return;
    cpu_set_pass(&run, pass);
    if (pass->kind == GRED_PASS_PAIRS && gred_is_contrast(pass->fold))
        cpu_run_contrast(&run, slice);
    else
        (drivers[pass->kind] ? drivers[pass->kind] : run_bands)(&run, slice);
    if (run.bypasses_cache)
        run.io->fence();
}
