#include "server/devices/gpu/stream.h"

#include "server/devices/gpu/pinning.h"

/* A larger slice keeps the device busy by itself, and would hold up the small ones beside it. */
#define SMALL_SLICE_BYTES GRED_MIB

/* ---- Gathering a batch ---- */

static struct stream *stream_of(struct batch *batch)
{
    return GRED_OWNER(batch, struct stream, batch);
}

static bool is_large(const struct claim *claim)
{
    if (claim->task->kind != TASK_JOB)
        return true;

    /* To a pass, a whole row of a searched table is one element. */
    bool searches = claim_pass(claim)->kind == GRED_PASS_SEARCH;

    return (searches ? claim_work(claim) : claim_bytes(claim)) > SMALL_SLICE_BYTES;
}

bool stream_reserve(struct stream *stream, const struct claim *claim)
{
    int64_t bytes = claim->task->kind == TASK_JOB ? staged_bytes(claim) : 0;

    if (stream->reserved_bytes + bytes > stream->area_bytes)
        return false;
    stream->reserved_bytes += bytes;
    stream->has_large_slice |= is_large(claim);
    return true;
}

/* The planner has cut every slice so that it fits the area by itself. */
static bool fits(struct batch *batch, const struct claim *claim)
{
    struct stream *stream = stream_of(batch);

    if (batch->count)
        return !stream->has_large_slice && !is_large(claim) && stream_reserve(stream, claim);
    stream->reserved_bytes = 0;
    stream->has_large_slice = false;
    return stream_reserve(stream, claim) && !stream->has_large_slice;
}

/* A workspace on the host must come back from one pass before it can be packed for the next. */
static bool can_follow(struct batch *batch, const struct claim *claim)
{
    const struct task *task = claim->task;

    return (!task->workspace_bytes || task->memory[GRED_WORKSPACE].on_gpu) &&
           (batch->chains == 1 || !is_large(claim)) && stream_reserve(stream_of(batch), claim);
}

/* ---- Running it ---- */

static gred_status enqueue_bytes(struct stream *stream, const struct claim *claim,
                                 struct gred_error *error)
{
    const struct task *task = claim->task;
    struct region from = task->memory[GRED_X], to = task->memory[GRED_OUT];
    uint64_t offset = (uint64_t)(claim->slice * task->slice_bytes);
    size_t bytes = (size_t)claim_bytes(claim);

    if (task->kind == TASK_ALLOCATE)
        return STREAM_CALL(stream, error, fill, task->memory[GRED_WORKSPACE].address + offset, 0,
                           bytes);
    if (from.on_gpu && to.on_gpu)
        return STREAM_CALL(stream, error, copy, to.address + offset, from.address + offset, bytes);

    const struct buffer *buffer = task->uses[from.on_gpu ? GRED_OUT : GRED_X].buffer;
    struct runs host = {region_pointer(from.on_gpu ? to : from) + offset, 1, (int64_t)bytes, 0};

    if (pinning_covers(buffer, host))
        return pinned_transfer(stream->runtime, stream->handle, buffer, host,
                               (from.on_gpu ? from : to).address + offset, to.on_gpu, error);
    if (from.on_gpu) {
        stream->copy_to = host.first;
        return STREAM_CALL(stream, error, download, stream->area.host, from.address + offset,
                           bytes);
    }
    memcpy(stream->area.host, host.first, bytes);
    return STREAM_CALL(stream, error, upload, to.address + offset, stream->area.host, bytes);
}

static gred_status run_batch(struct stream *stream, struct gred_error *error)
{
    const struct claim *first = &stream->claims[0];
    const struct task *task = first->task;
    struct gred_error later;

    stream->output_count = 0;
    stream->copy_to = NULL;

    gred_status status =
        task->kind == TASK_JOB ? enqueue_jobs(stream, error) : enqueue_bytes(stream, first, error);

    /* Even after a failure: what was enqueued before it still uses the tasks' memory. */
    bool is_faulty = RUNTIME_CALL(stream->runtime, &later, synchronize, stream->handle) != GRED_OK;

    shared_read_end(stream);
    if (is_faulty) {
        *error = later;
        return error->status = GRED_ERR_DEVICE;
    }
    GRED_TRY(status);

    for (int i = 0; i < stream->output_count; i++) {
        const struct staged_output *output = &stream->outputs[i];

        if (!output->claim->error)
            piece_unpack(&output->piece, output->origin, stream->area.host + output->at);
    }
    if (stream->copy_to)
        memcpy(stream->copy_to, stream->area.host, (size_t)claim_bytes(first));
    return GRED_OK;
}

static void feed(void *argument)
{
    struct stream *stream = argument;
    struct gred_error error = {GRED_OK, ""};
    bool attached = false;

    stream->batch = (struct batch){.claims = stream->claims,
                                   .most = STREAM_BATCH,
                                   .fits = fits,
                                   .can_follow = can_follow,
                                   .can_share = shared_read_can_take};
    while (queue_claim(stream->queue, &stream->batch)) {
        /* Within a batch, where a hang is noticed. */
        if (!attached && !error.status)
            attached = runtime_attach(stream->runtime, &error) == GRED_OK;

        /* After a fault, the device may still be reading the table and the area. */
        bool done =
            attached && error.status != GRED_ERR_DEVICE && run_batch(stream, &error) == GRED_OK;

        queue_complete(stream->queue, &stream->batch, done ? NULL : &error);
    }
}

/* ---- Opening and closing ---- */

static gred_status allocate_pair(const struct runtime *runtime, struct staging_pair *pair,
                                 size_t bytes, struct gred_error *error)
{
    GRED_TRY(RUNTIME_CALL(runtime, error, allocate_pinned, &pair->host, bytes, 0));
    return RUNTIME_CALL(runtime, error, allocate, &pair->device, bytes);
}

static void free_pair(const struct runtime *runtime, struct staging_pair pair)
{
    if (pair.host)
        runtime->free_pinned(pair.host);
    if (pair.device)
        runtime->free(pair.device);
}

int64_t stream_bytes(int64_t area_bytes)
{
    return gred_round_up(area_bytes, GPU_PIECE_ALIGNMENT) + STREAM_TABLE_BYTES;
}

gred_status stream_open(struct stream *stream, const struct runtime *runtime, struct queue *queue,
                        uv_mutex_t *shortlists, int64_t area_bytes, struct gred_error *error)
{
    stream->runtime = runtime;
    stream->queue = queue;
    stream->shortlists = shortlists;
    stream->area_bytes = gred_round_up(area_bytes, GPU_PIECE_ALIGNMENT);
    GRED_TRY(RUNTIME_CALL(runtime, error, create_stream, &stream->handle, STREAM_NON_BLOCKING));
    GRED_TRY(allocate_pair(runtime, &stream->area, (size_t)stream->area_bytes, error));
    GRED_TRY(allocate_pair(runtime, &stream->table, STREAM_TABLE_BYTES, error));
    stream->running = uv_thread_create(&stream->thread, feed, stream) == 0;
    return stream->running ? GRED_OK
                           : gred_fail(error, GRED_ERR_NO_MEMORY, "cannot start a thread");
}

void stream_close(struct stream *stream)
{
    if (stream->running)
        uv_thread_join(&stream->thread);
    if (stream->handle)
        stream->runtime->destroy_stream(stream->handle);
    free_pair(stream->runtime, stream->area);
    free_pair(stream->runtime, stream->table);
}
