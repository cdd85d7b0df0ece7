#include <stdlib.h>

#include "client/client.h"
#include "lib/problem.h"

/* A job's request, and everything that it points to. */
struct message {
    Gred__Request request;
    Gred__Job job;
    Gred__Axes axes;
    Gred__Empty empty;
    Gred__Options options;
    Gred__Operand operands[GRED_SLOTS], *operand_list[GRED_SLOTS];
    Gred__Tensor tensors[GRED_SLOTS];
    int64_t strides[GRED_SLOTS][GRED_MAX_RANK];
    char *inline_data[GRED_SLOTS]; /* malloc'ed */
};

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
}

static void describe_tensor(struct message *message, int role, const gred_tensor *given)
{
    Gred__Tensor *tensor = &message->tensors[role];
    Gred__Operand *operand = &message->operands[role];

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
    gred__operand__init(operand);
    operand->role = (Gred__Role)role;
    operand->tensor = tensor;
    message->operand_list[message->job.n_operands++] = operand;
}

/* All of a valid job but where its tensors lie. */
static void describe_job(struct message *message, const gred_job *job)
{
    gred__request__init(&message->request);
    gred__job__init(&message->job);
    gred__axes__init(&message->axes);
    gred__empty__init(&message->empty);
    describe_options(&message->options, job);
    message->request.kind_case = GRED__REQUEST__KIND_JOB;
    message->request.job = &message->job;
    message->job.op = (Gred__Operator)job->op;
    message->job.options = &message->options;
    message->job.device = (Gred__Device)job->device;
    message->job.follows = job->follows != 0;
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
            describe_tensor(message, role, gred_job_tensor(job, role));
    }
}

/* Only this side knows addresses, so overlaps in the caller's own memory must be found here. */
static gred_status check_memory(gred_client *client, const gred_job *job,
                                const struct gred_problem *problem)
{
    struct gred_whereabouts where[GRED_SLOTS] = {{0}};

    for (int role = 0; role < GRED_SLOTS; role++) {
        const gred_tensor *tensor = gred_job_tensor(job, role);

        if (!problem->views[role].count)
            continue;
        if (tensor->buffer ? tensor->buffer->client != client : !tensor->data)
            return gred_invalid(&client->error, "%s has %s", gred_role_names[role],
                                tensor->buffer ? "a buffer of another client" : "no memory");
        if (tensor->buffer && tensor->offset > tensor->buffer->bytes)
            return gred_invalid(&client->error, "%s begins past the end of its buffer",
                                gred_role_names[role]);
        if (!tensor->buffer)
            where[role].offset = (intptr_t)tensor->data;
        else if (tensor->buffer->data)
            where[role].offset = (intptr_t)tensor->buffer->data + (int64_t)tensor->offset;
        else
            where[role] =
                (struct gred_whereabouts){tensor->buffer->handle, (int64_t)tensor->offset};
    }
    return gred_problem_check_memory(problem, where, &client->error);
}

static void place_in(Gred__Tensor *tensor, const gred_buffer *buffer, uint64_t offset)
{
    tensor->storage_case = GRED__TENSOR__STORAGE_BUFFER;
    tensor->buffer = buffer->handle;
    tensor->offset = offset;
}

static gred_status place_mirror(gred_client *client, struct message *message, int role,
                                struct gred_mirror *mirror, bool needs_contents)
{
    Gred__Tensor *tensor = &message->tensors[role];
    size_t bytes = (size_t)gred_mirror_bytes(mirror);
    char *storage = NULL;

    for (size_t axis = 0; axis < tensor->n_strides; axis++)
        message->strides[role][axis] = mirror->packed.strides[axis] / mirror->packed.item;
    tensor->strides = message->strides[role];
    tensor->offset = (uint64_t)-mirror->packed.low;

    if (bytes > GRED_INLINE_BYTES) {
        GRED_TRY(gred_staging_borrow(client, bytes, &mirror->staging));
        place_in(tensor, mirror->staging, tensor->offset);
        storage = mirror->staging->data;
    } else if (needs_contents) {
        if (!(storage = message->inline_data[role] = calloc(1, bytes)))
            return gred_no_memory(&client->error);
        tensor->storage_case = GRED__TENSOR__STORAGE_DATA;
        tensor->data = (ProtobufCBinaryData){bytes, (uint8_t *)storage};
    }
    if (needs_contents)
        gred_mirror_fill(mirror, storage);
    return GRED_OK;
}

static gred_status place_tensor(gred_client *client, struct message *message, const gred_job *job,
                                int role, const struct gred_view *view,
                                struct gred_mirror **mirrors)
{
    const gred_tensor *given = gred_job_tensor(job, role);
    uintptr_t address = (uintptr_t)given->data;

    if (given->buffer) {
        place_in(&message->tensors[role], given->buffer, given->offset);
        return GRED_OK;
    }

    /* A view that begins in a buffer and runs over its end is for the daemon to refuse. */
    gred_buffer *holder = gred_buffer_holding(client, address, address + (uintptr_t)view->item);

    if (holder) {
        place_in(&message->tensors[role], holder, address - (uintptr_t)holder->data);
        return GRED_OK;
    }
    if (!*mirrors && !(*mirrors = calloc(GRED_SLOTS, sizeof **mirrors)))
        return gred_no_memory(&client->error);
    gred_mirror_plan(*mirrors + role, view, given->data, gred_role_is_output(role));
    return place_mirror(client, message, role, *mirrors + role,
                        !gred_role_is_output(role) || (role == GRED_OUT && job->beta != 0));
}

static gred_status send_job(gred_client *client, const gred_job *job, struct gred_call **call)
{
    struct gred_problem problem;
    struct message message;
    struct gred_mirror *mirrors = NULL;
    gred_status status = GRED_OK;

    GRED_TRY(gred_problem_make(&problem, job, &client->error));
    GRED_TRY(check_memory(client, job, &problem));
    if (job->follows && client->last_job_unsent)
        return gred_fail(&client->error, GRED_ERR_SKIPPED, "the job before this one failed");

    describe_job(&message, job);
    for (int role = 0; role < GRED_SLOTS && !status; role++)
        if (problem.views[role].count)
            status = place_tensor(client, &message, job, role, &problem.views[role], &mirrors);
    if (!status)
        status = gred_call_send(client, &message.request, -1, call);
    for (int role = 0; role < GRED_SLOTS; role++) {
        free(message.inline_data[role]);
        if (status && mirrors)
            gred_staging_return(mirrors[role].staging);
    }
    if (status) {
        free(mirrors);
        return status;
    }
    (*call)->kind = GRED_CALL_JOB;
    (*call)->mirrors = mirrors;
    return GRED_OK;
}

static gred_status submit(gred_client *client, const gred_job *job, struct gred_call **call)
{
    GRED_TRY(gred_client_check(client));

    gred_status status = send_job(client, job, call);

    client->last_job_unsent = status != GRED_OK;
    return status;
}

static gred_status copy_back(gred_client *client, const struct gred_call *call, int role)
{
    const struct gred_mirror *mirror = &call->mirrors[role];

    if (mirror->staging) {
        gred_mirror_drain(mirror, mirror->staging->data);
        return GRED_OK;
    }
    for (size_t i = 0; i < call->reply->n_outputs; i++) {
        const Gred__Tensor *tensor = call->reply->outputs[i]->tensor;

        if ((int)call->reply->outputs[i]->role == role && tensor &&
            tensor->storage_case == GRED__TENSOR__STORAGE_DATA &&
            tensor->data.len == (size_t)gred_mirror_bytes(mirror)) {
            gred_mirror_drain(mirror, (const char *)tensor->data.data);
            return GRED_OK;
        }
    }
    return gred_fail(&client->error, GRED_ERR_PROTOCOL, "the daemon's reply lacks %s",
                     gred_role_names[role]);
}

static gred_status collect(gred_client *client, struct gred_call *call, int timeout_ms,
                           gred_report *report)
{
    GRED_TRY(gred_call_await(client, call, timeout_ms));

    gred_status status = gred_call_status(client, call);

    for (int role = GRED_OUT; role < GRED_SLOTS && call->mirrors && !status; role++)
        if (call->mirrors[role].data)
            status = copy_back(client, call, role);
    if (!status && report && call->reply->report) {
        const Gred__Report *got = call->reply->report;

        gred_give_sized(report, &(gred_report){sizeof *report, (gred_device)got->device,
                                               got->slices, got->queued_ns, got->run_ns});
    }
    gred_call_free(call);
    return status;
}

gred_status gred_run(gred_client *client, const gred_job *job, gred_report *report)
{
    struct gred_call *call;

    GRED_TRY(submit(client, job, &call));
    return collect(client, call, -1, report);
}

gred_status gred_submit(gred_client *client, const gred_job *job, gred_ticket *ticket)
{
    struct gred_call *call;

    GRED_TRY(submit(client, job, &call));
    *ticket = call->ticket;
    return GRED_OK;
}

static struct gred_call *find_call(struct gred_list *calls, gred_ticket ticket)
{
    GRED_LIST_EACH(link, calls) {
        struct gred_call *call = GRED_OWNER(link, struct gred_call, link);

        if (call->ticket == ticket && call->kind == GRED_CALL_JOB)
            return call;
    }
    return NULL;
}

gred_status gred_wait(gred_client *client, gred_ticket ticket, int timeout_ms, gred_report *report)
{
    GRED_TRY(gred_client_check_owner(client));

    struct gred_call *call = find_call(&client->answered, ticket);

    if (!call && !(call = find_call(&client->in_flight, ticket)))
        return gred_invalid(&client->error, "the ticket is unknown, or has been used up");
    return collect(client, call, timeout_ms, report);
}

gred_status gred_ready(gred_client *client, gred_ticket *ticket)
{
    GRED_TRY(gred_client_check_owner(client));
    if (gred_list_empty(&client->answered))
        gred_client_receive(client);
    if (gred_list_empty(&client->answered)) {
        GRED_TRY(gred_client_check(client));
        return gred_fail(&client->error, GRED_ERR_AGAIN, "no job has finished yet");
    }
    *ticket = GRED_OWNER(client->answered.next, struct gred_call, link)->ticket;
    return GRED_OK;
}

gred_status gred_explain(gred_client *client, const gred_job *job, gred_dtype out_dtype,
                         int keepdims, gred_explanation *explanation)
{
    struct gred_problem problem;
    struct message message;
    gred_tensor out;
    const Gred__Reply *reply;

    GRED_TRY(gred_client_check(client));
    GRED_TRY(gred_options_check(job, &client->error));

    gred_job whole = *job;

    if (!job->out) {
        GRED_TRY(gred_default_output(job, out_dtype, keepdims != 0, &out, &client->error));
        whole.out = &out;
    }
    GRED_TRY(gred_problem_make(&problem, &whole, &client->error));
    describe_job(&message, &whole);
    message.request.kind_case = GRED__REQUEST__KIND_EXPLAIN;

    /* Resident data decides where a job runs. */
    for (int role = 0; role < GRED_SLOTS; role++) {
        const gred_tensor *tensor = gred_job_tensor(&whole, role);

        if (tensor && tensor->buffer)
            place_in(&message.tensors[role], tensor->buffer, tensor->offset);
    }
    GRED_TRY(gred_client_ask(client, &message.request, -1, &reply));

    const Gred__Explanation *got = reply->explanation;

    if (!got)
        return gred_fail(&client->error, GRED_ERR_PROTOCOL, "the daemon's reply lacks the plan");

    gred_explanation result = {.size = sizeof result,
                               .out_dtype = whole.out->dtype,
                               .out_rank = whole.out->rank,
                               .device = (gred_device)got->device,
                               .passes = got->passes,
                               .workspace_bytes = got->workspace_bytes,
                               .plan = got->plan};

    memcpy(result.out_shape, problem.views[GRED_OUT].shape, sizeof result.out_shape);
    gred_give_sized(explanation, &result);
    return GRED_OK;
}
