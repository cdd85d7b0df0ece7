/* The log of jobs, which the setting log-jobs turns on. */
#ifndef GRED_JOB_LOG_H
#define GRED_JOB_LOG_H

#include "lib/problem.h"

/* Logs a valid job as a line that `gpureduce replay` reads. */
void job_log(const gred_job *job, const struct gred_problem *problem);

#endif
