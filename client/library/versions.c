/*
 * The daemon binds each request to the latest version of a published tensor. Work that takes
 * several requests would so mix versions, and uses a snapshot instead.
 */
#include "client/library/client.h"
#include "proto/replaced.h"

static const char *layout_of(const gred_tensor *tensor)
{
    return tensor->layout ? tensor->layout : "";
}

bool gred_tensor_is_whole(const gred_tensor *tensor)
{
    if (!gred_buffer_follows(tensor->buffer) || tensor->data)
        return false;

    const gred_tensor *whole = &tensor->buffer->opened->tensor;
    size_t bytes = (size_t)whole->rank * sizeof *whole->shape;

    return tensor->dtype == whole->dtype && tensor->rank == whole->rank &&
           tensor->offset == whole->offset && memcmp(tensor->shape, whole->shape, bytes) == 0 &&
           strcmp(layout_of(tensor), layout_of(whole)) == 0 &&
           (whole->layout || memcmp(tensor->strides, whole->strides, bytes) == 0);
}

static gred_status check_version(const gred_buffer *opened, const gred_buffer *snapshot)
{
    if (opened->opened->entry.version != snapshot->opened->entry.version)
        return gred_part_replaced(&opened->client->error);
    return GRED_OK;
}

gred_status gred_buffer_snapshot(gred_buffer *opened, gred_buffer **result)
{
    GRED_TRY(gred_buffer_reopen(opened, true, result));

    gred_status status = check_version(opened, *result);

    if (status)
        gred_buffer_free(*result);
    return status;
}

/* Inputs that were opened by the same name share one. */
static gred_status find_or_take(struct gred_snapshots *snapshots, gred_buffer *opened,
                                gred_buffer **result)
{
    for (int i = 0; i < snapshots->count; i++) {
        *result = snapshots->buffers[i];
        if ((*result)->opened->entry.series == opened->opened->entry.series)
            return GRED_OK;
    }
    GRED_TRY(gred_buffer_reopen(opened, true, result));
    snapshots->buffers[snapshots->count++] = *result;
    return GRED_OK;
}

gred_status gred_snapshots_take(gred_client *client, struct gred_snapshots *snapshots,
                                gred_job *job, struct gred_problem *problem)
{
    for (int slot = 0; slot < GRED_OUT; slot++) {
        const gred_tensor *given = gred_job_tensor(job, slot);
        gred_tensor *tensor = &snapshots->tensors[slot];
        gred_buffer *snapshot;

        if (!given || !gred_buffer_follows(given->buffer))
            continue;
        GRED_TRY(find_or_take(snapshots, given->buffer, &snapshot));
        *tensor = *given;
        GRED_TRY(gred_tensor_is_whole(given)
                     ? gred_tensor_follow(tensor, &snapshot->opened->tensor, &client->error)
                     : check_version(given->buffer, snapshot));
        tensor->buffer = snapshot;
        gred_job_set_tensor(job, slot, tensor);
    }
    return snapshots->count ? gred_problem_follow(problem, job, &client->error) : GRED_OK;
}

void gred_snapshots_free(struct gred_snapshots *snapshots)
{
    while (snapshots->count)
        gred_buffer_free(snapshots->buffers[--snapshots->count]);
}
