/*
 * When a job that was described for one version of a published tensor may run on a later one. The
 * daemon decides that for a job in one piece, and the client library for one in windows.
 */
#ifndef GRED_REPLACED_H
#define GRED_REPLACED_H

#include "lib/problem.h"

/* For a view of a part, or a range of bytes, which would mean something else in another version. */
static inline gred_status gred_part_replaced(struct gred_error *error)
{
    return gred_fail(error, GRED_ERR_LOST,
                     "this is a part of a version of a published tensor that has been replaced; "
                     "refresh the tensor, or take parts of a snapshot");
}

/* The type decides the arithmetic, and the rank what the axes mean, so those two must stay. */
static inline gred_status gred_tensor_follow(gred_tensor *tensor, const gred_tensor *latest,
                                             struct gred_error *error)
{
    if (tensor->dtype != latest->dtype || tensor->rank != latest->rank)
        return gred_fail(error, GRED_ERR_LOST,
                         "a published tensor has been replaced by one of %s and the shape %s; "
                         "refresh it",
                         gred_dtype_name(latest->dtype),
                         gred_shape_text(latest->rank, latest->shape).text);
    *tensor = *latest;
    return GRED_OK;
}

/* Makes the problem again, for a job that was valid before some of its tensors followed. */
static inline gred_status gred_problem_follow(struct gred_problem *problem, const gred_job *job,
                                              struct gred_error *error)
{
    struct gred_error misfit = {GRED_ERR_INVALID, "its output implies other axes"};
    unsigned reduced = problem->reduced;

    if (gred_problem_make(problem, job, &misfit) == GRED_OK && problem->reduced == reduced)
        return GRED_OK;
    return gred_fail(error, GRED_ERR_LOST,
                     "a published tensor has been replaced by one that the job does not fit (%s); "
                     "refresh it",
                     misfit.message);
}

#endif
