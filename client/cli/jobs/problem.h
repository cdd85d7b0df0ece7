/* A job together with the tensors that it points to, so that it can be copied and built in steps.
 */
#ifndef CLI_PROBLEM_H
#define CLI_PROBLEM_H

#include <gpureduce.h>
#include <stdbool.h>

#include "client/cli/arguments/arguments.h"
#include "client/cli/util/text.h"

/* The targets of logprob take the place of a gradient. */
enum role { ROLE_X, ROLE_DY, ROLE_OUT, ROLE_INDICES, ROLE_COUNT };

/* Layout tags are not copied: they must outlive the problem. */
struct problem {
    gred_job job;                    /* its pointers are not used */
    gred_tensor tensors[ROLE_COUNT]; /* all zeros where there is none */

    /* What problem_explain() makes the outputs from, unless they are there. */
    gred_dtype out_dtype, index_dtype; /* without an index type there are no separate indices */
    bool keepdims;
};

bool op_is_backward(gred_op op);
bool op_yields_indices(gred_op op);
bool op_keeps_shape(gred_op op);
bool op_prefers_last_axis(gred_op op);
int64_t element_count(const gred_tensor *tensor);

/* Takes the operator and all options from the command line, but no tensors. */
int problem_from_arguments(struct problem *problem, gred_op op, const struct arguments *arguments);

/* On a row-major matrix without memory, along axis 0, 1 or GRED_AXES_ALL. */
struct problem problem_on_matrix(gred_op op, gred_dtype dtype, const int64_t *shape, int axis);

/* A bit for each axis of the input that the job folds. */
unsigned problem_reduced_axes(const struct problem *problem);

/* The targets that logprob would need: i64, row-major and without memory. */
gred_tensor problem_targets(const struct problem *problem);

/* Valid while the problem stays where it is. */
gred_job problem_job(const struct problem *problem);

/* Has the daemon check and plan the job, and adds the outputs that are missing, row-major. */
int problem_explain(struct problem *problem, gred_client *client, gred_explanation *explanation);

/* "max f32 4x5 axis=1 tie=last". */
struct phrase problem_phrase(const struct problem *problem);

#endif
