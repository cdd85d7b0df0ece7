#include "server/account.h"

#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

#include "server/server.h"

static struct account *find_or_make(struct server *server, uid_t uid)
{
    GRED_LIST_EACH(link, &server->accounts)
        if (GRED_OWNER(link, struct account, link)->uid == uid)
            return GRED_OWNER(link, struct account, link);

    struct account *account = malloc(sizeof *account);

    if (!account)
        return NULL;
    *account = (struct account){.server = server, .uid = uid};
    for (int device = 0; device < DEVICE_COUNT; device++)
        turn_init(&account->turns[device], NULL);
    gred_list_init(&account->touched);
    gred_list_init(&account->busy);
    gred_list_insert_before(&server->accounts, &account->link);
    return account;
}

static void free_if_unused(struct account *account)
{
    if (account->used[RESOURCE_CONNECTIONS] || account->used[RESOURCE_BUFFERS])
        return;
    gred_list_remove(&account->busy);
    gred_list_remove(&account->link);
    free(account);
}

struct account *account_open(struct server *server, uid_t uid, struct gred_error *error)
{
    struct account *account = find_or_make(server, uid);

    if (!account) {
        (void)gred_no_memory(error);
    } else if (account_charge(account, RESOURCE_CONNECTIONS, 1, error)) {
        free_if_unused(account);
        return NULL;
    }
    return account;
}

void account_close(struct account *account, enum resource resource)
{
    account_adjust(account, resource, -1);
    free_if_unused(account);
}

bool account_is_administrator(const struct account *account)
{
    return account->uid == 0 || account->uid == geteuid();
}

gred_status account_check(const struct account *account, enum resource resource, int64_t amount,
                          struct gred_error *error)
{
    const struct settings *settings = &account->server->settings;
    const int64_t *quota = &settings->per_user[resource], *total = &settings->total[resource];

    /* Only the self-check asks before the daemon is ready and has worked out every quota. */
    if (!account->server->ready && resource != RESOURCE_CONNECTIONS)
        return GRED_OK;
    if (amount > *quota - account->used[resource])
        return gred_fail(
            error, GRED_ERR_LIMIT,
            "past the limit %s of %" PRId64 ": you hold %" PRId64 " and need %" PRId64 " more",
            settings_name_of(settings, quota), *quota, account->used[resource], amount);
    /* How much the others hold is not this user's business. */
    if (amount > *total - account->server->used[resource])
        return gred_fail(error, GRED_ERR_LIMIT, "past the limit %s of %" PRId64 " for all users",
                         settings_name_of(settings, total), *total);
    return GRED_OK;
}

gred_status account_charge(struct account *account, enum resource resource, int64_t amount,
                           struct gred_error *error)
{
    GRED_TRY(account_check(account, resource, amount, error));
    account_adjust(account, resource, amount);
    return GRED_OK;
}

void account_adjust(struct account *account, enum resource resource, int64_t change)
{
    account->used[resource] += change;
    account->server->used[resource] += change;
}
