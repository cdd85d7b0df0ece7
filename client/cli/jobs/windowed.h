/* Runs a job on tensors that lie in regions, with only a few windows of them in memory. */
#ifndef CLI_WINDOWED_H
#define CLI_WINDOWED_H

#include <gpureduce.h>

#include "client/cli/util/region.h"

#define MOST_REGIONS (GRED_MAX_ROLES + 2) /* the inputs, and four destinations for two outputs */

struct windowed {
    const struct region *regions[MOST_REGIONS]; /* NULL where there is none */
    uint64_t done_before, bytes;                /* the job's stretch of the progress bar */
};

/* `report` may be NULL. */
int windowed_run(gred_client *client, const gred_job *job, struct windowed *windowed,
                 gred_report *report);

#endif
