/* What a job reads: for each role a FILE[:TENSOR], or a published tensor, @[USER/]NAME. */
#ifndef CLI_INPUTS_H
#define CLI_INPUTS_H

#include "problem.h"
#include "session.h"
#include "tensor_file.h"

#define PUBLISHED_MARK '@'

struct input {
    const char *name; /* of the tensor; NULL if it has none */
    struct tensor_file file;
    const struct stored_tensor *stored; /* NULL unless it is in a file */
    gred_tensor published;              /* its buffer lasts as long as the session */
};

/* Set the first two members, and the rest to zeros. */
struct inputs {
    const struct arguments *arguments;
    struct session *session; /* joined to a running daemon as soon as an input is published */
    struct input roles[ROLE_COUNT];
};

/*
 * Gives the problem a view of the input, reading no more than a header. The view has no memory,
 * unless it is of a published tensor that the job only reads.
 */
int inputs_add(struct inputs *inputs, struct problem *problem, enum role role,
               const char *specification);

/* Adds the one input of the problem's operator, or its two. */
int inputs_open(struct inputs *inputs, struct problem *problem, char *const *words, int count);

/* Copies the role's input, if it has one, into the buffer that its view has been given since. */
int inputs_load(const struct inputs *inputs, const struct problem *problem, enum role role);

void inputs_close(struct inputs *inputs);

#endif
