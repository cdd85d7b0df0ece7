#include "server/jobs/placement.h"

#include <math.h>

/* The CPU has finished a smaller job before a GPU has been told of it. */
#define LEAST_GPU_BYTES (128 * GRED_KIB)

/* The slower device gets a job after 4 have gone to the other, then after 8, and at last 1024. */
#define FIRST_PAUSE 4
#define MOST_DOUBLINGS 8

/* The weight of the latest measurement. */
#define SMOOTHING 0.25F

static int log2_of(int64_t number)
{
    return __builtin_ctzll((uint64_t)gred_pow2_floor(number));
}

static struct rate *rate_of(struct placement *placement, const struct workload *workload,
                            int device)
{
    int64_t width = log2_of((int64_t)gred_dtype_size(workload->dtype));
    int64_t size = log2_of(workload->bytes / (LEAST_GPU_BYTES / 4)) / 2;

    return &placement->rates[workload->op][gred_min(width, PLACEMENT_WIDTHS - 1)][gred_min(
        size, PLACEMENT_SIZES - 1)][workload->resident ? DEVICE_COUNT : device];
}

/* Jobs take turns, so none that is ahead holds this one up for longer than this one takes. */
static double time_to_end(struct placement *placement, const struct workload *workload, int device)
{
    const struct rate *rate = rate_of(placement, workload, device);
    const struct backlog *backlog = &placement->backlogs[device];
    double own = rate->span * (double)workload->bytes, most_wait = own * (double)backlog->jobs;

    return own ? own + (backlog->ns < most_wait ? backlog->ns : most_wait) : INFINITY;
}

int placement_choose(struct placement *placement, const struct workload *workload, bool will_run)
{
    if (workload->bytes < LEAST_GPU_BYTES)
        return DEVICE_CPU;

    bool gpu_wins =
        time_to_end(placement, workload, DEVICE_GPU) < time_to_end(placement, workload, DEVICE_CPU);
    int winner = gpu_wins ? DEVICE_GPU : DEVICE_CPU, loser = gpu_wins ? DEVICE_CPU : DEVICE_GPU;
    struct rate *neglected = rate_of(placement, workload, loser);

    if (!will_run || neglected->unchosen++ < FIRST_PAUSE << neglected->trials)
        return winner;
    neglected->unchosen = 0;
    neglected->trials += neglected->trials < MOST_DOUBLINGS;
    return loser;
}

void placement_postpone(struct placement *placement, const struct workload *workload)
{
    rate_of(placement, workload, DEVICE_GPU)->span = 0;
}

void placement_begin(struct placement *placement, const struct device *device,
                     struct workload *workload)
{
    struct rate *rate = rate_of(placement, workload, device->number);
    struct backlog *backlog = &placement->backlogs[device->number];

    rate->unchosen = 0;
    workload->load_ns = rate->load * (double)workload->bytes;
    backlog->ns += workload->load_ns;
    backlog->jobs++;
}

void placement_end(struct placement *placement, const struct device *device,
                   const struct workload *workload, const struct progress *progress)
{
    struct rate *rate = rate_of(placement, workload, device->number);
    struct backlog *backlog = &placement->backlogs[device->number];

    backlog->ns = --backlog->jobs ? backlog->ns - workload->load_ns : 0;
    if (!progress || !progress->slices_run || !workload->bytes)
        return;

    float busy = (float)progress->busy_ns / (float)workload->bytes;
    float weight = rate->span ? SMOOTHING : 1;

    rate->span +=
        weight * (busy / (float)gred_min(device->workers, progress->slices_run) - rate->span);
    rate->load += weight * (busy / (float)device->workers - rate->load);
}
