/* The part of validation that checks the types and shapes of a job's tensors against those of x. */
#ifndef GRED_OPERANDS_H
#define GRED_OPERANDS_H

#include "lib/problem.h"

/* A result can have one axis more than its input, and is then refused if that is too many. */
struct gred_shape {
    int rank;
    int64_t extents[GRED_MAX_RANK + 1];
};

/* Refuses the tensors that the problem's operator does not take. */
gred_status gred_check_roles(const struct gred_problem *problem, const gred_job *job,
                             struct gred_error *error);

/* For a problem that has its operator, axes, and x or a pair. It also takes in the lists. */
gred_status gred_take_other_inputs(struct gred_problem *problem, const gred_job *job,
                                   struct gred_error *error);

/* These two are for a problem that has all its inputs. */
gred_status gred_result_shape(const struct gred_problem *problem, bool keepdims,
                              struct gred_shape *shape, struct gred_error *error);
gred_status gred_take_outputs(struct gred_problem *problem, const gred_job *job,
                              struct gred_error *error);

/* Fails if a tensor has a limited type, unless it is the data of an operator that reads those. */
gred_status gred_check_limited_types(const struct gred_problem *problem, const gred_job *job,
                                     struct gred_error *error);

#endif
