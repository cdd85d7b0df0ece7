#include "kernels/cpu/run.h"
#include "lib/copy.h"
#include "lib/dtype.h"

#define LARGE_INPUT_BYTES (256 * GRED_KIB)
#define LARGE_OUTPUT_BYTES (16 * GRED_MIB)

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
                   struct gred_slice slice, char *const memory[GRED_MEMORIES], void *scratch,
                   struct cpu_pause *pause)
{
    const struct gred_work *work = &pass->work;
    unsigned traits = gred_folds[pass->fold].traits;
    int real_type = pass->word == 4 ? GRED_F32 : GRED_F64;
    const struct cpu_word_kernels *kernels = pass->word == 4 ? variant->narrow : variant->wide;
    int64_t results = work->rows * (gred_pass_maps_elements(pass) ? work->positions : 1);
    struct cpu_run run = {
        .pass = pass,
        .work = work,
        .params = &work->params,
        .kernels = kernels,
        .fold = kernels->folds[pass->fold],
        .row = kernels->rows[pass->row],
        .io = variant->io,
        .pause = pause,
        .reads = traits & GRED_READS_INTEGERS ? GRED_I64 : real_type,
        .yields = traits & GRED_YIELDS_INTEGERS ? GRED_I64 : real_type,
        .large_input = (double)work->rows * (double)work->positions * work->size[GRED_X] >=
                       (double)LARGE_INPUT_BYTES,
        .bypasses_cache =
            results * (work->size[GRED_OUT] + work->size[GRED_INDICES]) >= LARGE_OUTPUT_BYTES,
    };

    cpu_choose_tiling(&run, slice.rows);
    memcpy(run.lane_stride, work->dims[0].stride, sizeof run.lane_stride);

    int64_t end = slice.first_row + slice.rows;
    int64_t row = slice.first_row + fold_bands_in_parts(&run, slice, memory, scratch);
    struct gred_place next = gred_locate_row(work, row);

    for (; row < end && !run.is_abandoned; row += run.lanes) {
        struct gred_place place = next;
        int64_t rows = gred_min(place.run, end - row);

        run.lanes = cpu_band_lanes(&run, rows);
        run.continues = run.lanes < rows;
        if (row + run.lanes < work->rows)
            next = gred_locate_row(work, row + run.lanes);
        point_at(&run, memory, &place);
        for (int slot = 0; slot < GRED_SLOTS; slot++)
            run.band_step[slot] = next.offset[slot] - place.offset[slot];
        for (int64_t chunk = 0; chunk < slice.chunks; chunk++) {
            run.scratch = scratch;
            cpu_offer_pause(&run, run.lanes);
            run_band(&run, slice.first_chunk + chunk);
        }
    }
    if (run.bypasses_cache)
        run.io->fence();
}
