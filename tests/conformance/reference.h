/*
 * What each operator should give, in plain long double arithmetic, and how far from it a result
 * may lie. docs/accuracy.md lists the bounds.
 */
#ifndef CONFORMANCE_REFERENCE_H
#define CONFORMANCE_REFERENCE_H

#include "trial.h"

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
    const struct shape *shape; /* of x */
    unsigned reduced;
};

bool accumulates_in_f64(const struct trial *trial);

#define SUMMARY_MEMBERS 11

/* Writes one result; or one for each element, each of the k best, or each member of a summary. */
void reference(const struct row *row, struct expected *results);

#endif
