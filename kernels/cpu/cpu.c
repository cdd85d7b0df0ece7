#include "kernels/cpu/run.h"
#include "lib/copy.h"

/* A tile of several longer rows would not stay in the first-level cache. */
#define LONG_ROW 1024

#define STREAMING_BYTES (16 * GRED_MIB)

/* Tiles follow the input's memory, unless their lines would be too short to fill vectors. */
static bool lies_along(const struct cpu_run *run)
{
    const struct gred_work *work = run->work;

    if (run->pass->across)
        return work->dims[0].extent < 4 && work->positions >= 32;
    return (run->pass->row ? work->positions : gred_reduced_dims(work)->valid) >= 4 ||
           work->dims[0].extent < 4;
}

static int find_spare_dim(const struct cpu_run *run)
{
    const struct gred_dim *dims = gred_reduced_dims(run->work);

    if (run->pass->kind != GRED_PASS_FOLD || run->pass->row || !run->along ||
        dims[0].extent > LONG_ROW)
        return 0;
    for (int d = 1; d < run->work->reduced_rank; d++)
        if (dims[d].span && dims[d].extent >= run->kernels->lanes)
            return d;
    return 0;
}

/* Sets how many positions a tile has, and returns how many of `rows` the next band may have. */
static int64_t size_tiles(struct cpu_run *run, int64_t rows)
{
    const struct gred_work *work = run->work;
    const struct gred_dim *inner = gred_reduced_dims(work);
    int64_t tile_words = CPU_TILE_BYTES / run->pass->word, lanes = run->kernels->lanes;
    int64_t side_by_side = gred_min(work->dims[0].extent, CPU_BAND_ROWS);
    int64_t positions = gred_max(work->positions, 1);

    if (run->pass->kind == GRED_PASS_MERGE || run->pass->kind == GRED_PASS_ZERO) {
        run->leaf = 1;
        return CPU_BAND_ROWS;
    }
    if (run->pass->row) {
        run->leaf = GRED_ROW_CHUNK;
        if (run->along)
            return positions > LONG_ROW ? 1 : gred_max(tile_words / positions / lanes, 1) * lanes;
        return gred_clamp(CPU_KEPT_WORDS / 16 / positions / 32 * 32, 32, CPU_BAND_ROWS);
    }

    /* A tile keeps to one axis, and if it can, to one block of it. */
    int64_t longest = gred_min(inner->span, gred_pow2_ceil(inner->extent));

    if (!run->along) {
        run->leaf = gred_min(gred_max(gred_pow2_floor(tile_words / side_by_side), 8), longest);
        return CPU_BAND_ROWS;
    }
    run->leaf = gred_min(2 * tile_words, longest);
    if (run->spare_dim && rows < lanes)
        return 1;
    if (longest <= LONG_ROW)
        return gred_max(tile_words / longest, lanes);

    /* Rows that are read where they lie need no cache, and several streams beat one. */
    return cpu_streams_rows(run) && rows >= lanes ? lanes : 1;
}

static void zero_band(const struct cpu_run *run)
{
    static const char zeros[64];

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
    case GRED_PASS_ZERO:
        zero_band(run);
        break;
    }
}

void cpu_run_slice(const struct cpu_variant *variant, const struct gred_pass *pass,
                   struct gred_slice slice, char *const memory[GRED_MEMORIES], void *scratch)
{
    const struct gred_work *work = &pass->work;
    unsigned traits = gred_folds[pass->fold].traits;
    int real_type = pass->word == 4 ? GRED_F32 : GRED_F64;
    struct cpu_run run = {
        .pass = pass,
        .work = work,
        .params = &work->params,
        .kernels = pass->word == 4 ? variant->narrow : variant->wide,
        .edges = variant->edges,
        .reads = traits & GRED_READS_INTEGERS ? GRED_I64 : real_type,
        .yields = traits & GRED_YIELDS_INTEGERS ? GRED_I64 : real_type,
        .streams = gred_pass_maps_elements(pass) &&
                   work->rows * work->positions * work->size[GRED_OUT] >= STREAMING_BYTES,
    };

    run.along = lies_along(&run);
    run.spare_dim = find_spare_dim(&run);
    memcpy(run.lane_stride, work->dims[0].stride, sizeof run.lane_stride);

    int64_t end = slice.first_row + slice.rows;

    for (int64_t row = slice.first_row; row < end; row += run.lanes) {
        struct gred_place place = gred_locate_row(work, row);

        run.lanes = gred_min(place.run, end - row);
        run.lanes = gred_min(run.lanes, size_tiles(&run, run.lanes));
        for (int slot = 0; slot < GRED_SLOTS; slot++)
            if (work->dtype[slot] &&
                memory[pass->operands[slot].memory]) /* an empty input has none */
                run.band[slot] = memory[pass->operands[slot].memory] + pass->operands[slot].offset +
                                 place.offset[slot];
        for (int64_t chunk = 0; chunk < slice.chunks; chunk++) {
            run.scratch = scratch;
            run_band(&run, slice.first_chunk + chunk);
        }
    }
    if (run.streams)
        run.edges->fence();
}
