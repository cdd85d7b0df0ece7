/* The options of a job by name, which the command line and the daemon's log spell alike. */
#ifndef CLI_JOB_OPTIONS_H
#define CLI_JOB_OPTIONS_H

#include <gpureduce.h>

int job_option_set(gred_job *job, const char *name, const char *value);

#endif
