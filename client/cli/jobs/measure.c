#include "client/cli/jobs/measure.h"

#include <stdlib.h>

#include "client/cli/jobs/seeded.h"
#include "client/cli/util/failure.h"

static int by_time(const void *left, const void *right)
{
    const gred_report *a = left, *b = right;

    return (a->run_ns > b->run_ns) - (a->run_ns < b->run_ns);
}

static int time_runs(gred_client *client, const gred_job *job, int runs,
                     struct measurement *measurement)
{
    gred_report *reports = calloc((size_t)runs, sizeof *reports);

    if (!reports)
        return fail_no_memory();

    /* The first run pays for page faults, and for compiling a kernel. */
    int code = check(client, gred_run(client, job, NULL));

    for (int run = 0; run < runs && !code; run++) {
        reports[run].size = sizeof *reports;
        code = check(client, gred_run(client, job, &reports[run]));
    }
    qsort(reports, (size_t)runs, sizeof *reports, by_time);
    measurement->device = reports[runs / 2].device;
    measurement->run_ns = reports[runs / 2].run_ns;
    free(reports);
    return code;
}

int measure(gred_client *client, struct problem *problem, bool resident, int runs,
            struct measurement *measurement)
{
    gred_explanation explanation;

    *measurement = (struct measurement){0};
    TRY(problem_explain(problem, client, &explanation));

    gred_job job = problem_job(problem);
    int code = seeded_allocate(client, problem, resident, &measurement->bytes);

    if (!code)
        code = time_runs(client, &job, runs, measurement);
    seeded_release(problem);
    return code;
}
