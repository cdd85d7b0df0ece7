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

/* Binds and plans, as job.h says. `places` has a buffer and an offset for each tensor. */
gred_status prepared_job_repeat(struct command *command, struct prepared_job *prepared,
                                const uint64_t *places, size_t count);

#endif
