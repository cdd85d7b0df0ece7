/* Strides, types, alpha and beta end here, so that the kernels see only lines of words. */
#include "kernels/cpu/run.h"
#include "lib/copy.h"

#define BLOCK_WORDS 512
#define LONG_LINE_BYTES 4096

/* Moves `count` contiguous words from or to elements `stride` bytes apart. */
typedef void line_mover(const struct cpu_run *run, int slot, char *words, char *elements,
                        int64_t stride, int64_t count);

static void read_line(const struct cpu_run *run, int slot, char *words, char *elements,
                      int64_t stride, int64_t count)
{
    run->edges->load(run->reads, words, run->work->dtype[slot], elements, stride, count);
}

static void write_scaled(const struct cpu_run *run, const char *words, char *elements,
                         int64_t stride, int64_t count)
{
    double values[BLOCK_WORDS], old[BLOCK_WORDS];
    int dtype = run->work->dtype[GRED_OUT];

    run->edges->load(GRED_F64, values, run->yields, words, run->pass->word, count);
    if (run->params->beta != 0)
        run->edges->load(GRED_F64, old, dtype, elements, stride, count);
    run->edges->scale(run->params, values, old, count);
    run->edges->store(GRED_F64, values, dtype, elements, stride, count, run->params->truncate);
}

static void write_streaming(const struct cpu_run *run, const char *words, char *elements,
                            int64_t size, int64_t count)
{
    uint64_t converted[BLOCK_WORDS];

    run->edges->store(run->yields, words, run->work->dtype[GRED_OUT], converted, size, count,
                      run->params->truncate);
    run->edges->stream(elements, converted, count * size);
}

static void write_line(const struct cpu_run *run, int slot, char *words, char *elements,
                       int64_t stride, int64_t count)
{
    int dtype = run->work->dtype[slot];
    bool streams = run->streams && stride == run->work->size[slot] && !run->params->scaled;

    if (streams && dtype == run->yields) {
        run->edges->stream(elements, words, count * stride);
    } else if (streams || run->params->scaled) {
        /* The first block ends on a cache line, so that the others are whole lines. */
        int64_t block = BLOCK_WORDS - (streams ? (int64_t)((uintptr_t)elements % 64) / stride : 0);

        for (int64_t done = 0; done < count; done += block, block = BLOCK_WORDS)
            (streams ? write_streaming : write_scaled)(run, words + done * run->pass->word,
                                                       elements + done * stride, stride,
                                                       gred_min(block, count - done));
    } else {
        run->edges->store(run->yields, words, dtype, elements, stride, count,
                          run->params->truncate);
    }
}

/* Moves a dense tile, in as few lines as the strides allow. */
static inline void move_tile(const struct cpu_run *run, int slot, int64_t first,
                             const struct cpu_tile *tile, line_mover *move)
{
    int64_t lane_stride = run->lane_stride[slot], word = run->pass->word;
    int64_t step = gred_reduced_dims(run->work)->stride[slot];
    int64_t inner = tile->along ? step : lane_stride, outer = tile->along ? lane_stride : step;

    for (int64_t done = 0; done < tile->count;) {
        struct gred_place place = gred_locate_position(run->work, first + done);
        int64_t positions = gred_min(place.run, tile->count - done);
        int64_t length = tile->along ? positions : tile->lanes;
        int64_t lines = tile->along ? tile->lanes : positions;
        char *words = (char *)tile->data + done * (tile->along ? 1 : tile->pitch) * word;
        char *elements = run->band[slot] + place.offset[slot];

        if (length == tile->pitch && outer == length * inner)
            move(run, slot, words, elements, inner, lines * length);
        else
            for (int64_t line = 0; line < lines; line++)
                move(run, slot, words + line * tile->pitch * word, elements + line * outer, inner,
                     length);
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
    return run->lanes * run->lane_stride[slot] - place->offset[slot];
}

struct cpu_tile cpu_read_tile(struct cpu_run *run, int slot, int64_t first, int64_t count)
{
    const struct gred_work *work = run->work;
    struct gred_place place = gred_locate_position(work, first);
    int64_t lane_stride = run->lane_stride[slot], step = gred_reduced_dims(work)->stride[slot];
    int64_t inner = run->along ? step : lane_stride, outer = run->along ? lane_stride : step;
    int64_t length = run->along ? count : run->lanes, lines = run->along ? run->lanes : count;
    int64_t size = work->size[slot];
    char *elements = run->band[slot] + place.offset[slot];
    bool in_lines = count <= place.run && inner == size;
    struct cpu_tile tile = {.data = elements,
                            .pitch = outer / size,
                            .lanes = run->lanes,
                            .count = count,
                            .along = run->along,
                            .ahead.first = (uintptr_t)elements};

    bool in_place = in_lines && cpu_reads_in_place(run, slot);
    bool one_stretch = lines == 1 || outer == length * size;

    /* Hardware follows several long lines best by itself, if they are read at a steady pace. */
    if (in_lines &&
        !(in_place && lines > 1 && length * size >= LONG_LINE_BYTES && !run->pass->row)) {
        int64_t distance = distance_to_next(run, slot, &place, first, count);

        /* Where tiles follow each other, a short one must not leave the prefetching behind. */
        if (one_stretch && distance == lines * length * size)
            distance = gred_max(distance, CPU_TILE_BYTES);
        tile.ahead = (struct cpu_ahead){(uintptr_t)elements + (uintptr_t)distance, outer, size};
    }
    if (in_place)
        return tile;

    tile.data = cpu_take_words(run, lines * length);
    tile.pitch = length;
    move_tile(run, slot, first, &tile, read_line);
    if (run->params->replace_nan)
        run->kernels->replace_nan(tile.data, lines * length, run->params->nan_value);
    return tile;
}

void cpu_write_tile(struct cpu_run *run, int64_t first, const struct cpu_tile *tile)
{
    move_tile(run, GRED_OUT, first, tile, write_line);
}

void cpu_read_states(struct cpu_run *run, int slot, int64_t offset, struct cpu_panel to)
{
    int64_t word = run->pass->word;

    for (int f = 0; f < gred_folds[run->pass->fold].fields; f++)
        gred_copy_run(to.data + f * to.pitch, word, run->band[slot] + offset + f * word,
                      run->work->dims[0].stride[slot], run->lanes, word);
}

static void write_results(struct cpu_run *run, struct cpu_panel states)
{
    const struct gred_work *work = run->work;
    struct cpu_panel results = cpu_take_panel(run, 2, run->lanes);

    run->kernels->folds[run->pass->fold].finish(run->params, states, results, run->lanes);
    if (work->dtype[GRED_OUT])
        write_line(run, GRED_OUT, results.data, run->band[GRED_OUT], work->dims[0].stride[GRED_OUT],
                   run->lanes);
    if (work->dtype[GRED_AUX]) {
        int64_t indices[CPU_BAND_ROWS];

        run->edges->load(GRED_I64, indices, run->pass->word == 4 ? GRED_I32 : GRED_I64,
                         results.data + results.pitch, run->pass->word, run->lanes);
        run->edges->store(GRED_I64, indices, work->dtype[GRED_AUX], run->band[GRED_AUX],
                          work->dims[0].stride[GRED_AUX], run->lanes, false);
    }
}

void cpu_write_states(struct cpu_run *run, int64_t offset, struct cpu_panel states)
{
    const struct gred_work *work = run->work;
    int64_t word = run->pass->word, fields = gred_folds[run->pass->fold].fields, zero = 0;

    if (work->dtype[GRED_OUT] != GRED_STATE) {
        write_results(run, states);
        return;
    }
    run->kernels->folds[run->pass->fold].tidy(states, run->lanes);
    for (int64_t f = 0; f < work->size[GRED_OUT] / word; f++)
        gred_copy_run(run->band[GRED_OUT] + offset + f * word, work->dims[0].stride[GRED_OUT],
                      f < fields ? states.data + f * states.pitch : (char *)&zero,
                      f < fields ? word : 0, run->lanes, word);
}
