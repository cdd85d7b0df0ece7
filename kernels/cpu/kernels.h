/*
 * The SIMD kernels of one instruction set. They allocate nothing and check nothing.
 *
 * A kernel works on many rows at once, one to a lane. It knows only its own number type, and
 * nothing of shapes: the code in fold.c and rows.c cuts passes into tiles for it.
 */
#ifndef GRED_CPU_KERNELS_H
#define GRED_CPU_KERNELS_H

#include <stdbool.h>
#include <stddef.h>

#include "lib/work.h"

/* Scratch arrays have this much room past their end, so kernels may write whole vectors. */
#define CPU_SLACK 64

/* The most positions in a tile. */
#define CPU_TILE_POSITIONS GRED_ROW_CHUNK

/*
 * `count` positions of `lanes` rows, as lines of contiguous words. If `along` is set each line is
 * a row; otherwise each line is one position of all the rows. Nothing outside the lines is read.
 */
struct cpu_tile {
    void *data;
    int64_t pitch; /* words from line to line */
    int64_t lanes, count;
    bool along;
    int64_t index, weight; /* the logical index of position 0, and its step */
    int64_t lane_weight;   /* its step from line to line, where they are pieces of one row */

    /* The tile that will be wanted next, in its own type. With each word that a kernel reads, it
     * prefetches that word's counterpart there. In bytes; with steps of 0, nothing is fetched. */
    struct cpu_ahead {
        uintptr_t first;
        int64_t pitch, item;
    } ahead;
};

/* A state for each lane, field by field. */
struct cpu_panel {
    char *data;
    int64_t pitch; /* bytes from field to field */
};

struct cpu_fold_kernels {
    /* Folds each row of a tile in the fixed order; to the identity if the tile is empty. */
    void (*fold)(const struct gred_params *, const struct cpu_tile *, struct cpu_panel out);
    void (*merge)(const struct gred_params *, struct cpu_panel into, struct cpu_panel later,
                  int64_t lanes);
    /* Makes every NaN the same one, so that states too have the same bits everywhere. */
    void (*tidy)(struct cpu_panel, int64_t lanes);
    /* Writes the values as field 0 of `out` and the indices as field 1. */
    void (*finish)(const struct gred_params *, struct cpu_panel states, struct cpu_panel out,
                   int64_t lanes);
};

/* One chunk of a row operator. The tiles are alike but for data and pitch. */
struct cpu_chunk {
    struct cpu_tile x, dy, terms;
    void *peaks; /* a word for each lane */
};

struct cpu_row_kernels {
    void (*terms)(const struct gred_params *, const struct cpu_chunk *);
    void (*seal)(const void *peaks, struct cpu_panel terms_to_states, int64_t lanes);
    void (*factors)(const struct gred_params *, struct cpu_panel rows, const void *peaks,
                    struct cpu_panel out, int64_t lanes);
    /* `out` is laid out like the terms. */
    void (*output)(const struct gred_params *, const struct cpu_chunk *, struct cpu_panel factors,
                   void *out);
};

struct cpu_word_kernels {
    int lanes;
    struct cpu_fold_kernels folds[GRED_FOLD_COUNT];
    struct cpu_row_kernels rows[GRED_ROW_COUNT];
    void (*replace_nan)(void *words, int64_t count, double value);
};

/* `number` is GRED_F32, GRED_F64 or GRED_I64: the type of the contiguous words on our side. */
struct cpu_edge_kernels {
    void (*load)(int number, void *to, int dtype, const void *from, int64_t stride, int64_t count);
    void (*store)(int number, const void *from, int dtype, void *to, int64_t stride, int64_t count,
                  bool truncate);
    void (*scale)(const struct gred_params *, double *values, const double *old, int64_t count);
    /* A memcpy that bypasses the caches, and the fence that must follow the last one. */
    void (*stream)(void *to, const void *from, int64_t bytes);
    void (*fence)(void);
};

struct cpu_variant {
    const char *name;
    const struct cpu_word_kernels *narrow, *wide;
    const struct cpu_edge_kernels *edges;
};

/* The variants that this processor can run, best first; NULL past the last. */
const struct cpu_variant *cpu_variant_at(int number);

/* NULL if this processor cannot run it. */
const struct cpu_variant *cpu_variant_named(const char *name);

/* Each SIMD source is compiled once per variant, and names its table by it: cpu_edges_avx2. */
#define CPU_PASTE(table, variant) table##_##variant
#define CPU_TABLE(table, variant) CPU_PASTE(table, variant)

#endif
