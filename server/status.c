/* The answer to a status request. It tells a user nothing about what other users hold. */
#include "server/connection.h"
#include "server/gpu/gpu.h"
#include "server/request.h"
#include "server/server.h"

#define MAX_FIGURES 32

struct figures {
    size_t count;
    Gred__Figure items[MAX_FIGURES], *list[MAX_FIGURES];
};

struct status {
    Gred__Daemon daemon;
    Gred__Gpu gpu;
    struct figures limits, counters;
};

static void add(struct figures *figures, const char *name, uint64_t value)
{
    Gred__Figure *figure = figures->list[figures->count] = &figures->items[figures->count];

    gred__figure__init(figure);
    figure->name = (char *)name;
    figure->value = value;
    figures->count++;
}

static void add_limits(struct figures *limits, const struct settings *settings)
{
    gred_figure limit;

    add(limits, "rank", GRED_MAX_RANK);
    add(limits, "elements", GRED_MAX_ELEMENTS);
    for (size_t i = 0; settings_limit_at(settings, i, &limit); i++)
        add(limits, limit.name, limit.value);
}

static void add_counters(struct figures *counters, const struct connection *connection)
{
    const struct server *server = connection->server;
    const int64_t *used = connection->account->used;

    add(counters, "cpu_jobs", server->jobs_done[DEVICE_CPU]);
    add(counters, "gpu_jobs", server->jobs_done[DEVICE_GPU]);
    add(counters, "failed_requests", server->requests_failed);
    add(counters, "your_connections", (uint64_t)used[RESOURCE_CONNECTIONS]);
    add(counters, "your_buffers", (uint64_t)used[RESOURCE_BUFFERS]);
    add(counters, "your_shared_bytes", (uint64_t)used[RESOURCE_SHARED_BYTES]);
    add(counters, "your_resident_bytes", (uint64_t)used[RESOURCE_RESIDENT_BYTES]);
}

static void describe_gpu(struct status *status, struct gpu *gpu)
{
    const struct gpu_description *description = gpu_describe(gpu);
    gred_figure counter;

    gred__gpu__init(&status->gpu);
    status->gpu.name = (char *)description->name;
    status->gpu.runtime = (char *)description->runtime;
    status->gpu.architecture = (char *)description->architecture;
    status->gpu.memory_bytes = description->memory_bytes;
    status->daemon.gpu = &status->gpu;
    for (size_t i = 0; gpu_counter_at(gpu, i, &counter); i++)
        add(&status->counters, counter.name, counter.value);
}

gred_status status_describe(struct task *task)
{
    struct server *server = task->connection->server;
    struct status *status;

    GRED_TRY(task_take(task, sizeof *status, &status));

    Gred__Daemon *daemon = task->reply.daemon = &status->daemon;

    gred__daemon__init(daemon);
    daemon->version = GRED_VERSION;
    daemon->numerics_version = GRED_NUMERICS_VERSION;
    daemon->instance_id = server->instance_id;
    daemon->cpu_variant = (char *)server->cpu.variant->name;
    daemon->cpu_threads = (uint32_t)server->cpu.worker_count;
    add_limits(&status->limits, &server->settings);
    add_counters(&status->counters, task->connection);
    if (server->devices[DEVICE_GPU])
        describe_gpu(status, server->gpu);
    else
        daemon->no_gpu_reason = server->no_gpu.message;
    daemon->limits = status->limits.list;
    daemon->n_limits = status->limits.count;
    daemon->counters = status->counters.list;
    daemon->n_counters = status->counters.count;
    return GRED_OK;
}
