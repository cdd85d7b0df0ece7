/* The files of a job, one for each role that the command line gives a file. */
#ifndef CLI_INPUTS_H
#define CLI_INPUTS_H

#include "problem.h"
#include "tensor_file.h"

/* All zeros when closed. */
struct inputs {
    struct tensor_file files[ROLE_COUNT];
    const struct stored_tensor *tensors[ROLE_COUNT]; /* NULL for a role without a file */
};

/* Reads the header of a FILE[:TENSOR], and gives the problem its view. */
int inputs_add(struct inputs *inputs, struct problem *problem, enum role role,
               const char *specification);

/* Adds the one input of the problem's operator, or its two. */
int inputs_open(struct inputs *inputs, struct problem *problem, char *const *words, int count);

void inputs_close(struct inputs *inputs);

#endif
