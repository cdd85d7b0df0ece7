/*
 * How a job on more of the caller's memory than should be copied at once is cut into windows.
 *
 * Kept axes can be cut anywhere. A reduced axis is cut into equal powers of two, and only when the
 * reduced axes that fold after it are cut into single indices. Each window is then a subtree of the
 * one order of additions, and merging their states in that order gives the bits of one piece.
 */
#ifndef GRED_TILING_H
#define GRED_TILING_H

#include "lib/problem.h"

struct gred_tiling {
    /* The same job, with reduced axes that fold as one made into one, and the rest of extent 1. */
    gred_job job;
    gred_tensor tensors[GRED_SLOTS];
    bool copied[GRED_SLOTS];
    unsigned reduced;

    int order[GRED_MAX_RANK], count; /* the axes of extent above 1, innermost in memory first */
    int64_t steps[GRED_MAX_RANK];    /* a window's extents */

    /* If a reduced axis is cut: the levels of merging, each of which needs two sets of states. */
    int depth;
    gred_dtype state;
    int64_t state_bytes; /* of one set */
};

/* A part of x. */
struct gred_window {
    int64_t starts[GRED_MAX_RANK], extents[GRED_MAX_RANK];
};

/*
 * For a valid job. `copied` says which of its tensors are in the caller's own memory. False if it
 * should go in one piece. The tiling points into itself.
 */
bool gred_tiling_make(struct gred_tiling *tiling, const gred_job *job,
                      const struct gred_problem *problem, const bool copied[GRED_SLOTS],
                      int64_t window_bytes);

static inline bool gred_tiling_reduces(const struct gred_tiling *tiling, int axis)
{
    return tiling->reduced >> axis & 1;
}

/* What belongs to a window of one of the job's tensors. */
gred_tensor gred_tiling_part(const struct gred_tiling *tiling, int slot,
                             const struct gred_window *window);

#endif
