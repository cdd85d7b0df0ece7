/* Goes through a result in row-major order, with only a part of it in memory at a time. */
#ifndef CLI_WALK_H
#define CLI_WALK_H

#include "client/cli/output/result.h"
#include "client/cli/util/number_text.h"

#define ELEMENTS_PER_RELEASE (1 << 18)

struct walk {
    const struct result *result;
    const gred_tensor *tensor; /* the values, or else the indices, or else the edges */
    int64_t number, count, index[GRED_MAX_RANK];
};

struct walk walk_of(const struct result *result);

/* It also ends at an error of the stream. */
bool walk_goes_on(const struct walk *walk, FILE *stream);

/* The present element of a tensor of comparisons; NULL for any other type. */
const gred_comparison *walk_comparison(const gred_tensor *tensor, const struct walk *walk);

/* The present element of any tensor that has the walk's shape. */
struct number_text walk_text(const gred_tensor *tensor, const struct walk *walk,
                             enum notation notation);

/* Steps to the next element, and returns how many axes came to their end. */
int walk_advance(struct walk *walk);

#endif
