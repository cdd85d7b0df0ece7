/* Runs a job as the Python package does for device="local". */
#include "backend.h"
#include "client/python/native/crew.h"

static gred_status go_on(struct watch *watch, struct gred_error *error)
{
    (void)watch;
    (void)error;
    return GRED_OK;
}

static struct outcome run(struct backend *backend, const struct trial *trial,
                          unsigned char *const memory[ROLES], struct random *random)
{
    static const int threads[] = {1, 2, 3, 16};
    gred_tensor views[ROLES];
    gred_job job = trial_job(trial, memory, views);
    struct outcome outcome = {0};
    struct crew_job planned;

    (void)backend;
    outcome.status = crew_plan(&planned, &job, random ? PICK(random, threads) : 1);
    if (!outcome.status) {
        outcome.plan = needed(crew_explain(&planned));
        outcome.slices = crew_slices(&planned);
        outcome.status = crew_run(&planned, &(struct watch){go_on});
    }
    snprintf(outcome.manner, sizeof outcome.manner, "local, %d threads",
             planned.partitioner.threads);
    snprintf(outcome.message, sizeof outcome.message, "%s", planned.error.message);
    gred_plan_free(&planned.plan);
    return outcome;
}

static void close_local(struct backend *backend)
{
    (void)backend;
}

struct backend *local_open(void)
{
    static struct backend local = {GRED_DEVICE_CPU, run, close_local};

    return &local;
}
