/*
 * The daemon as a whole: it starts, connects and stops the layers below. Each folder includes only
 * those that come after it here, and reports upwards by callbacks.
 *
 *   transport/      sockets, frames and protobuf: from a request to a command, and back to a reply
 *   telemetry/      status, statistics, events and the log of jobs
 *   jobs/           sessions and their commands: binding, placing, planning and ordering
 *   devices/gpu/    each runs the slices of tasks
 *   devices/cpu/
 *   devices/        what the two have in common
 *   schedule/       tasks, and whose slices run next
 *   memory/         buffers, accounts and quotas
 *   base/           settings, the log, identities, and what the host allows
 *
 * One thread runs the loop and owns everything here. Only the queues are shared with workers.
 */
#ifndef GRED_SERVER_H
#define GRED_SERVER_H

#include "server/devices/cpu/cpu_device.h"
#include "server/devices/gpu/gpu.h"
#include "server/transport/transport.h"

struct server {
    struct settings settings;
    uv_loop_t loop;
    uv_signal_t signals[3];
    uv_timer_t drain_timer, watchdog;
    bool stopped;
    bool gpu_broke; /* even if only in its self-check, which the daemon outlives */
    int exit_code;

    struct ledger ledger;
    struct cpu_device cpu;
    struct gpu *gpu;
    struct gpu_callbacks gpu_callbacks;
    struct engine engine;
    struct statistics statistics;
    struct transport transport;
};

/* `server` is zeroed but for its settings. A failure shows in what server_finish() returns. */
void server_start(struct server *server);

/* Runs until a signal or a device fault, and returns the exit code. */
int server_finish(struct server *server);

#endif
