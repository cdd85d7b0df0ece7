/* What each user holds, against the quotas. Loop thread only, apart from the turns. */
#ifndef GRED_ACCOUNT_H
#define GRED_ACCOUNT_H

#include <sys/types.h>

#include "server/device.h"
#include "server/settings.h"

/* Lives as long as the user has a connection or a buffer. */
struct account {
    struct gred_list link;
    struct server *server;
    uid_t uid;
    int64_t used[RESOURCE_COUNT];
    struct turn turns[DEVICE_COUNT];
    struct gred_list touched; /* connections that wait to be served */
    struct gred_list busy;    /* in the server's list, while there are any */
};

/* Finds or makes the user's account and charges it for a connection; NULL on failure. */
struct account *account_open(struct server *server, uid_t uid, struct gred_error *error);
/* Gives back a connection or a buffer, and with the last of them frees the account. */
void account_close(struct account *account, enum resource resource);

/* The daemon's own user, and root. */
bool account_is_administrator(const struct account *account);

/* Fails, naming the setting, if that would pass the user's quota or the total. */
gred_status account_check(const struct account *account, enum resource resource, int64_t amount,
                          struct gred_error *error);

/* The same, and then takes the amount. */
gred_status account_charge(struct account *account, enum resource resource, int64_t amount,
                           struct gred_error *error);

/* Changes what is held without a check: to give back, or for what cannot be refused. */
void account_adjust(struct account *account, enum resource resource, int64_t change);

#endif
