/*
 * The summary of a whole row-major tensor, read from its file straight into shared buffers. That
 * takes half the processor time of mapping it and having the library copy it, with the same bits.
 */
#ifndef CLI_STREAMED_H
#define CLI_STREAMED_H

#include "client/cli/jobs/windowed.h"

/* Whether this way is open to a stats job over all axes, whose `x` lies in `region`, and pays. */
bool streamed_suits(const gred_job *job, const struct region *region);

/* `*ring` is NULL at first. It is kept for further jobs, and lasts as long as the client. */
int streamed_run(gred_client *client, const gred_job *job, const struct windowed *source,
                 gred_buffer **ring);

#endif
