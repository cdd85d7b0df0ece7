/* The simulator reads its environment once and never forgets a violation, so each scenario runs in
 * a process of its own, in a fresh directory, and is judged by its end and its stderr. */
#ifndef GPUSIM_TEST_SCENARIO_H
#define GPUSIM_TEST_SCENARIO_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

struct scenario {
    const char *name;
    void (*run)(const struct scenario *scenario);
    const char *says;    /* a shell pattern for all of stderr; NULL if it must be empty */
    const char *setting; /* NAME=value for the environment */
    int signal;          /* the one that must end the process, if any */
    /* For scenarios that share a function. */
    const char *kernel;
    unsigned grid, block;
    int n, error;
};

int run_scenarios(const struct scenario *scenarios, size_t count);

/* The caller frees the text. */
char *read_text(const char *path);
void assert_file_matches(const char *path, const char *pattern);

#endif
