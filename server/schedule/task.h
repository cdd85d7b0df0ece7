/*
 * A piece of work as a device and its queue see it: what to run, on which memory, and how far it
 * has come. It says nothing of who asked for it. See queue.h for what the workers may touch.
 */
#ifndef GRED_TASK_H
#define GRED_TASK_H

#include "lib/list.h"
#include "lib/plan.h"
#include "server/memory/buffer.h"

enum task_kind {
    TASK_NONE, /* nothing for a device to do */
    TASK_JOB,
    TASK_COPY,     /* `bytes` from memory[GRED_X] to memory[GRED_OUT] */
    TASK_ALLOCATE, /* a zeroed workspace of `bytes`, which becomes a buffer */
    TASK_BARRIER,  /* only waits for the tasks that write its buffer */
    TASK_WARM,     /* only gets the kernels of its plan */
    TASK_LIST_KERNELS,
    TASK_CLEAR_KERNELS,
};

#define ROUTE_WINDOW 1024

/* Where a task has been in a scan; see scan.h. Its steps count the stops from `origin` on. */
struct route {
    struct scan *scan;     /* NULL unless it has slices to offer that can be shared */
    struct gred_list link; /* in the scan's members */
    int64_t origin;
    int64_t reached;                     /* it has visited all steps before this one */
    uint64_t visited[ROUTE_WINDOW / 64]; /* a ring of bits for the steps from there on */
};

/* A task runs stage by stage: a job has one for each pass. */
struct progress {
    struct gred_list link;
    int stage;
    int64_t slices, claimed, running; /* of this stage */
    uint32_t slices_run;
    uint32_t batch;   /* the largest that a slice of it was in */
    uint32_t sharers; /* the most tasks that one read has served, if that was several */
    uint32_t rides;   /* its slices that another task's slice has read for */
    uint64_t started_ns, ended_ns;
    uint64_t busy_ns; /* of all workers together */
    bool has_passed;  /* an older task of its connection, which gets the next slice */
    struct route route;
};

struct task {
    enum task_kind kind;
    unsigned staged; /* a bit for each slot of a job whose tensor is in host memory */
    struct account *account;
    struct client_queue *client_queue;
    void (*done)(struct task *task); /* see task_finish() */

    /* The buffers that it holds references to, by slot, and which bytes it uses. */
    struct use {
        struct buffer *buffer;
        int64_t from, to;
    } uses[GRED_SLOTS];
    struct region memory[GRED_MEMORIES];

    struct gred_plan plan;
    int64_t bytes; /* that it copies or allocates, or that a job reads and writes */
    int64_t slice_bytes, workspace_bytes;

    /* For the device to fill in: the gred_ipc_handle of an allocation that is to be exported, or
     * the struct kernel_listing of TASK_LIST_KERNELS. */
    void *result;

    /* For the device to fill in too, by the time that it finishes a job: see gred_plan_judge(). */
    const int64_t *verdicts;

    void *device_data;
    struct progress progress;
    struct gred_error error; /* it comes last, so that its message need not be cleared */
};

static inline bool uses_overlap(const struct use *a, const struct use *b)
{
    return a->buffer && b->buffer && a->buffer->space == b->buffer->space && a->from < b->to &&
           b->from < a->to;
}

/* A stage past the last has none. For any thread. */
static inline int64_t task_slices(const struct task *task, int stage)
{
    if (task->kind == TASK_JOB)
        return stage < task->plan.count ? gred_pass_slices(&task->plan.passes[stage]) : 0;
    return stage == 0 && task->bytes ? gred_ceil_div(task->bytes, task->slice_bytes) : 0;
}

/* Hands the task back to its owner, exactly once and on the loop thread. The owner may free it. */
static inline void task_finish(struct task *task)
{
    task->done(task);
}

#endif
