#include "client/cli/jobs/inputs.h"

#include "client/cli/jobs/fitting.h"
#include "client/cli/util/failure.h"

/* A command asks several things of a tensor, and may name it twice. All see one version. */
static int take_snapshot(struct inputs *inputs, struct input *input, const gred_tensor *opened)
{
    const gred_published *entry = gred_published_of(opened->buffer);

    for (const struct input *other = inputs->roles; other < inputs->roles + GRED_MAX_ROLES;
         other++) {
        const gred_published *earlier = gred_published_of(other->view.buffer);

        if (earlier && earlier->series == entry->series) {
            input->view = other->view;
            return 0;
        }
    }
    input->view.size = sizeof input->view;
    return check(inputs->session->client, gred_published_snapshot(opened->buffer, &input->view));
}

static int open_published(struct inputs *inputs, struct input *input, const char *specification)
{
    struct session *session = inputs->session;
    gred_tensor opened = {.size = sizeof opened};

    input->name = specification;
    if (session_join(session, inputs->arguments))
        return fail(EX_UNAVAILABLE, "%s needs a running daemon: %s", specification,
                    failure_message());
    TRY(check(session->client, gred_published_open(session->client, specification + 1, &opened)));
    if (!gred_published_of(opened.buffer)->version) { /* the daemon cannot replace it */
        input->view = opened;
        return 0;
    }

    int code = take_snapshot(inputs, input, &opened);

    gred_buffer_free(opened.buffer);
    return code;
}

void input_take(struct input *input, const struct tensor_file *file,
                const struct stored_tensor *tensor)
{
    input->source = file;
    input->stored = tensor;
    input->name = tensor->name;
    input->view = tensor->view;
}

int input_open(struct inputs *inputs, gred_role role, const char *specification,
               const struct file_options *options)
{
    struct input *input = &inputs->roles[role];
    const struct stored_tensor *tensor;

    input->specification = specification;
    if (*specification == PUBLISHED_MARK) {
        TRY(open_published(inputs, input, specification));
        return (options->shape || options->dtype) && !options->is_paired
                   ? fail(EX_USAGE, "%s has a type and shape of its own", specification)
                   : 0;
    }
    TRY(tensor_file_open(&input->file, specification, options));
    TRY(tensor_file_choose(&input->file, input->file.wanted, &tensor));
    input_take(input, &input->file, tensor);
    return 0;
}

bool inputs_begin_with_table(const struct inputs *inputs)
{
    return inputs->roles[GRED_ROLE_X].file.is_table || inputs->roles[GRED_ROLE_Y].file.is_table ||
           inputs->roles[GRED_ROLE_QUERIES].file.is_table;
}

int refuse_table_options(const struct file_options *options, const char *specification)
{
    if (!(options->separator || options->decimal || options->header || options->skip ||
          options->columns || options->missing))
        return 0;
    return fail(EX_USAGE,
                "%s is not a table, so --separator, --decimal, --header, --skip, --columns "
                "and --missing do not apply",
                specification);
}

int inputs_check_table_options(const struct inputs *inputs)
{
    if (inputs_begin_with_table(inputs))
        return 0;
    return refuse_table_options(&inputs->arguments->file, inputs->roles[GRED_ROLE_X].specification);
}

bool is_standard_input(const char *specification)
{
    return strcmp(specification, "-") == 0 || starts_with(specification, "-:");
}

int inputs_add(struct inputs *inputs, struct problem *problem, gred_role role,
               const char *specification, const struct file_options *options)
{
    TRY(input_open(inputs, role, specification, options));
    problem->tensors[role] = inputs->roles[role].view;
    if (role != GRED_ROLE_OUT)
        return 0;
    return fitting_check_type(&inputs->roles[role], problem->job.op, role,
                              problem->tensors[role].dtype);
}

const struct names *inputs_group_names(const struct inputs *inputs)
{
    const struct tensor_file *file = inputs->roles[GRED_ROLE_LABELS].source;

    return file && file->names_groups ? &file->groups : NULL;
}

int input_load(struct input *input)
{
    if (!input->stored)
        return 0;
    TRY(tensor_file_load(input->source, input->stored, &input->elements));
    input->view.data = input->elements.data;
    return 0;
}

int input_confirm(const struct input *input)
{
    return input->elements.region ? tensor_file_confirm(input->source, &input->elements) : 0;
}

/* A reduction over no axes does it. */
static int convert(struct input *input, gred_client *client, gred_dtype dtype)
{
    gred_tensor copy = gred_dense(dtype, input->view.rank, input->view.shape, NULL);
    gred_job job = gred_job_of(dtype == GRED_BOOL ? GRED_ANY : GRED_MAX, &input->view, &copy);

    TRY(region_allocate(&input->made, (uint64_t)gred_tensor_bytes(&copy)));
    copy.data = input->made.data;
    job.axis_count = 0;
    return windowed_run(
        client, &job, &(struct windowed){.regions = {input->elements.region, &input->made}}, NULL);
}

int inputs_load_one(struct inputs *inputs, struct problem *problem, gred_role role)
{
    struct input *input = &inputs->roles[role];
    gred_tensor *tensor = &problem->tensors[role];
    gred_dtype dtype = tensor->dtype;

    if (input->is_loaded || input->is_sketch || !input->view.size)
        return 0;
    input->is_loaded = true;
    TRY(input_load(input));

    /* Any byte is a bool as it is. */
    if (dtype == input->view.dtype ||
        (dtype == GRED_BOOL && gred_dtype_size(input->view.dtype) == 1)) {
        tensor->data = input->view.data;
        return 0;
    }
    TRY(convert(input, inputs->session->client, dtype));
    tensor->data = input->made.data;
    return 0;
}

int inputs_load(struct inputs *inputs, struct problem *problem)
{
    for (gred_role role = 0; gred_role_describe(role); role++)
        if (!gred_role_describe(role)->is_output)
            TRY(inputs_load_one(inputs, problem, role));
    return 0;
}

const struct region **inputs_list_regions(const struct inputs *inputs, const struct region **list)
{
    for (const struct input *input = inputs->roles; input < inputs->roles + GRED_MAX_ROLES; input++)
        if (input->is_loaded)
            *list++ = input->made.size ? &input->made : input->elements.region;
    return list;
}

int inputs_confirm(const struct inputs *inputs)
{
    for (const struct input *input = inputs->roles; input < inputs->roles + GRED_MAX_ROLES; input++)
        if (input->is_loaded)
            TRY(input_confirm(input));
    return 0;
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
        region_close(&input->made);
        tensor_file_close(&input->file);
        *input = (struct input){0};
    }
}
