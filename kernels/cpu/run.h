/*
 * One slice in progress, shared by the drivers that run it:
 *
 *   cpu.c      takes the slice a band at a time, where a band is rows that lie at one stride
 *   tiling.c   chooses the shape of bands, and of the tiles that a band's positions are cut into
 *   fold.c     walks the pairwise tree over a band's positions
 *   rows.c     runs row operators, with targets.c for a fold that gathers one element
 *   select.c   keeps the k best elements of each row
 *   tiles.c    moves tiles and states between the job's memory and the kernels in simd/
 *
 * Before that, partition.c has cut the pass into slices, by the weight that cost.c gives it.
 */
#ifndef GRED_CPU_RUN_H
#define GRED_CPU_RUN_H

#include "kernels/cpu/cpu.h"
#include "lib/locate.h"
#include "lib/util.h"

/* Tiles of this size stay in the first-level cache from one kernel to the next. */
#define CPU_TILE_BYTES 8192

/* The most rows in a band, and the most words of a band that a row operator keeps in scratch. */
#define CPU_BAND_ROWS 4096
#define CPU_SAVED_WORDS (1 << 18)

/* A row operator cuts a chunk of an outer reduction into strips if it has more words than this. */
#define CPU_UNSTRIPPED_WORDS 32768

/* The hardware prefetches several lines of this length best when it is left alone. */
#define CPU_LONG_LINE_BYTES 4096

/* It also keeps up with several streams of shorter lines, if each stream is this long. */
#define CPU_STREAM_BYTES 8192

/*
 * It serves tiles that are larger than this too. A smaller tile is prefetched in software while the
 * one before it is read.
 */
#define CPU_FETCHED_BYTES (64 << 10)

/*
 * An offer to pause reads the clock, which costs too much for each tile of a quick pass. So a slice
 * offers one after this much work.
 */
#define CPU_PAUSE_WORK 65536

/* What a row operator keeps of a chunk until it writes the outputs. */
struct cpu_saved {
    void *maxima;
    void *terms; /* NULL if the outputs do not need them */
};

struct cpu_run {
    const struct gred_pass *pass;
    const struct gred_work *work;
    const struct gred_params *params;
    const struct cpu_word_kernels *kernels;
    const struct cpu_fold_kernels *fold;
    const struct cpu_row_kernels *row; /* NULL without a row operator */
    const struct cpu_io_kernels *io;
    struct cpu_pause *pause; /* or NULL */
    bool is_abandoned;
    char *scratch;       /* the first free byte of the scratch stack */
    int reads;           /* GRED_F32, GRED_F64 or GRED_I64: what elements become */
    int yields;          /* likewise, what results are */
    bool large_input;    /* too large to be in a nearby cache, and so worth prefetching */
    bool bypasses_cache; /* the output is too large to be worth caching */

    /* How the slice is cut into tiles; see struct cpu_tile. */
    bool is_inner;
    bool transposed;        /* tiles are transposed, as memory has short lines */
    bool in_place;          /* the fold's kernel reads the input where it lies */
    enum cpu_source source; /* the type that it then reads */
    int piece_dim;          /* a reduced dimension whose steps can fill the lanes, or 0 */
    int64_t leaf;           /* the most positions in a tile */
    int64_t most_lanes;
    int64_t strip; /* the most positions in a tile of a row operator, whose leaves are chunks */
    int64_t short_line; /* the bytes of a line, if these are best read in CPU_PARTS parts; or 0 */

    /* The band: `lanes` rows that are neighbours on the innermost kept dimension. */
    int64_t lanes;
    bool continues; /* the slice has another row at the same stride */
    char *band[GRED_SLOTS];
    int64_t band_step[GRED_SLOTS];                /* bytes to the next band */
    int64_t lane_stride[GRED_SLOTS], lane_weight; /* fold.c may make pieces of one row the lanes */
    const int64_t *parts;    /* if set, the lanes are those of CPU_PARTS bands at these offsets */
    int64_t tiles_read;      /* gives each tile its turn in a group that prefetches together */
    struct cpu_saved *saved; /* the band's chunks, while a row operator needs them again */
};

/* In cost.c. */
int64_t cpu_weight_of(const struct gred_pass *pass);

static inline void cpu_offer_pause(struct cpu_run *run, int64_t elements)
{
    struct cpu_pause *pause = run->pause;

    if (!pause)
        return;
    pause->work += elements * run->pass->weight;
    if (pause->work < CPU_PAUSE_WORK && !run->pass->is_long)
        return;
    pause->work = 0;
    if (!pause->goes_on(pause))
        run->is_abandoned = true;
}

static inline void *cpu_take_words(struct cpu_run *run, int64_t count)
{
    void *words = run->scratch;

    run->scratch += ((count * run->pass->word + 63) & -64) + CPU_SLACK;
    return words;
}

static inline struct cpu_panel cpu_take_panel(struct cpu_run *run, int fields, int64_t lanes)
{
    struct cpu_panel panel = {.data = cpu_take_words(run, lanes)};

    panel.pitch = run->scratch - panel.data;
    run->scratch = panel.data + fields * panel.pitch;
    return panel;
}

/* A panel for the band that can hold a state of the pass's fold. */
static inline struct cpu_panel cpu_take_states(struct cpu_run *run)
{
    return cpu_take_panel(run, gred_folds[run->pass->fold].fields, run->lanes);
}

/* The rows in a row operator's band in an outer reduction: enough to make long lines. */
static inline int64_t cpu_row_band(const struct gred_work *work)
{
    int64_t least = work->dims[0].extent <= 512 ? 512 : 256;

    return gred_clamp(CPU_UNSTRIPPED_WORDS / 2 / gred_max(work->positions, 1) / 32 * 32, least,
                      CPU_BAND_ROWS / 2);
}

/*
 * The bytes in a line of an outer reduction, if the lines are so short that a fold does best to
 * read CPU_PARTS distant parts of the input at once. Otherwise 0.
 */
static inline int64_t cpu_short_line_bytes(const struct gred_pass *pass)
{
    int64_t bytes = pass->work.dims[0].extent * pass->work.size[GRED_X];

    return pass->kind == GRED_PASS_FOLD && !pass->row && bytes < CPU_LONG_LINE_BYTES ? bytes : 0;
}

/* Whether an input's elements are words already. */
static inline bool cpu_holds_words(const struct cpu_run *run, int slot)
{
    return run->work->dtype[slot] == run->reads && !run->params->replace_nan;
}

/* ---- tiling.c ---- */

/* Sets how a slice of `rows` rows is cut into tiles. */
void cpu_choose_tiling(struct cpu_run *run, int64_t rows);

/* How many of the `rows` that come next at one stride make a band. */
int64_t cpu_band_lanes(const struct cpu_run *run, int64_t rows);

/* ---- fold.c ---- */

/* Folds the band's positions [first, first + length) to states. `length` is a power of two. */
void cpu_fold_range(struct cpu_run *run, int64_t first, int64_t length, struct cpu_panel out);

/* The same for CPU_PARTS bands at `offsets` bytes from this one. Returns their states in turn. */
struct cpu_panel cpu_fold_parts(struct cpu_run *run, const int64_t offsets[CPU_PARTS],
                                int64_t first, int64_t length);

/* ---- rows.c ---- */

/* Folds the terms of the band's chunk that begins at `first` to states. */
void cpu_fold_chunk(struct cpu_run *run, int64_t first, struct cpu_panel out);
void cpu_normalize(struct cpu_run *run);
void cpu_apply(struct cpu_run *run, int64_t first, int64_t length);

/* ---- targets.c ---- */

/* Gives each row the element at its target if the chunk at `first` has it, and NaN otherwise. */
void cpu_gather_targets(struct cpu_run *run, int64_t first, struct cpu_panel out);

/* ---- select.c ---- */

void cpu_select(struct cpu_run *run, int64_t chunk);

/* ---- tiles.c. A tile is valid until the scratch stack is popped. ---- */

/* Points into the job's memory if the kernels can read it there, and into scratch otherwise. */
void cpu_read_tile(struct cpu_run *run, int slot, int64_t first, int64_t count,
                   struct cpu_tile *tile);
void cpu_write_tile(struct cpu_run *run, int64_t first, const struct cpu_tile *tile);

/* Writes `count` results to elements that lie `stride` bytes apart. */
void cpu_write_line(const struct cpu_run *run, int slot, char *words, char *elements,
                    int64_t stride, int64_t count);

void cpu_read_states(struct cpu_run *run, int slot, int64_t offset, struct cpu_panel to);

/* Writes states as they are or, if the pass has real outputs, their results. */
void cpu_write_states(struct cpu_run *run, int64_t offset, struct cpu_panel states);

#endif
