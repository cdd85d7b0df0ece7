/* Valid entries for the lists of a problem that came without data. */
#ifndef CLI_SEEDED_LISTS_H
#define CLI_SEEDED_LISTS_H

#include "client/cli/jobs/problem.h"

/* Of `count` groups of equal length, or of labels that are spread at random over `groups`. */
int64_t seeded_offset(int64_t number, int64_t count, int64_t length);
int64_t seeded_label(int64_t position, int64_t groups);

/* One of `count` values of q, at equal distances between 0 and 1. */
double seeded_q(int64_t number, int64_t count);

/* Writes a list, with any stride, into its buffer. The problem is valid. */
int seeded_fill_list(gred_client *client, const struct problem *problem, gred_role role);

#endif
