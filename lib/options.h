/* The table of options, and the checks that follow from it. */
#ifndef GRED_OPTIONS_H
#define GRED_OPTIONS_H

#include <stdbool.h>

#include "gpureduce/tables.h"
#include "lib/error.h"

/* The groups of options that an operator can take. --help lists them in this order. */
enum gred_option_group {
    GRED_TAKES_SCALING = 1 << 0,
    GRED_TAKES_NAN = 1 << 1,
    GRED_TAKES_TIES = 1 << 2, /* it finds positions, whether or not a job asks for them */
    GRED_TAKES_NAN_INDEX = 1 << 3,
    GRED_TAKES_NORM = 1 << 4,
    GRED_TAKES_CORRECTION = 1 << 5,
    GRED_TAKES_K = 1 << 6,
    GRED_TAKES_TEMPERATURE = 1 << 7,
    GRED_TAKES_METHOD = 1 << 8,
    GRED_TAKES_OUTLIERS = 1 << 9,
    GRED_TAKES_WEIGHTS = 1 << 10,
    GRED_TAKES_GROUPS = 1 << 11,
    GRED_TAKES_RANKING = 1 << 12,
    GRED_TAKES_METRIC = 1 << 13,
    GRED_TAKES_INDEX_OFFSET = 1 << 14,
    GRED_TAKES_TOLERANCE = 1 << 15,
    GRED_TAKES_MASKED = 1 << 16,
};

/* A bit for each option that is not at its default, by its number in the table. */
uint64_t gred_options_set(const gred_job *job);

/* The set of all but `follows` and the deadline, which hold for one submission of a job. */
extern const uint64_t gred_lasting_options;

/* Takes the lowest bit out of such a set, which is not empty, and returns its option. */
static inline const gred_option_info *gred_options_next(uint64_t *set)
{
    int number = __builtin_ctzll(*set);

    *set &= *set - 1;
    return gred_option_describe(number);
}

static inline void *gred_option_member(const gred_option_info *option, const gred_job *job)
{
    return (char *)job + option->member;
}

/* The size of that member. */
size_t gred_option_bytes(const gred_option_info *option);

/* Whether two jobs have the same lasting options. */
bool gred_options_equal(const gred_job *a, const gred_job *b);

/* For a job whose operator is known. */
gred_status gred_options_check(const gred_job *job, struct gred_error *error);

#endif
