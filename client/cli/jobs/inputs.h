/* What a job reads: for each role a FILE[:TENSOR], or a published tensor, @[USER/]NAME. */
#ifndef CLI_INPUTS_H
#define CLI_INPUTS_H

#include "client/cli/formats/tensor_file.h"
#include "client/cli/jobs/problem.h"
#include "client/cli/jobs/windowed.h"
#include "client/cli/session/session.h"

#define PUBLISHED_MARK '@'

/* All zeros when closed. */
struct input {
    const char *specification;
    const char *name; /* of the tensor; NULL if it has none */
    gred_tensor view; /* if it is published, its buffer lasts as long as the session */
    struct tensor_file file;
    const struct tensor_file *source;   /* that file, or the one of x; NULL unless it is in one */
    const struct stored_tensor *stored; /* likewise */
    struct elements elements;
    struct region made; /* numbers from the command line, or the elements in another type */
    bool is_sketch;     /* only its shape is known */
    bool is_loaded;     /* into the problem */
};

/* Set the first two members, and the rest to zeros. */
struct inputs {
    const struct arguments *arguments;
    struct session *session; /* joined to a running daemon as soon as an input is published */
    struct input roles[GRED_MAX_ROLES];
};

/* Opens an input. Its view has no memory yet if it is in a file. */
int input_open(struct inputs *inputs, gred_role role, const char *specification,
               const struct file_options *options);

/* Makes an input of a tensor in a file that is open, and stays so. */
void input_take(struct input *input, const struct tensor_file *file,
                const struct stored_tensor *tensor);

/* Opens an input that has no operands beside it, and gives the problem its view. */
int inputs_add(struct inputs *inputs, struct problem *problem, gred_role role,
               const char *specification, const struct file_options *options);

/* Whether x is a table, or the input that is paired with it. */
bool inputs_begin_with_table(const struct inputs *inputs);

/* Fails if there are options for tables, and neither of those is one. */
int inputs_check_table_options(const struct inputs *inputs);

/* The same for an input that is known not to be a table. */
int refuse_table_options(const struct file_options *options, const char *specification);

bool is_standard_input(const char *specification);

/* By label; NULL unless the labels were names. */
const struct names *inputs_group_names(const struct inputs *inputs);

/* Give the problem's input tensors their memory, in the types that it has for them. */
int inputs_load_one(struct inputs *inputs, struct problem *problem, gred_role role);
int inputs_load(struct inputs *inputs, struct problem *problem);

/* Lists where those lie, and returns the end of the list. */
const struct region **inputs_list_regions(const struct inputs *inputs, const struct region **list);

/* Call after the job. */
int inputs_confirm(const struct inputs *inputs);

/* Gives `input->view` its memory, if it is in a file. */
int input_load(struct input *input);

/* Call after the last use of that memory. */
int input_confirm(const struct input *input);

/* Copies the input to a tensor of its type and shape, which may lie in `region`. */
int input_copy(struct input *input, gred_client *client, const gred_tensor *to,
               const struct region *region);

void inputs_close(struct inputs *inputs);

#endif
