/*
 * One slice in progress, shared by the drivers that run it:
 *
 *   cpu.c      takes the slice a band at a time, where a band is rows that lie at one stride
 *   tiling.c   chooses the shape of bands, and of the tiles that a band's positions are cut into
 *   fold.c     walks the pairwise tree over a band's positions
 *   rows.c     runs row operators, with targets.c for a fold that gathers one element
 *   select.c   keeps the k best elements of each row
 *   ranks.c    does that for many short rows at once
 *   extremes.c finds extrema, and decides any and all, without a state for each element
 *   tiles.c    moves tiles between the job's memory and the kernels in simd/
 *   states.c   does the same for states, and writes their results
 *   choice.c   reads the mask and the weights of a tile
 *   members.c  moves tiles whose positions are the scattered members of a group
 *
 * Before that, partition.c has cut the pass into slices, by the weight that cost.c gives it. Jobs
 * with groups have drivers of their own on top of these; see groups.h. So do quantiles and
 * histograms, in order/, and the operators with two inputs, in pairs/.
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

/* The hardware prefetcher keeps up with several streams of short lines, if each stream is this
 * long. */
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

/* An inner tile that has a choice has about this many elements, if it is read in place. */
#define CPU_CHOSEN_ELEMENTS 8192

/* What a row operator keeps of a chunk until it writes the outputs. */
struct cpu_saved {
    void *maxima;
    void *terms; /* NULL if the outputs do not need them */
};

struct cpu_run {
    const struct cpu_variant *variant;
    char *const *memory;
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
    int64_t lead;        /* of a tile's streams; see struct cpu_tile */

    /* If set, position i stands for position members[i] of the memory. */
    const int32_t *members;
    bool single_rows; /* each band must be one row */
    bool in_segments; /* the tiles are those of several groups, one after another */

    /* How the slice is cut into tiles; see struct cpu_tile. */
    bool is_inner;
    bool transposed;        /* tiles are transposed, as memory has short lines */
    bool chooses;           /* the fold's kernel takes a struct cpu_choice */
    bool fills;             /* a row operator reads as -inf whatever the mask leaves out */
    bool in_place;          /* the fold's kernel reads the input where it lies */
    enum cpu_source source; /* the type that it then reads */
    int piece_dim;          /* a reduced dimension whose steps can fill the lanes, or 0 */
    int64_t leaf;           /* the most positions in a tile */
    int64_t most_lanes;
    int64_t strip; /* the most positions in a tile of a row operator, whose leaves are chunks */
    int64_t short_line; /* the bytes of a line, if these are best read in CPU_PARTS parts; or 0 */

    /* The band: `lanes` rows that are neighbours on the innermost kept dimension. */
    int64_t first_row, lanes;
    bool continues; /* the slice has another row at the same stride */
    char *band[GRED_SLOTS];
    int64_t band_step[GRED_SLOTS];                /* bytes to the next band */
    int64_t lane_stride[GRED_SLOTS], lane_weight; /* fold.c may make pieces of one row the lanes */
    const int64_t *parts;    /* if set, the lanes are those of CPU_PARTS bands at these offsets */
    bool fetches_by_band;    /* a tile prefetches its own place in the next band */
    int64_t tiles_read;      /* gives each tile its turn in a group that prefetches together */
    struct cpu_saved *saved; /* the band's chunks, while a row operator needs them again */
};

static inline const struct cpu_partitioner *cpu_partitioner_of(const struct gred_partitioner *base)
{
    return GRED_OWNER(base, const struct cpu_partitioner, base);
}

/* In cost.c. */
int64_t cpu_weight_of(const struct gred_pass *pass);

/* Element 0 of an operand, which must have memory. */
static inline char *cpu_operand(const struct cpu_run *run, int slot)
{
    return run->memory[run->pass->operands[slot].memory] + run->pass->operands[slot].offset;
}

/* Reads `count` entries of a list as GRED_I64 or GRED_F64. The client can no longer change those.
 */
static inline void cpu_read_list(const struct cpu_run *run, int slot, int64_t first, int64_t count,
                                 int number, void *to)
{
    int64_t stride = gred_list_in(run->work, slot)->stride;

    run->io->load(number, to, run->work->dtype[slot], cpu_operand(run, slot) + first * stride,
                  stride, count);
}

/* Whether a fold of the pass's elements has a mask, weights or labels to take into account. */
static inline bool cpu_pass_chooses(const struct gred_pass *pass)
{
    const int32_t *dtype = pass->work.dtype;

    return pass->kind == GRED_PASS_FOLD && !pass->row &&
           (dtype[GRED_WHERE] || dtype[GRED_Y] || dtype[GRED_LABELS]);
}

/* Whether the innermost reduced axis has a single stride in an operand, whatever it has in others.
 */
static inline bool cpu_is_unbroken(const struct gred_work *work, int slot)
{
    const struct gred_dim *dims = gred_reduced_dims(work);

    for (int d = 1; d < work->reduced_rank && !dims[d].span; d++)
        if (dims[d].stride[slot] != dims[d - 1].stride[slot] * dims[d - 1].extent)
            return false;
    return true;
}

/* Whether an operand has a single stride over `count` positions from `place` on. */
static inline bool cpu_is_regular(const struct cpu_run *run, int slot,
                                  const struct gred_place *place, int64_t count)
{
    return !run->members &&
           (count <= place->run || (count <= place->left && cpu_is_unbroken(run->work, slot)));
}

/* Whether kernels may read the last elements of a tile's lines as the vector that ends there. */
static inline bool cpu_can_look_back(const struct cpu_run *run, int64_t first, int64_t length)
{
    return (run->in_segments ? first : length) >= run->kernels->lanes;
}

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

static inline void *cpu_take_bytes(struct cpu_run *run, int64_t count)
{
    void *bytes = run->scratch;

    run->scratch += ((count + 63) & -64) + CPU_SLACK;
    return bytes;
}

static inline void *cpu_take_words(struct cpu_run *run, int64_t count)
{
    return cpu_take_bytes(run, count * run->pass->word);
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
    bool is_plain = pass->kind == GRED_PASS_FOLD && !pass->row && !cpu_pass_chooses(pass);

    return is_plain && bytes < CPU_LONG_LINE_BYTES ? bytes : 0;
}

/* Whether an input's elements are words already. */
static inline bool cpu_holds_words(const struct cpu_run *run, int slot)
{
    return run->work->dtype[slot] == run->reads && !run->params->replace_nan;
}

/* Moves `count` contiguous values in scratch from or to elements `stride` bytes apart. */
typedef void cpu_line_mover(const struct cpu_run *run, int slot, char *values, char *elements,
                            int64_t stride, int64_t count);

/* ---- cpu.c ---- */

/* Makes `pass` the one that a run is about. */
void cpu_set_pass(struct cpu_run *run, const struct gred_pass *pass);

/* Takes a step for each chunk of each band. The run must have its tiling. */
typedef void cpu_band_step(struct cpu_run *run, int64_t chunk);
void cpu_for_each_band(struct cpu_run *run, struct gred_slice slice, cpu_band_step *step);

/* Folds a chunk, and writes its states or results. */
cpu_band_step cpu_fold_band;

/* ---- check.c ---- */

gred_stage_planner cpu_plan_check;
void cpu_check_list(struct cpu_run *run, struct gred_slice slice);

/* ---- order/ ---- */

gred_stage_planner cpu_plan_quantiles, cpu_plan_histogram;
const char *cpu_order_strategy(const struct gred_pass *pass);
void cpu_run_quantiles(struct cpu_run *run, struct gred_slice slice);
void cpu_run_histogram(struct cpu_run *run, struct gred_slice slice);

/* ---- pairs/ ---- */

gred_stage_planner cpu_plan_search;
void cpu_run_pairs(struct cpu_run *run, struct gred_slice slice);
void cpu_run_search(struct cpu_run *run, struct gred_slice slice);
void cpu_run_contrast(struct cpu_run *run, struct gred_slice slice);

/* cpu_fold_range() for a range that is no longer than a leaf. */
void cpu_fold_contrast(struct cpu_run *run, int64_t first, int64_t length, struct cpu_panel out);

/* ---- tiling.c ---- */

/* Sets how a slice of `rows` rows is cut into tiles. */
void cpu_choose_tiling(struct cpu_run *run, int64_t rows);

/* How many of the `rows` that come next at one stride make a band. */
int64_t cpu_band_lanes(const struct cpu_run *run, int64_t rows);

/* ---- fold.c ---- */

/* Folds the band's positions [first, first + length) to states. `length` is a power of two. */
void cpu_fold_range(struct cpu_run *run, int64_t first, int64_t length, struct cpu_panel out);

/* The same for one tile, with a fold that has no row operator. `choice` may bring segments. */
void cpu_fold_chosen(struct cpu_run *run, int64_t first, int64_t count, struct cpu_choice choice,
                     struct cpu_panel out);

/* Folds a range of CPU_PARTS bands at `offsets` bytes from this one. Returns their states. */
struct cpu_panel cpu_fold_parts(struct cpu_run *run, const int64_t offsets[CPU_PARTS],
                                int64_t first, int64_t length);

/* ---- rows.c ---- */

/* Folds the terms of the band's chunk that begins at `first` to states. */
void cpu_fold_chunk(struct cpu_run *run, int64_t first, struct cpu_panel out);
void cpu_normalize(struct cpu_run *run);
void cpu_apply(struct cpu_run *run, int64_t first, int64_t length);

/* Whether reading it as -inf may give the wrong result for an element that the mask leaves out. */
bool cpu_has_false_outputs(const struct cpu_run *run, struct cpu_panel factors, int64_t rows);

/* ---- targets.c ---- */

/* Gives each row the element at its target if the chunk at `first` has it, and NaN otherwise. */
void cpu_gather_targets(struct cpu_run *run, int64_t first, struct cpu_panel out);

/* ---- select.c ---- */

void cpu_select(struct cpu_run *run, int64_t chunk);

/* ---- ranks.c ---- */

bool cpu_ranks_in_lanes(const struct gred_pass *pass);
void cpu_rank_in_lanes(struct cpu_run *run, struct gred_slice slice);

/* ---- extremes.c ---- */

bool cpu_finds_extremes(const struct gred_pass *pass);

/* The most rows in a band of such a pass. */
int64_t cpu_extremes_band(const struct gred_pass *pass);

/* Writes the results or states of a chunk of the band. If it returns false, a fold must do that. */
bool cpu_find_extremes(struct cpu_run *run, int64_t chunk);

/* ---- choice.c. A side is valid until the scratch stack is popped. ---- */

/* The mask or the weights of a tile at `first`. Its data is NULL if the pass has no such operand.
 */
struct cpu_side cpu_read_side(struct cpu_run *run, int slot, int64_t first,
                              const struct cpu_tile *tile);

cpu_line_mover cpu_read_mask_line;

/* Whether inner tiles whose rows lie `strides` apart need no copy of a side but a single line. */
bool cpu_sides_are_small(const struct cpu_run *run, const int64_t strides[GRED_SLOTS]);

/* Copies a tile to one in scratch, or to itself, with `value` wherever the mask is false. */
void cpu_fill(struct cpu_run *run, int64_t first, const struct cpu_tile *to,
              const struct cpu_tile *from, double value);

/* ---- members.c ---- */

/* cpu_move_tile() for a run that has members. */
void cpu_move_members(const struct cpu_run *run, int slot, int64_t first,
                      const struct cpu_tile *tile, int64_t item, cpu_line_mover *move);

/* ---- tiles.c. A tile is valid until the scratch stack is popped. ---- */

/* Points into the job's memory if the kernels can read it there, and into scratch otherwise. */
void cpu_read_tile(struct cpu_run *run, int slot, int64_t first, int64_t count,
                   struct cpu_tile *tile);
void cpu_write_tile(struct cpu_run *run, int64_t first, const struct cpu_tile *tile);

/* Moves each line of a tile in scratch, whose values have `item` bytes each. */
void cpu_move_tile(const struct cpu_run *run, int slot, int64_t first, const struct cpu_tile *tile,
                   int64_t item, cpu_line_mover *move);

/* Writes `count` results to elements that lie `stride` bytes apart. */
void cpu_write_line(const struct cpu_run *run, int slot, char *words, char *elements,
                    int64_t stride, int64_t count);

/* The same without alpha and beta, for words that are GRED_F32, GRED_F64 or GRED_I64. */
void cpu_store_line(const struct cpu_run *run, int slot, int number, const char *words,
                    char *elements, int64_t stride, int64_t count);

/* ---- states.c ---- */

void cpu_read_states(struct cpu_run *run, int slot, int64_t offset, struct cpu_panel to);
void cpu_store_states(struct cpu_run *run, int slot, int64_t offset, struct cpu_panel states);

/* Writes states as they are or, if the pass has real outputs, their results. */
void cpu_write_states(struct cpu_run *run, int64_t offset, struct cpu_panel states);

#endif
