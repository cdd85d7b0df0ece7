/*
 * The inside of libgpureduce:
 *
 *   connect.c   finds the socket and greets the daemon
 *   calls.c     sends requests and matches replies to them
 *   jobs.c      turns a gred_job into a request
 *   mirror.c    copies tensors that the daemon cannot see
 *   buffers.c   shared and resident memory
 *   status.c    asks about the daemon
 */
#ifndef GRED_CLIENT_H
#define GRED_CLIENT_H

#include <sys/types.h>

#include "gpureduce.pb-c.h"
#include "lib/list.h"
#include "lib/view.h"
#include "lib/work.h"

/* Up to this many bytes travel inside a message, rather than through a shared buffer. */
#define GRED_INLINE_BYTES (64 * GRED_KIB)

struct gred_buffer {
    struct gred_list link;
    gred_client *client;
    uint64_t handle, bytes;
    char *data; /* NULL if resident */
};

/* A compact stand-in for a tensor in the caller's own memory, inline or in a borrowed buffer. */
struct gred_mirror {
    char *data; /* the caller's element 0; NULL if the tensor needs no mirror */
    struct gred_view view, packed;
    gred_buffer *staging;
};

/* A request that has not been waited for yet. */
struct gred_call {
    struct gred_list link;
    gred_ticket ticket;
    enum { GRED_CALL_JOB, GRED_CALL_INTERNAL, GRED_CALL_UNHEEDED } kind;
    bool answered;
    Gred__Reply *reply;          /* NULL if the connection ended first */
    struct gred_mirror *mirrors; /* one for each role, or NULL */
};

struct gred_client {
    int fd;
    pid_t owner;
    struct gred_error error;
    struct gred_error ending; /* why fd is -1 */
    bool last_job_unsent;

    gred_ticket last_ticket;
    struct gred_list in_flight, answered;
    struct gred_list buffers;
    struct gred_list spare_staging; /* most recently used last */

    struct gred_bytes {
        uint8_t *data;
        size_t size, capacity;
    } in, out;

    /* What the pointers last given to the caller point into. */
    Gred__Reply *lent_reply;
    gred_figure *lent_figures;
};

/* ---- calls.c ---- */

/* Begins each public call: fails if the client is inherited or has no connection. */
gred_status gred_client_check(gred_client *client);
gred_status gred_client_check_owner(gred_client *client);

/* Sends a request, with `fd` unless that is -1. The new call belongs to the client. */
gred_status gred_call_send(gred_client *client, const Gred__Request *request, int fd,
                           struct gred_call **result);

/* Reads replies until `call` is answered, or fails with GRED_ERR_AGAIN. */
gred_status gred_call_await(gred_client *client, struct gred_call *call, int timeout_ms);

/* Takes in the replies that have arrived, without waiting. */
void gred_client_receive(gred_client *client);

/* The outcome of an answered call, which also becomes the client's last error. */
gred_status gred_call_status(gred_client *client, const struct gred_call *call);
void gred_call_free(struct gred_call *call);

/* A whole round trip. The reply is the client's, and lasts until the next of these. */
gred_status gred_client_ask(gred_client *client, const Gred__Request *request, int fd,
                            const Gred__Reply **reply);

/* Copies a struct whose first member is its size to a caller who may know a shorter one. */
void gred_give_sized(void *to, const void *from);

/* ---- buffers.c ---- */

/* The shared buffer that holds bytes [from, to), or NULL. */
gred_buffer *gred_buffer_holding(gred_client *client, uintptr_t from, uintptr_t to);

/* Shared memory for the library's own copies, recycled because fresh pages are slow. */
gred_status gred_staging_borrow(gred_client *client, uint64_t bytes, gred_buffer **buffer);
void gred_staging_return(gred_buffer *buffer);

/* ---- mirror.c ---- */

/* Lays out the stand-in. It keeps the order of the axes in memory, and so the result's bits. */
void gred_mirror_plan(struct gred_mirror *mirror, const struct gred_view *view, void *data,
                      bool output);

static inline int64_t gred_mirror_bytes(const struct gred_mirror *mirror)
{
    return mirror->packed.high - mirror->packed.low;
}

/* `storage` is the first of gred_mirror_bytes(). */
void gred_mirror_fill(const struct gred_mirror *mirror, char *storage);
void gred_mirror_drain(const struct gred_mirror *mirror, const char *storage);

#endif
