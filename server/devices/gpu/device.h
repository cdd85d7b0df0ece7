/* The inside of the GPU device: gpu.c starts and stops it, admission.c readies tasks for it. */
#ifndef GRED_GPU_DEVICE_H
#define GRED_GPU_DEVICE_H

#include "server/devices/gpu/pool.h"
#include "server/devices/gpu/search.h"
#include "server/devices/gpu/stream.h"

struct gpu {
    struct device base;
    uv_loop_t *loop;
    const struct settings *settings;
    struct gpu_callbacks *callbacks;
    struct runtime runtime;
    struct background_thread background;
    struct pool pool;
    struct kernel_cache kernels;
    struct gpu_partitioner partitioner; /* for the job that is being planned */
    int stream_count;
    struct stream *streams;
    uv_mutex_t shortlists; /* see struct stream */

    int64_t pinned_bytes, pinning_bytes; /* of shared buffers: done, and on their way */

    int64_t tasks;
    uv_timer_t hang_watch; /* runs only while the device has something to do */

    struct background_work lifecycle;
    struct gpu_search search;
    bool found;
    struct gred_error error; /* why the GPU that was found has no streams */
    struct gpu *rejected;    /* the one that was tried before */
};

bool gpu_has_kernels(struct device *device, const struct gred_plan *plan);
void gpu_admit(struct device *device, struct task *task);
bool gpu_withdraw(struct device *device, struct task *task);
void gpu_retire(struct device *device, struct task *task);

/* In cache_requests.c: lists or clears the kernel cache, and finishes the task. */
void gpu_administer_kernels(struct gpu *gpu, struct task *task);

#endif
