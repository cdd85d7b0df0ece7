#include "server/transport/transport.h"

#include "server/transport/published.h"

void transport_start(struct transport *transport)
{
    gred_list_init(&transport->users);
    gred_list_init(&transport->connections);
    gred_list_init(&transport->publications);
    uv_timer_init(transport->loop, &transport->retry);
    time_slices_start(&transport->time_slices, transport->loop);
}

void transport_stop(struct transport *transport)
{
    published_remove_all(transport);
    time_slices_stop(&transport->time_slices);
}

void transport_schedule_all(struct transport *transport)
{
    GRED_LIST_EACH(link, &transport->connections)
        connection_schedule(connection_of(link));
}

void transport_drop_all(struct transport *transport)
{
    GRED_LIST_EACH(link, &transport->connections)
        connection_drop(connection_of(link));
}

void transport_fail_running(struct transport *transport)
{
    GRED_LIST_EACH(link, &transport->connections)
        connection_fail_running(connection_of(link), &transport->fault);
}
