/* What is counted of jobs, for status, metrics and the event stream. Loop thread only. */
#ifndef GRED_STATISTICS_H
#define GRED_STATISTICS_H

#include "server/jobs/task.h"

/* Of the jobs that succeeded on one device. */
struct device_totals {
    uint64_t jobs, bytes, queued_ns, run_ns;
};

/* A job has ended, with an error or with a report in its reply. */
void statistics_count_job(const struct task *task);

void statistics_of_client(const struct connection *connection, Gred__Client *client);

#endif
