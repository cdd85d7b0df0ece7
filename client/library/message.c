#include "client/library/message.h"

#include "lib/problem.h"

/* Where the first gred_job ended. Every later member has 0 as its default. */
#define LEAST_JOB_BYTES offsetof(gred_job, deadline_us)
#define MOST_JOB_BYTES 4096

gred_status gred_job_adopt(gred_client *client, gred_job *to, const gred_job *from)
{
    bool known = from->size >= LEAST_JOB_BYTES && from->size <= MOST_JOB_BYTES;

    for (size_t i = sizeof *to; known && i < from->size; i++)
        known = ((const char *)from)[i] == 0;
    if (!known)
        return gred_fail(&client->error, GRED_ERR_UNSUPPORTED,
                         "the gred_job has %zu bytes, but this release knows one of %zu",
                         from->size, sizeof *to);
    to->size = sizeof *to;
    gred_give_sized(to, from);
    return GRED_OK;
}

/* Most jobs have none, and protobuf-c's time goes by the fields that a message could have. */
static bool has_options(const gred_job *job)
{
    gred_job plain = gred_job_of(job->op, NULL, NULL);

    return memcmp(&job->alpha, &plain.alpha,
                  offsetof(gred_job, device) - offsetof(gred_job, alpha)) != 0 ||
           memcmp(&job->k, &plain.k, sizeof plain - offsetof(gred_job, k)) != 0;
}

static void describe_options(Gred__Options *options, const gred_job *job)
{
    gred__options__init(options);
    options->alpha = job->alpha;
    options->p = job->p;
    options->temperature = job->temperature;
    if (job->alpha != 1)
        options->has_alpha_case = GRED__OPTIONS__HAS_ALPHA_ALPHA;
    if (job->p != 2)
        options->has_p_case = GRED__OPTIONS__HAS_P_P;
    if (job->temperature != 1)
        options->has_temperature_case = GRED__OPTIONS__HAS_TEMPERATURE_TEMPERATURE;
    options->beta = job->beta;
    options->eps = job->eps;
    options->correction = job->correction;
    options->index_offset = job->index_offset;
    options->accumulate = (Gred__DataType)job->accumulate;
    options->state_source = (Gred__DataType)job->state_source;
    options->nan = (Gred__Nan)job->nan;
    options->tie = (Gred__Pick)job->tie;
    options->nan_index = (Gred__Pick)job->nan_index;
    options->eps_mode = (Gred__EpsMode)job->eps_mode;
    options->no_root = job->no_root != 0;
    options->round = (Gred__Round)job->round;
    options->masked = (Gred__Masked)job->masked;
    options->k = job->k;
    options->scores = (Gred__Scores)job->scores;
    options->n_whole_shape = gred_has_whole_shape(job) ? (size_t)job->x->rank : 0;
    options->whole_shape = (int64_t *)job->whole_shape;
}

void gred_tensor_describe(Gred__Tensor *tensor, const gred_tensor *given)
{
    gred__tensor__init(tensor);
    tensor->dtype = (Gred__DataType)given->dtype;
    tensor->n_shape = (size_t)given->rank;
    tensor->shape = (int64_t *)given->shape;
    if (given->layout && *given->layout) {
        tensor->layout = (char *)given->layout;
    } else {
        tensor->n_strides = tensor->n_shape;
        tensor->strides = (int64_t *)given->strides;
    }
}

gred_status gred_tensor_place(gred_client *client, Gred__Tensor *tensor, gred_buffer *buffer,
                              uint64_t offset)
{
    if (buffer->client != client)
        return gred_invalid(&client->error, "a tensor has a buffer of another client");
    GRED_TRY(gred_buffer_renew(buffer));
    tensor->storage_case = GRED__TENSOR__STORAGE_BUFFER;
    tensor->buffer = buffer->handle;
    tensor->offset = offset;
    return GRED_OK;
}

static void describe_operand(struct gred_message *message, int role, const gred_tensor *given)
{
    Gred__Operand *operand = &message->operands[role];

    gred__operand__init(operand);
    operand->role = (Gred__Role)gred_role_on_wire(role);
    operand->tensor = &message->tensors[role];
    gred_tensor_describe(operand->tensor, given);
    message->operand_list[message->job.n_operands++] = operand;
}

void gred_message_describe(struct gred_message *message, const gred_job *job)
{
    gred__request__init(&message->request);
    gred__job__init(&message->job);
    gred__axes__init(&message->axes);
    gred__empty__init(&message->empty);
    message->request.kind_case = GRED__REQUEST__KIND_JOB;
    message->request.job = &message->job;
    message->job.op = (Gred__Operator)job->op;
    if (has_options(job))
        describe_options(message->job.options = &message->options, job);
    message->job.device = (Gred__Device)job->device;
    message->job.follows = job->follows != 0;
    message->job.deadline_us = job->deadline_us;
    message->job.operands = message->operand_list;

    if (job->axis_count >= 0) {
        message->job.reduce_case = GRED__JOB__REDUCE_AXES;
        message->job.axes = &message->axes;
        message->axes.n_axes = (size_t)job->axis_count;
        message->axes.axes = (int32_t *)job->axes;
    } else if (job->axis_count != GRED_AXES_DEFAULT) {
        message->job.reduce_case = job->axis_count == GRED_AXES_ALL ? GRED__JOB__REDUCE_ALL_AXES
                                                                    : GRED__JOB__REDUCE_INFER_AXES;
        message->job.all_axes = &message->empty;
    }
    for (int role = 0; role < GRED_SLOTS; role++) {
        message->inline_data[role] = NULL;
        if (gred_job_tensor(job, role))
            describe_operand(message, role, gred_job_tensor(job, role));
    }
}
