/*
 * Runs kl and compare, in the order of kernels/math/contrast.h. It converts the pairs of some
 * chains to f64 in scratch, where a kernel sweeps them twice. fold.c merges the ranges that it
 * folds.
 */
#include "kernels/cpu/run.h"
#include "lib/dtype.h"

enum { CHAINS = GRED_CONTRAST_CHAINS, STEPS = GRED_PAIR_BLOCK / CHAINS };

/* The blocks whose chains are merged together, which keeps the lanes full up to the last levels. */
#define BLOCKS_AT_ONCE 8

/* The most rows of a band, and the fewest for which they are worth a lane each. */
#define BAND 64
#define LEAST_COLUMNS 8

/* A shorter row gets a lane too, since its own chains would leave most lanes idle. */
#define LEAST_OWN_CHAINS 16

struct tile {
    struct cpu_run *run;
    double *words[2];
    int64_t *indices;

    /* Only for two integers that f64 cannot hold. */
    int64_t *integers[2];
    double *differences;
};

static bool needs_integers(const struct gred_work *work)
{
    return gred_dtype_info(work->dtype[GRED_X])->integer &&
           gred_dtype_info(work->dtype[GRED_Y])->integer &&
           gred_max(work->size[GRED_X], work->size[GRED_Y]) == sizeof(int64_t);
}

static struct tile take_tile(struct cpu_run *run, int64_t pairs)
{
    struct tile tile = {run,
                        {cpu_take_words(run, pairs), cpu_take_words(run, pairs)},
                        .indices = cpu_take_words(run, pairs)};

    if (needs_integers(run->work)) {
        tile.integers[GRED_X] = cpu_take_words(run, pairs);
        tile.integers[GRED_Y] = cpu_take_words(run, pairs);
        tile.differences = cpu_take_words(run, pairs);
    }
    return tile;
}

/* Whether a kernel can do without a list of the indices, if the shape of the tile allows that. */
static bool takes_all_as_they_are(const struct tile *tile)
{
    const struct cpu_run *run = tile->run;

    return !run->work->dtype[GRED_WHERE] && !run->params->omit_nan && !run->params->replace_nan &&
           !tile->differences;
}

/* Pairs that lie at one stride, from a position of one of the band's rows on. */
struct line {
    int64_t row;
    struct gred_place place;
    const int64_t *strides;
    int64_t weight, count; /* the former is from index to index */
};

static const char *start_of(const struct cpu_run *run, const struct line *line, int slot)
{
    return run->band[slot] + line->row * run->lane_stride[slot] + line->place.offset[slot];
}

static void read_line(const struct tile *tile, const struct line *line, int64_t at,
                      bool lists_indices)
{
    const struct cpu_run *run = tile->run;
    const int32_t *dtype = run->work->dtype;
    int64_t index = line->place.index + run->params->index_offset, *indices = tile->indices + at;
    int64_t count = line->count, weight = line->weight;

    for (int slot = GRED_X; slot <= GRED_Y; slot++) {
        run->io->load(GRED_F64, tile->words[slot] + at, dtype[slot], start_of(run, line, slot),
                      line->strides[slot], count);
        if (tile->differences)
            run->io->load(GRED_I64, tile->integers[slot], dtype[slot], start_of(run, line, slot),
                          line->strides[slot], count);
    }
    if (tile->differences)
        run->io->subtract(tile->differences + at, dtype[GRED_X], tile->integers[GRED_X],
                          dtype[GRED_Y], tile->integers[GRED_Y], count);
    if (dtype[GRED_WHERE]) {
        const char *mask = start_of(run, line, GRED_WHERE);

        for (int64_t i = 0; i < count; i++)
            indices[i] = (index + i * weight) | -(int64_t)!mask[i * line->strides[GRED_WHERE]];
    } else if (lists_indices) {
        for (int64_t i = 0; i < count; i++)
            indices[i] = index + i * weight;
    }
}

static void leave_out(const struct tile *tile, int64_t at, int64_t count)
{
    memset(tile->indices + at, -1, (size_t)count * sizeof *tile->indices);
}

static struct cpu_chains chains_of(const struct tile *tile, int64_t lanes, int64_t steps,
                                   bool lists_indices)
{
    return (struct cpu_chains){.x = tile->words[GRED_X],
                               .y = tile->words[GRED_Y],
                               .lanes = lanes,
                               .steps = steps,
                               .indices = lists_indices ? tile->indices : NULL,
                               .differences = tile->differences};
}

/* ---- A row at a time, with its chains in the lanes ---- */

static void fold_block(const struct tile *tile, int64_t row, int64_t first, struct cpu_panel out)
{
    struct cpu_run *run = tile->run;
    const struct gred_dim *inner = gred_reduced_dims(run->work);
    int64_t length = gred_clamp(run->work->positions - first, 0, GRED_PAIR_BLOCK),
            steps = gred_ceil_div(length, CHAINS);
    struct line line = {row, gred_locate_position(run->work, first), inner->stride, inner->weight,
                        0};
    bool is_regular = takes_all_as_they_are(tile) && line.place.run >= steps * CHAINS;
    struct cpu_chains chains = chains_of(tile, CHAINS, steps, !is_regular);

    chains.index = line.place.index + run->params->index_offset;
    chains.lane_weight = inner->weight;
    chains.step_weight = CHAINS * inner->weight;
    for (int slot = GRED_X; slot <= GRED_Y; slot++)
        chains.ahead[slot] =
            (struct cpu_prefetch){.first = (uintptr_t)start_of(run, &line, slot) +
                                           (uintptr_t)length * (uintptr_t)inner->stride[slot],
                                  .item = run->work->size[slot]};
    if (!is_regular)
        leave_out(tile, 0, steps * CHAINS);
    for (int64_t at = 0; at < length; at += line.count) {
        if (at)
            line.place = gred_locate_position(run->work, first + at);

        /* Filler lasts at least to the end of the innermost axis. */
        line.count =
            gred_min(line.place.run ? line.place.run : inner->span - (first + at) % inner->span,
                     length - at);
        if (line.place.run)
            read_line(tile, &line, at, !is_regular);
    }
    run->fold->follow_chains(run->params, &chains, out);
    cpu_offer_pause(run, length);
}

static struct cpu_panel from_lane(struct cpu_panel panel, int64_t lane)
{
    return (struct cpu_panel){panel.data + lane * (int64_t)sizeof(double), panel.pitch};
}

static void fold_rows(struct cpu_run *run, int64_t first, int64_t length, struct cpu_panel out)
{
    int fields = gred_folds[run->pass->fold].fields;
    int64_t blocks = gred_pow2_ceil(
        gred_ceil_div(gred_min(length, run->work->positions - first), GRED_PAIR_BLOCK));
    struct tile tile = take_tile(run, GRED_PAIR_BLOCK);
    struct cpu_panel states = cpu_take_panel(run, fields, BLOCKS_AT_ONCE * CHAINS);

    for (int64_t row = 0, rows; row < run->lanes; row += rows) {
        rows = gred_min(BLOCKS_AT_ONCE / blocks, run->lanes - row);
        for (int64_t block = 0; block < rows * blocks; block++)
            fold_block(&tile, row + block / blocks, first + block % blocks * GRED_PAIR_BLOCK,
                       from_lane(states, block * CHAINS));
        for (int64_t lanes = rows * blocks * CHAINS; lanes > rows; lanes /= 2)
            run->fold->merge_neighbours(run->params, states, lanes);
        for (int f = 0; f < fields; f++)
            memcpy(from_lane(out, row).data + f * out.pitch, states.data + f * states.pitch,
                   (size_t)rows * sizeof(double));
    }
}

/* ---- A chain at a time, with the rows in the lanes ---- */

static void fold_chain(const struct tile *tile, int64_t first, int64_t end, struct cpu_panel out)
{
    struct cpu_run *run = tile->run;
    int64_t lanes = gred_round_up(run->lanes, run->kernels->lanes), steps = 0;

    for (int64_t position = first; position < end; position += CHAINS) {
        struct line line = {0, gred_locate_position(run->work, position), run->lane_stride, 0,
                            run->lanes};

        if (line.place.run)
            read_line(tile, &line, lanes * steps++, true);
    }

    struct cpu_chains chains = chains_of(tile, lanes, steps, true);

    run->fold->follow_chains(run->params, &chains, out);
    cpu_offer_pause(run, lanes * steps);
}

/* Merges `count` neighbouring chains of a block, of which the first begins at `first`. */
static void fold_chains(const struct tile *tile, int64_t first, int64_t count, int64_t end,
                        struct cpu_panel out)
{
    struct cpu_run *run = tile->run;
    char *mark = run->scratch;

    if (count == 1) {
        fold_chain(tile, first, end, out);
        return;
    }
    fold_chains(tile, first, count / 2, end, out);
    if (first + count / 2 < end) {
        struct cpu_panel later = cpu_take_states(run);

        fold_chains(tile, first + count / 2, count / 2, end, later);
        run->fold->merge(run->params, out, later, run->lanes);
        run->scratch = mark;
    }
}

/* ---- Bands ---- */

static bool goes_by_columns(const struct cpu_run *run)
{
    return run->lanes >= LEAST_COLUMNS &&
           (run->pass->is_outer || run->work->positions < LEAST_OWN_CHAINS);
}

void cpu_fold_contrast(struct cpu_run *run, int64_t first, int64_t length, struct cpu_panel out)
{
    if (goes_by_columns(run)) {
        struct tile tile = take_tile(run, STEPS * BAND);

        fold_chains(&tile, first, CHAINS, gred_min(first + length, run->work->positions), out);
    } else {
        fold_rows(run, first, length, out);
    }
}

static void fold_band(struct cpu_run *run, int64_t chunk)
{
    run->leaf = goes_by_columns(run) ? GRED_PAIR_BLOCK : BLOCKS_AT_ONCE * GRED_PAIR_BLOCK;
    cpu_fold_band(run, chunk);
}

void cpu_run_contrast(struct cpu_run *run, struct gred_slice slice)
{
    run->most_lanes = run->work->dtype[GRED_TEMPERATURES] ? 1 : BAND;
    cpu_for_each_band(run, slice, fold_band);
}
