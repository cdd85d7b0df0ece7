/* A job together with the tensors that it points to, so that it can be copied and built in steps.
 */
#ifndef CLI_PROBLEM_H
#define CLI_PROBLEM_H

#include <gpureduce.h>
#include <stdbool.h>

#include "client/cli/arguments/arguments.h"
#include "client/cli/util/text.h"

/* Layout tags are not copied: they must outlive the problem. */
struct problem {
    gred_job job;                        /* its pointers are not used */
    gred_tensor tensors[GRED_MAX_ROLES]; /* by role; all zeros where there is none */

    /* What problem_explain() makes the outputs from, unless they are there. */
    gred_dtype out_dtype, index_dtype; /* without an index type there are no separate indices */
    bool keepdims;
};

/* Of an operator's inputs that are given by position, where 0 is x; NULL past the last. */
const gred_role_info *op_input(gred_op op, int number);

/* The y or the queries of an operator that scores pairs; else NULL. */
const gred_role_info *op_paired_input(gred_op op);

static inline bool op_searches(gred_op op)
{
    return gred_op_describe(op)->last_stage == GRED_MATCH;
}

int64_t element_count(const gred_tensor *tensor);

/* Takes the operator and all options from the command line, but no tensors. */
int problem_from_arguments(struct problem *problem, gred_op op, const struct arguments *arguments);

/* On a row-major matrix without memory, along axis 0, 1 or GRED_AXES_ALL. */
struct problem problem_on_matrix(gred_op op, gred_dtype dtype, const int64_t *shape, int axis);

/* A bit for each axis of the input that the job folds. */
unsigned problem_reduced_axes(const struct problem *problem);

/* The elements that go into each row. */
int64_t problem_row_length(const struct problem *problem);

bool problem_has_groups(const struct problem *problem);

/* It has the shape that a mask broadcasts to: that of x, of x and y, or of a search's scores. */
gred_tensor problem_elements(const struct problem *problem);

/* An input that would go with x, without memory: a value for each element or row, or one query. */
gred_tensor problem_sample_input(const struct problem *problem, const gred_role_info *role);

/* Gives the problem such a sample for each input by position but x. */
void problem_add_sample_inputs(struct problem *problem);

/* Valid while the problem stays where it is. */
gred_job problem_job(const struct problem *problem);

/* Has the daemon check and plan the job, and adds the outputs that are missing, row-major. */
int problem_explain(struct problem *problem, gred_client *client, gred_explanation *explanation);

/* "max f32 4x5 axis=1 where=4x1 tie=last". */
struct phrase problem_phrase(const struct problem *problem);

#endif
