/*
 * The event stream: gred.Events on a libnanomsg PUB socket. While nobody subscribes it costs a job
 * next to nothing. Loop thread only.
 *
 * One bad byte from a peer aborts libnanomsg, so the socket lies in a directory that is closed to
 * other users. A PUB socket drops a message while it is sending another, so events are gathered.
 */
#ifndef GRED_EVENTS_H
#define GRED_EVENTS_H

#include <limits.h>
#include <uv.h>

#include "gpureduce.pb-c.h"
#include "lib/list.h"
#include "server/base/socket_file.h"

struct client_record;

struct events {
    int socket; /* -1 if there is no stream */
    char address[PATH_MAX];
    struct socket_file file;
    char made_directory[PATH_MAX]; /* to be removed at the end */
    uv_timer_t timer;              /* runs while there is something to send */
    uint64_t sequence;

    struct event_batch *batch; /* what has been gathered */
    struct gred_list changed;  /* clients */

    bool subscribed;
    uint64_t looked_ms; /* when that was found out */
};

/* Logs why, if there is going to be no stream. `directory` may be empty for the default. */
void events_open(struct events *events, uv_loop_t *loop, const char *directory,
                 const char *socket_path);
void events_close(struct events *events);

/* A new event to fill in; NULL if nobody would get it. `client` and `text` may be NULL. */
Gred__Event *events_add(struct events *events, Gred__EventKind kind, struct client_record *client,
                        const char *text);

#endif
