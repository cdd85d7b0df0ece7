#include <stdlib.h>

#include "client/library/message.h"
#include "lib/problem.h"

/* Only this side knows addresses, so overlaps in the caller's own memory must be found here. */
static gred_status check_memory(gred_client *client, const gred_job *job,
                                const struct gred_problem *problem)
{
    struct gred_location where[GRED_SLOTS] = {{0}};

    for (int slot = 0; slot < GRED_SLOTS; slot++) {
        const gred_tensor *tensor = gred_job_tensor(job, slot);

        if (!problem->views[slot].count)
            continue;
        if (tensor->buffer ? tensor->buffer->client != client : !tensor->data)
            return gred_invalid(&client->error, "%s has %s", gred_operand_label(problem, slot),
                                tensor->buffer ? "a buffer of another client" : "no memory");
        if (tensor->buffer && tensor->offset > tensor->buffer->bytes)
            return gred_invalid(&client->error, "%s begins past the end of its buffer",
                                gred_operand_label(problem, slot));
        if (!tensor->buffer)
            where[slot] = (struct gred_location){.offset = (intptr_t)tensor->data, .copied = true};
        else if (tensor->buffer->data)
            where[slot].offset = (intptr_t)tensor->buffer->data + (int64_t)tensor->offset;
        else
            where[slot] = (struct gred_location){.space = tensor->buffer->handle,
                                                 .offset = (int64_t)tensor->offset};
    }
    return gred_problem_check_memory(problem, where, &client->error);
}

gred_status gred_job_check(gred_client *client, const gred_job *job, struct gred_problem *problem)
{
    GRED_TRY(gred_problem_make(problem, job, &client->error));
    return check_memory(client, job, problem);
}

/* A job on its way to a request. */
struct draft {
    struct gred_message message;
    struct gred_mirror *mirrors;
    gred_buffer *buffers[GRED_SLOTS];
};

/* Unlike gred_tensor_place(), this does not wait for a handle. */
static gred_status place(struct draft *draft, int slot, gred_buffer *buffer, uint64_t offset)
{
    Gred__Tensor *tensor = &draft->message.encoded.tensors[slot];

    GRED_TRY(gred_buffer_offer(buffer));
    draft->buffers[slot] = buffer;
    tensor->storage_case = GRED__TENSOR__STORAGE_BUFFER;
    tensor->buffer = buffer->handle;
    tensor->offset = offset;
    return GRED_OK;
}

static gred_status place_mirror(gred_client *client, struct draft *draft, int slot,
                                bool needs_contents)
{
    struct gred_message *message = &draft->message;
    struct gred_mirror *mirror = &draft->mirrors[slot];
    Gred__Tensor *tensor = &message->encoded.tensors[slot];
    size_t bytes = (size_t)gred_mirror_bytes(mirror);
    char *storage = NULL;

    /* The view of an x that is broadcast against a y may have more axes than the tensor. */
    const int64_t *strides = mirror->packed.strides + mirror->packed.rank - tensor->n_strides;

    for (size_t axis = 0; axis < tensor->n_strides; axis++)
        message->strides[slot][axis] = strides[axis] / mirror->packed.item;
    tensor->strides = message->strides[slot];
    tensor->offset = (uint64_t)-mirror->packed.low;

    if (bytes > GRED_INLINE_BYTES) {
        GRED_TRY(gred_staging_borrow(client, bytes, &mirror->staging));
        GRED_TRY(
            place(draft, slot, mirror->staging.buffer, mirror->staging.offset + tensor->offset));
        storage = mirror->staging.data;
    } else if (needs_contents) {
        if (!(storage = message->inline_data[slot] = calloc(1, bytes)))
            return gred_no_memory(&client->error);
        tensor->storage_case = GRED__TENSOR__STORAGE_DATA;
        tensor->data = (ProtobufCBinaryData){bytes, (uint8_t *)storage};
    }
    if (needs_contents)
        gred_mirror_fill(mirror, storage);
    return GRED_OK;
}

static gred_status place_tensor(gred_client *client, struct draft *draft, const gred_job *job,
                                int slot, const struct gred_view *view)
{
    const gred_tensor *given = gred_job_tensor(job, slot);
    uint64_t offset;
    gred_buffer *buffer = gred_buffer_of(client, given, &offset);

    draft->message.encoded.tensors[slot].whole = gred_tensor_is_whole(given);
    if (buffer)
        return place(draft, slot, buffer, offset);
    if (!draft->mirrors && !(draft->mirrors = calloc(GRED_SLOTS, sizeof *draft->mirrors)))
        return gred_no_memory(&client->error);
    gred_mirror_plan(draft->mirrors + slot, view, given->data, gred_slot_is_output(slot));
    draft->mirrors[slot].role = gred_job_role(job, slot);
    return place_mirror(client, draft, slot,
                        !gred_slot_is_output(slot) || (slot == GRED_OUT && job->beta != 0));
}

static gred_status hold_draft(gred_client *client, const struct draft *draft, const gred_job *job,
                              struct gred_call **call)
{
    gred_ticket shares[GRED_SLOTS] = {0};
    enum gred_order order = GRED_IN_ORDER;
    bool in_place = false;

    for (int slot = 0, operand = 0; slot < GRED_SLOTS; slot++) {
        const gred_buffer *buffer = draft->buffers[slot];

        if (buffer && buffer->share) {
            shares[operand] = buffer->share->ticket;
            order = GRED_POSTPONED;
        }
        in_place |= buffer && !buffer->staging;
        operand += gred_job_tensor(job, slot) != NULL;
    }
    GRED_TRY(gred_call_hold(client, &draft->message.request, order, call));
    memcpy((*call)->shares, shares, sizeof shares);
    (*call)->mirrors = draft->mirrors;
    (*call)->in_place = in_place;
    return GRED_OK;
}

/* An empty tensor has no memory, but a published one may have been replaced by one that has. */
static bool needs_place(const gred_client *client, const gred_tensor *tensor,
                        const struct gred_view *view)
{
    return view->count ||
           (view->dtype && gred_published_of(tensor->buffer) && tensor->buffer->client == client);
}

static gred_status hold_described(gred_client *client, const gred_job *job, uint32_t keep_as,
                                  struct gred_call **call)
{
    struct gred_problem problem;
    struct draft draft;
    gred_status status = GRED_OK;

    GRED_TRY(gred_job_check(client, job, &problem));
    gred_message_describe(&draft.message, job);
    draft.message.encoded.job.keep_as = keep_as;
    draft.mirrors = NULL;
    memset(draft.buffers, 0, sizeof draft.buffers);
    for (int slot = 0; slot < GRED_SLOTS && !status; slot++)
        if (needs_place(client, gred_job_tensor(job, slot), &problem.views[slot]))
            status = place_tensor(client, &draft, job, slot, &problem.views[slot]);
    if (!status)
        status = hold_draft(client, &draft, job, call);
    for (int slot = 0; slot < GRED_SLOTS; slot++) {
        free(draft.message.inline_data[slot]);
        if (status && draft.mirrors)
            gred_staging_return(draft.mirrors[slot].staging, false);
    }
    if (status)
        free(draft.mirrors);
    else if (keep_as)
        gred_repeats_note(&client->repeats, job, (*call)->ticket);
    return status;
}

static gred_status hold_job(gred_client *client, const gred_job *job, struct gred_call **call)
{
    struct gred_repetition repetition = gred_repeats_match(client, job);

    if (job->follows && client->last_job_failed && client->last_job_unknown)
        return gred_fail(&client->error, GRED_ERR_SKIPPED, "the job before this one failed");
    if (repetition.how != GRED_REPEAT)
        return hold_described(client, job, repetition.how == GRED_DESCRIBE ? 0 : repetition.number,
                              call);
    GRED_TRY(gred_repeats_hold(client, job, &repetition, call));
    (*call)->in_place = true;
    return GRED_OK;
}

void gred_client_note_unsent(gred_client *client)
{
    client->last_job = 0;
    client->last_job_failed = client->last_job_unknown = true;
}

gred_status gred_job_hold(gred_client *client, const gred_job *job, struct gred_call **call)
{
    gred_status status = hold_job(client, job, call);

    if (status) {
        gred_client_note_unsent(client);
        return status;
    }
    (*call)->is_job = true;
    (*call)->follows = job->follows != 0;
    if (job->deadline_us)
        gred_call_set_deadline(client, *call, job->deadline_us);
    client->last_job = (*call)->ticket;
    client->last_job_failed = client->last_job_unknown = false;
    return GRED_OK;
}

gred_status gred_job_begin(gred_client *client, gred_job *job, const gred_job *given)
{
    gred_status status = gred_client_begin(client);

    if (!client)
        return GRED_ERR_NO_MEMORY;
    if (status || (status = gred_job_adopt(client, job, given)))
        gred_client_note_unsent(client);
    return status;
}

static gred_status copy_back(gred_client *client, const struct gred_call *call, int slot)
{
    const struct gred_mirror *mirror = &call->mirrors[slot];

    if (mirror->staging.buffer) {
        gred_mirror_drain(mirror, mirror->staging.data);
        return GRED_OK;
    }
    for (size_t i = 0; i < call->reply->n_outputs; i++) {
        const Gred__Tensor *tensor = call->reply->outputs[i]->tensor;

        if ((gred_role)call->reply->outputs[i]->role == mirror->role->role && tensor &&
            tensor->storage_case == GRED__TENSOR__STORAGE_DATA &&
            tensor->data.len == (size_t)gred_mirror_bytes(mirror)) {
            gred_mirror_drain(mirror, (const char *)tensor->data.data);
            return GRED_OK;
        }
    }
    return gred_fail(&client->error, GRED_ERR_PROTOCOL, "the daemon's reply lacks %s",
                     mirror->role->label);
}

gred_status gred_job_collect(gred_client *client, struct gred_call *call, gred_report *report)
{
    gred_status status = gred_call_status(client, call);

    for (int slot = GRED_OUT; slot < GRED_SLOTS && call->mirrors && !status; slot++)
        if (call->mirrors[slot].data)
            status = copy_back(client, call, slot);
    if (!status && report && call->reply->report) {
        const Gred__Report *got = call->reply->report;

        gred_give_sized(report, &(gred_report){.size = sizeof *report,
                                               .device = (gred_device)got->device,
                                               .slices = got->slices,
                                               .queued_ns = got->queued_ns,
                                               .run_ns = got->run_ns,
                                               .version = got->version,
                                               .series = got->series,
                                               .sharers = got->sharers});
    }
    bool behind = gred_client_is_behind(client);

    /* Staging that is not kept must leave the user's quota now. */
    gred_call_free(client, call);
    if (!behind)
        gred_client_send(client);
    return status;
}

gred_status gred_run_whole(gred_client *client, const gred_job *job, gred_report *report)
{
    struct gred_call *call;

    GRED_TRY(gred_job_hold(client, job, &call));
    GRED_TRY(gred_call_finish(client, call));
    return gred_job_collect(client, call, report);
}

/* Waits until all requests are sent, or `call` has ended. */
static gred_status flush(gred_client *client, const struct gred_call *call)
{
    gred_client_send(client);
    if (gred_client_is_behind(client))
        gred_client_advance(client);
    while (gred_client_is_behind(client) && !(call && call->answered))
        GRED_TRY(gred_client_pause(client));
    return GRED_OK;
}

/* Past the time limit the job stays held back. One that fails before it is sent has no ticket. */
static gred_status submit(gred_client *client, const gred_job *given, size_t most_held,
                          gred_ticket *ticket)
{
    gred_job job;
    struct gred_call *call;

    GRED_TRY(gred_job_begin(client, &job, given));
    GRED_TRY(gred_job_hold(client, &job, &call));
    if ((call->postponed || client->out.size >= most_held) &&
        flush(client, call) == GRED_ERR_CANCELLED) {
        gred_calls_abandon(client, &call, 1);
        return GRED_ERR_CANCELLED;
    }
    if (call->answered && call->postponed && call->failure.status != GRED_ERR_DEADLINE)
        return gred_job_collect(client, call, NULL);
    call->kind = GRED_CALL_TICKETED;
    client->news++;
    *ticket = call->ticket;
    return GRED_OK;
}

gred_status gred_enqueue(gred_client *client, const gred_job *job, gred_ticket *ticket)
{
    return submit(client, job, GRED_HELD_BYTES, ticket);
}

gred_status gred_submit(gred_client *client, const gred_job *job, gred_ticket *ticket)
{
    return submit(client, job, 0, ticket);
}

gred_status gred_flush(gred_client *client)
{
    GRED_TRY(gred_client_check_owner(client));
    if (flush(client, NULL))
        return gred_fail(&client->error, GRED_ERR_AGAIN, "the daemon has not taken every request");
    return GRED_OK;
}

/* With `ticket` 0, the first that has any. */
static struct gred_call *find_call(struct gred_list *calls, gred_ticket ticket)
{
    GRED_LIST_EACH(link, calls) {
        struct gred_call *call = GRED_OWNER(link, struct gred_call, link);

        if ((call->ticket == ticket || !ticket) && call->kind == GRED_CALL_TICKETED)
            return call;
    }
    return NULL;
}

static gred_status redeem(gred_client *client, gred_ticket ticket, struct gred_call **call)
{
    GRED_TRY(gred_client_check_owner(client));
    if (!ticket || (!(*call = find_call(&client->answered, ticket)) &&
                    !(*call = find_call(&client->in_flight, ticket)) &&
                    !(*call = find_call(&client->postponed, ticket))))
        return gred_invalid(&client->error, "the ticket is unknown, or has been used up");
    return GRED_OK;
}

gred_status gred_wait(gred_client *client, gred_ticket ticket, int timeout_ms, gred_report *report)
{
    struct gred_call *call;

    GRED_TRY(redeem(client, ticket, &call));
    if (timeout_ms >= 0)
        gred_client_limit(client, timeout_ms);
    if (gred_call_await(client, call))
        return gred_fail(&client->error, GRED_ERR_AGAIN, "the job has not finished yet");
    return gred_job_collect(client, call, report);
}

static gred_status end_early(gred_client *client, gred_ticket ticket,
                             void (*end)(gred_client *, struct gred_call *))
{
    struct gred_call *call;

    GRED_TRY(redeem(client, ticket, &call));
    end(client, call);
    gred_client_send(client);
    return GRED_OK;
}

gred_status gred_cancel(gred_client *client, gred_ticket ticket)
{
    return end_early(client, ticket, gred_call_cancel);
}

gred_status gred_abandon(gred_client *client, gred_ticket ticket)
{
    return end_early(client, ticket, gred_call_free);
}

void gred_stop(gred_client *client, gred_ticket ticket)
{
    end_early(client, ticket, gred_call_stop);
}

gred_status gred_ready(gred_client *client, gred_ticket *ticket)
{
    struct gred_call *call;

    GRED_TRY(gred_client_check_owner(client));
    if (!find_call(&client->answered, 0)) {
        gred_client_advance(client);
        gred_client_receive(client);
        gred_client_send(client);
    }
    while (!(call = find_call(&client->answered, 0)) && gred_client_is_behind(client) &&
           !gred_client_pause(client))
        ;
    if (!call)
        return client->fd < 0
                   ? (client->error = client->ending).status
                   : gred_fail(&client->error, GRED_ERR_AGAIN, "no job has finished yet");
    *ticket = call->ticket;
    return GRED_OK;
}
