/*
 * A request from its arrival to its reply. Each is finished exactly once, on the loop thread.
 *
 * Jobs, copies and allocations go through a device. They start in the order in which their
 * connection sent them, each as soon as it shares no written bytes with one that is still running.
 */
#ifndef GRED_TASK_H
#define GRED_TASK_H

#include "gpureduce.pb-c.h"
#include "proto/frame.h"
#include "server/arena.h"
#include "server/buffer.h"

enum task_kind {
    TASK_QUESTION, /* answered on the spot */
    TASK_JOB,
    TASK_COPY,     /* `bytes` from memory[GRED_X] to memory[GRED_OUT] */
    TASK_ALLOCATE, /* a zeroed workspace of `bytes`, which becomes a buffer */
};

struct task {
    enum task_kind kind;
    bool registered; /* in the connection's table by route, once it has had to wait */
    bool follows;
    bool admitted; /* to its device */
    bool staged;   /* some of a job's tensors are in host memory */

    struct connection *connection;
    struct gred_list link; /* in the connection's `waiting` or `running` */
    struct gred_route route;
    UT_hash_handle hh;
    uint64_t arrived_ns;
    int64_t queued_bytes; /* charged to the user, as is `workspace_charge` */
    int64_t workspace_charge;

    struct task *leader, *follower; /* while the job that it follows is unfinished */

    /* The buffers that it holds references to, by role, and which bytes it uses. */
    struct use {
        struct buffer *buffer;
        int64_t from, to;
    } uses[GRED_SLOTS];

    struct device *device;
    struct turn *turn;
    struct gred_plan plan;
    int64_t bytes, slice_bytes;
    int64_t workspace_bytes;
    struct region memory[GRED_MEMORIES];
    void *device_data;
    struct progress progress;

    Gred__Reply reply; /* what is sent if all goes well; it points into the arena */
    int64_t reply_bytes;
    struct gred_error error; /* this and the arena come last: task_new() does not clear them */
    struct arena arena;
};

/* `budget` is for its arena. NULL without memory. */
struct task *task_new(struct connection *connection, const struct gred_route *route, size_t budget);

/* Whether a request with this route is being worked on: REQ sockets resend when impatient. */
bool task_exists(struct connection *connection, const struct gred_route *route);

/* Zeroed memory that lasts as long as the task, charged to its user. */
gred_status task_take(struct task *task, int64_t bytes, void *pointer_to_set);

/* Makes bytes [from, to) of a buffer the task's memory for `role`, which begins at `origin`. */
void task_use(struct task *task, int role, struct buffer *buffer, int64_t from, int64_t to,
              int64_t origin);

static inline bool uses_overlap(const struct use *a, const struct use *b)
{
    return a->buffer && b->buffer && a->buffer->space == b->buffer->space && a->from < b->to &&
           b->from < a->to;
}

/* Hands the task to `device` when its turn comes. */
void task_submit(struct task *task, struct device *device);

/* Replies, with `error` if that is set, and frees the task. */
void task_finish(struct task *task);

/* Starts what can start. */
void tasks_advance(struct connection *connection);
void tasks_cancel(struct connection *connection, const struct gred_error *why);

/* These two are for any thread. A stage past the last has no slices. */
int64_t task_slices(const struct task *task, int stage);
int64_t claim_bytes(const struct claim *claim);

#endif
