#include "server/transport/user.h"

struct user *user_open(struct transport *transport, struct identity identity,
                       struct gred_error *error)
{
    struct account *account = account_open(transport->ledger, identity, error);

    if (!account)
        return NULL;
    GRED_LIST_EACH(link, &transport->users)
        if (GRED_OWNER(link, struct user, link)->account == account)
            return GRED_OWNER(link, struct user, link);

    struct user *user = malloc(sizeof *user);

    if (!user) {
        account_close(account, RESOURCE_CONNECTIONS);
        (void)gred_no_memory(error);
        return NULL;
    }
    user->account = account;
    for (int device = 0; device < DEVICE_COUNT; device++)
        client_queue_init(&user->queues[device], NULL);
    gred_list_init(&user->scheduled);
    gred_list_init(&user->busy);
    gred_list_insert_before(&transport->users, &user->link);
    return user;
}

void user_close(struct user *user)
{
    struct account *account = user->account;

    if (account->used[RESOURCE_CONNECTIONS] == 1) {
        gred_list_remove(&user->busy);
        gred_list_remove(&user->link);
        free(user);
    }
    account_close(account, RESOURCE_CONNECTIONS);
}
