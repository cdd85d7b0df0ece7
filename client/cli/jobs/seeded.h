/* Memory for a problem that came without data. Equal problems get equal data. */
#ifndef CLI_SEEDED_H
#define CLI_SEEDED_H

#include "client/cli/jobs/problem.h"

/*
 * Gives each tensor a shared or a resident buffer, and fills those that the job reads. `traffic`
 * is the bytes that the job must read and write at least once. Release even if this fails.
 */
int seeded_allocate(gred_client *client, struct problem *problem, bool resident, uint64_t *traffic);

void seeded_release(struct problem *problem);

#endif
