/*
 * Opens all that the command line names for a job: its inputs by position, and its operands by
 * flag. An operand is a file, a published tensor, a list of numbers, or a column or tensor of the
 * input's own file.
 */
#ifndef CLI_OPERANDS_H
#define CLI_OPERANDS_H

#include "client/cli/jobs/inputs.h"

/* `words` are the files that are given by position. */
int operands_open(struct inputs *inputs, struct problem *problem, char *const *words, int count);

/* Whether those words name no file: there are none, or just the shape of y or of the queries. */
bool operands_are_shapes(gred_op op, char *const *words, int count);

/*
 * For a problem whose x is only a shape. An operand may then be one too, such as 64x1. Without
 * `paired_shape`, y has the shape of x, and there is one query.
 */
int operands_sketch(struct inputs *inputs, struct problem *problem, const char *paired_shape);

#endif
