/*
 * What each user holds, against the quotas. A tenant counts as a user, and so do all unmapped peers
 * together. Loop thread only.
 */
#ifndef GRED_ACCOUNT_H
#define GRED_ACCOUNT_H

#include "lib/list.h"
#include "server/base/settings.h"
#include "server/memory/released.h"

/* The accounts of all users, and their sums. */
struct ledger {
    uv_loop_t *loop;
    const struct settings *settings;
    bool enforces_quotas; /* until this is set, only connections are limited */
    struct gred_list accounts;
    int64_t used[RESOURCE_COUNT], used_released[RESOURCE_COUNT];
    struct released released;
};

/* Lives as long as the user has a connection or a buffer, even a released one. */
struct account {
    struct gred_list link;
    struct ledger *ledger;
    struct identity identity;
    int64_t used[RESOURCE_COUNT];
    int64_t used_released[RESOURCE_COUNT]; /* counts as well; see released.h */
};

void ledger_init(struct ledger *ledger, uv_loop_t *loop, const struct settings *settings);

/* Finds or makes the user's account and charges it for a connection; NULL on failure. */
struct account *account_open(struct ledger *ledger, struct identity identity,
                             struct gred_error *error);
/* Gives back a connection or a buffer, and with the last of them frees the account. */
void account_close(struct account *account, enum resource resource);

/* The daemon's own user, and root, unless they came through a tenant's socket. */
bool account_is_administrator(const struct account *account);

/* Fails, naming the setting, if that would pass the user's quota or the total. */
gred_status account_check(const struct account *account, enum resource resource, int64_t amount,
                          struct gred_error *error);

/* The same, and then takes the amount. */
gred_status account_charge(struct account *account, enum resource resource, int64_t amount,
                           struct gred_error *error);

/* Whether the check fails, but would pass if the released buffers were gone. */
bool account_lacks_only_released(const struct account *account, enum resource resource,
                                 int64_t amount);

/* Changes what is held without a check: to give back, or for what cannot be refused. */
void account_adjust(struct account *account, enum resource resource, int64_t change);

/* Adds (1) or takes away (-1) a released buffer. With the last of all, it frees the account. */
void account_adjust_released(struct account *account, int sign, int64_t bytes);

#endif
