/* Hands over the problems of a log as it reads them. A bad line stops only itself. */
#ifndef CLI_PROBLEM_LOG_H
#define CLI_PROBLEM_LOG_H

#include "client/cli/jobs/problem.h"
#include "client/cli/util/region.h"

struct problem_log {
    const struct arguments *arguments;
    FILE *stream;
    struct region contents; /* of a file, as far as it reached when it was opened */
    uint64_t hash;          /* of those */
    const char *name;
    long line_number, taken, failed;
    int first_failure;
    json_t *told;              /* the notices so far */
    json_t *problems, *errors; /* for --json; whoever takes a problem adds it */
};

typedef int take_problem(void *context, struct problem *problem);

/* "-" is standard input. Nothing is left to close if this fails. */
int problem_log_open(struct problem_log *log, const char *path, const struct arguments *arguments);

/* Reports each failure with its line, and at the end prints the JSON, if that was asked for. */
int problem_log_read(struct problem_log *log, take_problem *take, void *context);

void problem_log_close(struct problem_log *log);

#endif
