/* The part of validation that concerns the two inputs of an operator that takes pairs. */
#ifndef GRED_PAIRS_H
#define GRED_PAIRS_H

#include "lib/problem.h"

/* For a problem that has its operator and x. It takes y or the queries, and broadcasts x with y. */
gred_status gred_take_pair(struct gred_problem *problem, const gred_job *job,
                           struct gred_error *error);

#endif
