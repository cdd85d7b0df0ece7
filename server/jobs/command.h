/*
 * Something that a session wants of a device: a job, a copy, an allocation or the like. It is the
 * device's task, together with its place in the session's order, its deadline and its charges.
 *
 * The caller provides the memory and calls command_init(). One of the functions here or in job.h
 * then says what the command is to do. If that fails, it sets `task.error`, and the caller calls
 * command_finish(); otherwise session_submit(). Either way, `finished` is called exactly once.
 */
#ifndef GRED_COMMAND_H
#define GRED_COMMAND_H

#include "server/jobs/placement.h"

struct session;

struct command {
    struct session *session;
    struct device *device;

    /* Gets the outcome in `task.error` and `task.progress`, and may free the command. */
    void (*finished)(struct command *command);

    /* The caller may set these two before it submits a job. */
    uint64_t deadline_us; /* from `arrived_ns`; 0 for none */
    bool follows;         /* it is skipped if the job before it fails */

    bool submitted;
    bool depends;                      /* on an earlier command, when last it tried to start */
    bool admitted;                     /* to its device */
    unsigned followed;                 /* a bit for each slot that job_follow() has changed */
    struct gred_list link;             /* in the session's `waiting` or `running` */
    struct command *leader, *follower; /* while the job that it follows is unfinished */
    uint64_t arrived_ns;
    uv_timer_t *deadline_timer;

    int64_t plan_charge, workspace_charge; /* on the user's account */
    struct workload workload;              /* of a job */
    uint64_t version, series;              /* of a job's first input that was opened by name */
    uint64_t new_buffer;                   /* the handle that an allocation has made */
    struct task task;                      /* it comes last, for the sake of its `error` */
};

void command_init(struct command *command, struct session *session,
                  void (*finished)(struct command *command));

/* Makes bytes [from, to) of a handle the command's memory for `slot`, which begins at `origin`. */
gred_status command_use(struct command *command, int slot, const struct handle *handle,
                        int64_t from, int64_t to, int64_t origin);

/* Fails a submitted command, at once or when its running slices have ended. */
void command_cancel(struct command *command, const struct gred_error *why);
void command_cancel_for_memory(struct command *command);

/* Gives back all that the command holds, and calls `finished`. */
void command_finish(struct command *command);

/* For session.c: hands the command to its device, and cancels it when its deadline passes. */
void command_start(struct command *command);
void command_watch_deadline(struct command *command);

/* ---- buffer_commands.c ---- */

/* Allocates a resident buffer. With `exported`, which needs a GPU, others can map it. */
void command_allocate(struct command *command, uint64_t bytes, gred_ipc_handle *exported);

/* Makes a range of a buffer the source (GRED_X) or the target (GRED_OUT) of a copy. */
gred_status command_use_range(struct command *command, int slot, uint64_t number, uint64_t offset,
                              uint64_t bytes);

/* Copies from the command's memory for GRED_X to that for GRED_OUT. */
gred_status command_copy(struct command *command, int64_t bytes);

#endif
