/* What a job reads: for each role a FILE[:TENSOR], or a published tensor, @[USER/]NAME. */
#ifndef CLI_INPUTS_H
#define CLI_INPUTS_H

#include "client/cli/formats/tensor_file.h"
#include "client/cli/jobs/problem.h"
#include "client/cli/session/session.h"

#define PUBLISHED_MARK '@'

/* All zeros when closed. */
struct input {
    const char *name; /* of the tensor; NULL if it has none */
    gred_tensor view; /* if it is published, its buffer lasts as long as the session */
    struct tensor_file file;
    const struct stored_tensor *stored; /* NULL unless it is in a file */
    struct elements elements;
};

/* Set the first two members, and the rest to zeros. */
struct inputs {
    const struct arguments *arguments;
    struct session *session; /* joined to a running daemon as soon as an input is published */
    struct input roles[GRED_MAX_ROLES];
};

/* Opens an input, and gives the problem its view, which has no memory yet if it is in a file. */
int inputs_add(struct inputs *inputs, struct problem *problem, gred_role role,
               const char *specification, const struct file_options *options);

/* Adds each input of the problem's operator. */
int inputs_open(struct inputs *inputs, struct problem *problem, char *const *words, int count);

/* Gives `input->view` its memory, if it is in a file. */
int input_load(struct input *input);

/* Call after the last use of that memory. */
int input_confirm(const struct input *input);

/* Copies the input to a tensor of its type and shape, which may lie in `region`. */
int input_copy(struct input *input, gred_client *client, const gred_tensor *to,
               const struct region *region);

void inputs_close(struct inputs *inputs);

#endif
