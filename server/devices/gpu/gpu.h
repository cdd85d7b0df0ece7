/* The GPU as a device, as the rest of the daemon sees it. Loop thread only. */
#ifndef GRED_GPU_H
#define GRED_GPU_H

#include "server/devices/device.h"

struct gpu;

struct gpu_description {
    const char *runtime;
    char name[256], architecture[256], bus_id[32];
    uint64_t memory_bytes;
    bool integrated;
    char compiler[1024]; /* its library and its target, for people */
};

/* Gets a device, with the reason if it cannot be used; or NULL and the reason why there is none. */
typedef void gpu_started(struct server *server, struct device *device,
                         const struct gred_error *why);

/*
 * Looks for a GPU, off the loop thread, and then calls `started`. NULL if it cannot even look. The
 * search goes on from `rejected` unless that is NULL, and gpu_free() of the result frees that too.
 */
struct gpu *gpu_start(struct server *server, struct gpu *rejected, gpu_started *started,
                      struct gred_error *error);

/* Gives up a GPU that has started but must not be used. One that has broken is not touched. */
void gpu_reject(struct gpu *gpu, const struct gred_error *why);

/* What was wrong with the GPUs that were tried before this one; empty if none was. */
const char *gpu_earlier_failures(const struct gpu *gpu);

/* Once `started` has been called and no task is left. The loop runs on until the GPU is let go. */
void gpu_stop(struct gpu *gpu);

/* After the loop has ended. NULL is ignored. */
void gpu_free(struct gpu *gpu);

const struct gpu_description *gpu_describe(const struct gpu *gpu);

/* What there is for buffers and workspaces. */
uint64_t gpu_usable_bytes(const struct gpu *gpu);

/* False past the last. Those that follow other users' jobs are only for an `administrator`. */
bool gpu_counter_at(struct gpu *gpu, size_t number, bool administrator, gred_figure *counter);

#endif
