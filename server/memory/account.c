#include "server/memory/account.h"

#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

#include "server/server.h"

static struct account *find_or_make(struct server *server, struct identity identity)
{
    GRED_LIST_EACH(link, &server->accounts)
        if (identity_equal(GRED_OWNER(link, struct account, link)->identity, identity))
            return GRED_OWNER(link, struct account, link);

    struct account *account = malloc(sizeof *account);

    if (!account)
        return NULL;
    *account = (struct account){.server = server, .identity = identity};
    for (int device = 0; device < DEVICE_COUNT; device++)
        client_queue_init(&account->queues[device], NULL);
    gred_list_init(&account->scheduled);
    gred_list_init(&account->busy);
    gred_list_insert_before(&server->accounts, &account->link);
    return account;
}

static void free_if_unused(struct account *account)
{
    if (account->used[RESOURCE_CONNECTIONS] || account->used[RESOURCE_BUFFERS] ||
        account->used_released[RESOURCE_BUFFERS])
        return;
    gred_list_remove(&account->busy);
    gred_list_remove(&account->link);
    free(account);
}

struct account *account_open(struct server *server, struct identity identity,
                             struct gred_error *error)
{
    struct account *account = find_or_make(server, identity);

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
    return account->identity.uid == 0 || account->identity.uid == geteuid();
}

gred_status account_check(const struct account *account, enum resource resource, int64_t amount,
                          struct gred_error *error)
{
    const struct settings *settings = &account->server->settings;
    const int64_t *quota = &settings->per_user[resource], *total = &settings->total[resource];

    /* Only the self-check asks before the daemon is ready and has worked out every quota. */
    if (!account->server->ready && resource != RESOURCE_CONNECTIONS)
        return GRED_OK;

    int64_t released = account->used_released[resource], held = account->used[resource] + released;

    if (amount > *quota - held)
        return gred_fail(
            error, GRED_ERR_LIMIT,
            "past the limit %s of %" PRId64 ": you hold %" PRId64 " and need %" PRId64 " more%s",
            settings_name_of(settings, quota), *quota, held, amount,
            released ? "; a released buffer counts until its memfd is closed and unmapped" : "");
    /* How much the others hold is not this user's business. */
    if (amount >
        *total - account->server->used[resource] - account->server->used_released[resource])
        return gred_fail(error, GRED_ERR_LIMIT, "past the limit %s of %" PRId64 " for all users",
                         settings_name_of(settings, total), *total);
    return GRED_OK;
}

bool account_lacks_only_released(const struct account *account, enum resource resource,
                                 int64_t amount)
{
    const struct server *server = account->server;
    struct gred_error unused;

    return amount <= server->settings.per_user[resource] - account->used[resource] &&
           amount <= server->settings.total[resource] - server->used[resource] &&
           account_check(account, resource, amount, &unused);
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

void account_adjust_released(struct account *account, int sign, int64_t bytes)
{
    int64_t *const ledgers[] = {account->used_released, account->server->used_released};

    for (size_t i = 0; i < GRED_COUNT(ledgers); i++) {
        ledgers[i][RESOURCE_BUFFERS] += sign;
        ledgers[i][RESOURCE_SHARED_BYTES] += sign * bytes;
    }
    free_if_unused(account);
}
