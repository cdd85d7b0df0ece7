/* Jobs that a connection has asked to repeat, already decoded and checked. Loop thread only. */
#ifndef GRED_PRECEDENT_H
#define GRED_PRECEDENT_H

#include "server/transport/request.h"

struct precedent {
    gred_job job; /* without its tensors */
    struct gred_problem problem;
    bool planned; /* for the CPU, in this one pass; longer plans are made anew */
    struct gred_pass pass;
};

gred_status precedent_keep(struct task *task, uint32_t number, const struct decoded_job *decoded,
                           const struct gred_problem *problem);
gred_status precedent_find(struct task *task, uint32_t number, struct precedent **precedent);
void precedent_log(const struct precedent *precedent);
void precedents_free(struct connection *connection);

#endif
