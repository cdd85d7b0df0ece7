/* What is counted of jobs, for status, metrics and the event stream. Loop thread only. */
#ifndef GRED_STATISTICS_H
#define GRED_STATISTICS_H

#include "server/devices/gpu/failures.h"
#include "server/jobs/session.h"
#include "server/telemetry/events.h"

struct statistics {
    uint64_t instance_id, started_ns;
    uint64_t requests_failed, connections_refused;
    uint64_t sharing_jobs, saved_reads; /* of the jobs that succeeded */

    /* Of the jobs that succeeded on each device. */
    struct device_totals {
        uint64_t jobs, bytes, queued_ns, run_ns;
    } totals[DEVICE_COUNT];

    struct gpu_failures gpu_failures;
    struct events events;
};

/* What is known of one connection. */
struct client_record {
    Gred__Client totals;
    const struct session *session;
    struct gred_list changed; /* in the event stream's list */
};

/* A job has ended. `report` is NULL if it failed. */
void statistics_count_job(struct statistics *statistics, struct client_record *record,
                          const struct command *job, const Gred__Report *report);

void statistics_of_client(const struct client_record *record, Gred__Client *client);

#endif
