/*
 * Cuts the inputs of a job over all axes into pieces that can be read from their files in long
 * runs. Row-major inputs are cut as flat lists, which keeps the bits of the whole. A pair in other
 * orders is cut into boxes, which changes the order of the additions.
 */
#ifndef CLI_TILES_H
#define CLI_TILES_H

#include <gpureduce.h>

#include "client/cli/util/region.h"

/* A power of two, for the bits of one piece, and small enough to stay in the cache. */
#define TILE_BYTES (INT64_C(1) << 20)
#define MOST_TILED_INPUTS 2

struct tiles {
    gred_tensor inputs[MOST_TILED_INPUTS]; /* x, and y if there is one, in the same shape */
    int input_count;
    int64_t steps[GRED_MAX_RANK]; /* the shape of a tile that is not at an edge */
    int64_t count;
};

struct tile {
    int64_t starts[GRED_MAX_RANK], shape[GRED_MAX_RANK];
    int64_t first; /* the row-major index of its first element in the whole */
};

/* False if the inputs cannot be cut so, or if it would not pay. A y must have the shape of x. */
bool tiles_plan(struct tiles *tiles, const gred_job *job);

struct tile tiles_at(const struct tiles *tiles, int64_t number);

/* Copies a tile of an input that lies in `region` to TILE_BYTES of memory, and describes it. */
int tile_read(const struct tile *tile, const gred_tensor *input, const struct region *region,
              void *memory, gred_tensor *copy);

#endif
