#include "server/telemetry/status.h"

#include <unistd.h>

#include "server/devices/cpu/cpu_device.h"
#include "server/devices/gpu/gpu.h"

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

static void add_holdings(struct figures *counters, const struct account *account)
{
    static const struct {
        const char *yours, *everyones;
        enum resource resource;
    } holdings[] = {
        {"your_connections", "connections", RESOURCE_CONNECTIONS},
        {"your_buffers", "buffers", RESOURCE_BUFFERS},
        {"your_shared_bytes", "shared_bytes", RESOURCE_SHARED_BYTES},
        {"your_resident_bytes", "resident_bytes", RESOURCE_RESIDENT_BYTES},
        {"your_published", "published", RESOURCE_PUBLISHED},
    };

    for (size_t i = 0; i < GRED_COUNT(holdings); i++) {
        enum resource resource = holdings[i].resource;

        add(counters, holdings[i].yours, (uint64_t)account->used[resource]);
        if (account_is_administrator(account))
            add(counters, holdings[i].everyones, (uint64_t)account->ledger->used[resource]);
    }
    add(counters, "your_released_bytes", (uint64_t)account->used_released[RESOURCE_SHARED_BYTES]);
    if (account_is_administrator(account))
        add(counters, "released_bytes",
            (uint64_t)account->ledger->used_released[RESOURCE_SHARED_BYTES]);
}

static void add_totals(struct figures *counters, const struct statistics *statistics)
{
    static const char *const names[DEVICE_COUNT][4] = {
        {"cpu_jobs", "cpu_bytes_total", "cpu_queued_ns", "cpu_run_ns"},
        {"gpu_jobs", "gpu_bytes_total", "gpu_queued_ns", "gpu_run_ns"},
    };

    for (int device = 0; device < DEVICE_COUNT; device++) {
        add(counters, names[device][0], statistics->totals[device].jobs);
        add(counters, names[device][1], statistics->totals[device].bytes);
        add(counters, names[device][2], statistics->totals[device].queued_ns);
        add(counters, names[device][3], statistics->totals[device].run_ns);
    }
    add(counters, "sharing_jobs", statistics->sharing_jobs);
    add(counters, "saved_reads", statistics->saved_reads);
    add(counters, "failed_requests", statistics->requests_failed);
    add(counters, "refused_connections", statistics->connections_refused);
}

static void describe_gpu(struct status *status, struct gpu *gpu)
{
    const struct gpu_description *description = gpu_describe(gpu);
    gred_figure counter;

    gred__gpu__init(&status->gpu);
    status->gpu.name = (char *)description->name;
    status->gpu.runtime = (char *)description->runtime;
    status->gpu.architecture = (char *)description->architecture;
    status->gpu.bus_id = (char *)description->bus_id;
    status->gpu.memory_bytes = description->memory_bytes;
    status->gpu.compiler = (char *)description->compiler;
    status->gpu.integrated = description->integrated;
    status->daemon.gpu = &status->gpu;
    for (size_t i = 0; gpu_counter_at(gpu, i, status->daemon.administrator, &counter); i++)
        add(&status->counters, counter.name, counter.value);
}

static void describe_failures(struct status *status, const struct gpu_failures *failures)
{
    if (status->daemon.gpu)
        status->gpu.earlier_failures = (char *)failures->summary.message;
    else
        status->daemon.no_gpu_reason = (char *)failures->summary.message;
    for (size_t i = 0; i < failures->count; i++) {
        Gred__GpuFailure *failure = status->failure_list[i] = &status->failures[i];

        gred__gpu_failure__init(failure);
        failure->cause = (Gred__GpuCause)failures->all[i].cause;
        failure->runtime = (char *)failures->all[i].runtime;
        failure->reason = (char *)failures->all[i].reason;
    }
    status->daemon.gpu_failures = status->failure_list;
    status->daemon.n_gpu_failures = failures->count;
}

void status_describe(struct status *status, const struct statistics *statistics,
                     const struct engine *engine, const struct account *account)
{
    const struct cpu_device *cpu = cpu_of(engine->devices[DEVICE_CPU]);
    Gred__Daemon *daemon = &status->daemon;

    gred__daemon__init(daemon);
    daemon->version = GRED_VERSION;
    daemon->numerics_version = GRED_NUMERICS_VERSION;
    daemon->instance_id = statistics->instance_id;
    daemon->cpu_variant = (char *)cpu->variant->name;
    daemon->cpu_threads = (uint32_t)cpu->worker_count;
    add_limits(&status->limits, engine->settings);
    daemon->uptime_ns = uv_hrtime() - statistics->started_ns;
    daemon->pid = getpid();
    daemon->administrator = account_is_administrator(account);
    if (daemon->administrator) {
        daemon->events_address = (char *)statistics->events.address;
        add_totals(&status->counters, statistics);
    }
    daemon->tenant = (char *)account->identity.tenant;
    released_update(&account->ledger->released);
    add_holdings(&status->counters, account);
    if (engine->devices[DEVICE_GPU])
        describe_gpu(status, gpu_of(engine->devices[DEVICE_GPU]));
    describe_failures(status, &statistics->gpu_failures);
    daemon->limits = status->limits.list;
    daemon->n_limits = status->limits.count;
    daemon->counters = status->counters.list;
    daemon->n_counters = status->counters.count;
}
