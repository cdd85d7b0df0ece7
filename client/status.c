#include <stdlib.h>

#include "client/client.h"

static void copy_figures(gred_figure *to, Gred__Figure *const *from, size_t count)
{
    for (size_t i = 0; i < count; i++)
        to[i] = (gred_figure){from[i]->name, from[i]->value};
}

gred_status gred_daemon_status(gred_client *client, gred_daemon_info *info)
{
    static const Gred__Gpu no_gpu = GRED__GPU__INIT;
    Gred__Empty empty = GRED__EMPTY__INIT;
    Gred__Request request = GRED__REQUEST__INIT;
    const Gred__Reply *reply;

    request.kind_case = GRED__REQUEST__KIND_STATUS;
    request.status = &empty;
    GRED_TRY(gred_client_ask(client, &request, -1, &reply));

    const Gred__Daemon *daemon = reply->daemon;

    if (!daemon)
        return gred_fail(&client->error, GRED_ERR_PROTOCOL, "the daemon's reply lacks its status");

    const Gred__Gpu *gpu = daemon->gpu ? daemon->gpu : &no_gpu;
    gred_figure *figures = calloc(daemon->n_limits + daemon->n_counters + 1, sizeof *figures);

    if (!figures)
        return gred_no_memory(&client->error);
    free(client->lent_figures);
    client->lent_figures = figures;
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
                                              .counter_count = daemon->n_counters});
    return GRED_OK;
}
