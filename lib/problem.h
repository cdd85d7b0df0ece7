/* Validation: from a job as a client wrote it to a problem that the planner can trust. */
#ifndef GRED_PROBLEM_H
#define GRED_PROBLEM_H

#include "lib/recipe.h"
#include "lib/view.h"

static inline bool gred_has_whole_shape(const gred_job *job)
{
    static const int64_t none[GRED_MAX_RANK];

    return memcmp(job->whole_shape, none, sizeof none) != 0;
}

struct gred_problem {
    const struct gred_operator *op;
    struct gred_recipe recipe;
    unsigned reduced; /* a bit for each reduced axis of x */
    int k;            /* the results of a row, if it can have several; or 0 */
    bool adds_axis;   /* they lie along a new last axis of the output */
    bool is_grouped;
    int64_t groups;
    int64_t weights[GRED_MAX_RANK]; /* of a step along each reduced axis, in an index */
    bool indexed;                   /* kernels need the index of each element */
    bool swaps_inputs;              /* y is the larger of a pair, so kernels get it as their x */
    struct gred_view views[GRED_SLOTS]; /* with a y, that of x has the shape of both together */
};

/* What messages call the operand in a slot. */
static inline const char *gred_operand_label(const struct gred_problem *problem, int slot)
{
    return problem->op->operands[slot]->label;
}

static inline bool gred_problem_reduces(const struct gred_problem *problem, int axis)
{
    return problem->reduced >> axis & 1;
}

static inline bool gred_problem_applies(const struct gred_problem *problem)
{
    return problem->op->info.last_stage == GRED_APPLY;
}

static inline bool gred_problem_searches(const struct gred_problem *problem)
{
    return problem->op->info.last_stage == GRED_MATCH;
}

/* A reduced axis of x, or several that have been merged. */
struct gred_reduced_axis {
    int64_t extent, stride, weight;
};

/*
 * Whether `outer` continues `inner`, so that the two are folded as one axis. That decides the order
 * of additions and so the bits. They must be adjacent in memory, and in the numbering of indices
 * too if the operator has any.
 */
static inline bool gred_axes_merge(const struct gred_problem *problem,
                                   struct gred_reduced_axis inner, struct gred_reduced_axis outer)
{
    int64_t next;

    return !__builtin_mul_overflow(inner.stride, inner.extent, &next) && outer.stride == next &&
           (!problem->indexed || outer.weight == inner.weight * inner.extent);
}

/* The axis of x whose place k takes in the outputs of topk; or -1. */
static inline int gred_k_axis(const struct gred_problem *problem)
{
    bool selects = problem->op->info.last_stage == GRED_SELECT;

    return selects && problem->reduced ? 31 - __builtin_clz(problem->reduced) : -1;
}

/*
 * The number of an axis of x in the operand in a slot; or -1 if that has no stride along it. It is
 * not for a search.
 */
int gred_axis_in(const struct gred_problem *problem, int slot, int axis);

/* The output that a job would write if it named none: row-major, and without memory. */
gred_status gred_default_output(const gred_job *job, gred_dtype dtype, bool keepdims,
                                gred_tensor *out, struct gred_error *error);

/* Checks everything but where the tensors lie. */
gred_status gred_problem_make(struct gred_problem *problem, const gred_job *job,
                              struct gred_error *error);

/* Where element 0 of a tensor lies. Tensors in different spaces cannot overlap. */
struct gred_location {
    uint64_t space;
    int64_t offset;
    bool copied; /* byte by byte, so that it need not be aligned */
};

/* Refuses misaligned tensors, and outputs that overlap anything, in-place softmax aside. */
gred_status gred_problem_check_memory(const struct gred_problem *problem,
                                      const struct gred_location where[GRED_SLOTS],
                                      struct gred_error *error);

#endif
