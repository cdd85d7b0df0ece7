#include <stdlib.h>

#include "client/message.h"
#include "lib/problem.h"

/* Enough to fill batches, and little enough that the daemon works while the next are made. */
#define MOST_HELD_BYTES (32 * GRED_KIB)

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
            return gred_invalid(&client->error, "%s has %s", gred_role_name(problem, role),
                                tensor->buffer ? "a buffer of another client" : "no memory");
        if (tensor->buffer && tensor->offset > tensor->buffer->bytes)
            return gred_invalid(&client->error, "%s begins past the end of its buffer",
                                gred_role_name(problem, role));
        if (!tensor->buffer)
            where[role] =
                (struct gred_whereabouts){.offset = (intptr_t)tensor->data, .copied = true};
        else if (tensor->buffer->data)
            where[role].offset = (intptr_t)tensor->buffer->data + (int64_t)tensor->offset;
        else
            where[role] = (struct gred_whereabouts){.space = tensor->buffer->handle,
                                                    .offset = (int64_t)tensor->offset};
    }
    return gred_problem_check_memory(problem, where, &client->error);
}

gred_status gred_job_check(gred_client *client, const gred_job *job, struct gred_problem *problem)
{
    GRED_TRY(gred_problem_make(problem, job, &client->error));
    return check_memory(client, job, problem);
}

static gred_status place_mirror(gred_client *client, struct gred_message *message, int role,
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
        GRED_TRY(gred_tensor_place(client, tensor, mirror->staging, tensor->offset));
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

static gred_status place_tensor(gred_client *client, struct gred_message *message,
                                const gred_job *job, int role, const struct gred_view *view,
                                struct gred_mirror **mirrors)
{
    const gred_tensor *given = gred_job_tensor(job, role);
    uint64_t offset;
    gred_buffer *buffer = gred_buffer_of(client, given, &offset);

    if (buffer)
        return gred_tensor_place(client, &message->tensors[role], buffer, offset);
    if (!*mirrors && !(*mirrors = calloc(GRED_SLOTS, sizeof **mirrors)))
        return gred_no_memory(&client->error);
    gred_mirror_plan(*mirrors + role, view, given->data, gred_role_is_output(role));
    return place_mirror(client, message, role, *mirrors + role,
                        !gred_role_is_output(role) || (role == GRED_OUT && job->beta != 0));
}

static gred_status hold_described(gred_client *client, const gred_job *job, uint32_t keep_as,
                                  struct gred_call **call)
{
    struct gred_problem problem;
    struct gred_message message;
    struct gred_mirror *mirrors = NULL;
    gred_status status = GRED_OK;

    GRED_TRY(gred_job_check(client, job, &problem));
    gred_message_describe(&message, job);
    message.job.keep_as = keep_as;
    for (int role = 0; role < GRED_SLOTS && !status; role++)
        if (problem.views[role].count)
            status = place_tensor(client, &message, job, role, &problem.views[role], &mirrors);
    if (!status)
        status = gred_call_hold(client, &message.request, call);
    for (int role = 0; role < GRED_SLOTS; role++) {
        free(message.inline_data[role]);
        if (status && mirrors)
            gred_staging_return(mirrors[role].staging);
    }
    if (status) {
        free(mirrors);
        return status;
    }
    (*call)->mirrors = mirrors;
    if (keep_as)
        gred_repeats_note(&client->repeats, job, (*call)->ticket);
    return GRED_OK;
}

static gred_status hold_job(gred_client *client, const gred_job *job, struct gred_call **call)
{
    struct gred_repetition repetition = gred_repeats_match(client, job);

    if (job->follows && client->last_job_failed && client->last_job_unknown)
        return gred_fail(&client->error, GRED_ERR_SKIPPED, "the job before this one failed");
    if (repetition.how == GRED_REPEAT)
        return gred_repeats_hold(client, job, &repetition, call);
    return hold_described(client, job, repetition.how == GRED_DESCRIBE ? 0 : repetition.number,
                          call);
}

void gred_client_note_unsent(gred_client *client)
{
    client->last_job = 0;
    client->last_job_failed = client->last_job_unknown = true;
}

static gred_status enqueue(gred_client *client, const gred_job *given, struct gred_call **call)
{
    gred_job job;
    gred_status status = gred_client_begin(client);

    if (!client)
        return GRED_ERR_NO_MEMORY;
    if (!status && !(status = gred_job_adopt(client, &job, given)))
        status = hold_job(client, &job, call);
    if (status) {
        gred_client_note_unsent(client);
        return status;
    }
    (*call)->kind = GRED_CALL_JOB;
    client->last_job = (*call)->ticket;
    client->last_job_failed = client->last_job_unknown = false;
    return GRED_OK;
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

gred_status gred_run_whole(gred_client *client, const gred_job *job, gred_report *report)
{
    struct gred_call *call;

    GRED_TRY(enqueue(client, job, &call));
    return collect(client, call, -1, report);
}

gred_status gred_enqueue(gred_client *client, const gred_job *job, gred_ticket *ticket)
{
    struct gred_call *call;

    GRED_TRY(enqueue(client, job, &call));
    *ticket = call->ticket;
    if (client->out.size >= MOST_HELD_BYTES)
        gred_client_send(client);
    return GRED_OK;
}

gred_status gred_submit(gred_client *client, const gred_job *job, gred_ticket *ticket)
{
    GRED_TRY(gred_enqueue(client, job, ticket));
    gred_client_send(client);
    return GRED_OK;
}

gred_status gred_flush(gred_client *client)
{
    GRED_TRY(gred_client_check_owner(client));
    gred_client_send(client);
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

static gred_status redeem(gred_client *client, gred_ticket ticket, struct gred_call **call)
{
    GRED_TRY(gred_client_check_owner(client));
    if (!(*call = find_call(&client->answered, ticket)) &&
        !(*call = find_call(&client->in_flight, ticket)))
        return gred_invalid(&client->error, "the ticket is unknown, or has been used up");
    return GRED_OK;
}

gred_status gred_wait(gred_client *client, gred_ticket ticket, int timeout_ms, gred_report *report)
{
    struct gred_call *call;

    GRED_TRY(redeem(client, ticket, &call));
    return collect(client, call, timeout_ms, report);
}

gred_status gred_cancel(gred_client *client, gred_ticket ticket)
{
    Gred__Request request = GRED__REQUEST__INIT;
    struct gred_call *call;

    GRED_TRY(redeem(client, ticket, &call));
    request.kind_case = GRED__REQUEST__KIND_CANCEL;
    request.cancel = (uint32_t)ticket;
    return call->answered ? GRED_OK : gred_client_tell(client, &request);
}

gred_status gred_ready(gred_client *client, gred_ticket *ticket)
{
    GRED_TRY(gred_client_check_owner(client));
    if (gred_list_empty(&client->answered)) {
        gred_client_send(client);
        gred_client_receive(client);
    }
    if (gred_list_empty(&client->answered))
        return client->fd < 0
                   ? (client->error = client->ending).status
                   : gred_fail(&client->error, GRED_ERR_AGAIN, "no job has finished yet");
    *ticket = GRED_OWNER(client->answered.next, struct gred_call, link)->ticket;
    return GRED_OK;
}
