/* The table of operators, and the choice of kernel arithmetic (the recipe) for a job. */
#ifndef GRED_OPERATORS_H
#define GRED_OPERATORS_H

#include <stdbool.h>

#include "gpureduce/types.h"
#include "lib/work.h"

/* Options that only some operators take. */
enum gred_takes {
    GRED_TAKES_TIES = 1,        /* it gives indices: tie, index-offset, whole-shape */
    GRED_TAKES_NORM = 2,        /* p, eps, eps-mode, no-root */
    GRED_TAKES_CORRECTION = 4,  /* correction */
    GRED_TAKES_TEMPERATURE = 8, /* temperature, masked */
    GRED_TAKES_K = 16,          /* k, scores */
    GRED_TAKES_TARGETS = 32,    /* an input with an index for each row */
};

/* The rule for the default output type. */
enum gred_yields {
    GRED_YIELDS_INPUT,
    GRED_YIELDS_TOTAL, /* i64 for integers */
    GRED_YIELDS_REAL,  /* f64 for integers */
    GRED_YIELDS_INDEX,
    GRED_YIELDS_COUNT,
    GRED_YIELDS_BOOL,
    GRED_YIELDS_SUMMARY,
};

struct gred_operator {
    const char *name;
    enum gred_fold fold;
    enum gred_fold integer_fold; /* for integer input */
    enum gred_step step;
    enum gred_yields yields;
    double omitted; /* the identity that stands in for an omitted NaN; NaN if the fold omits it */
    unsigned takes;
    enum gred_row_operator row;
    bool normalizes; /* the output has the shape of the input */
    bool whole_rows; /* it has no partial states, and by default takes the last axis */
};

struct gred_fold_info {
    const char *name;
    int fields;
    unsigned traits;
    bool wide_only;
};

struct gred_row_info {
    const char *name;
    enum gred_fold term_fold, chunk_fold;
    int inputs;
    bool needs_max;
    bool output_from_terms; /* rather than from the inputs */
};

extern const struct gred_fold_info gred_folds[GRED_FOLD_COUNT];
extern const struct gred_row_info gred_row_operators[GRED_ROW_COUNT];

/* Which kernel arithmetic a job uses. It is the same on every device. */
struct gred_recipe {
    enum gred_fold fold;
    enum gred_row_operator row;
    int word; /* bytes in a word of the state: 4 or 8 */
    struct gred_params params;
};

/* NULL for an unknown number. */
const struct gred_operator *gred_operator(gred_op op);

/* The operator of a job with valid options. topk is another one for each kind of scores. */
const struct gred_operator *gred_operator_of(const gred_job *job);

gred_dtype gred_default_out_dtype(const struct gred_operator *op, gred_dtype input);

/* The type of a known operator's partial results; 0 if it has none. */
gred_dtype gred_state_dtype(gred_op op);

static inline bool gred_is_summary(enum gred_fold fold)
{
    return fold == GRED_FOLD_summary || fold == GRED_FOLD_wide_summary;
}

/*
 * For a job with valid options that folds `count` elements of type `input` into each result.
 * No index exceeds `last_index`. `partial` says that its states go to, or come from, a client.
 */
struct gred_recipe gred_recipe_for(const gred_job *job, gred_dtype input, int64_t count,
                                   int64_t last_index, bool partial);

#endif
