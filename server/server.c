#include "server/server.h"

#include <inttypes.h>
#include <sys/resource.h>
#include <sysexits.h>
#include <systemd/sd-daemon.h>
#include <unistd.h>

#include "server/base/log.h"
#include "server/base/reserves.h"
#include "server/memory/quotas.h"
#include "server/self_check.h"
#include "server/watchdog.h"

/* After the clients have been dropped, only a stuck device keeps the daemon this long. */
#define LAST_WAIT_MS 5000

static void set_quotas(struct server *server)
{
    bool has_gpu = server->engine.devices[DEVICE_GPU];

    quotas_set_defaults(&server->settings, has_gpu ? (int64_t)gpu_usable_bytes(server->gpu) : 0,
                        has_gpu && gpu_describe(server->gpu)->integrated);
    server->ledger.enforces_quotas = true;
}

/* ---- Stopping ---- */

static _Noreturn void exit_at_once(int code)
{
    log_flush();
    _exit(code);
}

static void stop_if_idle(struct server *server)
{
    if (!server->transport.stopping || !server->transport.ready || server->stopped ||
        server->ledger.used[RESOURCE_CONNECTIONS])
        return;
    /* Letting go of a broken device may hang or abort, and the kernel does it for us anyway. */
    if (server->transport.fault.status || server->gpu_broke)
        exit_at_once(server->exit_code);
    server->stopped = true;
    transport_stop(&server->transport);
    released_stop(&server->ledger.released);
    if (server->gpu)
        gpu_stop(server->gpu);
    engine_stop(&server->engine);
    uv_unref((uv_handle_t *)&server->drain_timer);
}

static void on_connection_ended(struct transport *transport)
{
    stop_if_idle(GRED_OWNER(transport, struct server, transport));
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

    if (server->transport.fault.status) {
        transport_fail_running(&server->transport);
        exit_at_once(EX_SOFTWARE);
    }
    transport_drop_all(&server->transport);
    uv_timer_start(timer, give_up, LAST_WAIT_MS, 0);
}

/* Takes no more requests, and gives those already taken `patience_ms` to be answered. */
static void stop(struct server *server, uint64_t patience_ms)
{
    sd_notify(false, "STOPPING=1");
    server->transport.stopping = true;
    /* Both make way for a daemon that starts while this one drains. */
    events_close(&server->statistics.events);
    listeners_close(&server->transport.listeners);
    transport_schedule_all(&server->transport);
    uv_timer_start(&server->drain_timer, drop_clients, patience_ms, 0);
    stop_if_idle(server);
}

/* Fails everything that is pending, and exits non-zero. */
static void abandon(struct server *server, const struct gred_error *fault)
{
    if (server->transport.fault.status)
        return;
    log_line(LOG_ERR, "%s; exiting", fault->message);
    server->transport.fault = *fault;
    server->exit_code = EX_SOFTWARE;
    stop(server, 1000);
}

/* A GPU that fails its self-check is only left unused. */
static void on_device_failed(struct transport *transport, const struct gred_error *fault)
{
    struct server *server = GRED_OWNER(transport, struct server, transport);

    server->gpu_broke = true;
    if (transport->ready)
        abandon(server, fault);
}

static void on_gpu_hung(struct gpu_callbacks *callbacks, const struct gred_error *why)
{
    abandon(GRED_OWNER(callbacks, struct server, gpu_callbacks), why);
}

static void on_stop_signal(uv_signal_t *handle, int number)
{
    struct server *server = handle->data;

    log_line(LOG_NOTICE, "stopping on SIG%s", sigabbrev_np(number));
    stop(server, server->transport.stopping ? 0 : (uint64_t)server->settings.drain_seconds * 1000);
}

/* ---- Reloading ---- */

static void on_reload_signal(uv_signal_t *handle, int number)
{
    struct server *server = handle->data;
    struct gred_error error;

    (void)number;
    if (server->transport.stopping)
        return;
    if (server->transport.ready)
        sd_notify(false, "RELOADING=1");
    if (settings_reload(&server->settings, &error))
        log_line(LOG_ERR, "%s; the settings stay as they were", error.message);
    else
        log_line(LOG_NOTICE, "reloaded the settings");
    if (server->transport.ready) {
        set_quotas(server);
        transport_schedule_all(&server->transport);
        sd_notify(false, "READY=1");
    }
}

/* ---- Starting ---- */

static void announce(struct server *server)
{
    const struct gpu_description *gpu =
        server->engine.devices[DEVICE_GPU] ? gpu_describe(server->gpu) : NULL;
    const char *failures = server->statistics.gpu_failures.summary.message;

    if (gpu) {
        log_line(LOG_INFO, "GPU: %s (%s, %s, %" PRIu64 " MiB)", gpu->name, gpu->runtime,
                 gpu->architecture, gpu->memory_bytes >> 20);
        log_line(LOG_INFO, "GPU compiler: %s", gpu->compiler);
        if (*failures)
            log_line(LOG_INFO, "tried first: %s", failures);
    } else {
        log_line(server->settings.device == GRED_DEVICE_CPU ? LOG_INFO : LOG_WARNING, "no GPU: %s",
                 failures);
    }
    if (!gpu && server->settings.device == GRED_DEVICE_GPU) {
        log_line(LOG_ERR, "exiting, since --device gpu was asked for");
        server->exit_code = EX_UNAVAILABLE;
        stop(server, 0);
        return;
    }
    log_line(LOG_NOTICE, "ready on %s; CPU: %s, %d threads",
             server->transport.listeners.main->address.sun_path, server->cpu.variant->name,
             server->cpu.worker_count);
    sd_notifyf(false, "READY=1\nSTATUS=GPU: %s; CPU: %s, %d threads", gpu ? gpu->name : "none",
               server->cpu.variant->name, server->cpu.worker_count);
}

static void become_ready(struct server *server)
{
    server->engine.no_gpu = server->statistics.gpu_failures.summary;
    server->transport.ready = true;
    set_quotas(server);
    if (!server->transport.stopping)
        announce(server);
    transport_schedule_all(&server->transport);
    stop_if_idle(server);
}

static void look_for_gpu(struct server *server)
{
    struct gpu *next =
        gpu_start(&server->settings, &server->engine.tasks_finished, &server->gpu_callbacks,
                  server->gpu, &server->statistics.gpu_failures);

    server->engine.devices[DEVICE_GPU] = NULL;
    if (next)
        server->gpu = next;
    else
        become_ready(server);
}

/* `failure` is NULL if the GPU is fit for use. Otherwise the next one gets its chance. */
static void on_gpu_tried(struct transport *transport, gred_gpu_cause cause, const char *failure)
{
    struct server *server = GRED_OWNER(transport, struct server, transport);

    /* The self-check's jobs are nobody's, and its first launches say nothing of the GPU's speed. */
    memset(server->statistics.totals, 0, sizeof server->statistics.totals);
    memset(server->engine.placement.rates, 0, sizeof server->engine.placement.rates);

    /* A stop can cut the self-check short while its jobs are still on the GPU, which then stays. */
    if (!failure || server->transport.stopping) {
        become_ready(server);
        return;
    }
    gpu_reject(server->gpu, cause, failure, server->gpu_broke);
    look_for_gpu(server);
}

static void on_gpu_started(struct gpu_callbacks *callbacks, struct device *gpu,
                           const struct gred_error *why)
{
    struct server *server = GRED_OWNER(callbacks, struct server, gpu_callbacks);

    server->engine.devices[DEVICE_GPU] = why->status ? NULL : gpu;
    if (!gpu)
        become_ready(server);
    else if (!why->status && server->settings.gpu_self_check && !server->transport.stopping)
        self_check_start(&server->transport, on_gpu_tried);
    else
        on_gpu_tried(&server->transport, gpu_cause_of(why->status),
                     why->status ? why->message : NULL);
}

static void on_kernel_loaded(struct gpu_callbacks *callbacks, const char *description,
                             uint64_t compile_ns)
{
    struct server *server = GRED_OWNER(callbacks, struct server, gpu_callbacks);
    Gred__Event *event =
        events_add(&server->statistics.events, GRED__EVENT_KIND__KERNEL_LOADED, NULL, description);

    if (event)
        event->duration_ns = compile_ns;
}

static void start_layers(struct server *server)
{
    struct transport *transport = &server->transport;

    ledger_init(&server->ledger, &server->loop, &server->settings);
    engine_start(&server->engine, &server->loop, &server->settings);
    server->gpu_callbacks = (struct gpu_callbacks){on_gpu_started, on_gpu_hung, on_kernel_loaded};
    transport->loop = &server->loop;
    transport->settings = &server->settings;
    transport->engine = &server->engine;
    transport->ledger = &server->ledger;
    transport->statistics = &server->statistics;
    transport->connection_ended = on_connection_ended;
    transport->device_failed = on_device_failed;
    transport_start(transport);
}

static void start_handles(struct server *server)
{
    static const int signals[] = {SIGTERM, SIGINT, SIGHUP};

    uv_timer_init(&server->loop, &server->drain_timer);
    for (size_t i = 0; i < GRED_COUNT(signals); i++) {
        server->signals[i].data = server;
        uv_signal_init(&server->loop, &server->signals[i]);
        uv_signal_start(&server->signals[i],
                        signals[i] == SIGHUP ? on_reload_signal : on_stop_signal, signals[i]);
        uv_unref((uv_handle_t *)&server->signals[i]);
    }
    watchdog_start(&server->watchdog, &server->engine);
}

static void start_serving(struct server *server)
{
    struct gred_error error;

    if (cpu_device_start(&server->cpu, &server->settings, &server->engine.tasks_finished, &error))
        server->exit_code = EX_UNAVAILABLE;
    else if (listeners_open(&server->transport, &error))
        server->exit_code = EX_CANTCREAT;
    if (server->exit_code) {
        log_line(LOG_ERR, "%s", error.message);
        server->transport.ready = true;
        stop(server, 0);
        return;
    }
    events_open(&server->statistics.events, &server->loop, server->settings.events_dir,
                server->transport.listeners.main->address.sun_path);
    identity_start(server->settings.single_user && server->transport.listeners.main->ours);
    if (!server->settings.single_user)
        released_start(&server->ledger.released, &server->loop);
    server->engine.devices[DEVICE_CPU] = &server->cpu.base;
    if (server->settings.device != GRED_DEVICE_CPU) {
        look_for_gpu(server);
        return;
    }
    gpu_failures_add(&server->statistics.gpu_failures, NULL, GRED_CAUSE_DISABLED,
                     "it was started with --device cpu");
    become_ready(server);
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
    if (uv_loop_init(&server->loop) || uv_random(NULL, NULL, &server->statistics.instance_id,
                                                 sizeof server->statistics.instance_id, 0, NULL)) {
        log_line(LOG_ERR, "cannot make an event loop");
        exit(EX_OSERR);
    }
    if (reserves_take(&server->loop, server->settings.total[RESOURCE_CONNECTIONS], &error)) {
        log_line(LOG_ERR, "%s", error.message);
        exit(EX_OSERR);
    }
    server->statistics.started_ns = uv_hrtime();
    server->statistics.events.socket = -1;
    start_layers(server);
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
    listeners_free(&server->transport.listeners);
    return server->exit_code;
}
