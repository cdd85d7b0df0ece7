/*
 * The loop thread's own time, which goes into reading, planning and running tiny jobs. In each
 * round of the loop every user with something to do gets an equal turn, however many connections
 * they have, and their connections share it in rotation.
 */
#ifndef GRED_TURNS_H
#define GRED_TURNS_H

#include <uv.h>

#include "lib/list.h"

struct connection;
struct server;

struct turns {
    uv_prepare_t round;
    uv_idle_t hurry; /* keeps the loop from sleeping while a user waits for another turn */
    struct gred_list users;
    uint64_t ends_ns; /* the current turn */
};

void turns_start(struct turns *turns, uv_loop_t *loop);
void turns_stop(struct turns *turns);

/* Puts a connection that is not in its user's line at the end of it. */
void turns_add(struct connection *connection);

bool turn_is_over(const struct server *server);

#endif
