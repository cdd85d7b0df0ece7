/* What a run has reached, so that a change to a generator cannot quietly stop testing something. */
#ifndef CONFORMANCE_COVERAGE_H
#define CONFORMANCE_COVERAGE_H

#include "trial.h"

struct coverage {
    int count;
    char features[512][40];
};

__attribute__((format(printf, 2, 3))) void cover(struct coverage *coverage, const char *format,
                                                 ...);

/* Notes a job's operator, types, options, axes and layouts. */
void cover_trial(struct coverage *coverage, const struct trial *trial);

/* Notes the verb and the strategy of each line of a plan. */
void cover_plan(struct coverage *coverage, const char *plan);

/* Prints those that were not reached. Each of the `words` is a feature with `prefix` before it. */
int count_missing(const struct coverage *coverage, const char *prefix, const char *words);

struct demand {
    const char *prefix, *words;
};

bool meets_demands(const struct coverage *coverage, const struct demand *demands, int count);

/* Defines a function for struct group that demands each {prefix, words}, on any device. */
#define DEMANDS(name, ...)                                                \
    static bool name(const struct coverage *coverage, gred_device device) \
    {                                                                     \
        static const struct demand demands[] = {__VA_ARGS__};             \
                                                                          \
        (void)device;                                                     \
        return meets_demands(coverage, demands, COUNT(demands));          \
    }

/* Each prints what was never reached, and returns whether everything was. */
bool covers_all_jobs(const struct coverage *coverage, gred_device device);
bool covers_all_answers(const struct coverage *coverage, gred_device device);
bool covers_all_strategies(const struct coverage *coverage, gred_device device);

#endif
