/*
 * What runs jobs: the devices, and the choice between them. It knows nothing of sockets or
 * protobuf. One thread, the loop thread, owns it and everything else in this folder.
 */
#ifndef GRED_ENGINE_H
#define GRED_ENGINE_H

#include "server/jobs/placement.h"

struct engine {
    uv_loop_t *loop;
    const struct settings *settings;
    uv_async_t tasks_finished; /* for the devices to send */

    /* Its owner starts and stops these. The GPU is NULL unless there is one. */
    struct device *devices[DEVICE_COUNT];
    struct gred_error no_gpu; /* why it is NULL */
    struct placement placement;
};

/* `engine` is zeroed. */
void engine_start(struct engine *engine, uv_loop_t *loop, const struct settings *settings);

/* Once every command has finished. */
void engine_stop(struct engine *engine);

/* Wakes the workers for all that has been queued. Call it before the loop sleeps. */
void engine_wake(struct engine *engine);

/* Sets `*device` to the GPU, or says why there is none. */
gred_status engine_need_gpu(const struct engine *engine, struct device **device,
                            struct gred_error *error);

#endif
