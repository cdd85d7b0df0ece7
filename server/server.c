#include "server/server.h"

#include <inttypes.h>
#include <sys/resource.h>
#include <sysexits.h>
#include <systemd/sd-daemon.h>
#include <unistd.h>

#include "server/base/log.h"
#include "server/base/reserves.h"
#include "server/devices/gpu/gpu.h"
#include "server/memory/quotas.h"
#include "server/self_check.h"
#include "server/transport/connection.h"
#include "server/transport/published.h"
#include "server/watchdog.h"

/* After the clients have been dropped, only a stuck device keeps the daemon this long. */
#define LAST_WAIT_MS 5000

static struct connection *connection_of(struct gred_list *link)
{
    return GRED_OWNER(link, struct connection, link);
}

static void schedule_all(struct server *server)
{
    GRED_LIST_EACH(link, &server->connections)
        connection_schedule(connection_of(link));
}

static void collect_tasks(uv_async_t *async)
{
    struct server *server = GRED_OWNER(async, struct server, tasks_finished);
    struct task *task;

    for (int number = 0; number < DEVICE_COUNT; number++)
        while (server->devices[number] && (task = queue_collect(&server->devices[number]->queue)))
            task_finish(task);
}

/* ---- Stopping ---- */

static _Noreturn void exit_at_once(int code)
{
    log_flush();
    _exit(code);
}

/* Workers wake the loop from inside their queue's mutex, so none is doing so once all tasks are in.
 */
static void stop_if_idle(struct server *server)
{
    if (!server->stopping || !server->ready || server->stopped ||
        server->used[RESOURCE_CONNECTIONS])
        return;
    /* Letting go of a broken device may hang or abort, and the kernel does it for us anyway. */
    if (server->fault.status || server->gpu_broke)
        exit_at_once(server->exit_code);
    server->stopped = true;
    published_remove_all(server);
    released_stop(&server->released);
    if (server->gpu)
        gpu_stop(server->gpu);
    time_slices_stop(&server->time_slices);
    uv_close((uv_handle_t *)&server->tasks_finished, NULL);
    uv_unref((uv_handle_t *)&server->drain_timer);
}

void server_connection_ended(struct server *server)
{
    listeners_resume(&server->listeners);
    stop_if_idle(server);
}

static void give_up(uv_timer_t *timer)
{
    (void)timer;
    log_line(LOG_ERR, "a device does not answer; exiting without it");
    exit_at_once(EX_SOFTWARE);
}

static void drop_clients(uv_timer_t *timer)
{
    struct server *server = GRED_OWNER(timer, struct server, drain_timer);

    if (server->fault.status) {
        GRED_LIST_EACH(link, &server->connections)
            connection_fail_running(connection_of(link), &server->fault);
        exit_at_once(EX_SOFTWARE);
    }
    GRED_LIST_EACH(link, &server->connections)
        connection_drop(connection_of(link));
    uv_timer_start(timer, give_up, LAST_WAIT_MS, 0);
}

/* Takes no more requests, and gives those already taken `patience_ms` to be answered. */
static void stop(struct server *server, uint64_t patience_ms)
{
    sd_notify(false, "STOPPING=1");
    server->stopping = true;
    /* Both make way for a daemon that starts while this one drains. */
    events_close(&server->events);
    listeners_close(&server->listeners);
    schedule_all(server);
    uv_timer_start(&server->drain_timer, drop_clients, patience_ms, 0);
    stop_if_idle(server);
}

void server_abandon(struct server *server, const struct gred_error *fault)
{
    if (server->fault.status)
        return;
    log_line(LOG_ERR, "%s; exiting", fault->message);
    server->fault = *fault;
    server->exit_code = EX_SOFTWARE;
    stop(server, 1000);
}

static void on_stop_signal(uv_signal_t *handle, int number)
{
    struct server *server = handle->data;

    log_line(LOG_NOTICE, "stopping on SIG%s", sigabbrev_np(number));
    stop(server, server->stopping ? 0 : (uint64_t)server->settings.drain_seconds * 1000);
}

/* ---- Reloading ---- */

static void on_reload_signal(uv_signal_t *handle, int number)
{
    struct server *server = handle->data;
    struct gred_error error;

    (void)number;
    if (server->stopping)
        return;
    if (server->ready)
        sd_notify(false, "RELOADING=1");
    if (settings_reload(&server->settings, &error))
        log_line(LOG_ERR, "%s; the settings stay as they were", error.message);
    else
        log_line(LOG_NOTICE, "reloaded the settings");
    if (server->ready) {
        quotas_set_defaults(server);
        schedule_all(server);
        sd_notify(false, "READY=1");
    }
}

/* ---- Starting ---- */

static void announce(struct server *server)
{
    const struct gpu_description *gpu =
        server->devices[DEVICE_GPU] ? gpu_describe(server->gpu) : NULL;

    if (gpu) {
        log_line(LOG_INFO, "GPU: %s (%s, %s, %" PRIu64 " MiB)", gpu->name, gpu->runtime,
                 gpu->architecture, gpu->memory_bytes >> 20);
        log_line(LOG_INFO, "GPU compiler: %s", gpu->compiler);
        if (*gpu_earlier_failures(server->gpu))
            log_line(LOG_INFO, "tried first: %s", gpu_earlier_failures(server->gpu));
    } else {
        log_line(server->settings.device == GRED_DEVICE_CPU ? LOG_INFO : LOG_WARNING, "no GPU: %s",
                 server->no_gpu.message);
    }
    if (!gpu && server->settings.device == GRED_DEVICE_GPU) {
        log_line(LOG_ERR, "exiting, since --device gpu was asked for");
        server->exit_code = EX_UNAVAILABLE;
        stop(server, 0);
        return;
    }
    log_line(LOG_NOTICE, "ready on %s; CPU: %s, %d threads",
             server->listeners.main->address.sun_path, server->cpu.variant->name,
             server->cpu.worker_count);
    sd_notifyf(false, "READY=1\nSTATUS=GPU: %s; CPU: %s, %d threads", gpu ? gpu->name : "none",
               server->cpu.variant->name, server->cpu.worker_count);
}

/* `no_gpu` is NULL if there is one. */
static void become_ready(struct server *server, const struct gred_error *no_gpu)
{
    /* A stop can cut the self-check short while its jobs are still on the GPU. */
    if (no_gpu && !server->stopping) {
        server->devices[DEVICE_GPU] = NULL;
        server->no_gpu = *no_gpu;
    }
    server->ready = true;
    quotas_set_defaults(server);
    if (!server->stopping)
        announce(server);
    schedule_all(server);
    stop_if_idle(server);
}

static gpu_started on_gpu_started;

static void look_for_gpu(struct server *server)
{
    struct gred_error error;
    struct gpu *next = gpu_start(server, server->gpu, on_gpu_started, &error);

    server->devices[DEVICE_GPU] = NULL;
    if (next)
        server->gpu = next;
    else
        become_ready(server, &error);
}

/* `failure` is NULL if the GPU is fit for use. Otherwise the next one gets its chance. */
static void on_gpu_tried(struct server *server, const struct gred_error *failure)
{
    /* The self-check's jobs are nobody's, and its first launches say nothing of the GPU's speed. */
    memset(server->totals, 0, sizeof server->totals);
    memset(server->placement.rates, 0, sizeof server->placement.rates);
    if (!failure || server->stopping) {
        become_ready(server, failure);
        return;
    }
    gpu_reject(server->gpu, failure);
    look_for_gpu(server);
}

static void on_gpu_started(struct server *server, struct device *gpu, const struct gred_error *why)
{
    server->devices[DEVICE_GPU] = why->status ? NULL : gpu;
    if (!gpu)
        become_ready(server, why);
    else if (!why->status && server->settings.gpu_self_check && !server->stopping)
        self_check_start(server, on_gpu_tried);
    else
        on_gpu_tried(server, why->status ? why : NULL);
}

static void start_handles(struct server *server)
{
    static const int signals[] = {SIGTERM, SIGINT, SIGHUP};

    time_slices_start(&server->time_slices, &server->loop);
    uv_async_init(&server->loop, &server->tasks_finished, collect_tasks);
    uv_timer_init(&server->loop, &server->drain_timer);
    for (size_t i = 0; i < GRED_COUNT(signals); i++) {
        server->signals[i].data = server;
        uv_signal_init(&server->loop, &server->signals[i]);
        uv_signal_start(&server->signals[i],
                        signals[i] == SIGHUP ? on_reload_signal : on_stop_signal, signals[i]);
        uv_unref((uv_handle_t *)&server->signals[i]);
    }
    watchdog_start(server);
}

static void start_serving(struct server *server)
{
    struct gred_error error;

    if (cpu_device_start(&server->cpu, server, &error))
        server->exit_code = EX_UNAVAILABLE;
    else if (listeners_open(server, &error))
        server->exit_code = EX_CANTCREAT;
    if (server->exit_code) {
        log_line(LOG_ERR, "%s", error.message);
        server->ready = true;
        stop(server, 0);
        return;
    }
    events_open(&server->events, &server->loop, server->settings.events_dir,
                server->listeners.main->address.sun_path);
    identity_start(server->settings.single_user && server->listeners.main->ours);
    if (!server->settings.single_user)
        released_start(&server->released, &server->loop);
    server->devices[DEVICE_CPU] = &server->cpu.base;
    if (server->settings.device != GRED_DEVICE_CPU) {
        look_for_gpu(server);
        return;
    }
    gred_error_set(&error, GRED_ERR_NO_DEVICE, "it was started with --device cpu");
    become_ready(server, &error);
}

static void close_handle(uv_handle_t *handle, void *unused)
{
    (void)unused;
    if (!uv_is_closing(handle))
        uv_close(handle, NULL);
}

void server_start(struct server *server)
{
    struct rlimit files;
    struct gred_error error;

    signal(SIGPIPE, SIG_IGN);
    if (getrlimit(RLIMIT_NOFILE, &files) == 0) {
        files.rlim_cur = files.rlim_max;
        setrlimit(RLIMIT_NOFILE, &files);
    }
    if (uv_loop_init(&server->loop) ||
        uv_random(NULL, NULL, &server->instance_id, sizeof server->instance_id, 0, NULL)) {
        log_line(LOG_ERR, "cannot make an event loop");
        exit(EX_OSERR);
    }
    if (reserves_take(&server->loop, server->settings.total[RESOURCE_CONNECTIONS], &error)) {
        log_line(LOG_ERR, "%s", error.message);
        exit(EX_OSERR);
    }
    server->started_ns = uv_hrtime();
    server->events.socket = server->released.inotify = -1;
    gred_list_init(&server->connections);
    gred_list_init(&server->accounts);
    gred_list_init(&server->publications);
    start_handles(server);
    start_serving(server);
}

int server_finish(struct server *server)
{
    uv_run(&server->loop, UV_RUN_DEFAULT);
    cpu_device_stop(&server->cpu);
    uv_walk(&server->loop, close_handle, NULL);
    uv_run(&server->loop, UV_RUN_DEFAULT);
    uv_loop_close(&server->loop);
    gpu_free(server->gpu);
    listeners_free(&server->listeners);
    return server->exit_code;
}
