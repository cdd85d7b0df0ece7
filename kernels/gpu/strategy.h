/*
 * The host's side of the GPU kernel: which specialisation runs a pass, and in what pieces.
 * Pure, like the planner. No choice made here changes the bits of a result.
 */
#ifndef GRED_GPU_STRATEGY_H
#define GRED_GPU_STRATEGY_H

#include "kernels/gpu/launch.h"
#include "kernels/gpu/tuning.h"
#include "lib/plan.h"

enum gpu_strategy {
    GPU_THREAD_ROWS,    /* a row is one thread's packet */
    GPU_LANE_ROWS,      /* 2 to 16 lanes per row, many rows per block */
    GPU_WARP_ROWS,      /* 32 lanes per row, and no barrier */
    GPU_BLOCK_ROWS,     /* several warps per row; longer rows go in chunks, with later passes */
    GPU_PACKED_ROWS,    /* short unaligned rows, which a block moves through shared memory */
    GPU_LONG_ROWS,      /* a block per softmax row, which reads again what it cannot hold */
    GPU_WIDE_COLUMNS,   /* lanes across neighbouring rows, with vector loads */
    GPU_NARROW_COLUMNS, /* a warp reads contiguous memory, and shuffles sort it into rows */
    GPU_TOP_K,          /* topk: 4, 32 or 256 threads sort the best of a row in shared memory */
    GPU_PAIR_ROWS,      /* pairs: a few lanes share the chains of each block of a row */
    GPU_PAIR_COLUMNS,   /* pairs: lanes across neighbouring rows, and a thread for each chain */
    GPU_GENERIC,        /* one kernel for all small jobs, so that they can share a launch */
    GPU_STRATEGY_COUNT
};

extern const char *const gpu_strategy_names[GPU_STRATEGY_COUNT];

/*
 * All that a kernel is specialised on. It has no exact shape, or the kernel cache would rarely hit.
 */
struct gpu_spec {
    int32_t kind, phase, fold, row, word;
    int32_t dtype[GRED_SLOTS];
    int32_t scaled, tempered, replaces_nan, smallest;
    int32_t addressing, kept, access;
    int32_t side_addressing, side_span, where_repeats, weights_repeat; /* see kernel/sides.hpp */
    int32_t alone; /* each launch is of one slice, whose entry is in the argument */
    /* The geometry; see kernel/tile.hpp. */
    int32_t block, columns, width, threads_per_row, run, steps, packet, rounds, tiles;
};

/* The widest access to memory. */
#define GPU_PACKET_BYTES 16

/* Operands that are `staged` get other strides, and come in pieces too small for a long row. */
enum gpu_strategy gpu_choose_strategy(const struct gred_pass *pass, bool staged);

/* For a pass that has its strategy. */
struct gpu_spec gpu_spec_of(const struct gred_pass *pass);

static inline int gpu_block_rows(const struct gpu_spec *spec)
{
    return spec->block / spec->threads_per_row * spec->width * spec->rounds;
}

static inline int64_t gpu_tile_positions(const struct gpu_spec *spec)
{
    return (int64_t)spec->threads_per_row * spec->steps * spec->run;
}

/* All the dimensions of a pass. */
static inline int gpu_rank_of(const struct gred_pass *pass)
{
    return pass->kind == GRED_PASS_SEARCH
               ? GRED_DEPTH_DIM + 1
               : pass->work.kept_rank + pass->work.reduced_rank + pass->work.k_axis_rank;
}

/* ---- sides.c ---- */

/* Whether the pass has a mask or weights in this slot. */
bool gpu_is_side(const struct gred_pass *pass, int slot);

/* Whether the positions of a row lie at one stride in every other operand. */
bool gpu_has_one_stride(const struct gred_pass *pass);

/* For a spec that has its geometry. */
void gpu_shape_sides(struct gpu_spec *spec, const struct gred_pass *pass);

/* ---- pairs.c ---- */

/* Gets a spec with the pass's types and options, and a geometry of ones. */
void gpu_shape_pairs(struct gpu_spec *spec, const struct gred_pass *pass);

/* ---- partition.c ---- */

struct gpu_partitioner {
    struct gred_partitioner base;
    int64_t slice_elements;
    int64_t piece_bytes; /* the most for a slice's staged operands; 0 if none are staged */
    bool generic;
    unsigned on_host; /* a bit for each slot whose tensor is in host memory */
};

static inline bool gpu_is_on_host(const struct gpu_partitioner *partitioner,
                                  const struct gred_pass *pass, int slot)
{
    int memory = pass->operands[slot].memory;

    return memory == GRED_VERDICTS || partitioner->on_host >> memory & 1;
}

/* Chooses the slices of a pass that has its chunk and its weight. */
void gpu_cut_into_slices(const struct gpu_partitioner *partitioner, struct gred_pass *pass,
                         const struct gpu_spec *spec);

/* More might take a launch past HIP's limit of 2^32 threads. */
#define GPU_MOST_SLICE_ELEMENTS (1 << 29)

/* Packed operands begin on multiples of this. */
#define GPU_PIECE_ALIGNMENT 256

/* With `piece_bytes`, it takes every tensor to be on the host. */
struct gpu_partitioner gpu_partitioner(const struct gred_problem *problem, int64_t slice_elements,
                                       int64_t piece_bytes);

/* ---- launch.c ---- */

/* Fills in all but first_block and the addresses, and returns the number of blocks. */
uint32_t gpu_entry_make(struct gpu_entry *entry, const struct gred_pass *pass,
                        const struct gpu_spec *spec, struct gred_slice slice);

/* Compiler options, separated by spaces. */
struct gpu_defines {
    char text[1280];
};
struct gpu_defines gpu_defines_of(const struct gpu_spec *spec);

/* kernel.hpp with all that it includes. */
extern const char gpu_kernel_source[];

#endif
