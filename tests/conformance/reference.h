/*
 * What each operator should give, in plain long double arithmetic, and how far from it a result
 * may lie. docs/accuracy.md lists the bounds.
 */
#ifndef CONFORMANCE_REFERENCE_H
#define CONFORMANCE_REFERENCE_H

#include "grouping.h"

/* A result before alpha, beta and the rounding to the output's type. */
struct expected {
    long double value;
    long double
        bound;        /* 0: exact; infinite: nothing is promised, as when a partial sum overflows */
    bool integer;     /* never passes through a float */
    bool signed_zero; /* the sign of a zero is promised too */
    bool may_vanish;  /* 0 is right as well */
    int64_t index;    /* of the element that was selected, or -1 */
};

/* The values that fold into one result, in logical order. The reference overwrites them. */
struct row {
    const gred_job *job;
    gred_dtype dtype; /* of x */
    bool wide;        /* the job accumulates in f64 */
    int64_t count;
    long double *x, *dy;
    int64_t target;
    long double *y; /* of a contrast */
    gred_dtype y_dtype;
    const struct shape *shape; /* of x */
    unsigned reduced;

    /* Each of these may be NULL. */
    long double *where, *weights, *temperature;
    const long double *levels;
    int64_t level_count;
    const struct grouping *grouping;
    int64_t *numbers; /* if this is part of a row: the number of each element in the whole */
};

bool accumulates_in_f64(const struct trial *trial);

#define SUMMARY_MEMBERS 11

/*
 * Writes one result; or one for each element, each of the k best, each level, or each member of a
 * summary. With groups it writes those of each group in turn.
 */
void reference(const struct row *row, struct expected *results);

/* The same for kl and compare. */
void contrast_reference(const struct row *row, struct expected *results);

/* A copy of a group's members, as a row without groups. */
struct row row_of_group(const struct row *row, int64_t group);
void row_free(struct row *row);

/* ---- What reference() is made of ---- */

/* For a row without groups or a mask, whose temperature is the job's. */
void plain_reference(const struct row *row, struct expected *results);

/* These get their values after the option `nan` has been applied. */
void quantiles(const struct row *row, struct expected *results);
void histogram(const struct row *row, struct expected *results);

#endif
