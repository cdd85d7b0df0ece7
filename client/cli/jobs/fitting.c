#include "client/cli/jobs/fitting.h"

#include <inttypes.h>

#include "client/cli/util/failure.h"
#include "client/cli/util/parse.h"

void fitting_expect_rows(const struct problem *problem, const gred_role_info *role,
                         struct file_options *options)
{
    gred_tensor like = problem_sample_input(problem, role);

    if (role->role == GRED_ROLE_LABELS) {
        options->matrix_rows = options->list_rows = problem_row_length(problem);
    } else if (role->reach != GRED_LIST && like.rank) {
        options->matrix_rows = like.shape[like.rank > 1 ? like.rank - 2 : 0];
        options->list_rows = role->broadcasts ? like.shape[like.rank - 1] : element_count(&like);
    }
}

int fitting_check_type(const struct input *input, gred_op op, gred_role role, gred_dtype dtype)
{
    bool reads_any = op == GRED_STATS || op == GRED_HISTOGRAM || op == GRED_COMPARE;

    if (!dtype_is_limited(dtype) || (reads_any && (role == GRED_ROLE_X || role == GRED_ROLE_Y)))
        return 0;

    /* The fault is the command's if --dtype gave the type, and otherwise the data's. */
    return fail(
        input->is_sketch || input->file.is_raw ? EX_USAGE : EX_DATAERR,
        "%s has the type %s, which is only for the data of stats, histogram, compare and diff",
        input->specification ? input->specification
        : input->name        ? input->name
                             : "the input",
        gred_dtype_name(dtype));
}

static bool is_integer(gred_dtype dtype)
{
    return dtype >= GRED_I8 && dtype <= GRED_BOOL;
}

/* A tensor of another type than the input's is a dense copy, which inputs_load() makes. */
static int fit_type(const gred_role_info *role, gred_tensor *tensor)
{
    gred_dtype usual = role->usual_dtype, dtype = tensor->dtype;

    /* An attention mask of 0 and -inf would be read as its opposite. */
    if (usual == GRED_BOOL && !is_integer(dtype))
        return fail(EX_USAGE,
                    "it has the type %s, but a mask must be bool or integers; save a comparison, "
                    "such as mask == 1",
                    gred_dtype_name(dtype));
    if (usual == GRED_BOOL && gred_dtype_size(dtype) == 1)
        tensor->dtype = GRED_BOOL;
    else if (usual == GRED_I64 && dtype == GRED_BOOL)
        *tensor = gred_dense(GRED_U8, tensor->rank, tensor->shape, NULL);
    else if (usual == GRED_BOOL)
        *tensor = gred_dense(GRED_BOOL, tensor->rank, tensor->shape, NULL);
    else if ((usual == GRED_F64 && dtype != usual) || (usual == GRED_F32 && is_integer(dtype)))
        *tensor = gred_dense(GRED_F64, tensor->rank, tensor->shape, NULL);
    return 0;
}

static bool broadcasts(const gred_tensor *tensor, const gred_tensor *to)
{
    bool fits = tensor->rank <= to->rank;

    for (int axis = 0; fits && axis < tensor->rank; axis++)
        fits = tensor->shape[axis] == 1 ||
               tensor->shape[axis] == to->shape[to->rank - tensor->rank + axis];
    return fits;
}

static void fit_elements(const struct inputs *inputs, const struct input *input, bool is_list,
                         const gred_tensor *x, gred_tensor *tensor)
{
    bool x_is_table = inputs->roles[GRED_ROLE_X].file.is_table;
    int64_t count = element_count(tensor);
    gred_tensor list = gred_dense(tensor->dtype, 1, &count, NULL);

    if (is_list && !broadcasts(tensor, x))
        *tensor = list;
    else if (is_list && !x_is_table && tensor->shape[ROWS] > 1 && broadcasts(&list, x))
        notify("%s: its column is read as a value for each row of the input; write one line for "
               "a value for each column",
               input->file.path);

    /* A table with one column is a list too. */
    if (x_is_table && x->rank == TABLE_RANK && x->shape[COLUMNS] == 1 && tensor->rank == 1 &&
        !tensor->layout) {
        tensor->rank = TABLE_RANK;
        tensor->shape[COLUMNS] = tensor->strides[COLUMNS] = 1;
    }
}

/* The library wants a value for each row, so strides of 0 repeat those that there are. */
static void spread_over_rows(const struct problem *problem, gred_tensor rows, gred_tensor *tensor)
{
    const gred_tensor *x = &problem->tensors[GRED_ROLE_X];
    gred_tensor given = *tensor;

    if (tensor->rank == x->rank) {
        rows = *x;
        for (int axis = 0; axis < x->rank; axis++)
            rows.shape[axis] = problem_reduced_axes(problem) >> axis & 1 ? 1 : x->shape[axis];
    }
    if (tensor->layout || !broadcasts(tensor, &rows))
        return;
    tensor->rank = rows.rank;
    for (int axis = 0, own = given.rank - rows.rank; axis < rows.rank; axis++, own++) {
        tensor->shape[axis] = rows.shape[axis];
        tensor->strides[axis] =
            own >= 0 && given.shape[own] == rows.shape[axis] ? given.strides[own] : 0;
    }
}

int fitting_place(const struct inputs *inputs, struct problem *problem, const gred_role_info *role)
{
    const struct input *input = &inputs->roles[role->role];
    gred_tensor *tensor = &problem->tensors[role->role], like = problem_sample_input(problem, role);
    bool is_table = input->source && input->source->is_table;
    bool is_list = is_table && (input->view.shape[ROWS] == 1 || input->view.shape[COLUMNS] == 1);
    int64_t count = element_count(&input->view);

    *tensor = input->view;
    TRY(fitting_check_type(input, problem->job.op, role->role, tensor->dtype));
    TRY(fit_type(role, tensor));
    if (op_searches(problem->job.op)) {
        /* A list in a mask is about the table's rows, even if there are as many queries. */
        if (is_list && count == problem->tensors[GRED_ROLE_X].shape[ROWS])
            *tensor = gred_dense(tensor->dtype, 1, &count, NULL);
    } else if (role->broadcasts) {
        fit_elements(inputs, input, is_list, &like, tensor);
    } else if (role->reach == GRED_EACH_ROW && is_list && count == element_count(&like)) {
        *tensor = gred_dense(tensor->dtype, like.rank, like.shape, NULL);
    } else if (role->reach == GRED_EACH_ROW && role->is_optional) {
        if (is_list && count == 1)
            tensor->rank = 0;
        spread_over_rows(problem, like, tensor);
    } else if (role->reach == GRED_LIST && is_list) {
        *tensor = gred_dense(tensor->dtype, 1, &count, NULL);
    } else if (role->reach == GRED_LIST && is_table) {
        return fail(EX_USAGE, "%s has %" PRId64 " columns; name one, as in FILE:COLUMN",
                    input->source->path, tensor->shape[COLUMNS]);
    }
    return 0;
}
