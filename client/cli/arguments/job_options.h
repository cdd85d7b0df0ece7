/* The options of a job by name, which the command line and the daemon's log spell alike. */
#ifndef CLI_JOB_OPTIONS_H
#define CLI_JOB_OPTIONS_H

#include "client/cli/util/text.h"

int job_option_set(gred_job *job, const char *name, const char *value);

/* Appends " name=value" for each option that is not at its default. */
void job_options_describe(const gred_job *job, struct phrase *phrase);

#endif
