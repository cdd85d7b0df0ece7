/*
 * The SIMD kernels of one instruction set. They allocate nothing and check nothing.
 *
 * A kernel works on many rows at once, one to a lane. It computes with words, which are 32-bit or
 * 64-bit numbers, and knows nothing of shapes. The drivers in kernels/cpu cut passes into tiles for
 * it.
 */
#ifndef GRED_CPU_KERNELS_H
#define GRED_CPU_KERNELS_H

#include <stdbool.h>
#include <stddef.h>

#include "lib/work.h"

/* Scratch arrays have this much room past their end, so kernels may write whole vectors. */
#define CPU_SLACK 64

/* The most lanes that a vector of any variant has. */
#define CPU_MOST_LANES 16

/* The most positions in a tile, and in an inner tile of a single row. */
#define CPU_TILE_POSITIONS (1 << 20)
#define CPU_SINGLE_ROW_POSITIONS GRED_ROW_CHUNK

/* The most positions in a tile of a summary, and the fewest for which it reads narrow floats in
 * place. */
#define CPU_SUMMARY_POSITIONS CPU_SINGLE_ROW_POSITIONS
#define CPU_LEAST_MIN_MAX 64

/* What a tile holds: the kernel's own words, or narrower floats that it widens as it reads. */
enum cpu_source { CPU_WORDS, CPU_F16, CPU_BF16, CPU_F32, CPU_SOURCES };

/*
 * Memory that will be needed after a tile, as lines. All members are in bytes, and an `item` of 0
 * means that there is nothing to prefetch. With each element that a row kernel reads, it prefetches
 * the same element of these lines. A fold kernel takes this as CPU_PREFETCH_LINES lines, and
 * advances along all of them at once.
 */
struct cpu_prefetch {
    uintptr_t first;
    int64_t pitch, item;
};

#define CPU_PREFETCH_LINES 4

/* The hardware prefetches several lines of this length best when it is left alone. */
#define CPU_LONG_LINE_BYTES 4096

/* Memory delivers this many distant streams more quickly than one. */
#define CPU_PARTS 4

/*
 * `count` positions of `lanes` rows, as lines of contiguous elements. In an inner tile each line is
 * a row. In an outer tile each line is one position of all the rows. Nothing outside the lines is
 * read. Lines of anything but words are at least a vector long.
 */
struct cpu_tile {
    void *data;
    int64_t pitch; /* elements from line to line */
    int64_t lanes, count;
    bool is_inner;
    bool uncached; /* it lies in main memory, and nothing has fetched it */
    int64_t lead;  /* then its kernel prefetches each line this many bytes ahead, unless it is 0 */
    enum cpu_source source;
    int64_t index, weight; /* the logical index of position 0, and its step */
    int64_t lane_weight;   /* its step from line to line, where they are pieces of one row */
    struct cpu_prefetch ahead;
    const int32_t *places; /* if set, line i lies places[i] pitches from `data`; see cpu_choice */
};

/*
 * A mask's bytes or the words of weights, in lines like those of a tile. A line that does not
 * repeat is at least a vector long, or else has that much readable memory on both sides.
 */
struct cpu_side {
    const char *data; /* NULL if there is none */
    int64_t pitch;    /* in bytes */
    bool repeats;     /* a line has one value for all its elements */
};

/* How far kernels may read past the end of `members`, `places` and `starts`. */
#define CPU_MEMBER_SLACK 16

/*
 * Which elements of a tile are data, and whose. Only an outer tile that comes with this may have
 * `places`.
 */
struct cpu_choice {
    struct cpu_side mask, weights;
    const int32_t *members; /* if set, position i has the logical index tile.index + members[i] */

    /*
     * If set, the tile is a single inner line, of which each segment is a row. Row i is from
     * starts[i] up to starts[i + 1]. A vector's worth of elements before the line can be read,
     * unless it holds words.
     */
    const int32_t *starts;
    int64_t segments;
};

static inline int64_t cpu_rows_of(const struct cpu_tile *tile, const struct cpu_choice *choice)
{
    return choice && choice->starts ? choice->segments : tile->lanes;
}

/* A state for each lane, as a structure of arrays. */
struct cpu_panel {
    char *data;
    int64_t pitch; /* bytes from field to field */
};

/* The states of one rank, in a panel that has two fields for each. */
static inline struct cpu_panel cpu_rank_of(struct cpu_panel ranks, int64_t rank)
{
    return (struct cpu_panel){ranks.data + 2 * rank * ranks.pitch, ranks.pitch};
}

/* One chunk of a row operator. The tiles are alike but for data and pitch. */
struct cpu_chunk {
    struct cpu_tile x, y, terms;
    void *maxima;  /* a word for each lane */
    int64_t first; /* its first position, for the driver */

    /* If set, the tiles are inner and have a pitch of 0. Row i is from starts[i] up to the next. */
    const int32_t *starts;
};

/* For topk. A word passes if it is chosen, and no worse than its threshold. */
struct cpu_sieve {
    const void *thresholds;
    int threshold_step; /* with 0 all words have the same threshold, and with 1 each has its own */
    bool integers, smallest;
    const char *chosen; /* the rest of a line of a cpu_side, or NULL */
    struct cpu_prefetch ahead;
};

/*
 * Chains of a contrast, side by side: lane i of line s is step s of chain i. Lines lie `lanes`
 * words apart, which is a whole number of vectors.
 */
struct cpu_chains {
    const double *x, *y;
    int64_t lanes, steps;

    /* Without `indices` all the pairs are data, and their indices are regular. */
    const int64_t *indices; /* negative for a pair that is not data */
    int64_t index, lane_weight, step_weight;
    const double *differences; /* only with `indices`; NULL if x - y will do */
    struct cpu_prefetch ahead[2];
};

struct cpu_fold_kernels {
    /*
     * Folds each row of a tile in the fixed order. It is NULL for a source that it cannot read.
     * `scratch` must have room for a panel for each level of the tile's tree.
     */
    void (*fold[CPU_SOURCES])(const struct gred_params *, const struct cpu_tile *,
                              struct cpu_panel out, char *scratch);
    /*
     * The same for CPU_PARTS outer tiles at `offsets` bytes from this one, whose lines fill a
     * vector. Their states follow each other. It is NULL if the fold gains nothing from it.
     */
    void (*fold_parts[CPU_SOURCES])(const struct gred_params *, const struct cpu_tile *,
                                    const int64_t *offsets, struct cpu_panel out, void *scratch);
    /* The same as `fold` with a choice, for words and for each source that has a bit here. */
    void (*fold_chosen)(const struct gred_params *, const struct cpu_tile *,
                        const struct cpu_choice *, struct cpu_panel out, char *scratch);
    unsigned chosen_sources;
    /* With GRED_SUMS_SECOND_TERM: writes those of a chunk to `out`, laid out like its terms. */
    void (*second_terms)(const struct gred_params *, const struct cpu_chunk *, void *out);
    /* With GRED_TRACKS_INDEX: adds an outer tile to the k best of the `earlier` positions. */
    void (*rank)(const struct gred_params *, const struct cpu_tile *, int64_t earlier, int k,
                 struct cpu_panel ranks);
    /* With GRED_CONTRASTS. The second merges each even state with the next, and closes the gaps. */
    void (*follow_chains)(const struct gred_params *, const struct cpu_chains *,
                          struct cpu_panel out);
    void (*merge_neighbours)(const struct gred_params *, struct cpu_panel states, int64_t lanes);
    void (*clear)(struct cpu_panel to_identity, int64_t lanes);
    void (*merge)(const struct gred_params *, struct cpu_panel into, struct cpu_panel later,
                  int64_t lanes);
    /* Makes every NaN the same one, so that states too have the same bits everywhere. */
    void (*canonicalize_nans)(struct cpu_panel, int64_t lanes);
    /* Writes the values as field 0 of `out` and the indices as field 1, or else a record. */
    void (*finish)(const struct gred_params *, struct cpu_panel states, struct cpu_panel out,
                   int64_t lanes);
};

struct cpu_row_kernels {
    void (*terms)(const struct gred_params *, const struct cpu_chunk *);
    /*
     * A fast path for one contiguous row, or NULL. It writes the fold of the terms and, with
     * GRED_EXP_TERMS, also the maximum and the terms.
     */
    void (*fold_single_row)(const struct gred_params *, const struct cpu_chunk *,
                            struct cpu_panel sum);
    void (*chunk_state)(const void *maxima, struct cpu_panel terms_to_states, int64_t lanes);
    void (*factors)(const struct gred_params *, struct cpu_panel rows, const void *maxima,
                    struct cpu_panel out, int64_t lanes);
    /* `out` is laid out like the terms. */
    void (*output)(const struct gred_params *, const struct cpu_chunk *, struct cpu_panel factors,
                   void *out);
    /* The same into the job's own output, whose lines of words lie `pitch` words apart. */
    void (*final_output)(const struct gred_params *, const struct cpu_chunk *,
                         struct cpu_panel factors, void *out, int64_t pitch);
    /* Writes the result of each row's unchosen elements, or without `rows` of those in no group. */
    void (*left_out)(const struct gred_params *, const struct cpu_panel *rows, void *out,
                     int64_t lanes);
};

struct cpu_word_kernels {
    int lanes;
    const struct cpu_fold_kernels *folds[GRED_FOLD_COUNT];
    const struct cpu_row_kernels *rows[GRED_ROW_COUNT];
    void (*replace_nan)(void *words, int64_t count, double value);
    /* See filling.h. */
    void (*fill)(const struct cpu_tile *to, const struct cpu_tile *from,
                 const struct cpu_side *mask, const void *values, bool by_lane);
    bool (*are_finite)(const void *words, int64_t count);
    /* See transpose.h. */
    void (*transpose_to_long)(void *to, int64_t pitch, const void *from, int64_t lines,
                              int64_t length);
    void (*transpose_to_short)(void *to, const void *from, int64_t pitch, int64_t lines,
                               int64_t length);
    /* Returns where the first of `count` words is that passes, or `count`. */
    int64_t (*find_passing)(const void *words, int64_t count, const struct cpu_sieve *);
    const struct cpu_pair_kernels *pairs; /* see pairs/kernels.h */
};

/* `number` is GRED_F32, GRED_F64 or GRED_I64: the type of the contiguous words on our side. */
struct cpu_io_kernels {
    void (*load)(int number, void *to, int dtype, const void *from, int64_t stride, int64_t count);
    void (*store)(int number, const void *from, int dtype, void *to, int64_t stride, int64_t count,
                  bool truncate);
    /* See exact_difference(). */
    void (*subtract)(double *to, int x_type, const int64_t *x, int y_type, const int64_t *y,
                     int64_t count);
    void (*scale)(const struct gred_params *, double *values, const double *old, int64_t count);
    /* A contiguous store that bypasses the caches, and the fence that must follow the last one. */
    void (*stream)(int number, const void *from, int dtype, void *to, int64_t size, int64_t count,
                   bool truncate);
    void (*fence)(void);
};

struct cpu_variant {
    const char *name;
    const struct cpu_word_kernels *narrow, *wide;
    const struct cpu_io_kernels *io;
    const struct cpu_extreme_kernels *extremes[4]; /* of 1 to 8 bytes; see extremes/kernels.h */
};

/* The variants that this processor can run, best first; NULL past the last. */
const struct cpu_variant *cpu_variant_at(int number);

/* Whether stores that bypass the caches are the quicker ones for a large output. */
bool cpu_gains_by_streaming(void);

/* NULL if this processor cannot run it. */
const struct cpu_variant *cpu_variant_named(const char *name);

/* Each SIMD source is compiled once per variant, and names its table by it: cpu_io_avx2. */
#define CPU_PASTE(table, variant) table##_##variant
#define CPU_TABLE(table, variant) CPU_PASTE(table, variant)

/* Those of a fold or a row operator also have its name and width: cpu_fold_sum_32_avx2. */
#define CPU_WIDTH_TABLE(table) CPU_TABLE(CPU_TABLE(table, WORD_BITS), VARIANT)
#define CPU_FOLD_TABLE(name) CPU_WIDTH_TABLE(CPU_TABLE(cpu_fold, name))
#define CPU_ROW_TABLE(name) CPU_WIDTH_TABLE(CPU_TABLE(cpu_row, name))

#ifdef VARIANT
extern const struct cpu_io_kernels CPU_TABLE(cpu_io, VARIANT);
#endif

#endif
