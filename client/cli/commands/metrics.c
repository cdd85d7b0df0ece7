/* gpureduce metrics: the daemon's figures in Prometheus's text format, version 0.0.4. */
#include <inttypes.h>
#include <stdlib.h>

#include "client/cli/commands/commands.h"
#include "client/cli/util/failure.h"
#include "client/cli/util/identity.h"

#define PREFIX "gpureduce_"

/* A counter of a later daemon that is not here is still printed, and typed by its name. */
static const struct known_counter {
    const char *name, *help;
    bool gauge;
} known_counters[] = {
    {"cpu_jobs", .help = "Jobs that succeeded on the CPU."},
    {"gpu_jobs", .help = "Jobs that succeeded on the GPU."},
    {"cpu_bytes_total", .help = "Bytes that jobs read and wrote on the CPU."},
    {"gpu_bytes_total", .help = "Bytes that jobs read and wrote on the GPU."},
    {"cpu_queued_ns", .help = "Time that the CPU's jobs waited to start."},
    {"gpu_queued_ns", .help = "Time that the GPU's jobs waited to start."},
    {"cpu_run_ns", .help = "Time that the CPU's jobs took from start to end."},
    {"gpu_run_ns", .help = "Time that the GPU's jobs took from start to end."},
    {"sharing_jobs", .help = "Jobs that shared a read of their input with another job."},
    {"saved_reads", .help = "Slices whose input was read for them by another job's slice."},
    {"refused_connections", .help = "Connections that were closed at a limit."},
    {"failed_requests", .help = "Requests that were refused or failed."},
    {"launches", .help = "GPU kernel launches."},
    {"kernels_compiled", .help = "GPU kernels that were compiled."},
    {"kernels_from_disk", .help = "GPU kernels that were loaded from the cache on disk."},
    {"gpu_allocations", .help = "Allocations that the pool of GPU memory passed to the runtime."},
    {"connections", "Open connections.", true},
    {"buffers", "Shared and resident buffers.", true},
    {"published", "Published tensors.", true},
    {"shared_bytes", "Shared memory that the daemon has mapped.", true},
    {"released_bytes", "Shared memory that was released, and that clients keep alive.", true},
    {"resident_bytes", "Resident buffers and the workspaces of running jobs.", true},
    {"gpu_pinned_bytes", "Shared buffers that the GPU reads and writes in place.", true},
    {"gpu_held_bytes", "GPU memory that the pool holds, in use or spare.", true},
    {"gpu_spare_bytes", "GPU memory that the pool keeps for later.", true},
    {"kernels_loaded", "GPU kernels in memory.", true},
    {"cache_entries", "GPU kernels in the cache on disk.", true},
    {"cache_bytes", "Size of the kernel cache on disk.", true},
};

static void print_family(const char *name, const char *type, const char *help)
{
    printf("# HELP " PREFIX "%s %s\n# TYPE " PREFIX "%s %s\n", name, help, name, type);
}

/* `before` is the opening brace or a comma. */
static int print_label(char before, const char *name, const char *value)
{
    char *plain = plain_text(value);

    if (!plain)
        return fail_no_memory();
    printf("%c%s=\"", before, name);
    for (const char *c = plain; *c; c++)
        printf("%s%c", *c == '"' || *c == '\\' ? "\\" : "", *c);
    putchar('"');
    free(plain);
    return 0;
}

static void print_gauge(const char *name, const char *help, double value)
{
    print_family(name, "gauge", help);
    printf(PREFIX "%s %.15g\n", name, value);
}

static int print_daemon(const gred_daemon_info *info)
{
    struct phrase numerics = phrase_of("%u", info->numerics_version);
    const char *const labels[][2] = {
        {"version", info->version},         {"numerics_version", numerics.text},
        {"cpu_variant", info->cpu_variant}, {"gpu_name", info->gpu_name},
        {"gpu_runtime", info->gpu_runtime}, {"gpu_architecture", info->gpu_architecture},
        {"gpu_bus_id", info->gpu_bus_id},
    };

    print_family("info", "gauge", "The daemon's release and devices.");
    fputs(PREFIX "info", stdout);
    for (size_t i = 0; i < COUNT(labels); i++)
        TRY(print_label(i ? ',' : '{', labels[i][0], labels[i][1]));
    puts("} 1");
    print_gauge("uptime_seconds", "Time since the daemon started.", (double)info->uptime_ns / 1e9);
    print_gauge("cpu_threads", "CPU workers.", info->cpu_threads);
    print_gauge("gpu_in_use", "Whether the daemon has a GPU.", *info->gpu_name != '\0');
    print_gauge("gpu_capacity_bytes", "The GPU's memory.", (double)info->gpu_memory_bytes);

    print_family("limit", "gauge", "The daemon's limits, by the name of their setting.");
    for (size_t i = 0; i < info->limit_count; i++) {
        fputs(PREFIX "limit", stdout);
        TRY(print_label('{', "name", info->limits[i].name));
        printf("} %" PRIu64 "\n", info->limits[i].value);
    }
    return 0;
}

static void print_counter(const gred_figure *counter)
{
    bool yours = starts_with(counter->name, "your_");
    bool gauge = yours || ends_with(counter->name, "_bytes");
    bool in_nanoseconds = ends_with(counter->name, "_ns");
    struct phrase name = phrase_of("%s", counter->name);
    struct phrase help = phrase_of("The daemon's counter %s.", counter->name);

    for (size_t i = 0; i < COUNT(known_counters); i++) {
        const struct known_counter *known = &known_counters[i];

        if (strcmp(known->name, counter->name + (yours ? strlen("your_") : 0)) == 0) {
            help = phrase_of("%s%s", known->help, yours ? " Of the user who asked." : "");
            gauge |= known->gauge;
        }
    }
    if (in_nanoseconds)
        name = phrase_of("%.*sseconds", (int)(strlen(counter->name) - strlen("ns")), counter->name);
    if (!gauge && !ends_with(name.text, "_total"))
        phrase_append(&name, "_total");
    print_family(name.text, gauge ? "gauge" : "counter", help.text);
    if (in_nanoseconds)
        printf(PREFIX "%s %.9f\n", name.text, (double)counter->value / 1e9);
    else
        printf(PREFIX "%s %" PRIu64 "\n", name.text, counter->value);
}

/* ---- By user or tenant. A series for each connection would grow without bound. ---- */

enum { CONNECTIONS, UNANSWERED, SHARED, RESIDENT, HOLDING_COUNT };

struct user {
    uint32_t uid;
    const char *tenant;
    uint64_t holds[HOLDING_COUNT];
};

static size_t gather_users(const gred_client_info *const *clients, size_t count, struct user *users)
{
    size_t user_count = 0;

    for (size_t i = 0; i < count; i++) {
        struct user *user = users;

        while (user < users + user_count &&
               (user->uid != clients[i]->uid || strcmp(user->tenant, clients[i]->tenant) != 0))
            user++;
        user_count += user == users + user_count;
        user->uid = clients[i]->uid;
        user->tenant = clients[i]->tenant;
        user->holds[CONNECTIONS]++;
        user->holds[UNANSWERED] += clients[i]->unanswered;
        user->holds[SHARED] += clients[i]->shared_bytes;
        user->holds[RESIDENT] += clients[i]->resident_bytes;
    }
    return user_count;
}

static int print_holdings(const struct user *users, size_t count)
{
    static const char *const families[HOLDING_COUNT][2] = {
        [CONNECTIONS] = {"user_connections", "A user's open connections."},
        [UNANSWERED] = {"user_unanswered_requests", "A user's requests in progress."},
        [SHARED] = {"user_shared_bytes", "The shared buffers of a user's connections."},
        [RESIDENT] = {"user_resident_bytes", "The resident buffers of a user's connections."},
    };

    for (int holding = 0; holding < HOLDING_COUNT; holding++) {
        print_family(families[holding][0], "gauge", families[holding][1]);
        for (const struct user *user = users; user < users + count; user++) {
            printf(PREFIX "%s{uid=\"%" PRIu32 "\"", families[holding][0], user->uid);
            TRY(print_label(',', "user", owner_phrase(user->uid, user->tenant).text));
            if (*user->tenant)
                TRY(print_label(',', "tenant", user->tenant));
            printf("} %" PRIu64 "\n", user->holds[holding]);
        }
    }
    return 0;
}

static int print_users(gred_client *client)
{
    const gred_client_info *const *clients;
    size_t count;

    TRY(check(client, gred_daemon_clients(client, &clients, &count)));

    struct user *users = calloc(count + 1, sizeof *users);
    int code =
        users ? print_holdings(users, gather_users(clients, count, users)) : fail_no_memory();

    free(users);
    return code;
}

int metrics_command(const struct arguments *arguments, struct session *session)
{
    gred_daemon_info info;

    TRY(arguments_end(arguments, 1));
    TRY(session_join(session, arguments));
    TRY(session_describe(session, &info));
    TRY(print_daemon(&info));
    for (size_t i = 0; i < info.counter_count; i++)
        print_counter(&info.counters[i]);
    return print_users(session->client);
}
