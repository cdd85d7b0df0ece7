/* Jobs that a connection has asked to repeat, already decoded and checked. Loop thread only. */
#ifndef GRED_PREPARED_H
#define GRED_PREPARED_H

#include "server/transport/request.h"

struct prepared_job {
    gred_job job; /* without its tensors */
    struct gred_problem problem;
    bool planned; /* for the CPU, in this one pass; longer plans are made anew */
    struct gred_pass pass;
};

gred_status prepared_job_store(struct task *task, uint32_t number,
                               const struct decoded_job *decoded,
                               const struct gred_problem *problem);
gred_status prepared_job_find(struct task *task, uint32_t number, struct prepared_job **prepared);
void prepared_job_log(const struct prepared_job *prepared);
void prepared_jobs_free(struct connection *connection);

#endif
