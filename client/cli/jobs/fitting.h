/*
 * From an input as its file has it to the tensor that the job takes. Text has no way to tell a
 * list from a matrix with one row or column, and people save masks and weights as integers.
 */
#ifndef CLI_FITTING_H
#define CLI_FITTING_H

#include "client/cli/jobs/inputs.h"

/* Tells the reader of an operand's table how many rows it is likely to have. */
void fitting_expect_rows(const struct problem *problem, const gred_role_info *role,
                         struct file_options *options);

/* Refuses a type that the operator cannot read in that role, before a daemon is needed. */
int fitting_check_type(const struct input *input, gred_op op, gred_role role, gred_dtype dtype);

/* Gives the problem its tensor for an input that is open. The library refuses what does not fit. */
int fitting_place(const struct inputs *inputs, struct problem *problem, const gred_role_info *role);

#endif
