/* One line of a log, as words, and the problems that it describes. */
#ifndef CLI_LOG_LINE_H
#define CLI_LOG_LINE_H

#include "client/cli/jobs/problem.h"

#define MAX_LINE_WORDS 128

/* The problems may point into the words. */
struct log_line {
    char *words[MAX_LINE_WORDS + 1]; /* ends with NULL */
    struct problem problems[2];      /* MIOpen's softmax can be forward and backward */
    int problem_count;
    const char *guess;        /* a static sentence, if the line does not tell all of its problem */
    const char *other_driver; /* of MIOpen, if the line is for one that is not known here */
};

/*
 * A reader adds the line's problems, or none if the line is not of its kind. It fails if the line
 * is of its kind but malformed, and may then have cut the words up.
 */

/* `shape` stands in where a line has none, and may be NULL. */
int read_miopen_line(struct log_line *line, const char *shape);

/* What gpureduced prints with the setting log-jobs. */
int read_daemon_line(struct log_line *line);

#endif
