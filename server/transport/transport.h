/*
 * The daemon's side of the protocol: its sockets, and the requests that come through them. It turns
 * requests into commands for the engine, and their outcomes into replies. Loop thread only.
 */
#ifndef GRED_TRANSPORT_H
#define GRED_TRANSPORT_H

#include "server/telemetry/statistics.h"
#include "server/transport/listener.h"
#include "server/transport/time_slices.h"

struct transport {
    /* Its owner sets these before transport_start(). */
    uv_loop_t *loop;
    const struct settings *settings;
    struct engine *engine;
    struct ledger *ledger;
    struct statistics *statistics;
    void (*connection_ended)(struct transport *transport);
    void (*device_failed)(struct transport *transport, const struct gred_error *fault);

    /* Its owner changes these, and then calls transport_schedule_all(). */
    bool ready;              /* requests are read only once it is known whether there is a GPU */
    bool stopping;           /* no more are read, and connections end once they are answered */
    struct gred_error fault; /* why the daemon is giving up, if it is; all requests fail with it */

    struct listeners listeners;
    struct time_slices time_slices;
    struct gred_list users, connections, publications;
    uint64_t last_client_id;
    uv_timer_t retry; /* runs while a connection is held back */
    uint8_t read_buffer[64 * GRED_KIB];
};

/* Readies all but the listeners. */
void transport_start(struct transport *transport);

/* Once no connection is left. */
void transport_stop(struct transport *transport);

void transport_schedule_all(struct transport *transport);
void transport_drop_all(struct transport *transport);

/* Answers the requests that a hung device will never finish. The daemon must then exit. */
void transport_fail_running(struct transport *transport);

#endif
