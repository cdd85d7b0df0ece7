/* What the daemon says about itself. Only administrators learn anything of other users' jobs. */
#ifndef GRED_STATUS_H
#define GRED_STATUS_H

#include "server/telemetry/statistics.h"

#define MAX_FIGURES 48

struct figures {
    size_t count;
    Gred__Figure items[MAX_FIGURES], *list[MAX_FIGURES];
};

struct status {
    Gred__Daemon daemon;
    Gred__Gpu gpu;
    Gred__GpuFailure failures[MOST_GPU_FAILURES], *failure_list[MOST_GPU_FAILURES];
    struct figures limits, counters;
};

/* Fills in a zeroed `status` for the user of `account`. It points into its arguments. */
void status_describe(struct status *status, const struct statistics *statistics,
                     const struct engine *engine, const struct account *account);

#endif
