#include "server/transport/time_slices.h"

#include "server/server.h"
#include "server/transport/connection.h"

/* Long enough for some hundred tiny jobs to share a read and a write. */
#define TIME_SLICE_NS 250000

bool time_slice_is_over(const struct server *server)
{
    return uv_hrtime() >= server->time_slices.ends_ns;
}

void time_slices_add(struct connection *connection)
{
    struct account *account = connection->account;

    gred_list_insert_before(&account->scheduled, &connection->scheduled);
    if (gred_list_empty(&account->busy))
        gred_list_insert_before(&connection->server->time_slices.users, &account->busy);
}

static void serve_user(struct server *server, struct account *account)
{
    struct gred_list *link;

    server->time_slices.ends_ns = uv_hrtime() + TIME_SLICE_NS;
    while ((link = gred_list_pop(&account->scheduled))) {
        connection_serve(GRED_OWNER(link, struct connection, scheduled));
        if (!gred_list_empty(&account->scheduled) && time_slice_is_over(server)) {
            gred_list_move_to_end(&server->time_slices.users, &account->busy);
            return;
        }
    }
    gred_list_remove(&account->busy);
}

static void do_nothing(uv_idle_t *idle)
{
    (void)idle;
}

static void serve_round(uv_prepare_t *prepare)
{
    struct server *server = GRED_OWNER(prepare, struct server, time_slices.round);
    struct time_slices *slices = &server->time_slices;
    const struct gred_list *last = slices->users.previous, *served = &slices->users;

    while (served != last) {
        served = slices->users.next;
        serve_user(server, GRED_OWNER(served, struct account, busy));
    }
    for (int number = 0; number < DEVICE_COUNT; number++)
        if (server->devices[number])
            queue_wake(&server->devices[number]->queue);
    if (gred_list_empty(&slices->users))
        uv_idle_stop(&slices->keep_awake);
    else
        uv_idle_start(&slices->keep_awake, do_nothing);
}

void time_slices_start(struct time_slices *slices, uv_loop_t *loop)
{
    gred_list_init(&slices->users);
    uv_idle_init(loop, &slices->keep_awake);
    uv_prepare_init(loop, &slices->round);
    uv_prepare_start(&slices->round, serve_round);
}

void time_slices_stop(struct time_slices *slices)
{
    uv_close((uv_handle_t *)&slices->round, NULL);
    uv_close((uv_handle_t *)&slices->keep_awake, NULL);
}
