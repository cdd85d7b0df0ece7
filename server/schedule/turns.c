#include "server/schedule/turns.h"

void client_queue_init(struct client_queue *client, struct client_queue *parent)
{
    *client = (struct client_queue){.parent = parent};
    gred_list_init(&client->link);
    gred_list_init(&client->members);
}

static struct client_queue *parent_of(struct client_queue *users, const struct client_queue *client)
{
    return client->parent ? client->parent : users;
}

/* Puts a client queue where it now belongs among its parent's members, or out of the queue. */
static void reposition(struct client_queue *client, struct client_queue *parent)
{
    struct gred_list *place = &parent->members;

    gred_list_remove(&client->link);
    if (gred_list_empty(&client->members))
        return;
    while (place->previous != &parent->members &&
           client_queue_of(place->previous)->served > client->served)
        place = place->previous;
    gred_list_insert_before(place, &client->link);
}

void turns_charge(struct client_queue *users, struct client_queue *connection, uint64_t cost)
{
    for (struct client_queue *client = connection; client; client = client->parent) {
        struct client_queue *parent = parent_of(users, client);

        /* Being away earns no credit. */
        if (client->served < parent->virtual_time)
            client->served = parent->virtual_time;
        if (cost)
            parent->virtual_time = client->served;
        else if (gred_list_empty(&client->link) == gred_list_empty(&client->members))
            return;
        client->served += cost;
        reposition(client, parent);
    }
}

/* These costs are small and many, so the new place is sought from the old one. */
void turns_surcharge(struct client_queue *users, struct client_queue *connection, uint64_t cost)
{
    for (struct client_queue *client = connection; client; client = client->parent) {
        struct gred_list *end = &parent_of(users, client)->members, *place = client->link.next;

        client->served += cost;
        if (gred_list_empty(&client->link))
            continue;
        while (place != end && client_queue_of(place)->served <= client->served)
            place = place->next;
        gred_list_move_to_end(place, &client->link);
    }
}

bool turns_can_afford(struct client_queue *users, struct client_queue *connection,
                      const struct client_queue *leader, uint64_t cost, uint64_t slack)
{
    struct client_queue *user = connection->parent;

    if (user != leader->parent) {
        uint64_t least = client_queue_of(user->members.next)->served;

        if (user->served + cost > users->virtual_time + slack)
            return false;

        /* A user may ride for long without a turn, and its time must pass all the same. */
        if (user->virtual_time < least)
            user->virtual_time = least;
    }
    return connection == leader || connection->served + cost <= user->virtual_time + slack;
}
