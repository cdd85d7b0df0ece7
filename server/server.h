/*
 * The daemon as a whole. A job goes through these files in turn:
 *
 *   turns.c      whose requests are read    job.c, placement.c   validate, place, plan
 *   reader.c     bytes to frames            task.c               order within a connection
 *   request.c    frames to tasks            queue.c              whose slices run
 *   connection.c the reply                  cpu_device.c, gpu/   run the slices
 *
 * One thread runs the loop and owns everything here. Only the queues are shared with workers.
 */
#ifndef GRED_SERVER_H
#define GRED_SERVER_H

#include "server/base/settings.h"
#include "server/devices/cpu/cpu_device.h"
#include "server/memory/released.h"
#include "server/telemetry/events.h"
#include "server/telemetry/statistics.h"
#include "server/transport/listener.h"
#include "server/transport/time_slices.h"

struct server {
    struct settings settings;
    uint64_t instance_id, started_ns;
    uv_loop_t loop;
    struct time_slices time_slices;
    uv_async_t tasks_finished;
    uv_signal_t signals[3];
    uv_timer_t drain_timer, watchdog;
    struct listeners listeners;
    struct events events;
    struct released released;

    bool ready; /* requests are read only once it is known whether there is a GPU */
    bool stopping, stopped;
    struct gred_error fault; /* why the daemon is giving up, if it is */
    bool gpu_broke;          /* even if only in its self-check, which the daemon outlives */
    int exit_code;

    struct cpu_device cpu;
    struct gpu *gpu;
    struct device *devices[DEVICE_COUNT]; /* the GPU is NULL until it has started */
    struct gred_error no_gpu;
    struct placement placement;

    struct gred_list connections, accounts, publications;
    int64_t used[RESOURCE_COUNT], used_released[RESOURCE_COUNT];
    struct device_totals totals[DEVICE_COUNT];
    uint64_t last_client_id, requests_failed, connections_refused;

    uint8_t read_buffer[64 * GRED_KIB];
};

/* `server` is zeroed but for its settings. A failure shows in what server_finish() returns. */
void server_start(struct server *server);

/* Runs until a signal or a device fault, and returns the exit code. */
int server_finish(struct server *server);

/* Fails everything that is pending, and exits non-zero. */
void server_abandon(struct server *server, const struct gred_error *fault);

void server_connection_ended(struct server *server);

#endif
