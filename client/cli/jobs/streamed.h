/*
 * Runs stats or compare. If the job is over all axes, it reads the files straight into shared
 * buffers, which takes half the processor time of mapping them and having the library copy them.
 */
#ifndef CLI_STREAMED_H
#define CLI_STREAMED_H

#include "client/cli/jobs/windowed.h"

/*
 * A job that this does not suit runs in windows. `source` begins with the regions of x and y, which
 * have the same shape. `*ring` is NULL at first. It is kept for further jobs of the same operator,
 * and lasts as long as the client.
 */
int streamed_run(gred_client *client, const gred_job *job, struct windowed *source,
                 gred_buffer **ring);

#endif
