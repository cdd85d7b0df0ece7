/* The choice of kernel arithmetic for a job, and what the host knows of each choice. */
#ifndef GRED_RECIPE_H
#define GRED_RECIPE_H

#include "lib/operators.h"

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
