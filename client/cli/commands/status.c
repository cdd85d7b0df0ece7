/* gpureduce status. It starts no private daemon, which would say nothing about the host's. */
#include <inttypes.h>
#include <unistd.h>

#include "client/cli/commands/commands.h"
#include "client/cli/util/failure.h"
#include "client/cli/util/identity.h"
#include "client/cli/util/table.h"

/* ---- JSON ---- */

static json_t *figures_json(const gred_figure *figures, size_t count)
{
    json_t *object = json_object();

    for (size_t i = 0; i < count; i++)
        json_object_set_new(object, figures[i].name, json_integer((json_int_t)figures[i].value));
    return object;
}

static json_t *gpu_json(const gred_daemon_info *info)
{
    if (!*info->gpu_name)
        return json_null();
    return json_pack("{s:o, s:s, s:s, s:I, s:s, s:b, s:o}", "name", plain_json(info->gpu_name),
                     "runtime", info->gpu_runtime, "architecture", info->gpu_architecture,
                     "memory_bytes", (json_int_t)info->gpu_memory_bytes, "bus_id", info->gpu_bus_id,
                     "integrated", info->gpu_integrated, "compiler",
                     plain_json(info->gpu_compiler));
}

static int print_as_json(const gred_daemon_info *info, gred_client *client)
{
    const gred_client_info *const *clients;
    size_t count;
    json_t *status = json_pack(
        "{s:s, s:i, s:s, s:{s:s, s:i}, s:o, s:o, s:o, s:o, s:i, s:I, s:b, s:o*, s:[]}", "version",
        info->version, "numerics_version", (int)info->numerics_version, "instance_id",
        instance_phrase(info).text, "cpu", "variant", info->cpu_variant, "threads",
        (int)info->cpu_threads, "gpu", gpu_json(info), "no_gpu_reason",
        plain_json(info->no_gpu_reason), "limits", figures_json(info->limits, info->limit_count),
        "counters", figures_json(info->counters, info->counter_count), "pid", info->pid,
        "uptime_ns", (json_int_t)info->uptime_ns, "administrator", info->administrator, "tenant",
        tenant_json(info->tenant), "clients");
    int code = check(client, gred_daemon_clients(client, &clients, &count));

    if (code) {
        json_decref(status);
        return code;
    }
    for (size_t i = 0; i < count; i++)
        if (clients[i]->pid != getpid())
            json_array_append_new(json_object_get(status, "clients"),
                                  client_json(clients[i], process_phrase(clients[i]->pid).text));
    return print_json(status);
}

/* ---- Text ---- */

static struct phrase figure_phrase(const gred_figure *figure)
{
    if (strstr(figure->name, "bytes"))
        return bytes_phrase(figure->value);
    if (ends_with(figure->name, "_ns"))
        return duration_phrase((double)figure->value);
    return phrase_of("%" PRIu64, figure->value);
}

/* "-" for a figure that the daemon keeps from this user. */
static struct phrase named_figure(const gred_figure *figures, size_t count, const char *name)
{
    for (size_t i = 0; i < count; i++)
        if (strcmp(figures[i].name, name) == 0)
            return figure_phrase(&figures[i]);
    return (struct phrase){"-"};
}

static struct phrase counter(const gred_daemon_info *info, const char *name)
{
    return named_figure(info->counters, info->counter_count, name);
}

static struct phrase limit(const gred_daemon_info *info, const char *name)
{
    return named_figure(info->limits, info->limit_count, name);
}

static void print_devices(const gred_daemon_info *info)
{
    printf("gpureduced %s (numerics version %u, instance %s), pid %d, up %s\n", info->version,
           info->numerics_version, instance_phrase(info).text, info->pid,
           duration_phrase((double)info->uptime_ns).text);
    printf("CPU: %s, %u thread%s\nGPU: ", info->cpu_variant, info->cpu_threads,
           plural(info->cpu_threads));
    if (!*info->gpu_name) {
        fputs("none; ", stdout);
        put_plain(info->no_gpu_reason, stdout);
        putchar('\n');
        return;
    }
    put_plain(info->gpu_name, stdout);
    printf(" (%s, %s, %s) at %s\n", info->gpu_runtime, info->gpu_architecture,
           bytes_phrase(info->gpu_memory_bytes).text, info->gpu_bus_id);
    printf("Kernels: %s loaded, %s on disk (%s)\n", counter(info, "kernels_loaded").text,
           counter(info, "cache_entries").text, counter(info, "cache_bytes").text);
}

static int print_resources(const gred_daemon_info *info)
{
    static const struct column columns[] = {
        {.heading = "RESOURCE"},       {"YOURS", .alignment = RIGHT},
        {"QUOTA", .alignment = RIGHT}, {"ALL USERS", .alignment = RIGHT},
        {"LIMIT", .alignment = RIGHT},
    };
    static const struct {
        const char *label, *counter, *limit;
    } resources[] = {
        {"shared memory", "shared_bytes", "shared-bytes"},
        {"resident memory", "resident_bytes", "resident-bytes"},
        {"buffers", "buffers", "buffers"},
        {"published tensors", "published", "published"},
        {"connections", "connections", "connections"},
    };
    struct table table = table_of(columns, COUNT(columns));

    for (size_t i = 0; i < COUNT(resources); i++) {
        table_add(&table, "%s", resources[i].label);
        table_add(&table, "%s",
                  counter(info, phrase_of("your_%s", resources[i].counter).text).text);
        table_add(&table, "%s",
                  limit(info, phrase_of("%s-per-user", resources[i].limit).text).text);
        table_add(&table, "%s", counter(info, resources[i].counter).text);
        table_add(&table, "%s", limit(info, resources[i].limit).text);
    }
    putchar('\n');
    return table_finish(&table, stdout, TABLE_ANY_WIDTH);
}

static void print_figures(const char *heading, const gred_figure *figures, size_t count)
{
    printf("\n%s\n", heading);
    for (const gred_figure *figure = figures; figure < figures + count; figure++)
        printf("  %-25s %s\n", figure->name, figure_phrase(figure).text);
}

static void add_client(struct table *table, const gred_client_info *client)
{
    table_add(table, "%" PRIu64, client->id);
    table_add_who(table, client, process_phrase(client->pid).text);
    table_add(table, "%" PRIu64, client->jobs);
    table_add(table, "%" PRIu64, client->failed_jobs);
    table_add(table, "%" PRIu64, client->unanswered);
    table_add(table, "%s", bytes_phrase(client->bytes).text);
    table_add(table, "%s", bytes_phrase(client->shared_bytes).text);
    table_add(table, "%s", bytes_phrase(client->resident_bytes).text);
}

static int print_clients(gred_client *client, bool of_all_users)
{
    static const struct column columns[] = {
        {"CLIENT", .alignment = RIGHT},
        {"PID", .alignment = RIGHT},
        {.heading = "USER"},
        {.heading = "PROCESS"},
        {"JOBS", .alignment = RIGHT},
        {"FAILED", .alignment = RIGHT},
        {"WAITING", .alignment = RIGHT},
        {"MOVED", .alignment = RIGHT},
        {"SHARED", .alignment = RIGHT},
        {"RESIDENT", .alignment = RIGHT},
    };
    const gred_client_info *const *clients;
    size_t count, others = 0;

    TRY(check(client, gred_daemon_clients(client, &clients, &count)));
    for (size_t i = 0; i < count; i++)
        others += clients[i]->pid != getpid();
    printf("\n%s besides this one: %zu\n", of_all_users ? "Clients" : "Your clients", others);
    if (!others)
        return 0;

    struct table table = table_of(columns, COUNT(columns));

    for (size_t i = 0; i < count; i++)
        if (clients[i]->pid != getpid())
            add_client(&table, clients[i]);
    return table_finish(&table, stdout, TABLE_ANY_WIDTH);
}

static int print_as_text(const gred_daemon_info *info, gred_client *client)
{
    print_devices(info);
    if (*info->tenant) {
        fputs("Tenant: ", stdout);
        put_plain(info->tenant, stdout);
        putchar('\n');
    }
    TRY(print_resources(info));
    print_figures("Limits", info->limits, info->limit_count);
    print_figures("Counters", info->counters, info->counter_count);
    return print_clients(client, info->administrator);
}

int status_command(const struct arguments *arguments, struct session *session)
{
    gred_daemon_info info;

    TRY(arguments_end(arguments, 1));
    TRY(session_join(session, arguments));
    TRY(session_describe(session, &info));
    return (arguments->json ? print_as_json : print_as_text)(&info, session->client);
}
