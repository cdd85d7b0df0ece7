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
#include "server/jobs/placement.h"
#include "server/memory/buffer.h"
#include "server/transport/arena.h"

enum task_kind {
    TASK_QUESTION, /* answered on the spot */
    TASK_JOB,
    TASK_COPY,     /* `bytes` from memory[GRED_X] to memory[GRED_OUT] */
    TASK_ALLOCATE, /* a zeroed workspace of `bytes`, which becomes a buffer */
    TASK_PUBLISH,  /* only waits for the tasks that write its buffer */
    TASK_WARM,     /* only gets the kernels of its plan */
    TASK_LIST_KERNELS,
    TASK_CLEAR_KERNELS,
};

struct task {
    enum task_kind kind;
    bool registered; /* in the connection's table by route, once it has had to wait */
    bool follows;
    bool depends;   /* on an earlier task, when last it tried to start */
    bool admitted;  /* to its device */
    bool staged;    /* some of a job's tensors are in host memory */
    bool postponed; /* it gets no reply, since its frame will be handled again */
    bool exports;   /* an allocation that other processes can map */

    /* If set, it is called before the reply is sent, whether or not the task has failed. */
    void (*conclude)(struct task *task);
    struct publication *publication;
    struct prepared_job *prepared; /* of a repeated job, while it is being planned */

    struct connection *connection;
    struct gred_list link; /* in the connection's `waiting` or `running` */
    struct gred_route route;
    UT_hash_handle hh;
    uint64_t arrived_ns;
    uint64_t deadline_us; /* from then; 0 for none */
    uv_timer_t *deadline_timer;
    int64_t queued_bytes; /* charged to the user, as is `workspace_charge` */
    int64_t workspace_charge;

    struct task *leader, *follower; /* while the job that it follows is unfinished */

    /* The buffers that it holds references to, by role, and which bytes it uses. */
    struct use {
        struct buffer *buffer;
        int64_t from, to;
    } uses[GRED_SLOTS];

    struct device *device;
    struct client_queue *client_queue;
    struct gred_plan plan;
    struct workload workload;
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

/* The request with this route, if it is being worked on. */
struct task *task_find(struct connection *connection, const struct gred_route *route);

/* Zeroed memory that lasts as long as the task, charged to its user. */
gred_status task_take(struct task *task, int64_t bytes, void *pointer_to_set);

/* The same for a repeated field of the reply: `count` messages, and an array of pointers to them.
 */
gred_status task_take_list(struct task *task, const ProtobufCMessageDescriptor *type, size_t count,
                           void *list_to_set);

/* Makes bytes [from, to) of a handle the task's memory for `role`, which begins at `origin`. */
gred_status task_use(struct task *task, int role, const struct handle *handle, int64_t from,
                     int64_t to, int64_t origin);

static inline bool uses_overlap(const struct use *a, const struct use *b)
{
    return a->buffer && b->buffer && a->buffer->space == b->buffer->space && a->from < b->to &&
           b->from < a->to;
}

/* Hands the task to `device` when its turn comes. */
void task_submit(struct task *task, struct device *device);

/* Replies, with `error` if that is set, and frees the task. */
void task_finish(struct task *task);

/* Starts what can start. False if the connection's turn ended first. */
bool tasks_advance(struct connection *connection);

/* Fails a submitted task, at once or when its running slices have ended. */
void task_cancel(struct task *task, const struct gred_error *why);
void tasks_cancel(struct connection *connection, const struct gred_error *why);

/* These two are for any thread. A stage past the last has no slices. */
int64_t task_slices(const struct task *task, int stage);
int64_t claim_bytes(const struct claim *claim);

#endif
