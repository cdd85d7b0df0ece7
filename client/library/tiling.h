/*
 * How a job on more of the caller's memory than should be copied at once is cut into windows.
 *
 * Kept axes can be cut anywhere. A reduced axis is cut into equal powers of two, and only when the
 * reduced axes that fold after it are cut into single indices. Each window is then a subtree of the
 * one order of additions, and merging their states in that order gives the bits of one piece.
 *
 * The one reduced axis of pairs is never cut inside a block.
 *
 * A job with groups has no states. Its axis is cut between groups if it has offsets, and not at all
 * if it has labels.
 */
#ifndef GRED_TILING_H
#define GRED_TILING_H

#include "lib/problem.h"

struct gred_tiling {
    const struct gred_problem *problem;

    /*
     * The same job, with its axes named. A mask, weights and a y have the rank of x, and x has the
     * shape that it and y broadcast to.
     */
    gred_job job;
    gred_tensor tensors[GRED_SLOTS];
    bool copied[GRED_SLOTS];

    /*
     * Reduced axes that fold as one are joined: the innermost has all their elements, and the rest
     * have the extent 1. A broadcast operand is tangled on a joined axis along which it has no
     * single stride.
     */
    int64_t shape[GRED_MAX_RANK];
    int outer[GRED_MAX_RANK];     /* the next axis that is joined to this one, or -1 */
    unsigned tangled[GRED_SLOTS]; /* a bit for each axis */

    int order[GRED_MAX_RANK], count; /* the axes of extent above 1, innermost in memory first */
    int64_t steps[GRED_MAX_RANK];    /* a window's extents; along groups, the most */

    /* If a reduced axis is cut: the levels of merging, each of which needs two sets of states. */
    int depth;
    gred_dtype state;    /* a histogram's are its counts */
    int64_t state_bytes; /* of one set */

    bool is_cut;
    const char *uncut; /* what keeps a window larger than was asked for, in words; or NULL */
};

/* A part of x, in the joined axes, and the groups that lie in it. */
struct gred_window {
    int64_t starts[GRED_MAX_RANK], extents[GRED_MAX_RANK];
    int64_t first_group, groups;
};

static inline bool gred_tiling_reduces(const struct gred_tiling *tiling, int axis)
{
    return gred_problem_reduces(tiling->problem, axis);
}

/* The axis that is cut between groups, or -1. */
static inline int gred_tiling_group_axis(const struct gred_tiling *tiling)
{
    int axis = tiling->job.axes[0];

    return tiling->job.offsets && tiling->steps[axis] < tiling->shape[axis] ? axis : -1;
}

/* ---- tiling.c ---- */

/*
 * For a valid job. `copied` says which of its tensors are in the caller's own memory. The tiling
 * points into itself, and to the problem. This fails only for bad offsets.
 */
gred_status gred_tiling_make(struct gred_tiling *tiling, const gred_job *job,
                             const struct gred_problem *problem, const bool copied[GRED_SLOTS],
                             int64_t window_bytes, struct gred_error *error);

/* Moves a window on along the group axis; from an empty one to the first. False after the last. */
bool gred_tiling_next_groups(const struct gred_tiling *tiling, struct gred_window *window);

/* ---- parts.c ---- */

/* The job that runs on one window. It points into itself. */
struct gred_part {
    gred_job job;
    gred_tensor tensors[GRED_SLOTS];
    void *scratch[GRED_SLOTS];
};

/* Free it in any case, as soon as the job has been sent. */
gred_status gred_part_make(struct gred_part *part, const struct gred_tiling *tiling,
                           const struct gred_window *window, struct gred_error *error);
void gred_part_free(struct gred_part *part);

/* Only the outputs, for a job that merges states. There is nothing to free. */
void gred_part_of_results(struct gred_part *part, const struct gred_tiling *tiling,
                          const struct gred_window *window);

/* What the library copies of one tensor for a window of the full steps, at most. */
int64_t gred_part_bytes(const struct gred_tiling *tiling, int slot,
                        const struct gred_window *window);

/* One of the offsets, which are in the caller's own memory. */
int64_t gred_tiling_offset(const struct gred_tiling *tiling, int64_t position);

#endif
