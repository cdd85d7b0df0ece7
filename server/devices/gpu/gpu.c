#include <inttypes.h>

#include "server/devices/gpu/device.h"
#include "server/devices/gpu/pinning.h"

struct gpu *gpu_of(struct device *device)
{
    return GRED_OWNER(device, struct gpu, base);
}

/* ---- Starting and stopping, on the background thread ---- */

static void close_streams(struct gpu *gpu)
{
    queue_close(&gpu->base.queue);
    while (gpu->stream_count)
        stream_close(&gpu->streams[--gpu->stream_count]);
    runtime_close(&gpu->runtime);
}

static void close_device(struct background_work *work)
{
    struct gpu *gpu = GRED_OWNER(work, struct gpu, lifecycle);

    close_streams(gpu);
    disk_cache_close(&gpu->kernels.disk);
}

static void open_device(struct background_work *work)
{
    struct gpu *gpu = GRED_OWNER(work, struct gpu, lifecycle);
    const struct settings *settings = gpu->settings;

    gpu->found = gpu_search_next(&gpu->search, settings, &gpu->runtime, &gpu->kernels.compiler);
    while (gpu->found && !gpu->error.status && gpu->stream_count < settings->gpu_streams)
        (void)stream_open(&gpu->streams[gpu->stream_count++], &gpu->runtime, &gpu->base.queue,
                          &gpu->shortlists, settings->gpu_piece_bytes, &gpu->error);
    if (gpu->error.status)
        close_streams(gpu);
    else if (gpu->found)
        disk_cache_open(&gpu->kernels.disk, settings, &gpu->kernels.compiler);
}

/* ---- On the loop thread ---- */

static void opened(struct background_work *work)
{
    struct gpu *gpu = GRED_OWNER(work, struct gpu, lifecycle);

    uv_timer_stop(&gpu->hang_watch);
    gpu->callbacks->started(gpu->callbacks, gpu->found ? &gpu->base : NULL, &gpu->error);
}

static uint64_t busy_ns(struct device *device)
{
    uint64_t streams = queue_busy_ns(&device->queue);
    uint64_t background = background_busy_ns(&gpu_of(device)->background);

    return streams > background ? streams : background;
}

static void look_for_hang(uv_timer_t *timer)
{
    static const struct gred_error hung = {
        GRED_ERR_DEVICE, "the GPU has hung: it took longer than gpu-hang-seconds to answer"};
    struct gpu *gpu = GRED_OWNER(timer, struct gpu, hang_watch);
    uint64_t busy = busy_ns(&gpu->base);

    if (busy > (uint64_t)gpu->settings->gpu_hang_seconds * 1000000000)
        gpu->callbacks->hung(gpu->callbacks, &hung);
    if (!gpu->tasks && !busy)
        uv_timer_stop(timer);
}

static void watch_for_hang(struct gpu *gpu)
{
    if (!uv_is_active((uv_handle_t *)&gpu->hang_watch))
        uv_timer_start(&gpu->hang_watch, look_for_hang, 1000, 1000);
}

static void admit(struct device *device, struct task *task)
{
    struct gpu *gpu = gpu_of(device);

    gpu->tasks++;
    watch_for_hang(gpu);
    if (task->kind == TASK_JOB || task->kind == TASK_COPY)
        pinning_consider(gpu, task);
    if (task->kind == TASK_LIST_KERNELS || task->kind == TASK_CLEAR_KERNELS)
        gpu_administer_kernels(gpu, task);
    else
        gpu_admit(device, task);
}

static void retire(struct device *device, struct task *task)
{
    gpu_of(device)->tasks--;
    gpu_retire(device, task);
}

static const struct gred_partitioner *
partitioner(struct device *device, const struct gred_problem *problem, unsigned staged)
{
    struct gpu *gpu = gpu_of(device);
    const struct settings *settings = gpu->settings;

    gpu->partitioner = gpu_partitioner(problem, settings->gpu_slice_elements,
                                       staged ? settings->gpu_piece_bytes : 0);
    gpu->partitioner.on_host &= staged;
    return &gpu->partitioner.base;
}

static void release(struct allocator *allocator, struct region memory, int64_t bytes)
{
    if (memory.on_gpu)
        pool_give(&GRED_OWNER(allocator, struct gpu, base.allocator)->pool, memory, bytes);
    else
        free(region_pointer(memory));
}

struct gpu *gpu_start(const struct settings *settings, uv_async_t *tasks_finished,
                      struct gpu_callbacks *callbacks, struct gpu *rejected,
                      struct gpu_failures *failures)
{
    uv_loop_t *loop = tasks_finished->loop;
    int64_t streams_bytes = settings->gpu_streams * stream_bytes(settings->gpu_piece_bytes);
    int64_t pool_bytes =
        settings->gpu_memory_bytes ? settings->gpu_memory_bytes - streams_bytes : GRED_MAX_SPAN;
    struct gred_error error;

    if (pool_bytes <= 0)
        gred_error_set(&error, GRED_ERR_NO_DEVICE,
                       "gpu-memory-bytes must be above the %" PRId64
                       " that gpu-streams times gpu-piece-bytes take",
                       streams_bytes);
    if (pool_bytes <= 0 || gpu_tuning_parse(&gpu_tuning, settings->gpu_tuning, &error)) {
        gpu_failures_add(failures, NULL, GRED_CAUSE_OTHER, error.message);
        return NULL;
    }

    struct gpu *gpu = calloc(1, sizeof *gpu);
    struct stream *streams = calloc((size_t)settings->gpu_streams, sizeof *streams);

    if (!gpu || !streams || !background_start(&gpu->background, loop)) {
        free(gpu);
        free(streams);
        gpu_failures_add(failures, NULL, GRED_CAUSE_OTHER, "out of host memory");
        return NULL;
    }
    gpu->base = (struct device){.number = DEVICE_GPU,
                                .workers = (int)settings->gpu_streams,
                                .partitioner = partitioner,
                                .has_kernels = gpu_has_kernels,
                                .admit = admit,
                                .withdraw = gpu_withdraw,
                                .retire = retire,
                                .busy_ns = busy_ns,
                                .allocator = {release}};
    gpu->loop = loop;
    gpu->settings = settings;
    gpu->streams = streams;
    gpu->callbacks = callbacks;
    gpu->rejected = rejected;
    gpu->search = (struct gpu_search){rejected ? rejected->search.tried : 0, failures};
    queue_init(&gpu->base.queue, tasks_finished);
    if (uv_mutex_init(&gpu->shortlists))
        abort();
    uv_timer_init(loop, &gpu->hang_watch);
    pool_init(&gpu->pool, &gpu->runtime, &gpu->background, pool_bytes);
    kernel_cache_init(&gpu->kernels, loop, settings, callbacks, &gpu->runtime, &gpu->background);
    background_submit(&gpu->background, &gpu->lifecycle, open_device, opened);
    watch_for_hang(gpu);
    return gpu;
}

static void closed(struct background_work *work)
{
    background_stop(&GRED_OWNER(work, struct gpu, lifecycle)->background);
}

static void kernels_emptied(struct kernel_cache *kernels)
{
    struct gpu *gpu = GRED_OWNER(kernels, struct gpu, kernels);

    pool_empty(&gpu->pool);
    background_submit(&gpu->background, &gpu->lifecycle, close_device, closed);
}

void gpu_stop(struct gpu *gpu)
{
    uv_timer_stop(&gpu->hang_watch);
    if (!gpu->kernels.emptied)
        kernel_cache_close(&gpu->kernels, kernels_emptied);
}

void gpu_reject(struct gpu *gpu, gred_gpu_cause cause, const char *reason, bool broken)
{
    gpu_failures_add(gpu->search.failures, gpu->runtime.vendor, cause, reason);
    if (!broken)
        gpu_stop(gpu);
}

void gpu_free(struct gpu *gpu)
{
    if (!gpu)
        return;
    gpu_free(gpu->rejected);
    queue_destroy(&gpu->base.queue);
    uv_mutex_destroy(&gpu->shortlists);
    free(gpu->streams);
    free(gpu);
}

const struct gpu_description *gpu_describe(const struct gpu *gpu)
{
    return &gpu->runtime.description;
}

uint64_t gpu_usable_bytes(const struct gpu *gpu)
{
    return (uint64_t)gred_min((int64_t)gpu->runtime.description.memory_bytes, gpu->pool.most_bytes);
}

bool gpu_counter_at(struct gpu *gpu, size_t number, bool administrator, gred_figure *counter)
{
    const struct disk_cache *disk = &gpu->kernels.disk;
    uint64_t launches = 0;

    for (int i = 0; i < gpu->stream_count; i++)
        launches += atomic_load_explicit(&gpu->streams[i].launches, memory_order_relaxed);

    enum { FOR_EVERYONE = 3 };
    const gred_figure counters[] = {
        {"kernels_loaded", (uint64_t)gpu->kernels.loaded},
        {"cache_entries", atomic_load_explicit(&disk->entries, memory_order_relaxed)},
        {"cache_bytes", atomic_load_explicit(&disk->bytes, memory_order_relaxed)},
        {"launches", launches},
        {"kernels_compiled", gpu->kernels.compiled},
        {"kernels_from_disk", gpu->kernels.from_disk},
        {"gpu_allocations", gpu->pool.allocations},
        {"gpu_held_bytes", (uint64_t)gpu->pool.held_bytes},
        {"gpu_spare_bytes", (uint64_t)gpu->pool.spare_bytes},
        {"gpu_pinned_bytes", (uint64_t)gpu->pinned_bytes},
    };

    if (number >= (administrator ? GRED_COUNT(counters) : FOR_EVERYONE))
        return false;
    *counter = counters[number];
    return true;
}
