/* What `gpureduce diff` has found. */
#ifndef CLI_DIFFERENCES_H
#define CLI_DIFFERENCES_H

#include "client/cli/jobs/pairing.h"
#include "client/cli/output/format.h"

struct differences {
    const struct arguments *arguments;
    const struct pair *pairs;
    size_t count, by_verdict[VERDICTS];
    json_t *passed_over, *errors; /* lists of text that it does not own; NULL if empty */
};

/* Sorts the pairs, worst first, and counts them. */
struct differences differences_of(struct pairing *pairing, const struct arguments *arguments);

/* Whether something was compared, all of it matches, and nothing is missing. */
bool differences_are_none(const struct differences *differences);

/* In any format that is not binary. */
int differences_print(const struct differences *differences, enum format format, FILE *stream);

#endif
