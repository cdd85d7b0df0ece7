#include "server/server.h"

#include <inttypes.h>
#include <sys/resource.h>
#include <sysexits.h>
#include <unistd.h>

#include "server/connection.h"
#include "server/gpu/gpu.h"
#include "server/log.h"

/* After the clients have been dropped, only a stuck device keeps the daemon this long. */
#define LAST_WAIT_MS 5000

static struct connection *connection_of(struct gred_list *link)
{
    return GRED_OWNER(link, struct connection, link);
}

static void touch_all(struct server *server)
{
    GRED_LIST_EACH(link, &server->connections)
        connection_touch(connection_of(link));
}

static void serve_touched(uv_prepare_t *prepare)
{
    struct server *server = GRED_OWNER(prepare, struct server, before_waiting);
    struct gred_list *link;

    while ((link = gred_list_pop(&server->touched)))
        connection_serve(GRED_OWNER(link, struct connection, touched));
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

/* Workers wake the loop from inside their queue's mutex, so none is doing so once all tasks are in.
 */
static void stop_if_idle(struct server *server)
{
    if (!server->stopping || !server->ready || server->stopped ||
        server->used[RESOURCE_CONNECTIONS])
        return;
    /* Letting go of a broken device may hang or abort, and the kernel does it for us anyway. */
    if (server->fault.status)
        _exit(server->exit_code);
    server->stopped = true;
    if (server->gpu)
        gpu_stop(server->gpu);
    uv_close((uv_handle_t *)&server->before_waiting, NULL);
    uv_close((uv_handle_t *)&server->tasks_finished, NULL);
    uv_unref((uv_handle_t *)&server->drain_timer);
}

void server_connection_ended(struct server *server)
{
    listener_resume(&server->listener);
    stop_if_idle(server);
}

static void give_up(uv_timer_t *timer)
{
    (void)timer;
    log_line("a device does not answer; exiting without it");
    _exit(EX_SOFTWARE);
}

static void drop_clients(uv_timer_t *timer)
{
    struct server *server = GRED_OWNER(timer, struct server, drain_timer);

    GRED_LIST_EACH(link, &server->connections)
        connection_drop(connection_of(link));
    uv_timer_start(timer, give_up, LAST_WAIT_MS, 0);
}

/* Takes no more requests, and gives those already taken `patience_ms` to be answered. */
static void stop(struct server *server, uint64_t patience_ms)
{
    server->stopping = true;
    listener_close(&server->listener);
    touch_all(server);
    uv_timer_start(&server->drain_timer, drop_clients, patience_ms, 0);
    stop_if_idle(server);
}

void server_abandon(struct server *server, const struct gred_error *fault)
{
    if (server->fault.status)
        return;
    log_line("%s; exiting", fault->message);
    server->fault = *fault;
    server->exit_code = EX_SOFTWARE;
    stop(server, 1000);
}

static void on_signal(uv_signal_t *handle, int number)
{
    struct server *server = handle->data;

    log_line("stopping on SIG%s", sigabbrev_np(number));
    stop(server, server->stopping ? 0 : (uint64_t)server->settings.drain_seconds * 1000);
}

/* ---- Starting ---- */

/* A quota that was not set is three quarters of its total. */
static void default_quota(struct settings *settings, enum resource resource, uint64_t total)
{
    if (!settings->total[resource])
        settings->total[resource] = (int64_t)total;
    if (!settings->per_user[resource])
        settings->per_user[resource] = settings->total[resource] / 4 * 3;
}

static void become_ready(struct server *server, struct device *gpu, const struct gred_error *no_gpu)
{
    struct settings *settings = &server->settings;
    uint64_t host_bytes = uv_get_total_memory();

    server->ready = true;
    server->devices[DEVICE_GPU] = gpu;
    default_quota(settings, RESOURCE_SHARED_BYTES, host_bytes);
    default_quota(settings, RESOURCE_RESIDENT_BYTES,
                  gpu ? gpu_describe(server->gpu)->memory_bytes : host_bytes / 2);
    if (gpu) {
        const struct gpu_description *about = gpu_describe(server->gpu);

        log_line("GPU: %s (%s, %s, %" PRIu64 " MiB)", about->name, about->runtime,
                 about->architecture, about->memory_bytes >> 20);
    } else {
        server->no_gpu = *no_gpu;
        log_line("no GPU: %s", no_gpu->message);
    }
    if (!gpu && settings->device == GRED_DEVICE_GPU) {
        log_line("exiting, since --device gpu was asked for");
        server->exit_code = EX_UNAVAILABLE;
        stop(server, 0);
    } else if (!server->stopping) {
        log_line("ready on %s; CPU: %s, %d threads", server->listener.address.sun_path,
                 server->cpu.variant->name, server->cpu.worker_count);
    }
    touch_all(server);
    stop_if_idle(server);
}

static void start_handles(struct server *server)
{
    static const int signals[] = {SIGTERM, SIGINT};

    uv_prepare_init(&server->loop, &server->before_waiting);
    uv_prepare_start(&server->before_waiting, serve_touched);
    uv_async_init(&server->loop, &server->tasks_finished, collect_tasks);
    uv_timer_init(&server->loop, &server->drain_timer);
    for (size_t i = 0; i < GRED_COUNT(signals); i++) {
        server->signals[i].data = server;
        uv_signal_init(&server->loop, &server->signals[i]);
        uv_signal_start(&server->signals[i], on_signal, signals[i]);
        uv_unref((uv_handle_t *)&server->signals[i]);
    }
}

static void start(struct server *server)
{
    struct gred_error error;

    if (cpu_device_start(&server->cpu, server, &error))
        server->exit_code = EX_UNAVAILABLE;
    else if (listener_open(&server->listener, server, &error))
        server->exit_code = EX_CANTCREAT;
    if (server->exit_code) {
        log_line("%s", error.message);
        server->ready = true;
        stop(server, 0);
        return;
    }
    server->devices[DEVICE_CPU] = &server->cpu.base;
    if (server->settings.device == GRED_DEVICE_CPU)
        gred_error_set(&error, GRED_ERR_NO_DEVICE, "it was started with --device cpu");
    else if ((server->gpu = gpu_start(server, become_ready, &error)))
        return;
    become_ready(server, NULL, &error);
}

static void close_handle(uv_handle_t *handle, void *unused)
{
    (void)unused;
    if (!uv_is_closing(handle))
        uv_close(handle, NULL);
}

int server_run(struct server *server)
{
    struct rlimit files;

    signal(SIGPIPE, SIG_IGN);
    if (getrlimit(RLIMIT_NOFILE, &files) == 0) {
        files.rlim_cur = files.rlim_max;
        setrlimit(RLIMIT_NOFILE, &files);
    }
    if (uv_loop_init(&server->loop) ||
        uv_random(NULL, NULL, &server->instance_id, sizeof server->instance_id, 0, NULL)) {
        log_line("cannot make an event loop");
        return EX_OSERR;
    }
    server->listener.fd = -1;
    gred_list_init(&server->connections);
    gred_list_init(&server->touched);
    gred_list_init(&server->accounts);
    start_handles(server);
    start(server);
    uv_run(&server->loop, UV_RUN_DEFAULT);

    cpu_device_stop(&server->cpu);
    uv_walk(&server->loop, close_handle, NULL);
    uv_run(&server->loop, UV_RUN_DEFAULT);
    uv_loop_close(&server->loop);
    gpu_free(server->gpu);
    return server->exit_code;
}
