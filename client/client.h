/*
 * The inside of libgpureduce:
 *
 *   connect.c   finds the socket and greets the daemon
 *   calls.c     sends requests and matches replies to them
 *   message.c   turns a gred_job into a request
 *   repeats.c   or into a short one, if the daemon has seen its like
 *   jobs.c      submits jobs and collects their results
 *   tiling.c    cuts a large job into windows
 *   windows.c   runs them
 *   explain.c   asks about a job without running it
 *   mirror.c    copies tensors that the daemon cannot see
 *   buffers.c   shared and resident memory
 *   copies.c    into and out of buffers
 *   published.c tensors with a name
 *   status.c    asks about the daemon
 */
#ifndef GRED_CLIENT_H
#define GRED_CLIENT_H

#include <sys/un.h>

#include "client/repeats.h"
#include "lib/list.h"
#include "lib/problem.h"

/* Up to this many bytes travel inside a message, rather than through a shared buffer. */
#define GRED_INLINE_BYTES (64 * GRED_KIB)

struct gred_buffer {
    struct gred_list link;
    gred_client *client;
    uint64_t handle, bytes;
    uint64_t connection; /* the one on which `handle` is valid */
    char *data;          /* NULL if resident */
    int fd;              /* of `data`, to share it again on a later connection */
    bool borrowed;       /* those two are the caller's */
    char *layout;        /* of a published tensor; malloc'ed */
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
    uint64_t connection;
    enum { GRED_CALL_JOB, GRED_CALL_INTERNAL, GRED_CALL_UNHEEDED } kind;
    bool answered;
    Gred__Reply *reply;          /* NULL if the connection ended first */
    struct gred_mirror *mirrors; /* one for each role, or NULL */
};

struct gred_client {
    int fd;
    bool *unforked; /* in a page that fork() wipes, which is quicker to look at than getpid() */
    struct gred_error error;
    struct gred_error ending; /* why fd is -1 */

    struct sockaddr_un address; /* empty until a socket has been named or found */
    bool named;
    uint64_t connection; /* counts them */
    int64_t checked_ms;  /* when it was last seen to be alive */

    gred_ticket last_ticket, last_job;
    bool last_job_failed;
    bool last_job_unknown; /* to the daemon, which so cannot skip the job that follows it */
    struct gred_repeats repeats;
    struct gred_list in_flight, answered;
    struct gred_list buffers;
    struct gred_list spare_staging; /* most recently used last */

    struct gred_bytes {
        uint8_t *data;
        size_t size, capacity;
    } in, out; /* `out` has the requests that are held back */

    /* What the pointers last given to the caller point into. */
    Gred__Reply *lent_reply;
    void *lent_memory;
};

/* ---- connect.c ---- */

/* Begins each public call that sends. Connects anew if need be, which nothing else ever does. */
gred_status gred_client_begin(gred_client *client);

/* Begins the others: fails if the client was inherited. */
gred_status gred_client_check_owner(gred_client *client);

/* ---- calls.c ---- */

int64_t gred_now_ms(void);

/* Adds a request to those that are held back. The new call belongs to the client. */
gred_status gred_call_hold(gred_client *client, const Gred__Request *request,
                           struct gred_call **result);

/* Sends them. If the connection ends instead, that is their answer. */
void gred_client_send(gred_client *client);

/* Sends a request whose reply does not matter. */
gred_status gred_client_tell(gred_client *client, const Gred__Request *request);

/* Reads replies until `call` is answered, or fails with GRED_ERR_AGAIN. */
gred_status gred_call_await(gred_client *client, struct gred_call *call, int timeout_ms);

/* Takes in the replies that have arrived, without waiting. */
void gred_client_receive(gred_client *client);

/* The outcome of an answered call, which also becomes the client's last error. */
gred_status gred_call_status(gred_client *client, const struct gred_call *call);
void gred_call_free(struct gred_call *call);

/* A round trip, with `fd` unless that is -1. The reply lasts until the next of these. */
gred_status gred_client_ask(gred_client *client, const Gred__Request *request, int fd,
                            const Gred__Reply **reply);

/* The same for a request without content, as the whole of a public call. */
gred_status gred_client_query(gred_client *client, Gred__Request__KindCase kind,
                              const Gred__Reply **reply);

/* Zeroed memory for the caller, which lasts until the next of these; NULL sets the last error. */
void *gred_client_lend(gred_client *client, size_t bytes);

/* The same for `count` items, and sets `*list` to an array of pointers to them. */
void *gred_client_lend_list(gred_client *client, size_t count, size_t item_bytes, void *list);

/* Copies a struct whose first member is its size to a caller who may know a shorter one. */
void gred_give_sized(void *to, const void *from);

/* ---- jobs.c ---- */

/* Validates a job, and where its tensors lie. */
gred_status gred_job_check(gred_client *client, const gred_job *job, struct gred_problem *problem);

/* gred_run() in one piece. */
gred_status gred_run_whole(gred_client *client, const gred_job *job, gred_report *report);

/* A job has failed without the daemon's knowledge, so this side must skip one that follows it. */
void gred_client_note_unsent(gred_client *client);

/* ---- buffers.c ---- */

/* Sends a request that makes a buffer in the daemon, and makes its twin here. */
gred_status gred_buffer_make(gred_client *client, const Gred__Request *request, gred_buffer twin,
                             gred_buffer **result);

/* Before a buffer's handle is used: shares it again after a reconnect, or says that it is lost. */
gred_status gred_buffer_renew(gred_buffer *buffer);

/* The shared buffer that holds bytes [from, to), or NULL. */
gred_buffer *gred_buffer_holding(gred_client *client, uintptr_t from, uintptr_t to);

/* The buffer that a tensor begins in, however it is named, and where; NULL if there is none. */
gred_buffer *gred_buffer_of(gred_client *client, const gred_tensor *tensor, uint64_t *offset);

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
