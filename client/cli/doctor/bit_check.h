/* Runs a set of jobs on the daemon's CPU and GPU, and compares the results bit for bit. */
#ifndef CLI_BIT_CHECK_H
#define CLI_BIT_CHECK_H

#include <gpureduce.h>

#include "client/cli/doctor/findings.h"

/* Fails with EX_SOFTWARE if any differ. Stops at a job that does not run, and yields its code. */
int bit_check(gred_client *client, const char *runtime, struct findings *findings);

#endif
