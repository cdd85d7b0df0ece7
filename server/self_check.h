/*
 * Before the daemon trusts a GPU, it runs a few jobs there and on the CPU, and compares the bits.
 * It does so as a client of itself, so that they take the way that any job takes.
 */
#ifndef GRED_SELF_CHECK_H
#define GRED_SELF_CHECK_H

#include "server/transport/transport.h"

/* Called on the loop thread. `reason` is NULL if the GPU has passed. */
typedef void self_check_done(struct transport *transport, gred_gpu_cause cause, const char *reason);

void self_check_start(struct transport *transport, self_check_done *done);

#endif
