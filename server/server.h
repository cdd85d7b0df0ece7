/*
 * The daemon as a whole. A job goes through these files in turn:
 *
 *   reader.c     bytes to frames            job.c         validate, place, plan
 *   request.c    frames to tasks            task.c        order within a connection
 *   queue.c      turns among users          cpu_device.c, gpu/   run the slices
 *   connection.c the reply
 *
 * One thread runs the loop and owns everything here. Only the queues are shared with workers.
 */
#ifndef GRED_SERVER_H
#define GRED_SERVER_H

#include "server/cpu_device.h"
#include "server/listener.h"
#include "server/settings.h"

struct server {
    struct settings settings;
    uint64_t instance_id;
    uv_loop_t loop;
    uv_prepare_t before_waiting;
    uv_async_t tasks_finished;
    uv_signal_t signals[2];
    uv_timer_t drain_timer;
    struct listener listener;

    bool ready; /* requests are read only once it is known whether there is a GPU */
    bool stopping, stopped;
    struct gred_error fault; /* why the daemon is giving up, if it is */
    int exit_code;

    struct cpu_device cpu;
    struct gpu *gpu;
    struct device *devices[DEVICE_COUNT]; /* the GPU is NULL until it has started */
    struct gred_error no_gpu;

    struct gred_list connections, touched, accounts;
    int64_t used[RESOURCE_COUNT];
    uint64_t jobs_done[DEVICE_COUNT], requests_failed, connections_refused;

    uint8_t read_buffer[64 * GRED_KIB];
};

/* Runs until a signal or a device fault, and returns the exit code. `settings` is filled in. */
int server_run(struct server *server);

/* Fails everything that is pending, and exits non-zero. */
void server_abandon(struct server *server, const struct gred_error *fault);

void server_connection_ended(struct server *server);

#endif
