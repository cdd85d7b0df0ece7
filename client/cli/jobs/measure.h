/* Times a problem on seeded data. */
#ifndef CLI_MEASURE_H
#define CLI_MEASURE_H

#include "client/cli/jobs/problem.h"

struct measurement {
    gred_device device;
    uint64_t run_ns; /* the median of the daemon's own times, without queueing */
    uint64_t bytes;  /* that the job must read and write at least once */
};

/* Adds the problem's missing outputs, runs it once to warm up, and then `runs` times. */
int measure(gred_client *client, struct problem *problem, bool resident, int runs,
            struct measurement *measurement);

#endif
