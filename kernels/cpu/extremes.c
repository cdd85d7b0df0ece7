/*
 * Extrema, `any` and `all` of contiguous lines, without widening the elements. A fold would give
 * each element a state with its index. Here only a row's winner gets one, and only if it needs one.
 * A row that is decided is not read any further.
 */
#include "kernels/cpu/run.h"
#include "kernels/cpu/simd/extremes/kernels.h"
#include "lib/dtype.h"

/* About this much is read between two offers to pause. */
#define TILE_BYTES (256 * GRED_KIB)

/* An outer band has lines of up to this length. */
#define LINE_BYTES (16 * GRED_KIB)

#define LEAST_TILE_BYTES (2 * CPU_VECTOR_BYTES)

static int64_t infinity_of(int dtype)
{
    return dtype == GRED_F16    ? 0x7c00
           : dtype == GRED_BF16 ? 0x7f80
           : dtype == GRED_F32  ? 0x7f800000
           : dtype == GRED_F64  ? 0x7ff0000000000000
                                : 0;
}

static struct cpu_keying keying_for(const struct gred_pass *pass)
{
    int dtype = pass->work.dtype[GRED_X], step = pass->work.params.step;
    int64_t greatest = INT64_MAX >> (64 - 8 * pass->work.size[GRED_X]), sign = ~greatest;
    bool least = step == GRED_STEP_MIN || step == GRED_STEP_ALL;
    const struct gred_dtype_info *type = gred_dtype_info((gred_dtype)dtype);
    struct cpu_keying keying = {.kept = -1, .flipped = least ? -1 : 0, .enough = greatest};

    if (pass->fold == GRED_FOLD_nonzero || dtype == GRED_BOOL) {
        keying.kept = type->integer ? -1 : greatest;
        keying.flipped ^= sign;
        keying.enough = least ? greatest : sign + 1;
        keying.is_flag = true;
        keying.negates = least;
    } else if (type->integer) {
        keying.flipped ^= type->lowest == 0 ? sign : 0;
    } else {
        keying.kept = step == GRED_STEP_ABS ? greatest : -1;
        keying.infinity = infinity_of(dtype);
        keying.nan = keying.infinity | (keying.infinity & -keying.infinity) / 2;
        keying.key_of_nan = pass->work.params.omit_nan ? sign : greatest;
    }
    return keying;
}

/* For floats, for shorter rows and down columns, a fold finds indices as quickly. */
static bool suits_indices(const struct gred_pass *pass)
{
    return pass->fold == GRED_FOLD_int_extremum && !pass->is_outer && !pass->work.params.tie_last &&
           pass->work.positions >= (pass->work.size[GRED_X] == 8 ? 32 : 4);
}

/* A partial state has the winner's index, or a count, so only the general kernels can make one. */
static bool asks_for_extremes(const struct gred_pass *pass)
{
    const struct gred_params *params = &pass->work.params;

    if (pass->kind != GRED_PASS_FOLD || pass->row || cpu_pass_chooses(pass) ||
        pass->ends_in_states || params->replace_nan)
        return false;
    if (pass->fold == GRED_FOLD_nonzero)
        return params->step != GRED_STEP_PLAIN;
    if (pass->ends_in_indices && !suits_indices(pass))
        return false;
    if (pass->fold == GRED_FOLD_extremum)
        return infinity_of(pass->work.dtype[GRED_X]);
    return pass->fold == GRED_FOLD_int_extremum && params->step != GRED_STEP_ABS;
}

bool cpu_finds_extremes(const struct gred_pass *pass)
{
    const struct gred_work *work = &pass->work;
    const struct gred_dim *rows = work->dims, *positions = gred_reduced_dims(work);
    const struct gred_dim *line = pass->is_outer ? rows : positions;
    int64_t size = work->size[GRED_X], pitch = (pass->is_outer ? positions : rows)->stride[GRED_X];

    if (!asks_for_extremes(pass) || work->reduced_rank != 1 || !work->positions ||
        line->stride[GRED_X] != size || pitch % size || (pass->is_outer && pitch <= 0))
        return false;
    return line->extent * size >= CPU_VECTOR_BYTES ||
           (pitch == line->extent * size &&
            rows->extent * work->positions * size >= LEAST_TILE_BYTES);
}

int64_t cpu_extremes_band(const struct gred_pass *pass)
{
    const struct gred_work *work = &pass->work;
    int64_t size = work->size[GRED_X];

    if (pass->is_outer)
        return LINE_BYTES / size;
    return gred_clamp(TILE_BYTES / (gred_min(work->chunk, work->positions) * size), 1,
                      CPU_BAND_ROWS);
}

/* The ends of a slice may leave less than the kernels need. */
static bool suits_kernels(const struct cpu_run *run, const struct cpu_tile *tile)
{
    int64_t size = run->work->size[GRED_X], length = tile->is_inner ? tile->count : tile->lanes;

    return length * size >= CPU_VECTOR_BYTES ||
           (tile->pitch == length && tile->lanes * tile->count * size >= LEAST_TILE_BYTES);
}

static void read_band(struct cpu_run *run, const struct cpu_extreme_kernels *kernels,
                      const struct cpu_keying *keying, struct cpu_tile tile,
                      struct cpu_extremes found)
{
    int64_t count = tile.count, step = gred_reduced_dims(run->work)->stride[GRED_X];
    int64_t tiles = gred_clamp(tile.lanes * count * run->work->size[GRED_X] / TILE_BYTES, 1,
                               gred_max(count / 8, 1));

    for (int64_t i = 1; i <= tiles && (i == 1 || !run->is_abandoned); i++) {
        tile.count = count * i / tiles - found.earlier;
        if (kernels->find(keying, &tile, &found, run->scratch))
            return;
        cpu_offer_pause(run, tile.lanes * tile.count);
        found.earlier += tile.count;
        tile.data = (char *)tile.data + tile.count * step;
    }
}

/* Each winner enters the fold as a row of one element. A rank falls by 2 for each later index. */
static void write_winners(struct cpu_run *run, int64_t chunk, int dtype, const char *winners,
                          const int32_t *places)
{
    const struct gred_work *work = run->work;
    int64_t weight = gred_reduced_dims(work)->weight;
    struct cpu_panel states = cpu_take_states(run);
    struct cpu_tile tile = {.data = cpu_take_words(run, run->lanes),
                            .pitch = run->lanes,
                            .lanes = run->lanes,
                            .count = 1,
                            .index = chunk * work->chunk * weight + run->params->index_offset};

    run->io->load(run->reads, tile.data, dtype, winners, gred_dtype_info((gred_dtype)dtype)->size,
                  run->lanes);
    run->fold->fold[CPU_WORDS](run->params, &tile, states, run->scratch);
    for (int64_t lane = 0; places && lane < run->lanes; lane++)
        ((int64_t *)(void *)(states.data + states.pitch))[lane] -= 2 * weight * places[lane];
    cpu_write_states(run, chunk * work->chunk_stride, states);
}

bool cpu_find_extremes(struct cpu_run *run, int64_t chunk)
{
    const struct gred_work *work = run->work;
    int64_t size = work->size[GRED_X], first = chunk * work->chunk;
    int64_t step = gred_reduced_dims(work)->stride[GRED_X];
    const struct cpu_extreme_kernels *kernels =
        run->variant->extremes[__builtin_ctz((unsigned)size)];
    struct cpu_keying keying = keying_for(run->pass);
    struct cpu_tile tile = {.data = run->band[GRED_X] + first * step,
                            .pitch = (run->pass->is_outer ? step : run->lane_stride[GRED_X]) / size,
                            .lanes = run->lanes,
                            .count = gred_min(work->chunk, work->positions - first),
                            .is_inner = !run->pass->is_outer};

    if (!suits_kernels(run, &tile))
        return false;

    struct cpu_extremes found = {
        .keys = cpu_take_bytes(run, run->lanes * size),
        .places = run->pass->ends_in_indices ? cpu_take_bytes(run, run->lanes * 4) : NULL};
    int dtype = keying.is_flag ? GRED_BOOL : work->dtype[GRED_X];
    bool is_final = work->dtype[GRED_OUT] == dtype && !found.places && !run->params->scaled &&
                    (run->lanes == 1 || run->lane_stride[GRED_OUT] == work->size[GRED_OUT]);
    char *winners = is_final ? run->band[GRED_OUT] : cpu_take_bytes(run, run->lanes * size);

    read_band(run, kernels, &keying, tile, found);
    if (!kernels->decode(&keying, found.keys, winners, run->lanes))
        return false;

    /* Bools that have not decided their row are all equal, whatever their bytes. */
    for (int64_t lane = 0; keying.is_flag && found.places && lane < run->lanes; lane++)
        found.places[lane] *= winners[lane] != keying.negates;
    if (!is_final)
        write_winners(run, chunk, dtype, winners, found.places);
    return true;
}
