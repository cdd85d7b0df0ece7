#include "client/cli/jobs/pairs.h"

#include "client/cli/jobs/fitting.h"
#include "client/cli/util/failure.h"

int pairs_open_file(struct inputs *inputs, const gred_role_info *role, const char *specification)
{
    struct file_options options = inputs->arguments->file;

    options.is_paired = true;
    options.has_any_rows = inputs->roles[GRED_ROLE_X].file.is_raw;
    return input_open(inputs, role->role, specification, &options);
}

/* Names may well differ, as x1,x2 and y1,y2 do. One that has moved is more likely a mistake. */
static void compare_columns(const struct tensor_file *first, const struct tensor_file *second)
{
    const struct names *ours = &first->names[COLUMNS], *theirs = &second->names[COLUMNS];
    int64_t column = 0;

    while (column < theirs->count && strcmp(names_at(ours, column), names_at(theirs, column)) == 0)
        column++;

    const char *name = names_at(theirs, column);

    for (int64_t other = 0; *name && other < ours->count; other++) {
        if (strcmp(names_at(ours, other), name) == 0) {
            notify("%s: its column '%.60s' is in another place in %s, but columns are paired in "
                   "their order, not by name",
                   second->path, name, first->path);
            return;
        }
    }
}

int pairs_check_files(const struct file_options *options, const struct tensor_file *first,
                      const struct tensor_file *second)
{
    if (options->shape ? !first->is_raw && !second->is_raw
                       : options->dtype && !first->is_table && !second->is_table)
        return fail(EX_USAGE, "both inputs have a type and shape of their own; --dtype and --shape "
                              "are for raw bytes, and --out-dtype is for the result");
    compare_columns(first, second);
    return 0;
}

static bool is_column(const struct input *input)
{
    return input->source && input->source->is_table && input->view.shape[COLUMNS] == 1;
}

static gred_tensor as_vector(const struct input *input)
{
    return is_column(input) ? gred_dense(input->view.dtype, 1, input->view.shape, NULL)
                            : input->view;
}

/* np.savetxt() writes a vector as a column. Only --axis, or rows of one element, say otherwise. */
int pairs_place(const struct inputs *inputs, struct problem *problem, const gred_role_info *role)
{
    const struct input *x = &inputs->roles[GRED_ROLE_X], *second = &inputs->roles[role->role];
    gred_tensor *tensors = problem->tensors;

    TRY(pairs_check_files(&inputs->arguments->file, &x->file, &second->file));
    if (op_searches(problem->job.op)) {
        tensors[role->role] = x->view.shape[COLUMNS] == 1 ? second->view : as_vector(second);
    } else if (problem->job.axis_count == GRED_AXES_DEFAULT) {
        tensors[GRED_ROLE_X] = as_vector(x);
        tensors[role->role] = as_vector(second);
    } else {
        return fitting_place(inputs, problem, role);
    }
    return 0;
}

const struct names *pairs_names(const struct inputs *inputs, const struct problem *problem)
{
    static const gred_role roles[] = {GRED_ROLE_X, GRED_ROLE_Y};
    gred_tensor both = problem_elements(problem);

    for (size_t i = 0; i < COUNT(roles); i++) {
        const struct tensor_file *file = &inputs->roles[roles[i]].file;
        const gred_tensor *own = &problem->tensors[roles[i]];

        if (file->is_table && own->rank == TABLE_RANK && both.rank == TABLE_RANK &&
            own->shape[ROWS] == both.shape[ROWS] && own->shape[COLUMNS] == both.shape[COLUMNS])
            return file->names;
    }
    return NULL;
}
