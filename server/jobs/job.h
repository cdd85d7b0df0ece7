/*
 * From a valid job to a command that can be submitted: first each tensor is bound to its memory,
 * and then job_plan() chooses the device and plans. A failure sets the command's `task.error`.
 */
#ifndef GRED_JOB_H
#define GRED_JOB_H

#include "server/jobs/prepared.h"

/* ---- job_memory.c ---- */

/* Whether a view that begins at `offset` stays within `bytes`. */
gred_status job_check_bounds(const char *name, const struct gred_view *view, uint64_t offset,
                             int64_t bytes, struct gred_error *error);

/*
 * For a tensor that stands for all of a published one, before it is bound. If that has been
 * replaced, this describes the latest version and sets the slot's bit in `command->followed`. The
 * caller then needs gred_problem_follow().
 */
gred_status job_follow(struct command *command, int slot, uint64_t number, gred_tensor *tensor);

/* Element 0 of the tensor lies `start` bytes into the session's buffer `number`. */
gred_status job_bind_buffer(struct command *command, const struct gred_problem *problem, int slot,
                            uint64_t number, uint64_t start);

/* The same in `bytes` of the caller's memory, which must last until the command has finished. */
gred_status job_bind_host(struct command *command, const struct gred_problem *problem, int slot,
                          void *data, int64_t bytes, uint64_t start);

/* Refuses outputs that overlap other tensors. */
gred_status job_check_memory(struct task *task, const struct gred_problem *problem);

/* ---- job.c ---- */

/* `prepared` is NULL unless the job is being repeated. */
gred_status job_plan(struct command *command, const gred_job *job,
                     const struct gred_problem *problem, struct prepared_job *prepared);

/* Two of its steps. Placing plans too, but is a dry run unless the task is a TASK_JOB. */
gred_status job_place(struct command *command, const gred_job *job,
                      const struct gred_problem *problem, struct prepared_job *prepared);
gred_status job_charge_for_plan(struct command *command);

/* ---- warm.c ---- */

/* Instead of running a job, the command only gets the GPU's kernels for it. */
gred_status job_warm(struct command *command, const struct gred_problem *problem);

/* ---- explain.c ---- */

/* Places and plans a job that is not going to run. The caller frees `*text`, which is the plan. */
gred_status job_explain(struct command *command, const gred_job *job,
                        const struct gred_problem *problem, char **text);

#endif
