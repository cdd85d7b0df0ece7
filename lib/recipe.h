/* The choice of kernel arithmetic for a job. */
#ifndef GRED_RECIPE_H
#define GRED_RECIPE_H

#include "lib/operators.h"

/* Which kernel arithmetic a job uses. It is the same on every device. */
struct gred_recipe {
    enum gred_fold fold;
    enum gred_row_operator row;
    int word; /* bytes in a word of the state: 4 or 8 */
    struct gred_params params;
};

/*
 * For a job with valid options that folds `count` elements of type `input` into each result.
 * No index exceeds `last_index`. `partial` says that its states go to, or come from, a client.
 */
struct gred_recipe gred_recipe_for(const gred_job *job, gred_dtype input, int64_t count,
                                   int64_t last_index, bool partial);

#endif
