/*
 * The inside of libgpureduce:
 *
 *   connect.c   finds the socket and greets the daemon
 *   stream.c    moves bytes to and from the socket
 *   calls.c     queues requests and matches replies to them
 *   waiting.c   waits, within time limits and deadlines
 *   message.c   turns a gred_job into a request
 *   repeats.c   or into a short one, if the daemon has seen its like
 *   jobs.c      submits jobs and collects their results
 *   tiling.c    cuts a large job into windows
 *   parts.c     gives the job of one window
 *   windows.c   runs them, or has search_windows.c do all three for a search
 *   flights.c   keeps track of the windows that have been sent
 *   explain.c   asks about a job without running it
 *   mirror.c    copies tensors that the daemon cannot see
 *   buffers.c   shared and resident memory
 *   staging.c   shared memory for the library's own copies
 *   copies.c    into and out of buffers
 *   published.c tensors with a name
 *   versions.c  keeps work of several requests on one version of them
 *   status.c    asks about the daemon
 *
 * Only gred_client_pause() and gred_client_yield() wait. During them other calls may use the client
 * (see hosted.h), so its state must be whole there.
 */
#ifndef GRED_CLIENT_H
#define GRED_CLIENT_H

#include <sys/un.h>

#include "client/library/hosted.h"
#include "client/library/repeats.h"
#include "lib/list.h"
#include "lib/problem.h"

/* Up to this many bytes travel inside a message, rather than through a shared buffer. */
#define GRED_INLINE_BYTES (64 * GRED_KIB)

/* Enough to fill batches, and little enough that the daemon works while the next are made. */
#define GRED_HELD_BYTES (32 * GRED_KIB)

/* How long the daemon has to end a request that is late or stopped; longer if it is `in_place`. */
#define GRED_GRACE_MS 250
#define GRED_LONG_GRACE_MS 1000

#define GRED_NEVER INT64_MAX

/* What a buffer was opened on by name. */
struct gred_opened {
    Gred__Reply *reply; /* which the next two point into */
    gred_published entry;
    gred_tensor tensor;
    bool follows; /* it is no snapshot, and its daemon can replace tensors */
};

struct gred_buffer {
    struct gred_list link;
    gred_client *client;
    uint64_t handle, bytes;
    uint64_t connection;        /* the one on which `handle` is valid */
    char *data;                 /* NULL if resident */
    int fd;                     /* of `data`, to share it again on a later connection */
    bool borrowed;              /* those two are the caller's */
    struct gred_opened *opened; /* malloc'ed; or NULL */

    struct gred_call *share; /* the request that is to bring a handle, or NULL */

    bool staging;   /* the rest is only for that */
    uint64_t taken; /* bytes from its start */
    int pieces;     /* that have not been returned */
    bool spoiled;   /* the daemon has refused it, or may write there at any time */
};

/* A part of a staging buffer. */
struct gred_piece {
    gred_buffer *buffer; /* NULL if there is none */
    uint64_t offset;
    char *data;
};

/* A compact stand-in for a tensor in the caller's own memory, inline or in a borrowed buffer. */
struct gred_mirror {
    const gred_role_info *role;
    char *data; /* the caller's element 0; NULL if the tensor needs no mirror */
    struct gred_view view, packed;
    int64_t step; /* if not 0, the copy has an element for every so many bytes of the view's span */
    struct gred_piece staging;
};

/*
 * A request that has not been waited for yet. It is in one of the client's lists: `postponed` while
 * it cannot be sent, `in_flight` until it has an outcome, and then `answered`.
 */
struct gred_call {
    struct gred_list link;
    gred_ticket ticket;
    uint64_t connection;
    enum {
        GRED_CALL_TICKETED, /* the caller has its ticket */
        GRED_CALL_INTERNAL,
        GRED_CALL_SHARE,
        GRED_CALL_UNHEEDED /* counts as answered, and is only kept to match its reply */
    } kind;
    bool is_job, follows;
    bool in_place; /* it uses buffers of the caller */
    bool answered; /* by `reply`, or else by `failure` */
    bool owed;     /* the daemon has yet to reply, even if this side has given up */
    bool cancelled;

    Gred__Request *postponed;       /* a copy of the request, until it is sent */
    gred_ticket shares[GRED_SLOTS]; /* by operand: the share whose handle it lacks, or 0 */
    gred_buffer *buffer;            /* of a share; NULL once it has been freed */
    int fd;                         /* of a share, and its own; else -1 */

    int64_t due_ms;      /* the end of its deadline, and then of its grace */
    gred_status verdict; /* what it fails with after the grace, once that has begun */

    struct gred_mirror *mirrors; /* one for each slot, or NULL */
    Gred__Reply *reply;
    struct gred_error failure;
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
    enum { GRED_DIALLING, GRED_GREETING, GRED_OPEN } stage;
    int64_t greet_by_ms;

    int timeout_ms;
    int64_t until_ms; /* when the current call must stop waiting */
    int64_t alarm_ms; /* no call is due before this */
    gred_sleeper *sleeper;
    void *sleeper_context;
    uint64_t news;

    gred_ticket last_ticket, last_job;
    bool last_job_failed;
    bool last_job_unknown; /* to the daemon, which so cannot skip the job that follows it */
    struct gred_repeats repeats;
    struct gred_list postponed, in_flight, answered;
    int owed; /* replies */
    struct gred_list buffers;
    struct gred_list staging, spare_staging; /* most recently used last */
    struct gred_error share_failure;         /* the latest */

    struct gred_bytes {
        uint8_t *data;
        size_t size, capacity;
    } in, out; /* `out` has the requests that are held back */
    size_t out_sent;
    int out_fd; /* goes with the first byte of `out`; or -1 */

    /* What the pointers last given to the caller point into. */
    Gred__Reply *lent_reply;
    void *lent_memory;
};

/* ---- connect.c ---- */

/* Begins each public call that sends. Connects anew if need be, which nothing else ever does. */
gred_status gred_client_begin(gred_client *client);

/* Begins the others: fails if the client was inherited, and starts the time limit. */
gred_status gred_client_check_owner(gred_client *client);

/* Until the daemon has greeted: tries its socket again, or gives up on it. */
void gred_client_go_on_connecting(gred_client *client);

/* ---- stream.c ---- */

/* Closes the connection and fails every call that has no answer. */
void gred_client_hang_up(gred_client *client, const struct gred_error *why);

/* Takes in the replies that have arrived; or one read of them, and says if that got anything. */
void gred_client_receive(gred_client *client);
bool gred_client_receive_some(gred_client *client);

/* Sends what the socket takes of the requests. If the connection ends, that is their answer. */
void gred_client_send(gred_client *client);

/* For `out`. Appending needs no room, and fails only without memory. */
bool gred_stream_has_room(const gred_client *client);
bool gred_stream_append(gred_client *client, gred_ticket ticket, const Gred__Request *request);

/* ---- waiting.c ---- */

int64_t gred_now_ms(void);

/* Starts the time limit of the current call. */
void gred_client_limit(gred_client *client, int timeout_ms);

/* Does what can be done without waiting: sends, receives, and ends the calls that are overdue. */
void gred_client_advance(gred_client *client);

/* Sleeps until there may be more of that, and does it. Fails with DEADLINE or CANCELLED. */
gred_status gred_client_pause(gred_client *client);

/* Lets a sleeper run, if there is one. */
gred_status gred_client_yield(gred_client *client, int timeout_ms);

/* Pauses until `call` is answered. Finishing also abandons it if that fails. */
gred_status gred_call_await(gred_client *client, struct gred_call *call);
gred_status gred_call_finish(gred_client *client, struct gred_call *call);

/* These two see to it that the call ends, after a grace, even if the daemon is silent. */
void gred_call_set_deadline(gred_client *client, struct gred_call *call, uint64_t deadline_us);
void gred_call_stop(gred_client *client, struct gred_call *call);

/* Stops calls, waits for that within the time limit, and frees them. Keeps the last error. */
void gred_calls_abandon(gred_client *client, struct gred_call *const *calls, size_t count);

/* ---- calls.c ---- */

/* Where a request goes: behind all others, or past those that are postponed. */
enum gred_order { GRED_IN_ORDER, GRED_AT_ONCE, GRED_POSTPONED };

/* Adds a request to those that are held back. The new call belongs to the client. */
gred_status gred_call_hold(gred_client *client, const Gred__Request *request, enum gred_order order,
                           struct gred_call **result);

/* The same for one that ends a handle. */
void gred_client_release(gred_client *client, uint64_t handle, enum gred_order order);

/* Moves the postponed requests that can go now to `out`, in their order. */
void gred_calls_release(gred_client *client);

/* Takes over a reply, unless it answers no request. */
bool gred_calls_deliver(gred_client *client, const struct gred_route *route, Gred__Reply *reply);

/* The connection has ended. */
void gred_calls_fail(gred_client *client);

/* Answers a call with a failure of this side's. */
void gred_call_fail(gred_client *client, struct gred_call *call, const struct gred_error *why);

/* Withdraws a request or asks the daemon to stop it. Giving up also answers it at once. */
void gred_call_cancel(gred_client *client, struct gred_call *call);
void gred_call_give_up(gred_client *client, struct gred_call *call, gred_status status);

/* The outcome of an answered call, which also becomes the client's last error. */
gred_status gred_call_status(gred_client *client, const struct gred_call *call);

/* Gives up on it if need be, and releases a buffer that its reply brings. */
void gred_call_free(gred_client *client, struct gred_call *call);

/* A round trip. The reply lasts until the next of these. */
gred_status gred_client_ask(gred_client *client, const Gred__Request *request,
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

/* Whether a caller's struct leaves at 0 all the members that a later release has added. */
bool gred_has_only_known(const void *given, size_t bytes, size_t known_bytes);

/* ---- jobs.c ---- */

/* Validates a job, and where its tensors lie. */
gred_status gred_job_check(gred_client *client, const gred_job *job, struct gred_problem *problem);

/* Begins a public call that runs a job, and adopts the caller's. The next three need that. */
gred_status gred_job_begin(gred_client *client, gred_job *job, const gred_job *given);

/* gred_run() in one piece. */
gred_status gred_run_whole(gred_client *client, const gred_job *job, gred_report *report);

/* Its two steps. Collecting frees the call, which is answered. */
gred_status gred_job_hold(gred_client *client, const gred_job *job, struct gred_call **call);
gred_status gred_job_collect(gred_client *client, struct gred_call *call, gred_report *report);

/* A job has failed without the daemon's knowledge, so this side must skip one that follows it. */
void gred_client_note_unsent(gred_client *client);

/* ---- buffers.c ---- */

/* Sends a request that makes a buffer in the daemon, and makes its counterpart here from `fields`.
 */
gred_status gred_buffer_make(gred_client *client, const Gred__Request *request, gred_buffer fields,
                             gred_buffer **result);

/* Before a buffer's handle is used: shares it again after a reconnect, or says that it is lost. */
gred_status gred_buffer_renew(gred_buffer *buffer);

/* The same without the wait. If `share` is set afterwards, the handle is still to come. */
gred_status gred_buffer_offer(gred_buffer *buffer);

/* Passes the answer of a share on to its buffer, and to the jobs that were postponed for it. */
void gred_share_settle(gred_client *client, struct gred_call *share);

/* A shared buffer that the daemon has not been offered yet. */
gred_status gred_buffer_map(gred_client *client, uint64_t bytes, gred_buffer **buffer);

/* gred_buffer_free() without sending. */
void gred_buffer_drop(gred_buffer *buffer, enum gred_order order);

/* The shared buffer that holds bytes [from, to), or NULL. */
gred_buffer *gred_buffer_holding(gred_client *client, uintptr_t from, uintptr_t to);

/* The buffer that a tensor begins in, however it is named, and where; NULL if there is none. */
gred_buffer *gred_buffer_of(gred_client *client, const gred_tensor *tensor, uint64_t *offset);

/* ---- published.c ---- */

/* A new buffer on the latest version, within a call that has begun. */
gred_status gred_buffer_reopen(gred_buffer *opened, bool snapshot, gred_buffer **result);

/* ---- versions.c ---- */

static inline bool gred_buffer_follows(const gred_buffer *buffer)
{
    return buffer && buffer->opened && buffer->opened->follows;
}

/* Whether a valid tensor stands for all of a published one, in whichever version is the latest. */
bool gred_tensor_is_whole(const gred_tensor *tensor);

/* A snapshot of the very version that a following buffer was opened on. */
gred_status gred_buffer_snapshot(gred_buffer *opened, gred_buffer **result);

/* Stand-ins for the published inputs of a job. It starts with `count` 0. */
struct gred_snapshots {
    int count;
    gred_buffer *buffers[GRED_SLOTS]; /* one for each name */
    gred_tensor tensors[GRED_SLOTS];  /* by slot */
};

/* Puts them into a valid job, and makes its problem again. Free them even if this fails. */
gred_status gred_snapshots_take(gred_client *client, struct gred_snapshots *snapshots,
                                gred_job *job, struct gred_problem *problem);
void gred_snapshots_free(struct gred_snapshots *snapshots);

/* ---- staging.c ---- */

gred_status gred_staging_borrow(gred_client *client, uint64_t bytes, struct gred_piece *piece);

/* `maybe_in_use` is for a piece of a request that the daemon has not answered. */
void gred_staging_return(struct gred_piece piece, bool maybe_in_use);

/* It is not used again, and goes with its last piece. */
void gred_staging_spoil(gred_buffer *buffer);

/* The spares count against the user's quotas. Returns whether there were any. */
bool gred_staging_drop_spares(gred_client *client);

/* The connection has ended, and its daemon may still be at work. */
void gred_staging_spoil_all(gred_client *client);

/* ---- mirror.c ---- */

/* Lays out the stand-in. It keeps the order of the axes in memory, and so the result's bits. */
void gred_mirror_plan(struct gred_mirror *mirror, const struct gred_view *view, void *data,
                      bool output);

static inline int64_t gred_mirror_bytes(const struct gred_mirror *mirror)
{
    return mirror->packed.high - mirror->packed.low;
}

/* The bytes of the stand-in that a valid tensor would get. */
int64_t gred_mirror_size(const gred_tensor *tensor, bool output);

/* Without the margin, a few bytes of output would halve a window that fits exactly. */
static inline bool gred_window_fits(int64_t bytes, int64_t window_bytes)
{
    return bytes <= window_bytes + window_bytes / 8;
}

/* Makes a tensor begin so many bytes further on. */
static inline void gred_tensor_move(gred_tensor *tensor, int64_t bytes)
{
    if (tensor->buffer)
        tensor->offset += (uint64_t)bytes;
    else if (bytes)
        tensor->data = (char *)tensor->data + bytes;
}

/* Between views of one shape. `to` and `from` are the addresses of element 0. */
void gred_view_copy(const struct gred_view *to_view, char *to, const struct gred_view *from_view,
                    const char *from);

/* `storage` is the first of gred_mirror_bytes(). */
void gred_mirror_fill(const struct gred_mirror *mirror, char *storage);
void gred_mirror_drain(const struct gred_mirror *mirror, const char *storage);

#endif
