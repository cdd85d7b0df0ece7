/* The listening socket, and its file. */
#ifndef GRED_LISTENER_H
#define GRED_LISTENER_H

#include <stdbool.h>
#include <sys/un.h>
#include <uv.h>

#include "lib/error.h"

struct server;

struct listener {
    struct sockaddr_un address;
    int fd;         /* -1 unless it is open */
    bool inherited; /* from systemd, whose file it is */
    uv_poll_t poll;
};

/* Takes the socket that systemd passes, or else makes one. That replaces a socket that a dead
 * daemon left, but no live one and no other kind of file. */
gred_status listener_open(struct listener *listener, struct server *server,
                          struct gred_error *error);

/* Accepts again, if running out of descriptors had made it stop. */
void listener_resume(struct listener *listener);
void listener_close(struct listener *listener);

#endif
