#include "server/transport/time_slices.h"

#include "server/transport/connection.h"

/* Long enough for some hundred tiny jobs to share a read and a write. */
#define TIME_SLICE_NS 250000

bool time_slice_is_over(const struct transport *transport)
{
    return uv_hrtime() >= transport->time_slices.ends_ns;
}

void time_slices_add(struct connection *connection)
{
    struct user *user = connection->user;

    gred_list_insert_before(&user->scheduled, &connection->scheduled);
    if (gred_list_empty(&user->busy))
        gred_list_insert_before(&connection->transport->time_slices.users, &user->busy);
}

static void serve_user(struct transport *transport, struct user *user)
{
    struct gred_list *link;

    transport->time_slices.ends_ns = uv_hrtime() + TIME_SLICE_NS;
    while ((link = gred_list_pop(&user->scheduled))) {
        connection_serve(GRED_OWNER(link, struct connection, scheduled));
        if (!gred_list_empty(&user->scheduled) && time_slice_is_over(transport)) {
            gred_list_move_to_end(&transport->time_slices.users, &user->busy);
            return;
        }
    }
    gred_list_remove(&user->busy);
}

static void do_nothing(uv_idle_t *idle)
{
    (void)idle;
}

static void serve_round(uv_prepare_t *prepare)
{
    struct transport *transport = GRED_OWNER(prepare, struct transport, time_slices.round);
    struct time_slices *slices = &transport->time_slices;
    const struct gred_list *last = slices->users.previous, *served = &slices->users;

    while (served != last) {
        served = slices->users.next;
        serve_user(transport, GRED_OWNER(served, struct user, busy));
    }
    engine_wake(transport->engine);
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
