/* Validation: from a job as a client wrote it to a problem that the planner can trust. */
#ifndef GRED_PROBLEM_H
#define GRED_PROBLEM_H

#include "lib/operators.h"
#include "lib/view.h"

/* A job's x, dy, targets, out and indices have the roles of enum gred_slot, in that order. */
extern const char *const gred_role_names[GRED_SLOTS];

static inline const gred_tensor *gred_job_tensor(const gred_job *job, int role)
{
    const gred_tensor *const tensors[GRED_SLOTS] = {job->x, job->dy, job->targets, job->out,
                                                    job->indices};

    return tensors[role];
}

static inline void gred_job_set_tensor(gred_job *job, int role, const gred_tensor *tensor)
{
    const gred_tensor **members[GRED_SLOTS] = {&job->x, &job->dy, &job->targets, &job->out,
                                               &job->indices};

    *members[role] = tensor;
}

/* A role's number in the enum Role of gpureduce.proto. */
static inline int gred_role_on_wire(int role)
{
    static const int numbers[GRED_SLOTS] = {
        [GRED_X] = 0, [GRED_Y] = 1, [GRED_PER_ROW] = 4, [GRED_OUT] = 2, [GRED_INDICES] = 3};

    return numbers[role];
}

static inline bool gred_has_whole_shape(const gred_job *job)
{
    static const int64_t none[GRED_MAX_RANK];

    return memcmp(job->whole_shape, none, sizeof none) != 0;
}

static inline bool gred_role_is_output(int role)
{
    return role >= GRED_OUT;
}

struct gred_problem {
    const struct gred_operator *op;
    struct gred_recipe recipe;
    unsigned reduced;               /* a bit for each reduced axis of x */
    int k;                          /* of topk; otherwise 0 */
    int64_t weights[GRED_MAX_RANK]; /* of a step along each reduced axis, in an index */
    struct gred_view views[GRED_SLOTS];
};

/* The axis of x whose place k takes in the outputs of topk; or -1. */
static inline int gred_podium_axis(const struct gred_problem *problem)
{
    return problem->k && problem->reduced ? 31 - __builtin_clz(problem->reduced) : -1;
}

/* The output that a job would write if it named none: row-major, and without memory. */
gred_status gred_default_output(const gred_job *job, gred_dtype dtype, bool keepdims,
                                gred_tensor *out, struct gred_error *error);

/* Checks everything but where the tensors lie. */
gred_status gred_problem_make(struct gred_problem *problem, const gred_job *job,
                              struct gred_error *error);

/* Where element 0 of a tensor lies. Tensors in different spaces cannot overlap. */
struct gred_whereabouts {
    uint64_t space;
    int64_t offset;
    bool copied; /* byte by byte, so that it need not be aligned */
};

/* Refuses misaligned tensors, and outputs that overlap anything, in-place softmax aside. */
gred_status gred_problem_check_memory(const struct gred_problem *problem,
                                      const struct gred_whereabouts where[GRED_SLOTS],
                                      struct gred_error *error);

/* Checks the operator's number and its options. In options.c. */
gred_status gred_options_check(const gred_job *job, struct gred_error *error);

#endif
