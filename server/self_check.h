/*
 * Before the daemon trusts a GPU, it runs a few jobs there and on the CPU, and compares the bits.
 * It does so as a client of itself, so that they take the way that any job takes.
 */
#ifndef GRED_SELF_CHECK_H
#define GRED_SELF_CHECK_H

#include "server/transport/transport.h"

/* Calls `done` on the loop thread, with NULL if the GPU has passed. */
void self_check_start(struct transport *transport,
                      void (*done)(struct transport *transport, const struct gred_error *failure));

#endif
