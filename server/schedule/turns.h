/*
 * Whose turn it is on a device. Users take turns, and within a user the connections do: the one
 * that has been served the least goes next. The queue's mutex guards all of this.
 */
#ifndef GRED_TURNS_H
#define GRED_TURNS_H

#include "lib/list.h"

/* What one connection, or one user with all their connections, has queued for one device. */
struct client_queue {
    struct gred_list link;    /* in the parent's members, while this has members itself */
    struct gred_list members; /* a user's connections, least served first; a connection's tasks */
    struct client_queue *parent; /* NULL for a user */
    uint64_t served;
    uint64_t virtual_time; /* what the member that went last had been served by then */
};

static inline struct client_queue *client_queue_of(struct gred_list *link)
{
    return GRED_OWNER(link, struct client_queue, link);
}

void client_queue_init(struct client_queue *client, struct client_queue *parent);

/*
 * Charges a connection and its user for a slice that they take in their turn. With a cost of 0 it
 * only notes that the connection has gained or lost tasks. `users` has the users as its members.
 */
void turns_charge(struct client_queue *users, struct client_queue *connection, uint64_t cost);

/* Charges them out of turn. The virtual time stays, so others keep their credit. */
void turns_surcharge(struct client_queue *users, struct client_queue *connection, uint64_t cost);

/*
 * Whether a connection that has tasks may be served in the turn that `leader` has just been charged
 * for. After paying `cost`, neither it nor its user must be more than `slack` ahead of their peers.
 */
bool turns_can_afford(struct client_queue *users, struct client_queue *connection,
                      const struct client_queue *leader, uint64_t cost, uint64_t slack);

#endif
