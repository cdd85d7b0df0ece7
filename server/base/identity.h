/* Who is at the other end of a connection. Loop thread only. */
#ifndef GRED_IDENTITY_H
#define GRED_IDENTITY_H

#include <stdbool.h>
#include <string.h>
#include <sys/types.h>

#include "lib/error.h"
#include "proto/sockets.h"

#define MAX_TENANT_NAME 32

/*
 * A user has an id. A tenant has GRED_NO_UID and a name. A peer that the daemon's user namespace
 * does not map has neither, and could be anybody.
 */
struct identity {
    uid_t uid;
    const char *tenant; /* "" if it is none. A listener's, which outlives every account */
};

struct identity_text {
    char text[MAX_TENANT_NAME + 16];
};

/*
 * Finds out which user ids mean something here. Call it before identity_of_peer(). If the main
 * socket's mode admits only its owner, that is who a peer is, whether or not it is mapped.
 */
void identity_start(bool only_owner_connects);

/* `tenant` is that of the socket through which the peer came, or "". */
struct identity identity_of_peer(uid_t uid, const char *tenant);

static inline bool identity_equal(struct identity a, struct identity b)
{
    return a.uid == b.uid && strcmp(a.tenant, b.tenant) == 0;
}

static inline bool identity_is_unmapped(struct identity identity)
{
    return identity.uid == GRED_NO_UID && !*identity.tenant;
}

/* For a message, such as "user 1000" or "tenant web". */
struct identity_text identity_text(struct identity identity);

gred_status identity_check_tenant(const char *name, struct gred_error *error);

#endif
