/*
 * A device's run queue: it hands out slices to the device's workers.
 *
 * The loop thread pushes and cancels tasks, and collects the finished ones. Workers claim and
 * complete slices. One mutex guards the queue, its client queues, and each task's `progress` and
 * `error`; from push to collection the loop thread touches nothing else of a task that a worker
 * reads.
 *
 * Users and connections take turns, as turns.h says. Service is counted in bytes, times the weight
 * of their pass. If a slice then takes longer than that pays for, its owner pays the rest. Within a
 * connection the oldest task goes next, but one that has run for long lets a later one pass after
 * each slice. That one goes on until it has run for long too, and then goes to the back, so the
 * later ones take turns. Slices that read the same input can also run out of turn; see scan.h.
 */
#ifndef GRED_QUEUE_H
#define GRED_QUEUE_H

#include <uv.h>

#include "server/schedule/task.h"
#include "server/schedule/turns.h"

/* What a slice costs beyond its bytes, so that a flood of tiny jobs is not free. */
#define SLICE_OVERHEAD_BYTES 16384

struct claim {
    struct task *task;
    int stage;
    int64_t slice;
    int depth; /* how many earlier stages of the task are in the same batch, and must run first */
    const struct gred_error *error; /* the worker may set this, to fail one task of a batch */
    uint64_t stake; /* the claims of a batch split its surcharge in proportion to these */
};

static inline const struct gred_pass *claim_pass(const struct claim *claim)
{
    return &claim->task->plan.passes[claim->stage];
}

/* The slices that a worker runs in one go. */
struct batch {
    struct claim *claims;
    int count, most;
    int chains; /* its slices, where those that follow each other count as one */

    /* So many claims, from the first on, have the same chunks of one input, which is to be read
     * once; or 0. Any further claims of such a batch follow these. */
    int sharers;

    /* Whether a slice can be claims[count], or for the first: whether others can join it. It is
     * called under the mutex. */
    bool (*fits)(struct batch *batch, const struct claim *claim);

    /* The same for the only slice of a stage, right after the only slice of the stage before. It is
     * NULL unless the worker keeps such slices in order. */
    bool (*can_follow)(struct batch *batch, const struct claim *claim);

    /* The same for a slice that would share its read with the first, which has been through `fits`.
     * It is NULL unless the worker can run such slices together. */
    bool (*can_share)(struct batch *batch, const struct claim *claim);

    /* What the worker's time on it has cost so far, in bytes; or 0 if it does not say. */
    uint64_t measured_cost;

    struct gred_list link;
    uint64_t since_ns;
    uint64_t charged_cost;
};

struct queue {
    uv_mutex_t mutex;
    uv_cond_t work;
    uv_async_t *wake_loop;
    struct client_queue users;
    struct gred_list batches; /* that are running, oldest first */
    struct gred_list scans;
    struct gred_list finished;
    int idle_workers;
    bool closed;
    bool pushed; /* since the last wake-up; the loop thread's alone */
};

/* A slice's bytes, and those times the weight of its pass. For any thread. */
int64_t claim_bytes(const struct claim *claim);
int64_t claim_work(const struct claim *claim);

/* What a slice costs its owner in the owner's turn. */
static inline uint64_t claim_cost(const struct claim *claim)
{
    return (uint64_t)claim_work(claim) + SLICE_OVERHEAD_BYTES;
}

void queue_init(struct queue *queue, uv_async_t *wake_loop);
void queue_destroy(struct queue *queue);

/* ---- The loop thread ---- */

/* Wakes nobody, so that all that arrives in one round of the loop can go in one batch. */
void queue_push(struct queue *queue, struct task *task);
void queue_wake(struct queue *queue);

/* For how long the oldest running batch has been running; 0 if there is none. */
uint64_t queue_busy_ns(struct queue *queue);

/* Fails the task once its running slices have ended. It need not have been pushed yet. */
void queue_cancel(struct queue *queue, struct task *task, const struct gred_error *why);

/* A finished task, or NULL. */
struct task *queue_collect(struct queue *queue);

/* Makes the workers' queue_claim() return false. */
void queue_close(struct queue *queue);

/* ---- Workers ---- */

/* Waits for a slice, and takes with it those that share its read, or else the next that fit. */
bool queue_claim(struct queue *queue, struct batch *batch);

/*
 * For a worker in the midst of a long slice, which with its riders is all that `paused` has. Takes
 * one slice that fits `batch`, of an owner who has been served no more than that one's, if there is
 * any, and the riders of that. It never waits.
 */
bool queue_claim_in_pause(struct queue *queue, struct batch *paused, struct batch *batch);

/* Whether a slice of another connection than the batch's own is waiting. */
bool queue_has_others(struct queue *queue, const struct batch *batch);

/* Whether every task of a running batch has failed or been cancelled. */
bool queue_all_failed(struct queue *queue, const struct batch *batch);

/* Ends the slices, and fails all their tasks unless `error` is NULL. */
void queue_complete(struct queue *queue, struct batch *batch, const struct gred_error *error);

#endif
