/*
 * One client's socket: frames in, frames out. Loop thread only.
 *
 * Callbacks do little but mark a connection as scheduled. In its user's time slice (time_slices.h),
 * it then reads, starts what can start, sends all its replies in one write, and is freed if it
 * is over. So nothing is ever freed under a caller.
 */
#ifndef GRED_CONNECTION_H
#define GRED_CONNECTION_H

#include "proto/frame.h"
#include "server/transport/user.h"

#define CONNECTION_MAX_DESCRIPTORS 4

struct bytes {
    uint8_t *data;
    size_t begin, end, capacity;
};

struct connection {
    struct transport *transport;
    struct user *user;
    struct gred_list link, scheduled;
    int fd;
    uv_poll_t poll;
    int events;
    bool greeted, gone;
    bool readable;
    bool behind;    /* `in` may hold whole frames */
    bool held_back; /* its next request is to be tried again; see connection_hold_back() */
    bool own;       /* the daemon's, for its self-check, and so heard before any other */

    struct bytes in;     /* what has been read and not yet handled; mostly nothing */
    size_t frame_bytes;  /* of the incomplete frame in `in`, once known and charged */
    uint64_t discarding; /* bytes still to come of a frame that was refused */
    struct bytes out;
    uint64_t bytes_received, bytes_handled;

    /* A descriptor expires when the bytes that it came with have been handled. */
    struct descriptor {
        int fd; /* -1 if the daemon had none free to receive it */
        uint64_t expires_at;
        int64_t held_until_ms;
    } descriptors[CONNECTION_MAX_DESCRIPTORS];
    int descriptor_count;

    struct session session; /* each unanswered request is one of its unfinished commands */
    struct request *requests_by_route;
    struct client_record record;
};

static inline struct connection *connection_of(struct gred_list *link)
{
    return GRED_OWNER(link, struct connection, link);
}

/* Takes over `fd`. `tenant` is its listener's, or "". NULL if the client was turned away. */
struct connection *connection_accept(struct transport *transport, int fd, const char *tenant);

void connection_send(struct connection *connection, const struct gred_route *route,
                     const Gred__Reply *reply);
void connection_refuse(struct connection *connection, const struct gred_route *route,
                       const struct gred_error *error);

/* Closes the oldest descriptor that came with the stream. There must be one. */
void connection_close_descriptor(struct connection *connection);

void connection_schedule(struct connection *connection);
void connection_serve(struct connection *connection);

/* Stops listening to the client, and cancels its work. */
void connection_drop(struct connection *connection);

/* Answers the running requests with an error, without finishing them. */
void connection_fail_running(struct connection *connection, const struct gred_error *why);

/* ---- reader.c ---- */

bool connection_wants_input(const struct connection *connection);

/* Handles the frames that are left from last time, or else reads more, within the time slice. */
void connection_read(struct connection *connection);

/*
 * A file ends a little after its release (memory/released.h), so a share that is past a quota may
 * fit in a moment. Returns whether to try the connection's oldest descriptor again then, and if so
 * has the connection read nothing meanwhile.
 */
bool connection_hold_back(struct connection *connection);

/* Makes room for `more` bytes at the end, charging the user for the memory. */
bool bytes_reserve(struct bytes *bytes, size_t more, struct account *account);
void bytes_free(struct bytes *bytes, struct account *account);

#endif
