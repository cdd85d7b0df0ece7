/* What a job needs, and the command line works out from the data if it is not given. */
#ifndef CLI_DEFAULTS_H
#define CLI_DEFAULTS_H

#include "client/cli/jobs/inputs.h"

/* Sets the number of groups that the labels name, if there are labels. The session is open. */
int defaults_count_groups(struct inputs *inputs, struct problem *problem);

/* Fails if --range is malformed, or has no effect. */
int defaults_check_range(const struct inputs *inputs);

/* If only the number of bins is known, gives their edges values. The inputs are loaded. */
int defaults_make_edges(struct inputs *inputs, struct problem *problem);

#endif
