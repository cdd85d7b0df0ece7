#include "server/transport/time_slices.h"

#include "server/server.h"
#include "server/transport/connection.h"

/* Long enough for some hundred tiny jobs to share a read and a write. */
#define TURN_NS 250000

bool turn_is_over(const struct server *server)
{
    return uv_hrtime() >= server->turns.ends_ns;
}

void turns_add(struct connection *connection)
{
    struct account *account = connection->account;

    gred_list_insert_before(&account->touched, &connection->touched);
    if (gred_list_empty(&account->busy))
        gred_list_insert_before(&connection->server->turns.users, &account->busy);
}

static void take_turn(struct server *server, struct account *account)
{
    struct gred_list *link;

    server->turns.ends_ns = uv_hrtime() + TURN_NS;
    while ((link = gred_list_pop(&account->touched))) {
        connection_serve(GRED_OWNER(link, struct connection, touched));
        if (!gred_list_empty(&account->touched) && turn_is_over(server)) {
            gred_list_move_to_end(&server->turns.users, &account->busy);
            return;
        }
    }
    gred_list_remove(&account->busy);
}

static void do_nothing(uv_idle_t *idle)
{
    (void)idle;
}

static void go_round(uv_prepare_t *prepare)
{
    struct server *server = GRED_OWNER(prepare, struct server, turns.round);
    struct turns *turns = &server->turns;
    const struct gred_list *last = turns->users.previous, *served = &turns->users;

    while (served != last) {
        served = turns->users.next;
        take_turn(server, GRED_OWNER(served, struct account, busy));
    }
    for (int number = 0; number < DEVICE_COUNT; number++)
        if (server->devices[number])
            queue_wake(&server->devices[number]->queue);
    if (gred_list_empty(&turns->users))
        uv_idle_stop(&turns->hurry);
    else
        uv_idle_start(&turns->hurry, do_nothing);
}

void turns_start(struct turns *turns, uv_loop_t *loop)
{
    gred_list_init(&turns->users);
    uv_idle_init(loop, &turns->hurry);
    uv_prepare_init(loop, &turns->round);
    uv_prepare_start(&turns->round, go_round);
}

void turns_stop(struct turns *turns)
{
    uv_close((uv_handle_t *)&turns->round, NULL);
    uv_close((uv_handle_t *)&turns->hurry, NULL);
}
