/* The GPU as a device, as the rest of the daemon sees it. Loop thread only. */
#ifndef GRED_GPU_H
#define GRED_GPU_H

#include "server/devices/device.h"
#include "server/devices/gpu/failures.h"

struct gpu;

struct gpu_description {
    const char *runtime;
    char name[256], architecture[256], bus_id[32];
    uint64_t memory_bytes;
    bool integrated;
    char compiler[1024]; /* its library and its target, for people */
};

struct kernel_description {
    char text[152];
};

/* The result of TASK_LIST_KERNELS. The task's owner frees `kernels`. */
struct kernel_listing {
    size_t count;
    struct listed_kernel {
        struct kernel_description description;
        int64_t disk_bytes;
        bool loaded;
    } * kernels;
};

/* How the GPU reports to whoever started it, who has this as a member of a larger struct. */
struct gpu_callbacks {
    /* Gets a device, with the reason if it cannot be used; or NULL if there is none. */
    void (*started)(struct gpu_callbacks *callbacks, struct device *device,
                    const struct gred_error *why);

    /* The GPU's tasks may never finish. It is called again each second while that lasts. */
    void (*hung)(struct gpu_callbacks *callbacks, const struct gred_error *why);

    void (*kernel_loaded)(struct gpu_callbacks *callbacks, const char *description,
                          uint64_t compile_ns);
};

/*
 * Looks for a GPU, off the loop thread, and then calls `started`. NULL if it cannot even look. The
 * search goes on from `rejected` unless that is NULL, and gpu_free() of the result frees that too.
 * What goes wrong is added to `failures`, which nobody else may use until `started` is called.
 */
struct gpu *gpu_start(const struct settings *settings, uv_async_t *tasks_finished,
                      struct gpu_callbacks *callbacks, struct gpu *rejected,
                      struct gpu_failures *failures);

/* Gives up a GPU that has started but must not be used. One that is `broken` is not touched. */
void gpu_reject(struct gpu *gpu, gred_gpu_cause cause, const char *reason, bool broken);

/* Once `started` has been called and no task is left. The loop runs on until the GPU is let go. */
void gpu_stop(struct gpu *gpu);

/* After the loop has ended. NULL is ignored. */
void gpu_free(struct gpu *gpu);

struct gpu *gpu_of(struct device *device);

const struct gpu_description *gpu_describe(const struct gpu *gpu);

/* What there is for buffers and workspaces. */
uint64_t gpu_usable_bytes(const struct gpu *gpu);

/* False past the last. Those that follow other users' jobs are only for an `administrator`. */
bool gpu_counter_at(struct gpu *gpu, size_t number, bool administrator, gred_figure *counter);

#endif
