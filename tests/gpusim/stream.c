/* Streams. Work starts as late as it legally can, when somebody waits for its stream, so a missing
 * wait gives wrong data every time instead of now and then. */
#include <stdlib.h>

#include "control.h"
#include "device.h"
#include "traffic.h"

struct work {
    struct work *next;
    unsigned steps_left; /* a launch's blocks, or 1 */
    bool is_launch;
    union {
        struct gpusim_transfer transfer;
        struct gpusim_launch launch;
    };
};

struct stream {
    struct work *first, *last;
    uint64_t enqueued, finished;
};

/* Both vendors spin unless they are told otherwise. */
static bool sleeps[GPUSIM_MAX_DEVICES];

static struct stream *find(gpusim_handle handle)
{
    struct gpusim_object *object = gpusim_object_find(GPUSIM_STREAM, handle);
    return object ? object->data : NULL;
}

static gpusim_status check_live(gpusim_handle handle)
{
    if (find(handle))
        return gpusim_check_device(GPUSIM_STREAM, gpusim_object_find(GPUSIM_STREAM, handle));
    return gpusim_violation(GPUSIM_LAUNCH_FAILURE, "use of freed or unknown stream %zu", handle);
}

static bool another_is_busy(gpusim_handle handle)
{
    for (gpusim_handle other = 1; other <= gpusim_tables[GPUSIM_STREAM].count; other++) {
        const struct stream *stream = find(other);
        if (other != handle && stream && stream->first)
            return true;
    }
    return false;
}

static void enqueue(gpusim_handle handle, const struct work *original)
{
    if (another_is_busy(handle))
        gpusim_log("overlap");
    struct work *work = gpusim_need(malloc(sizeof *work));
    *work = *original;
    struct stream *stream = find(handle);
    *(stream->first ? &stream->last->next : &stream->first) = work;
    stream->last = work;
    stream->enqueued++;
}

static gpusim_status step(struct stream *stream)
{
    struct work *work = stream->first;
    gpusim_status status = work->is_launch ? gpusim_launch_run_next_block(&work->launch)
                                           : gpusim_transfer_run(&work->transfer);
    if (--work->steps_left == 0) {
        if (work->is_launch)
            gpusim_traffic_report();
        stream->first = work->next;
        stream->finished++;
        free(work);
    }
    return status;
}

/* Runs what is queued now. Between steps, other threads may run it too, or destroy the stream. */
static gpusim_status drain(gpusim_handle handle)
{
    struct stream *stream = find(handle);
    uint64_t goal = stream ? stream->enqueued : 0;
    for (; stream && stream->finished < goal; stream = find(handle)) {
        gpusim_status status = step(stream) ?: gpusim_take_turns();
        if (status)
            return status;
    }
    return GPUSIM_OK;
}

gpusim_status gpusim_stream_create(gpusim_handle *handle)
{
    *handle = gpusim_object_add(GPUSIM_STREAM, gpusim_need(calloc(1, sizeof(struct stream))), 0);
    return GPUSIM_OK;
}

gpusim_status gpusim_stream_destroy(gpusim_handle handle)
{
    gpusim_status status = check_live(handle) ?: drain(handle) ?: check_live(handle);
    if (status)
        return status;
    if (find(handle)->first)
        return gpusim_violation(GPUSIM_LAUNCH_FAILURE, "use of stream %zu while it is being freed",
                                handle);
    gpusim_object_release(gpusim_object_find(GPUSIM_STREAM, handle));
    return GPUSIM_OK;
}

gpusim_status gpusim_stream_transfer(gpusim_handle handle, struct gpusim_transfer transfer)
{
    gpusim_status status = check_live(handle);
    if (status || transfer.size == 0)
        return status;
    status = gpusim_transfer_check(&transfer);
    if (!status)
        enqueue(handle, &(struct work){.steps_left = 1, .transfer = transfer});
    return status;
}

gpusim_status gpusim_stream_launch(gpusim_handle handle, const struct gpusim_model *model,
                                   const struct gpusim_launch_request *request)
{
    uint64_t most = gpusim_settings()->most_blocks;
    struct work work = {.steps_left = request->grid.x < most ? request->grid.x : most,
                        .is_launch = true};
    gpusim_status status = check_live(handle) ?: gpusim_launch_accept(&work.launch, model, request);
    if (!status)
        enqueue(handle, &work);
    return status;
}

gpusim_status gpusim_set_waiting(int device, unsigned flags)
{
    enum { SPIN = 1, BLOCKING_SYNC = 4 };
    if (flags != SPIN && flags != BLOCKING_SYNC)
        return GPUSIM_INVALID_VALUE;
    sleeps[device] = flags == BLOCKING_SYNC;
    return GPUSIM_OK;
}

gpusim_status gpusim_stream_wait(gpusim_handle handle)
{
    gpusim_log("wait %s", sleeps[gpusim_current_device] ? "asleep" : "spinning");
    return check_live(handle) ?: drain(handle);
}

gpusim_status gpusim_stream_wait_all(void)
{
    gpusim_status status = GPUSIM_OK;
    for (gpusim_handle handle = 1; !status && handle <= gpusim_tables[GPUSIM_STREAM].count;
         handle++)
        if (gpusim_tables[GPUSIM_STREAM].objects[handle - 1].device == gpusim_current_device)
            status = drain(handle);
    return status;
}
