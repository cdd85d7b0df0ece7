/* What the connections of one user share, for as long as there are any. */
#ifndef GRED_USER_H
#define GRED_USER_H

#include "server/transport/transport.h"

struct user {
    struct gred_list link;
    struct account *account;
    struct client_queue queues[DEVICE_COUNT];
    struct gred_list scheduled; /* connections that wait to be served */
    struct gred_list busy;      /* in the list of time_slices.h, while there are any */
};

/* Finds or makes the user, and charges their account for a connection; NULL on failure. */
struct user *user_open(struct transport *transport, struct identity identity,
                       struct gred_error *error);

/* Gives back a connection, and with the last frees the user. */
void user_close(struct user *user);

#endif
