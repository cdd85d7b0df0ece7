/* How a slice is cut into bands and tiles. No choice here changes a result. */
#include "kernels/cpu/run.h"
#include "lib/dtype.h"

/* A tile of several longer rows would not stay in the first-level cache. */
#define LONG_ROW 1024

/* For shorter rows, scattering the states of an uncached tile would cost more than it saves. */
#define SHORT_ROW 16

/* The most elements in an outer tile that has a choice, whose mask or weights may need a copy. */
#define MOST_CHOSEN_ELEMENTS (1 << 18)

/* With lines of this length such a tile is large, and its kernel prefetches only those it needs. */
#define LEAST_FETCHED_LINE_BYTES 512

/*
 * Sets `is_inner` and `transposed`. A tile's lines follow the input's memory, unless they would be
 * too short.
 */
static void choose_direction(struct cpu_run *run)
{
    const struct gred_work *work = run->work;
    const struct gred_dim *inner = gred_reduced_dims(work);
    int64_t rows = work->dims[0].extent, lanes = run->kernels->lanes;

    if (run->single_rows) {
        run->is_inner = true;
        return;
    }
    if (run->pass->is_outer) {
        bool is_tall = run->row && work->positions >= 32;

        run->transposed = is_tall && !work->k && rows > 1 && rows < 2 * lanes &&
                          work->dims[0].stride[GRED_X] == work->size[GRED_X];
        run->is_inner = run->transposed || (is_tall && rows < 4);
        return;
    }

    bool can_transpose = run->pass->kind != GRED_PASS_MERGE && run->pass->kind != GRED_PASS_ZERO &&
                         !work->k && !work->groups && rows >= 2 * lanes && inner->extent > 1 &&
                         inner->stride[GRED_X] == work->size[GRED_X];
    /*
     * These have a cost for each row of an inner tile: finding its factors, or merging its lanes.
     */
    bool pays_by_row = run->row || gred_folds[run->pass->fold].traits & GRED_ANY_ORDER;
    int64_t shortest = pays_by_row && can_transpose                  ? 3 * lanes
                       : pays_by_row || run->chooses || work->groups ? 7
                                                                     : 2;
    int64_t length = run->row ? work->positions : inner->valid;

    run->is_inner = rows < 4 || length >= shortest * gred_max(work->groups, 1);
    run->transposed = can_transpose && !run->is_inner;
}

/* Sets `in_place` and `source`. */
static void choose_source(struct cpu_run *run)
{
    static const enum cpu_source sources[GRED_DTYPES] = {
        [GRED_F16] = CPU_F16, [GRED_BF16] = CPU_BF16, [GRED_F32] = CPU_F32};
    const struct gred_dim *inner = gred_reduced_dims(run->work);
    const struct gred_dim *line = run->is_inner ? inner : run->work->dims;
    enum cpu_source source = sources[run->work->dtype[GRED_X]];
    bool tiles_keep_to_blocks =
        cpu_is_unbroken(run->work, GRED_X) || inner->extent == gred_pow2_ceil(inner->extent);

    if (run->row || run->transposed || line->stride[GRED_X] != run->work->size[GRED_X] ||
        !tiles_keep_to_blocks)
        return;
    if (run->work->k || (gred_is_summary(run->pass->fold) &&
                         (!source || !run->is_inner || run->chooses || run->work->groups ||
                          line->extent < CPU_LEAST_MIN_MAX)))
        return;
    if (run->members && run->is_inner)
        return;

    bool has_kernel =
        run->chooses ? run->fold->chosen_sources >> source & 1 : run->fold->fold[source] != NULL;

    run->in_place = cpu_holds_words(run, GRED_X);
    if (!run->in_place && source && has_kernel && !run->params->replace_nan &&
        line->extent >= run->kernels->lanes) {
        run->in_place = true;
        run->source = source;
    }
}

static int find_piece_dim(const struct cpu_run *run)
{
    const struct gred_dim *dims = gred_reduced_dims(run->work);

    if (run->pass->kind != GRED_PASS_FOLD || run->row || !run->is_inner ||
        dims[0].extent > LONG_ROW)
        return 0;
    for (int d = 1; d < run->work->reduced_rank; d++)
        if (dims[d].span && dims[d].extent >= run->kernels->lanes)
            return d;
    return 0;
}

/* Reading in parts pays only for dense lines of a large input that is read in place. */
static int64_t measure_short_line(const struct cpu_run *run)
{
    const struct gred_dim *line = run->work->dims, *inner = gred_reduced_dims(run->work);
    int64_t bytes = cpu_short_line_bytes(run->pass);

    if (!bytes || run->is_inner || !run->in_place || !run->large_input ||
        !run->fold->fold_parts[run->source])
        return 0;

    bool dense = line->valid % line->extent == 0 && inner->extent == inner->valid &&
                 inner->stride[GRED_X] == bytes;

    return dense && line->extent >= run->kernels->lanes ? bytes : 0;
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
    int64_t longest = cpu_is_unbroken(work, GRED_X)
                          ? inner->span
                          : gred_min(inner->span, gred_pow2_ceil(inner->extent));

    if (run->in_place && gred_is_summary(run->pass->fold))
        return gred_min(longest, CPU_SUMMARY_POSITIONS);
    if (run->transposed)
        return longest;
    if (run->is_inner && run->chooses)
        return gred_min(longest, CPU_SINGLE_ROW_POSITIONS);
    if (run->is_inner)
        return gred_min(longest,
                        run->in_place ? CPU_TILE_POSITIONS : 2 * CPU_TILE_BYTES / run->pass->word);

    int64_t rows = gred_min(work->dims[0].extent, CPU_BAND_ROWS);
    int64_t line_bytes = rows * (run->in_place ? work->size[GRED_X] : run->pass->word);
    int64_t lines = !run->in_place                     ? CPU_TILE_BYTES / line_bytes
                    : line_bytes < CPU_LONG_LINE_BYTES ? CPU_FETCHED_BYTES / line_bytes
                                                       : GRED_ROW_CHUNK;

    if (run->chooses && run->in_place && line_bytes >= LEAST_FETCHED_LINE_BYTES)
        lines = GRED_ROW_CHUNK;
    if (run->chooses)
        lines = gred_min(lines, MOST_CHOSEN_ELEMENTS / rows);
    return gred_min(longest, gred_max(gred_pow2_floor(lines), 8));
}

/* The most rows in a band. */
static int64_t choose_band(const struct cpu_run *run)
{
    int64_t positions = gred_max(run->work->positions, 1), lanes = run->kernels->lanes;
    int64_t tile_words = CPU_TILE_BYTES / run->pass->word;

    if (run->single_rows)
        return 1;
    if (run->work->groups &&
        !run->pass->is_outer) /* each group reads the band's cache lines again */
        return gred_max(tile_words / positions / lanes, 1) * lanes;
    if (run->in_place && run->is_inner && !cpu_sides_are_small(run, run->work->dims[0].stride))
        return gred_max(CPU_CHOSEN_ELEMENTS / run->leaf, lanes);
    if (run->pass->kind == GRED_PASS_SELECT)
        return run->is_inner ? gred_max(tile_words / positions, 1)
                             : gred_clamp(tile_words / run->work->k, 32, 256);
    if (run->transposed && run->is_inner)
        return run->work->dims[0].extent;
    if (run->transposed)
        return gred_max(tile_words / (run->row ? positions : run->leaf) / 32, 1) * 32;
    if (run->row && run->pass->kind != GRED_PASS_ZERO && run->is_inner)
        return positions > LONG_ROW ? 1 : gred_max(tile_words / positions / lanes, 1) * lanes;
    if (run->row && run->pass->kind != GRED_PASS_ZERO)
        return cpu_row_band(run->work);
    if (run->in_place && run->is_inner && run->leaf <= SHORT_ROW)
        return gred_min(CPU_FETCHED_BYTES / run->work->size[GRED_X] / run->leaf, CPU_BAND_ROWS);
    if (run->in_place)
        return CPU_BAND_ROWS;
    if (run->pass->kind != GRED_PASS_FOLD || !run->is_inner)
        return CPU_BAND_ROWS / 2;
    return run->leaf > LONG_ROW ? 1 : gred_max(tile_words / run->leaf, lanes);
}

/* A chunk of a narrow band fits the second-level cache, and is fetched during the one before. */
static int64_t choose_strip(const struct cpu_run *run, int64_t lanes)
{
    if (!run->row || run->is_inner || run->transposed || lanes <= 64 ||
        lanes * gred_min(run->work->positions, GRED_ROW_CHUNK) <= CPU_UNSTRIPPED_WORDS)
        return GRED_ROW_CHUNK;
    return gred_max(gred_pow2_floor(2 * CPU_TILE_BYTES / run->pass->word / lanes), 8);
}

/* Rows too few to fill the lanes go one at a time, if pieces of one row can fill them instead. */
int64_t cpu_band_lanes(const struct cpu_run *run, int64_t rows)
{
    rows = gred_min(rows, run->most_lanes);
    if (!run->is_inner || run->row || run->pass->kind != GRED_PASS_FOLD ||
        (!run->piece_dim && (run->leaf <= LONG_ROW || (run->chooses && rows > 2))))
        return rows;
    return gred_max(rows & -run->kernels->lanes, 1);
}

void cpu_choose_tiling(struct cpu_run *run, int64_t rows)
{
    const struct gred_work *work = run->work;

    run->single_rows |= work->dtype[GRED_TEMPERATURES] != 0;
    run->chooses = cpu_pass_chooses(run->pass);
    run->fills = run->row && work->dtype[GRED_WHERE] && !work->k;
    choose_direction(run);
    choose_source(run);
    run->piece_dim = find_piece_dim(run);
    run->leaf = choose_leaf(run);
    run->short_line = measure_short_line(run);
    run->most_lanes = choose_band(run);
    run->strip = choose_strip(run, gred_min(run->most_lanes, gred_min(work->dims[0].extent, rows)));
}
