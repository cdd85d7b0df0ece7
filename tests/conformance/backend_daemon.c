/* Runs a job through libgpureduce, from plain memory, shared buffers and resident buffers. */
#include <gpureduce.h>

#include "backend.h"

enum home { PLAIN, SHARED, RESIDENT, HOMES };

struct daemon {
    struct backend base;
    gred_client *client;
    int homes; /* how many of enum home suit the device */
};

static gred_status move_in(gred_client *client, enum home home, const unsigned char *memory,
                           int64_t bytes, gred_buffer **buffer)
{
    gred_status status =
        (home == SHARED ? gred_shared_alloc : gred_resident_alloc)(client, bytes, buffer);

    return status ? status : gred_buffer_write(*buffer, 0, memory, bytes);
}

static gred_status explain(gred_client *client, const gred_job *job, char **plan)
{
    gred_explanation explanation = {.size = sizeof explanation};
    gred_status status = gred_explain(client, job, GRED_DTYPE_DEFAULT, 0, &explanation);

    if (!status)
        *plan = needed(strdup(explanation.plan));
    return status;
}

static struct outcome run(struct backend *backend, const struct trial *trial,
                          unsigned char *const memory[ROLES], struct random *random)
{
    static const char *const names[HOMES] = {"plain", "shared", "resident"};
    const struct daemon *daemon = (const struct daemon *)backend;
    gred_report report = {.size = sizeof report};
    gred_buffer *buffers[ROLES] = {0};
    gred_tensor views[ROLES];
    gred_job job = trial_job(trial, memory, views);
    struct outcome outcome = {0};
    gred_status status = GRED_OK;
    bool mixed = one_in(random, 4);
    enum home home = random_below(random, daemon->homes);
    int written = 0;

    job.device = backend->device;
    for (int role = 0; role < ROLES && !status; role++) {
        const struct tensor *tensor = &trial->tensors[role];

        if (!memory[role])
            continue;
        home = mixed ? random_below(random, daemon->homes) : home;
        home = trial->resident ? (enum home)(daemon->homes - 1) : home;
        written += snprintf(outcome.manner + written, sizeof outcome.manner - written, "%s%s",
                            written ? ", " : "memory: ", names[home]);
        if (home == PLAIN)
            continue;
        status = move_in(daemon->client, home, memory[role], tensor->bytes, &buffers[role]);
        views[role].data = NULL;
        views[role].buffer = buffers[role];
        views[role].offset = tensor->origin;
    }
    if (!status && !trial->refused)
        status = explain(daemon->client, &job, &outcome.plan);
    if (!status)
        status = gred_run(daemon->client, &job, &report);
    for (int role = 0; role < ROLES && !status; role++)
        if (buffers[role])
            status = gred_buffer_read(buffers[role], 0, memory[role], trial->tensors[role].bytes);

    bool misplaced = !status && report.device != job.device;

    outcome.slices = report.slices;
    outcome.status = misplaced ? GRED_ERR_NO_DEVICE : status;
    snprintf(outcome.message, sizeof outcome.message, "%s",
             misplaced ? "the report names another device" : gred_last_error(daemon->client));
    for (int role = 0; role < ROLES; role++)
        gred_buffer_free(buffers[role]);
    return outcome;
}

static void close_daemon(struct backend *backend)
{
    gred_disconnect(((struct daemon *)backend)->client);
    free(backend);
}

struct backend *daemon_open(const char *socket, gred_device device)
{
    gred_daemon_info info = {.size = sizeof info};
    gred_client *client;

    if (gred_connect(socket, &client) || gred_daemon_status(client, &info)) {
        fprintf(stderr, "conformance: %s\n", gred_last_error(client));
        gred_disconnect(client);
        return NULL;
    }

    struct daemon *daemon = allocate(sizeof *daemon);
    gred_device best = info.gpu_name[0] ? GRED_DEVICE_GPU : GRED_DEVICE_CPU;

    device = device == GRED_DEVICE_AUTO ? best : device;
    printf("daemon %s, numerics version %u, on %s\n", info.version, info.numerics_version,
           device == GRED_DEVICE_GPU ? info.gpu_name : info.cpu_variant);

    /* Resident buffers live on the best device, and no other can run a job on them. */
    *daemon =
        (struct daemon){{device, run, close_daemon}, client, device == best ? HOMES : RESIDENT};
    return &daemon->base;
}
