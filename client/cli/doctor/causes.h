/* Says what to do about each cause for which the daemon cannot use a GPU. */
#ifndef CLI_CAUSES_H
#define CLI_CAUSES_H

#include "client/cli/doctor/host.h"
#include "gpureduce.h"

#define WRONG_BITS_ADVICE                                                                    \
    "do not use this GPU until that is explained: run 'gpureduce cache clear', restart the " \
    "daemon and check again; then try another driver or compiler, and test the card's memory"

/* Why the daemon uses no GPU, or only an integrated one. It may give a reason for each vendor. */
void causes_of_no_card(const gred_daemon_info *info, const struct host *host,
                       struct findings *findings);

/* Of a job that failed on the daemon's GPU. `runtime` is gred_daemon_info.gpu_runtime. */
void cause_of_failure(const char *message, const char *runtime, struct findings *findings);

#endif
