#include <unistd.h>

#include "client/library/client.h"

static void copy_figures(gred_figure *to, Gred__Figure *const *from, size_t count)
{
    for (size_t i = 0; i < count; i++)
        to[i] = (gred_figure){from[i]->name, from[i]->value};
}

gred_status gred_daemon_status(gred_client *client, gred_daemon_info *info)
{
    static const Gred__Gpu no_gpu = GRED__GPU__INIT;
    const Gred__Reply *reply;

    GRED_TRY(gred_client_query(client, GRED__REQUEST__KIND_STATUS, &reply));

    const Gred__Daemon *daemon = reply->daemon;

    if (!daemon)
        return gred_fail(&client->error, GRED_ERR_PROTOCOL, "the daemon's reply lacks its status");

    const Gred__Gpu *gpu = daemon->gpu ? daemon->gpu : &no_gpu;
    size_t figure_count = daemon->n_limits + daemon->n_counters;
    gred_figure *figures = gred_client_lend(
        client, figure_count * sizeof *figures + daemon->n_gpu_failures * sizeof(gred_gpu_failure));

    if (!figures)
        return GRED_ERR_NO_MEMORY;

    gred_gpu_failure *failures = (void *)(figures + figure_count);

    for (size_t i = 0; i < daemon->n_gpu_failures; i++) {
        const Gred__GpuFailure *got = daemon->gpu_failures[i];

        failures[i] = (gred_gpu_failure){(gred_gpu_cause)got->cause, got->runtime, got->reason};
    }
    copy_figures(figures, daemon->limits, daemon->n_limits);
    copy_figures(figures + daemon->n_limits, daemon->counters, daemon->n_counters);
    gred_give_sized(info, &(gred_daemon_info){.size = sizeof *info,
                                              .version = daemon->version,
                                              .instance_id = daemon->instance_id,
                                              .numerics_version = daemon->numerics_version,
                                              .cpu_threads = daemon->cpu_threads,
                                              .cpu_variant = daemon->cpu_variant,
                                              .gpu_name = gpu->name,
                                              .gpu_runtime = gpu->runtime,
                                              .gpu_architecture = gpu->architecture,
                                              .no_gpu_reason = daemon->no_gpu_reason,
                                              .gpu_memory_bytes = gpu->memory_bytes,
                                              .limits = figures,
                                              .limit_count = daemon->n_limits,
                                              .counters = figures + daemon->n_limits,
                                              .counter_count = daemon->n_counters,
                                              .gpu_bus_id = gpu->bus_id,
                                              .events_address = daemon->events_address,
                                              .uptime_ns = daemon->uptime_ns,
                                              .administrator = daemon->administrator,
                                              .pid = daemon->pid,
                                              .gpu_compiler = gpu->compiler,
                                              .gpu_earlier_failures = gpu->earlier_failures,
                                              .gpu_integrated = gpu->integrated,
                                              .tenant = daemon->tenant,
                                              .gpu_failures = failures,
                                              .gpu_failure_count = daemon->n_gpu_failures});
    return GRED_OK;
}

/* From another PID namespace, the daemon's numbers would name the wrong processes. */
static int32_t pid_here(const Gred__Client *client, const Gred__Client *caller)
{
    if (!caller || caller->pid == getpid())
        return client->pid;
    return client == caller || (client->pid && client->pid == caller->pid) ? getpid() : 0;
}

gred_status gred_daemon_clients(gred_client *client, const gred_client_info *const **list,
                                size_t *count)
{
    const Gred__Reply *reply;
    const Gred__Client *caller = NULL;
    gred_client_info *items;

    *count = 0;
    GRED_TRY(gred_client_query(client, GRED__REQUEST__KIND_LIST_CLIENTS, &reply));
    if (!(items = gred_client_lend_list(client, reply->n_clients, sizeof *items, list)))
        return GRED_ERR_NO_MEMORY;
    for (size_t i = 0; i < reply->n_clients; i++)
        if (reply->clients[i]->is_caller)
            caller = reply->clients[i];
    for (; *count < reply->n_clients; ++*count) {
        const Gred__Client *got = reply->clients[*count];

        items[*count] = (gred_client_info){.id = got->id,
                                           .uid = got->uid,
                                           .pid = pid_here(got, caller),
                                           .unanswered = got->unanswered,
                                           .shared_bytes = got->shared_bytes,
                                           .resident_bytes = got->resident_bytes,
                                           .jobs = got->jobs,
                                           .failed_jobs = got->failed_jobs,
                                           .bytes = got->bytes,
                                           .queued_ns = got->queued_ns,
                                           .run_ns = got->run_ns,
                                           .batched = got->batched,
                                           .tenant = got->tenant,
                                           .sharers = got->sharers};
    }
    return GRED_OK;
}

gred_status gred_cache_list(gred_client *client, const gred_kernel_info *const **list,
                            size_t *count)
{
    const Gred__Reply *reply;
    gred_kernel_info *items;

    *count = 0;
    GRED_TRY(gred_client_query(client, GRED__REQUEST__KIND_LIST_KERNELS, &reply));
    if (!(items = gred_client_lend_list(client, reply->n_kernels, sizeof *items, list)))
        return GRED_ERR_NO_MEMORY;
    for (; *count < reply->n_kernels; ++*count) {
        const Gred__Kernel *got = reply->kernels[*count];

        items[*count] = (gred_kernel_info){got->description, got->disk_bytes, got->loaded};
    }
    return GRED_OK;
}

gred_status gred_cache_clear(gred_client *client)
{
    const Gred__Reply *reply;

    return gred_client_query(client, GRED__REQUEST__KIND_CLEAR_KERNELS, &reply);
}
