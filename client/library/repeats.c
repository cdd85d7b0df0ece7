#include "client/library/message.h"

/* All but where the tensors lie, `follows` and the deadline. A false "no" only costs time. */
static bool is_alike(const struct gred_prepared *prepared, const gred_job *job)
{
    if (!gred_jobs_alike(&prepared->job, job))
        return false;
    for (int slot = 0; slot < GRED_SLOTS; slot++) {
        const gred_tensor *tensor = gred_job_tensor(job, slot);

        /* The type, shape and strides stand before the layout. */
        if (tensor && memcmp(&prepared->tensors[slot], tensor, offsetof(gred_tensor, layout)) != 0)
            return false;
    }
    return true;
}

static bool locate(gred_client *client, const gred_tensor *tensor, gred_buffer **buffer,
                   uint64_t *offset)
{
    if (tensor->size != sizeof *tensor || (tensor->layout && *tensor->layout))
        return false;
    for (int axis = 0; axis < tensor->rank && axis < GRED_MAX_RANK; axis++)
        if (!tensor->shape[axis])
            return false;
    *buffer = gred_buffer_of(client, tensor, offset);
    return *buffer != NULL;
}

/* A repeat cannot be postponed until they come. */
static bool has_handles(const gred_client *client, const struct gred_repetition *repetition)
{
    for (int slot = 0; slot < GRED_SLOTS; slot++)
        if (repetition->buffers[slot] &&
            repetition->buffers[slot]->connection != client->connection)
            return false;
    return true;
}

struct gred_repetition gred_repeats_match(gred_client *client, const gred_job *job)
{
    const struct gred_repeats *repeats = &client->repeats;
    struct gred_repetition repetition = {.how = GRED_DESCRIBE};

    for (int slot = 0; slot < GRED_SLOTS; slot++) {
        const gred_tensor *tensor = gred_job_tensor(job, slot);

        if (tensor && !locate(client, tensor, &repetition.buffers[slot], &repetition.offsets[slot]))
            return repetition;
    }
    for (uint32_t i = 0; i < GRED_KEPT_JOBS; i++) {
        if (!repeats->prepared[i].ticket || !is_alike(&repeats->prepared[i], job))
            continue;
        repetition.how = repeats->prepared[i].confirmed && has_handles(client, &repetition)
                             ? GRED_REPEAT
                             : GRED_DESCRIBE;
        repetition.number = i + 1;
        return repetition;
    }
    repetition.how = GRED_DESCRIBE_AND_KEEP;
    repetition.number = repeats->next % GRED_KEPT_JOBS + 1;
    return repetition;
}

gred_status gred_repeats_hold(gred_client *client, const gred_job *job,
                              const struct gred_repetition *repetition, struct gred_call **call)
{
    Gred__Request request = GRED__REQUEST__INIT;
    Gred__Repeat repeat = GRED__REPEAT__INIT;
    uint64_t places[2 * GRED_SLOTS];

    for (int slot = 0; slot < GRED_SLOTS; slot++) {
        Gred__Tensor placed;

        if (!repetition->buffers[slot])
            continue;
        GRED_TRY(gred_tensor_place(client, &placed, repetition->buffers[slot],
                                   repetition->offsets[slot]));
        if (gred_tensor_is_whole(gred_job_tensor(job, slot)))
            repeat.whole |= 1u << repeat.n_places / 2;
        places[repeat.n_places++] = placed.buffer;
        places[repeat.n_places++] = placed.offset;
    }
    repeat.kept = repetition->number;
    repeat.places = places;
    repeat.follows = job->follows != 0;
    repeat.deadline_us = job->deadline_us;
    request.kind_case = GRED__REQUEST__KIND_REPEAT;
    request.repeat = &repeat;
    return gred_call_hold(client, &request, GRED_IN_ORDER, call);
}

void gred_repeats_note(struct gred_repeats *repeats, const gred_job *job, gred_ticket ticket)
{
    struct gred_prepared *prepared = &repeats->prepared[repeats->next++ % GRED_KEPT_JOBS];

    *prepared = (struct gred_prepared){.ticket = ticket, .job = *job};
    for (int slot = 0; slot < GRED_SLOTS; slot++)
        if (gred_job_tensor(job, slot))
            prepared->tensors[slot] = *gred_job_tensor(job, slot);
}

void gred_repeats_settle(struct gred_repeats *repeats, gred_ticket ticket, bool succeeded)
{
    for (struct gred_prepared *prepared = repeats->prepared;
         prepared < repeats->prepared + GRED_KEPT_JOBS; prepared++) {
        if (prepared->ticket != ticket)
            continue;
        prepared->confirmed = succeeded;
        prepared->ticket = succeeded ? ticket : 0;
    }
}
