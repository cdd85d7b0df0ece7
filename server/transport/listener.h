/* The listening sockets: the main one, and those of the tenants. Loop thread only. */
#ifndef GRED_LISTENER_H
#define GRED_LISTENER_H

#include <uv.h>

#include "server/base/identity.h"
#include "server/base/socket_file.h"

struct transport;

struct listener {
    struct socket_file file;
    char tenant[MAX_TENANT_NAME + 1]; /* "" for the main socket */
    int fd;                           /* -1 once it is closed */
    uv_poll_t poll;
};

struct listeners {
    struct listener *all;
    size_t count;
    const struct socket_file *main;
    uv_timer_t retry; /* runs while a shortage keeps them from accepting */
    bool short_of_room;
};

/* Takes the sockets that systemd passes, and makes the others. That replaces a socket that a dead
 * daemon left, but no live one and no other kind of file. Close them after a failure too. */
gred_status listeners_open(struct transport *transport, struct gred_error *error);

/* Accepts again, if a shortage had made them stop. */
void listeners_resume(struct listeners *listeners);
void listeners_close(struct listeners *listeners);

/* Once the loop has ended, for connections and events point to the tenants' names. */
void listeners_free(struct listeners *listeners);

#endif
