/* Deals with strides, types, alpha and beta, so that the kernels see only lines of words. */
#include <math.h>

#include "kernels/cpu/run.h"
#include "lib/copy.h"

#define BLOCK_WORDS 512
#define SHORT_RUN 128

static void read_line(const struct cpu_run *run, int slot, char *words, char *elements,
                      int64_t stride, int64_t count)
{
    run->io->load(run->reads, words, run->work->dtype[slot], elements, stride, count);
}

static void write_scaled(const struct cpu_run *run, const char *words, char *elements,
                         int64_t stride, int64_t count)
{
    double values[BLOCK_WORDS], old[BLOCK_WORDS];
    int dtype = run->work->dtype[GRED_OUT];

    run->io->load(GRED_F64, values, run->yields, words, run->pass->word, count);
    if (run->params->beta != 0)
        run->io->load(GRED_F64, old, dtype, elements, stride, count);
    run->io->scale(run->params, values, old, count);
    run->io->store(GRED_F64, values, dtype, elements, stride, count, run->params->truncate);
}

void cpu_store_line(const struct cpu_run *run, int slot, int number, const char *words,
                    char *elements, int64_t stride, int64_t count)
{
    bool streams = run->bypasses_cache && stride == run->work->size[slot];

    (streams ? run->io->stream : run->io->store)(number, words, run->work->dtype[slot], elements,
                                                 stride, count, run->params->truncate);
}

void cpu_write_line(const struct cpu_run *run, int slot, char *words, char *elements,
                    int64_t stride, int64_t count)
{
    if (!run->params->scaled) {
        cpu_store_line(run, slot, run->yields, words, elements, stride, count);
        return;
    }
    for (int64_t done = 0; done < count; done += BLOCK_WORDS)
        write_scaled(run, words + done * run->pass->word, elements + done * stride, stride,
                     gred_min(BLOCK_WORDS, count - done));
}

/* Moves a dense tile, in as few lines as the strides allow. */
static inline void move_tile(const struct cpu_run *run, int slot, int64_t first,
                             const struct cpu_tile *tile, int64_t item, cpu_line_mover *move)
{
    if (run->members) {
        cpu_move_members(run, slot, first, tile, item, move);
        return;
    }

    int64_t lane_stride = run->lane_stride[slot];
    int64_t step = gred_reduced_dims(run->work)->stride[slot];
    int64_t inner = tile->is_inner ? step : lane_stride,
            outer = tile->is_inner ? lane_stride : step;

    for (int64_t done = 0; done < tile->count;) {
        struct gred_place place = gred_locate_position(run->work, first + done);
        int64_t rest = tile->count - done;
        int64_t positions = cpu_is_regular(run, slot, &place, rest) ? rest : place.run;
        int64_t length = tile->is_inner ? positions : tile->lanes;
        int64_t lines = tile->is_inner ? tile->lanes : positions;
        char *words = (char *)tile->data + done * (tile->is_inner ? 1 : tile->pitch) * item;
        char *elements = run->band[slot] + place.offset[slot];

        if (length == tile->pitch && outer == length * inner)
            move(run, slot, words, elements, inner, lines * length);
        else
            for (int64_t line = 0; line < lines; line++)
                move(run, slot, words + line * tile->pitch * item, elements + line * outer, inner,
                     length);
        done += positions;
    }
}

void cpu_move_tile(const struct cpu_run *run, int slot, int64_t first, const struct cpu_tile *tile,
                   int64_t item, cpu_line_mover *move)
{
    move_tile(run, slot, first, tile, item, move);
}

/* Prefetches short lines with gaps between them, which neither the hardware nor a fold does. */
static void fetch_lines(uintptr_t first, int64_t pitch, int64_t lines, int64_t bytes)
{
    for (int64_t line = 0; line < lines; line++, first += (uintptr_t)pitch)
        for (uintptr_t at = first & -(uintptr_t)64; at < first + (uintptr_t)bytes; at += 64)
            __builtin_prefetch((const void *)at, 0, 2);
}

/* Whether an inner tile has runs so short that a call to convert each would dominate. */
static bool has_short_runs(const struct cpu_run *run, int slot, const struct cpu_tile *tile)
{
    const struct gred_dim *inner = gred_reduced_dims(run->work);

    return tile->is_inner && inner->stride[slot] == run->work->size[slot] &&
           inner->extent < gred_min(tile->count, SHORT_RUN) &&
           (tile->count > inner->valid || !cpu_is_unbroken(run->work, slot));
}

/* Copies the elements of such a tile as they are, between the job's memory and `packed`. */
static void copy_runs(const struct cpu_run *run, int slot, int64_t first,
                      const struct cpu_tile *tile, char *packed)
{
    int64_t size = run->work->size[slot], stride = run->lane_stride[slot];

    for (int64_t done = 0; done < tile->count;) {
        struct gred_place place = gred_locate_position(run->work, first + done);
        int64_t positions = gred_min(place.run, tile->count - done), bytes = positions * size;
        char *elements = run->band[slot] + place.offset[slot];

        if (run->large_input && tile->lanes > 1)
            fetch_lines((uintptr_t)elements + (uintptr_t)(tile->lanes * stride), stride,
                        tile->lanes, bytes);
        if (slot == GRED_OUT)
            gred_copy_run(elements, stride, packed + done * size, tile->count * size, tile->lanes,
                          bytes);
        else
            gred_copy_run(packed + done * size, tile->count * size, elements, stride, tile->lanes,
                          bytes);
        done += positions;
    }
}

/* Bytes from a tile to the one that comes after it: in this band, or else in the next. */
static int64_t distance_to_next(const struct cpu_run *run, int slot, const struct gred_place *place,
                                int64_t first, int64_t count)
{
    const struct gred_work *work = run->work;
    const struct gred_dim *inner = gred_reduced_dims(work);

    if (count < place->run)
        return count * inner->stride[slot];

    int64_t next = first + count;

    if (count == place->left && next < work->positions)
        next = gred_round_up(next, inner->span);
    if (next < work->positions)
        return gred_locate_position(work, next).offset[slot] - place->offset[slot];
    return run->band_step[slot] - place->offset[slot];
}

/* Makes a fold prefetch a single stream. */
static struct cpu_prefetch prefetch_in_order(const struct cpu_run *run, uintptr_t first)
{
    int64_t size = run->work->size[GRED_X];

    return (struct cpu_prefetch){first, 64 / run->pass->word * size, size * CPU_PREFETCH_LINES};
}

/*
 * What a fold should prefetch while it reads a contiguous tile of `bytes`. The next `regular` tiles
 * follow at steps of `distance`. Several long streams are quicker than one, so tiles form groups,
 * and each tile prefetches its share of every stream of the next group.
 */
static struct cpu_prefetch prefetch_for_range(struct cpu_run *run, const char *elements,
                                              int64_t bytes, int64_t distance, int64_t regular)
{
    int64_t size = run->work->size[GRED_X];
    int64_t group =
        distance == bytes ? gred_pow2_ceil(CPU_FETCHED_BYTES / bytes) : CPU_PREFETCH_LINES;

    if (regular < 2 * group)
        group = 1;

    int64_t turn = run->tiles_read++ & (group - 1);
    uintptr_t next = (uintptr_t)elements + (uintptr_t)((group - turn) * distance);

    if (group * bytes < CPU_PREFETCH_LINES * 1024) /* too short for the hardware prefetcher */
        return prefetch_in_order(run, next);
    return (struct cpu_prefetch){
        next + (uintptr_t)(turn * bytes / CPU_PREFETCH_LINES),
        group == 1 ? bytes / CPU_PREFETCH_LINES : group * distance / CPU_PREFETCH_LINES, size};
}

/* Arranges for the next tile to be prefetched in time. `tile` lies in the job's memory. */
static void plan_prefetch(struct cpu_run *run, int slot, const struct gred_place *place,
                          int64_t first, struct cpu_tile *tile)
{
    int64_t size = run->work->size[slot], pitch = tile->pitch * size;
    int64_t lines = tile->is_inner ? tile->lanes : tile->count;
    int64_t line_bytes = (tile->is_inner ? tile->count : tile->lanes) * size;
    int64_t bytes = lines * line_bytes;
    int64_t distance = run->fetches_by_band
                           ? run->band_step[slot]
                           : distance_to_next(run, slot, place, first, tile->count);
    bool one_range = lines == 1 || pitch == line_bytes;
    bool adjoins = one_range && distance == bytes;

    if (run->row || (run->work->k && tile->is_inner)) {
        /* Where short tiles follow each other, the next one is too near to hide the latency. */
        distance = adjoins ? gred_max(distance, CPU_TILE_BYTES) : distance;
        tile->ahead =
            (struct cpu_prefetch){(uintptr_t)tile->data + (uintptr_t)distance, pitch, size};
    } else if (run->in_segments) { /* these tiles differ in size, and so cannot take turns */
        tile->ahead = prefetch_in_order(run, (uintptr_t)tile->data + CPU_TILE_BYTES);
    } else if (bytes > CPU_FETCHED_BYTES) {
        tile->uncached = true;
        tile->lead = run->lead;
    } else if (one_range) {
        tile->ahead =
            prefetch_for_range(run, tile->data, bytes, distance,
                               adjoins ? INT64_MAX : (run->work->positions - first) / run->leaf);
    } else if (line_bytes < CPU_LONG_LINE_BYTES) {
        fetch_lines((uintptr_t)tile->data + (uintptr_t)distance, pitch, lines, line_bytes);
    }
}

/* Returns whether the tile is in scratch. */
static bool read_elements(struct cpu_run *run, int slot, int64_t first, int64_t count,
                          bool is_inner, struct cpu_tile *tile)
{
    const struct gred_work *work = run->work;
    struct gred_place place = gred_locate_position(work, first);
    int64_t lane_stride = run->lane_stride[slot], step = gred_reduced_dims(work)->stride[slot];
    int64_t inner = is_inner ? step : lane_stride, outer = is_inner ? lane_stride : step;
    int64_t length = is_inner ? count : run->lanes, lines = is_inner ? run->lanes : count;
    bool has_places = run->members && run->in_place && !is_inner;
    bool in_lines =
        inner == work->size[slot] && (has_places || cpu_is_regular(run, slot, &place, count));

    *tile = (struct cpu_tile){.data = run->band[slot] + (has_places ? 0 : place.offset[slot]),
                              .pitch = outer >> __builtin_ctz((unsigned)work->size[slot]),
                              .lanes = run->lanes,
                              .count = count,
                              .is_inner = is_inner,
                              .places = has_places ? run->members + first : NULL};
    if (in_lines && run->large_input && !has_places)
        plan_prefetch(run, slot, &place, first, tile);
    if (in_lines && run->source && cpu_can_look_back(run, first, length))
        tile->source = run->source;

    /* Transposing needs dense rows, and reads a little of the next row. */
    bool suits =
        in_lines && (!run->transposed || (is_inner && tile->pitch == count && run->continues));

    if (suits && (tile->source || cpu_holds_words(run, slot)))
        return false;

    tile->data = cpu_take_words(run, lines * length);
    tile->pitch = length;
    tile->uncached = false;
    tile->lead = 0;
    tile->places = NULL;
    if (!has_short_runs(run, slot, tile)) {
        move_tile(run, slot, first, tile, run->pass->word, read_line);
    } else if (work->dtype[slot] == run->reads) {
        copy_runs(run, slot, first, tile, tile->data);
    } else {
        copy_runs(run, slot, first, tile, run->scratch);
        read_line(run, slot, tile->data, run->scratch, inner, lines * length);
    }
    if (run->params->replace_nan)
        run->kernels->replace_nan(tile->data, lines * length, run->params->nan_value);
    return true;
}

static void read_tile(struct cpu_run *run, int slot, int64_t first, int64_t count, bool is_inner,
                      struct cpu_tile *tile)
{
    bool is_own = read_elements(run, slot, first, count, is_inner, tile);

    if (!run->fills)
        return;

    struct cpu_tile unmasked = *tile;

    if (!is_own) {
        tile->data = cpu_take_words(run, run->lanes * count);
        tile->pitch = is_inner ? count : run->lanes;
    }
    cpu_fill(run, first, tile, &unmasked, -INFINITY);
}

/* Takes room for short lines or their transpose, rounded up to whole vectors and blocks. */
static void *take_transposed(struct cpu_run *run, int64_t lines, int64_t length)
{
    return cpu_take_words(run, gred_round_up(lines, CPU_MOST_LANES) * (length + 3));
}

void cpu_read_tile(struct cpu_run *run, int slot, int64_t first, int64_t count,
                   struct cpu_tile *tile)
{
    cpu_offer_pause(run, run->lanes * count);
    if (!run->transposed) {
        read_tile(run, slot, first, count, run->is_inner, tile);
        return;
    }

    int64_t lines = run->is_inner ? count : run->lanes, length = run->is_inner ? run->lanes : count;
    struct cpu_tile dense;

    *tile = (struct cpu_tile){.data = take_transposed(run, lines, length),
                              .pitch = gred_round_up(lines, CPU_MOST_LANES),
                              .lanes = run->lanes,
                              .count = count,
                              .is_inner = run->is_inner};

    char *mark = run->scratch;

    read_tile(run, slot, first, count, !run->is_inner, &dense);
    run->kernels->transpose_to_long(tile->data, tile->pitch, dense.data, lines, length);
    tile->ahead = dense.ahead;
    if (run->row) /* the same bytes, as lines of the transposed tile's length */
        tile->ahead.pitch = dense.ahead.pitch / length * lines;
    run->scratch = mark;
}

void cpu_write_tile(struct cpu_run *run, int64_t first, const struct cpu_tile *tile)
{
    struct cpu_tile dense;

    cpu_offer_pause(run, tile->lanes * tile->count);
    if (run->transposed) {
        int64_t lines = tile->is_inner ? tile->count : tile->lanes;
        int64_t length = tile->is_inner ? tile->lanes : tile->count;

        dense = (struct cpu_tile){.data = take_transposed(run, lines, length),
                                  .pitch = length,
                                  .lanes = tile->lanes,
                                  .count = tile->count,
                                  .is_inner = !tile->is_inner};
        run->kernels->transpose_to_short(dense.data, tile->data, tile->pitch, lines, length);
        tile = &dense;
    }
    if (run->params->scaled || !has_short_runs(run, GRED_OUT, tile)) {
        move_tile(run, GRED_OUT, first, tile, run->pass->word, cpu_write_line);
        return;
    }
    run->io->store(run->yields, tile->data, run->work->dtype[GRED_OUT], run->scratch,
                   run->work->size[GRED_OUT], tile->lanes * tile->count, run->params->truncate);
    copy_runs(run, GRED_OUT, first, tile, run->scratch);
}
