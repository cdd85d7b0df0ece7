#include "server/memory/account.h"

#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

void ledger_init(struct ledger *ledger, uv_loop_t *loop, const struct settings *settings)
{
    *ledger = (struct ledger){.loop = loop, .settings = settings, .released.inotify = -1};
    gred_list_init(&ledger->accounts);
}

static struct account *find_or_make(struct ledger *ledger, struct identity identity)
{
    GRED_LIST_EACH(link, &ledger->accounts)
        if (identity_equal(GRED_OWNER(link, struct account, link)->identity, identity))
            return GRED_OWNER(link, struct account, link);

    struct account *account = malloc(sizeof *account);

    if (!account)
        return NULL;
    *account = (struct account){.ledger = ledger, .identity = identity};
    gred_list_insert_before(&ledger->accounts, &account->link);
    return account;
}

static void free_if_unused(struct account *account)
{
    if (account->used[RESOURCE_CONNECTIONS] || account->used[RESOURCE_BUFFERS] ||
        account->used_released[RESOURCE_BUFFERS])
        return;
    gred_list_remove(&account->link);
    free(account);
}

struct account *account_open(struct ledger *ledger, struct identity identity,
                             struct gred_error *error)
{
    struct account *account = find_or_make(ledger, identity);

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
    const struct settings *settings = account->ledger->settings;
    const int64_t *quota = &settings->per_user[resource], *total = &settings->total[resource];

    /* Only the self-check asks before the daemon is ready and has worked out every quota. */
    if (!account->ledger->enforces_quotas && resource != RESOURCE_CONNECTIONS)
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
        *total - account->ledger->used[resource] - account->ledger->used_released[resource])
        return gred_fail(error, GRED_ERR_LIMIT, "past the limit %s of %" PRId64 " for all users",
                         settings_name_of(settings, total), *total);
    return GRED_OK;
}

bool account_lacks_only_released(const struct account *account, enum resource resource,
                                 int64_t amount)
{
    const struct ledger *ledger = account->ledger;
    struct gred_error unused;

    return amount <= ledger->settings->per_user[resource] - account->used[resource] &&
           amount <= ledger->settings->total[resource] - ledger->used[resource] &&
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
    account->ledger->used[resource] += change;
}

void account_adjust_released(struct account *account, int sign, int64_t bytes)
{
    int64_t *const sums[] = {account->used_released, account->ledger->used_released};

    for (size_t i = 0; i < GRED_COUNT(sums); i++) {
        sums[i][RESOURCE_BUFFERS] += sign;
        sums[i][RESOURCE_SHARED_BYTES] += sign * bytes;
    }
    free_if_unused(account);
}
