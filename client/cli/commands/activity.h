/*
 * What each client did in an interval, from the differences of its totals.
 *
 * The event stream brings clients that come and go within an interval. The daemon's own list, at
 * the end of each, makes the totals exact and makes up for messages that were lost.
 */
#ifndef CLI_ACTIVITY_H
#define CLI_ACTIVITY_H

#include <gpureduce.h>
#include <gpureduce.pb-c.h>

#include "client/cli/util/text.h"

/* One client, or all of one user's or tenant's that have ended. */
struct usage {
    gred_client_info client; /* its totals are of the interval alone */
    struct phrase process;
    struct phrase tenant; /* what `client.tenant` points to */
    uint64_t ended;       /* how many clients the row stands for; 0 for one that is connected */
};

/* All zeros when empty. */
struct activity {
    struct tracked *tracked; /* in the order of their ids */
    size_t tracked_count, capacity;
    uint64_t first_new_id; /* what an unknown client below it did was before our time */
    uint64_t start_ns;     /* of the interval under way; 0 before the first */

    /* Of the last whole interval. */
    double seconds;
    struct usage *usages; /* the busiest first */
    size_t usage_count, connected;
    gred_client_info total;
};

int activity_hear(struct activity *activity, const Gred__Events *events);

/* Ends an interval and begins the next. The first call only begins one. */
int activity_turn(struct activity *activity, gred_client *client);

void activity_clear(struct activity *activity);

#endif
