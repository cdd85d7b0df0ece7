/*
 * The loop thread's own time, which goes into reading, planning and running tiny jobs. In each
 * round of the loop every user with something to do gets an equal time slice, however many
 * connections they have, and their connections share it in rotation.
 */
#ifndef GRED_TIME_SLICES_H
#define GRED_TIME_SLICES_H

#include <uv.h>

#include "lib/list.h"

struct connection;
struct transport;

struct time_slices {
    uv_prepare_t round;
    uv_idle_t
        keep_awake; /* keeps the loop from sleeping while a user waits for another time slice */
    struct gred_list users;
    uint64_t ends_ns; /* when the current time slice ends */
};

void time_slices_start(struct time_slices *slices, uv_loop_t *loop);
void time_slices_stop(struct time_slices *slices);

/* Puts a connection that is not in its user's line at the end of it. */
void time_slices_add(struct connection *connection);

bool time_slice_is_over(const struct transport *transport);

#endif
