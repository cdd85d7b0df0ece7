/* What the daemon says about itself. Only administrators learn anything of other users' jobs. */
#include <unistd.h>

#include "server/devices/gpu/gpu.h"
#include "server/server.h"
#include "server/transport/connection.h"
#include "server/transport/request.h"

#define MAX_FIGURES 48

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
            add(counters, holdings[i].everyones, (uint64_t)account->server->used[resource]);
    }
    add(counters, "your_released_bytes", (uint64_t)account->used_released[RESOURCE_SHARED_BYTES]);
    if (account_is_administrator(account))
        add(counters, "released_bytes",
            (uint64_t)account->server->used_released[RESOURCE_SHARED_BYTES]);
}

static void add_totals(struct figures *counters, const struct server *server)
{
    static const char *const names[DEVICE_COUNT][4] = {
        {"cpu_jobs", "cpu_bytes_total", "cpu_queued_ns", "cpu_run_ns"},
        {"gpu_jobs", "gpu_bytes_total", "gpu_queued_ns", "gpu_run_ns"},
    };

    for (int device = 0; device < DEVICE_COUNT; device++) {
        add(counters, names[device][0], server->totals[device].jobs);
        add(counters, names[device][1], server->totals[device].bytes);
        add(counters, names[device][2], server->totals[device].queued_ns);
        add(counters, names[device][3], server->totals[device].run_ns);
    }
    add(counters, "failed_requests", server->requests_failed);
    add(counters, "refused_connections", server->connections_refused);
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
    status->gpu.earlier_failures = (char *)gpu_earlier_failures(gpu);
    status->daemon.gpu = &status->gpu;
    for (size_t i = 0; gpu_counter_at(gpu, i, status->daemon.administrator, &counter); i++)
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
    daemon->uptime_ns = uv_hrtime() - server->started_ns;
    daemon->pid = getpid();
    daemon->administrator = account_is_administrator(task->connection->account);
    if (daemon->administrator) {
        daemon->events_address = server->events.address;
        add_totals(&status->counters, server);
    }
    daemon->tenant = (char *)task->connection->account->identity.tenant;
    released_update(&server->released);
    add_holdings(&status->counters, task->connection->account);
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

/* Unmapped peers share an account, but need not be one user. */
static bool is_same_user(const struct connection *a, const struct connection *b)
{
    return a == b || (a->account == b->account && !identity_is_unmapped(a->account->identity));
}

gred_status status_list_clients(struct task *task)
{
    const struct account *account = task->connection->account;
    const struct server *server = account->server;
    bool sees_all = account_is_administrator(account);
    Gred__Reply *reply = &task->reply;

    GRED_TRY(task_take_list(task, &gred__client__descriptor,
                            (size_t)(sees_all ? server->used : account->used)[RESOURCE_CONNECTIONS],
                            &reply->clients));
    GRED_LIST_EACH(link, &server->connections) {
        const struct connection *connection = GRED_OWNER(link, struct connection, link);

        if (connection->gone || (!sees_all && !is_same_user(connection, task->connection)))
            continue;

        Gred__Client *client = reply->clients[reply->n_clients++];

        statistics_of_client(connection, client);
        client->is_caller = connection == task->connection;
        client->unanswered -= (uint64_t)client->is_caller;
        /* It says how many jobs of others ran beside this user's. */
        client->batched = sees_all ? client->batched : 0;
    }
    return GRED_OK;
}
