/* Prepared jobs: those that a session will repeat at other addresses, already checked. */
#ifndef GRED_PREPARED_H
#define GRED_PREPARED_H

#include "server/jobs/session.h"

struct prepared_job {
    gred_job job;
    gred_tensor tensors[GRED_SLOTS]; /* without memory */
    struct gred_problem problem;
    bool planned; /* for the CPU, in this one pass; longer plans are made anew */
    struct gred_pass pass;
};

/* Stores a valid job as `number`, from 1. `in_buffers` says whether all its tensors are. */
gred_status prepared_job_store(struct command *command, uint32_t number, const gred_job *job,
                               const struct gred_problem *problem, bool in_buffers);

gred_status prepared_job_find(struct command *command, uint32_t number,
                              struct prepared_job **prepared);

/* A buffer and an offset for each tensor of a job, and a bit for each that needs job_follow(). */
struct places {
    const uint64_t *numbers;
    size_t count;
    unsigned whole;
};

/*
 * Binds and plans, as job.h says. The stored job stays as its client knows it. So if a tensor
 * follows its name, `*prepared` becomes `spare`, which then has the job as it runs.
 */
gred_status prepared_job_repeat(struct command *command, struct prepared_job **prepared,
                                struct prepared_job *spare, struct places places);

#endif
