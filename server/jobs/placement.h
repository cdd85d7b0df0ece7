/*
 * Where a job on host data would end soonest, from how long similar jobs took on each device and
 * from what is queued there. The bits are the same either way. Loop thread only.
 */
#ifndef GRED_PLACEMENT_H
#define GRED_PLACEMENT_H

#include "server/devices/device.h"

#define PLACEMENT_WIDTHS 4 /* of the input's elements: 1, 2, 4, and 8 or more bytes */
#define PLACEMENT_SIZES 12 /* each four times the last */

/* What placement and the statistics know of a job. */
struct workload {
    gred_op op;
    gred_dtype dtype;
    int64_t bytes; /* read and written */
    bool resident;
    double load_ns; /* what it was expected to add to its device's backlog */
};

/* For one kind of job on one device, in nanoseconds per byte; 0 until it has been measured. */
struct rate {
    float span;        /* from its start to its end, if it has the device to itself */
    float load;        /* of the whole device; less than that if it cannot use every worker */
    uint16_t unchosen; /* jobs since the device last got one, */
    uint16_t trials;   /* and how often it was given one only to be measured */
};

struct placement {
    struct backlog {
        int64_t jobs;
        double ns;
    } backlogs[DEVICE_COUNT];

    /* The third is for resident data, which is not placed but adds to the GPU's backlog. */
    struct rate rates[GRED_MAX_OPERATORS][PLACEMENT_WIDTHS][PLACEMENT_SIZES][DEVICE_COUNT + 1];
};

/* A device number. Now and then a job that `will_run` goes to the slower one, to measure it. */
int placement_choose(struct placement *placement, const struct workload *workload, bool will_run);

/* The GPU was chosen but cannot take such a job yet: it is tried again after a growing pause. */
void placement_postpone(struct placement *placement, const struct workload *workload);

/* Every job passes through both. `progress` is NULL if it failed. */
void placement_begin(struct placement *placement, const struct device *device,
                     struct workload *workload);
void placement_end(struct placement *placement, const struct device *device,
                   const struct workload *workload, const struct progress *progress);

#endif
