/* Further jobs on the input of a stats job that has run, which has no groups. */
#ifndef CLI_CLOSER_LOOK_H
#define CLI_CLOSER_LOOK_H

#include "client/cli/jobs/problem.h"
#include "client/cli/jobs/windowed.h"

#define SMALL_HISTOGRAM_BINS 16

struct closer_look {
    gred_client *client;
    const struct problem *stats; /* its output holds the summaries */
    struct windowed *source;
    gred_comparison *faults; /* by part, if any has a NaN or an infinity; free it */
};

/* Reads the input again only if a summary has a NaN or an infinity. */
int closer_look_find_faults(struct closer_look *look);

/* The row-major index, in the whole input, of a part's first NaN or infinity; -1 without one. */
int64_t closer_look_first_fault(const struct closer_look *look, int64_t part);

/* Counts a part's finite values in equal bins from its minimum to its maximum. */
int closer_look_histogram(const struct closer_look *look, int64_t part,
                          int64_t counts[SMALL_HISTOGRAM_BINS]);

#endif
