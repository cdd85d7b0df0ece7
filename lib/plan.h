/*
 * The planner: from a problem to passes, and from a pass to slices. It is pure and knows no device.
 * A device only chooses how a pass is partitioned, which never changes a result's bits.
 *
 * Passes run one after another. The slices of one pass are independent.
 */
#ifndef GRED_PLAN_H
#define GRED_PLAN_H

#include <stdio.h>

#include "lib/problem.h"

enum gred_pass_kind {
    GRED_PASS_FOLD,      /* each chunk of elements to a state, or each row to its result */
    GRED_PASS_PAIRS,     /* the same from the pairs of two inputs */
    GRED_PASS_MERGE,     /* the same from states */
    GRED_PASS_NORMALIZE, /* a row operator's fold and outputs, on rows that are taken whole */
    GRED_PASS_APPLY,     /* a row operator's outputs alone, given each row's state */
    GRED_PASS_SELECT,    /* each chunk to its k best candidates, or each row to topk's results */
    GRED_PASS_ZERO,      /* the padding of a blocked output */
    GRED_PASS_CHECK,     /* the entries of a list; see list_rules.h */

    /* A device plans these itself, and tells its passes of one kind apart by their phase. */
    GRED_PASS_COPY,   /* an operand to or from the workspace */
    GRED_PASS_SORT,   /* labels to the members of each group */
    GRED_PASS_GROUPS, /* a fold or a row operator, in groups */
    GRED_PASS_ORDER,  /* quantiles */
    GRED_PASS_TALLY,  /* histograms */
    GRED_PASS_SEARCH, /* the best rows of a table for each query */
    GRED_PASS_KINDS
};

/*
 * What an operand of a pass lies in: one of the job's tensors, by its slot; the workspace; or the
 * host's copy of the verdicts, on a device whose workspace the host cannot read.
 */
enum { GRED_WORKSPACE = GRED_SLOTS, GRED_VERDICTS, GRED_MEMORIES };

struct gred_pass {
    enum gred_pass_kind kind;
    enum gred_fold fold;
    enum gred_row_operator row;
    int word;
    struct {
        int memory;
        int64_t offset; /* from element 0 of that memory */
    } operands[GRED_SLOTS];
    struct gred_work work;
    int verdicts; /* how many of these, from earlier CHECK passes, the workspace begins with */
    bool pairs;
    bool is_outer; /* an outer reduction: rows lie closer together than a row's positions */
    bool ends_in_states, ends_in_indices; /* what the job's outputs have, after any later passes */
    bool keeps_chunks; /* a row operator's fold must leave a state for each GRED_ROW_CHUNK */

    /* The device's choices, besides work.chunk. */
    bool is_long; /* a slice cannot be cut short, or its work depends on the data */

    /*
     * Its chunks may run in any order, and each together with the same chunk of other jobs, so that
     * their common input is read once. See gred_passes_read_alike().
     */
    bool is_shareable;

    int strategy;
    int64_t slice_rows, slice_chunks;
    int64_t weight; /* an element's work, where 1 is that of a job at the speed of memory */

    /* The positions beyond its own that a long slice may have to take, depending on the groups. */
    int64_t overrun;

    int64_t rider_weight; /* what is left of the weight if another job does the reading */
};

struct gred_slice {
    int64_t first_row, rows;
    int64_t first_chunk, chunks;
};

struct gred_planner;

/* Appends the passes for a box, which it may change. planner.h has the means. */
typedef gred_status gred_stage_planner(struct gred_planner *planner, struct gred_pass *box);

/*
 * Sets work.chunk and the device's other choices, given the rest of a pass. A chunk is a power of
 * two, at least 2, for a row operator a multiple of GRED_ROW_CHUNK, and for pairs of
 * GRED_PAIR_BLOCK. A device declines a NORMALIZE pass by choosing a chunk shorter than the row. A
 * SELECT pass has chunks of 4k or more, or whole rows.
 */
struct gred_partitioner {
    void (*partition)(const struct gred_partitioner *partitioner, struct gred_pass *pass);
    const char *(*strategy_name)(const struct gred_pass *pass);

    /*
     * The best way to do these differs too much between devices for one set of passes. The first
     * gets a CHECK pass, and the second any box with groups, except those of quantiles.
     */
    gred_stage_planner *plan_check, *plan_groups, *plan_quantiles, *plan_histogram, *plan_search;

    /* Gets the plan last, and may add to it. It may be NULL. */
    gred_status (*finish)(struct gred_planner *planner);
};

struct gred_plan {
    struct gred_pass *passes;
    int count;
    int64_t workspace_bytes;

    /* The workspace begins with an int64_t verdict for each CHECK pass. */
    int verdicts;

    /*
     * The workspace must start as zeros. That is so with any verdicts: a list that changes during
     * the job can make a pass read what no earlier one has written, which must not be another job's
     * data.
     */
    bool needs_zeros;

    /* The workspace must be the device's own memory, even for a job on host data. */
    bool needs_device_memory;
};

/* On failure there is nothing to free. */
gred_status gred_plan_make(struct gred_plan *plan, const struct gred_problem *problem,
                           const struct gred_partitioner *partitioner, struct gred_error *error);
void gred_plan_free(struct gred_plan *plan);

/* Fails if one of the `verdicts` of a plan that has run says that a list has a bad entry. */
gred_status gred_plan_judge(const struct gred_plan *plan, const int64_t *verdicts,
                            struct gred_error *error);

/* Writes a line for each pass. */
void gred_plan_print(const struct gred_plan *plan, const struct gred_partitioner *partitioner,
                     FILE *stream);

const char *gred_pass_verb(enum gred_pass_kind kind);
int64_t gred_pass_chunks(const struct gred_pass *pass);
int64_t gred_pass_slices(const struct gred_pass *pass);
struct gred_slice gred_pass_slice(const struct gred_pass *pass, int64_t number);

/* The work of a whole slice, in elements of the weight 1. */
int64_t gred_pass_slice_work(const struct gred_pass *pass);

/* The same with the whole overrun. */
int64_t gred_pass_most_slice_work(const struct gred_pass *pass);

/* Whether two passes can share their chunks, provided that their inputs have the same address. */
bool gred_passes_read_alike(const struct gred_pass *a, const struct gred_pass *b);

/* Whether a pass sums pairs of 8-bit integers. That is exact, so it may take any order. */
bool gred_pass_is_exact(const struct gred_pass *pass);

static inline bool gred_pass_is_grouped(const struct gred_pass *pass)
{
    return pass->work.dtype[GRED_OFFSETS] || pass->work.dtype[GRED_LABELS];
}

/* Whether each element has an output of its own, rather than each chunk. */
static inline bool gred_pass_maps_elements(const struct gred_pass *pass)
{
    return pass->kind == GRED_PASS_NORMALIZE || pass->kind == GRED_PASS_APPLY ||
           pass->kind == GRED_PASS_COPY;
}

/*
 * Within a row, an operand has one value in all, or one for each chunk, for each position, or for
 * each of its k results. A list belongs to no row.
 */
enum gred_reach { GRED_BY_ROW, GRED_BY_CHUNK, GRED_BY_POSITION, GRED_BY_RANK, GRED_BY_LIST };

enum gred_reach gred_pass_reach(const struct gred_pass *pass, int slot);

/* The bytes of all operands that belong to `chunks` chunks of a row, with `positions` in all. */
int64_t gred_pass_bytes(const struct gred_pass *pass, int64_t chunks, int64_t positions);

static inline const struct gred_dim *gred_reduced_dims(const struct gred_work *work)
{
    return work->dims + work->kept_rank;
}

#endif
