#include "client/cli/jobs/inputs.h"

#include "client/cli/jobs/windowed.h"
#include "client/cli/util/failure.h"

static int open_published(struct inputs *inputs, struct input *input, const char *specification)
{
    struct session *session = inputs->session;

    input->name = specification;
    input->view.size = sizeof input->view;
    if (session_join(session, inputs->arguments))
        return fail(EX_UNAVAILABLE, "%s needs a running daemon: %s", specification,
                    failure_message());
    return check(session->client,
                 gred_published_open(session->client, specification + 1, &input->view));
}

static int open_stored(struct input *input, const char *specification,
                       const struct file_options *options)
{
    TRY(tensor_file_open(&input->file, specification, options));
    TRY(tensor_file_choose(&input->file, &input->stored));
    input->name = input->stored->name;
    input->view = input->stored->view;
    return 0;
}

int inputs_add(struct inputs *inputs, struct problem *problem, gred_role role,
               const char *specification, const struct file_options *options)
{
    struct input *input = &inputs->roles[role];

    TRY(*specification == PUBLISHED_MARK ? open_published(inputs, input, specification)
                                         : open_stored(input, specification, options));
    problem->tensors[role] = input->view;
    if (!input->stored && (options->shape || options->dtype))
        return fail(EX_USAGE, "%s has a type and shape of its own", specification);
    if (role == GRED_ROLE_X && !input->file.is_table &&
        (options->separator || options->decimal || options->header || options->skip ||
         options->columns || options->missing))
        return fail(EX_USAGE,
                    "%s is not a table, so --separator, --decimal, --header, --skip, --columns "
                    "and --missing do not apply",
                    specification);
    return 0;
}

/* An input with a value for each row. Text has no other way to say what shape a list has. */
static int add_by_row(struct inputs *inputs, struct problem *problem, const gred_role_info *role,
                      const char *specification)
{
    struct input *input = &inputs->roles[role->role];
    gred_tensor wanted = problem_sample_input(problem, role);

    TRY(inputs_add(inputs, problem, role->role, specification,
                   &(struct file_options){.table_dtype = role->holds_indices ? GRED_I64 : 0}));
    wanted.dtype = input->view.dtype;
    if (input->file.is_table && element_count(&input->view) == element_count(&wanted) &&
        (input->view.shape[ROWS] == 1 || input->view.shape[COLUMNS] == 1))
        problem->tensors[role->role] = input->view = wanted;
    return 0;
}

static int refuse_count(gred_op op, int count)
{
    const char *names = gred_op_describe(op)->inputs, *last = names ? strrchr(names, ' ') : NULL;

    if (!last)
        return fail(EX_USAGE, "%s takes one file, but got %d", gred_op_name(op), count);
    return fail(EX_USAGE, "%s takes %s files, %.*s and%s, but got %d", gred_op_name(op),
                op_input(op, 2) ? "several" : "two", (int)(last - names), names, last, count);
}

int inputs_open(struct inputs *inputs, struct problem *problem, char *const *words, int count)
{
    const struct file_options *options = &inputs->arguments->file;
    const struct input *x = &inputs->roles[GRED_ROLE_X];
    gred_job *job = &problem->job;

    if (!op_input(job->op, count - 1) || op_input(job->op, count))
        return refuse_count(job->op, count);
    TRY(inputs_add(inputs, problem, GRED_ROLE_X, words[0], options));

    /* One column is a list, and nobody means the softmax of each of its cells. */
    if (x->file.is_table && x->view.shape[COLUMNS] == 1 && job->axis_count == GRED_AXES_DEFAULT &&
        gred_op_describe(job->op)->last_axis) {
        job->axis_count = 1;
        job->axes[0] = ROWS;
    }
    for (int i = 1; i < count; i++) {
        const gred_role_info *role = op_input(job->op, i);

        TRY(role->reach == GRED_EACH_ROW
                ? add_by_row(inputs, problem, role, words[i])
                : inputs_add(inputs, problem, role->role, words[i], options));
    }
    return 0;
}

int input_load(struct input *input)
{
    if (!input->stored)
        return 0;
    TRY(tensor_file_load(&input->file, input->stored, &input->elements));
    input->view.data = input->elements.data;
    return 0;
}

int input_confirm(const struct input *input)
{
    return input->stored ? tensor_file_confirm(&input->file, &input->elements) : 0;
}

/* The maximum over no axes follows any strides or layout, and on integers it keeps every bit. */
int input_copy(struct input *input, gred_client *client, const gred_tensor *to,
               const struct region *region)
{
    static const gred_dtype integers[] = {
        [1] = GRED_U8, [2] = GRED_U16, [4] = GRED_U32, [8] = GRED_I64};
    size_t width = gred_dtype_size(to->dtype);

    if (width >= COUNT(integers))
        return fail(EX_DATAERR, "a tensor of partial results cannot be copied");
    TRY(input_load(input));

    gred_tensor source = input->view, target = *to;
    gred_job job = gred_job_of(GRED_MAX, &source, &target);

    source.dtype = target.dtype = integers[width];
    job.axis_count = 0;
    TRY(windowed_run(client, &job, &(struct windowed){.regions = {input->elements.region, region}},
                     NULL));
    return input_confirm(input);
}

void inputs_close(struct inputs *inputs)
{
    for (struct input *input = inputs->roles; input < inputs->roles + GRED_MAX_ROLES; input++) {
        region_close(&input->elements.copy);
        tensor_file_close(&input->file);
        *input = (struct input){0};
    }
}
