/*
 * The reference for vecdot, squared-distance, cosine and search. It has a scalar model of their
 * order of additions, which gives exact bits, and the definitions in long double with their bounds.
 */
#ifndef CONFORMANCE_REFERENCE_PAIRS_H
#define CONFORMANCE_REFERENCE_PAIRS_H

#include "reference.h"

/* A trial's inputs as row-major matrices, rounded to the type of its arithmetic. */
struct pairing {
    const struct trial *trial;
    gred_dtype arithmetic;
    int64_t length;
    double *x, *y;
    double *where; /* NULL without a mask. That of a search has a row for each query. */
};

struct pairing pairing_of(const struct trial *trial);
void pairing_free(struct pairing *pairing);

struct expected ordered_pairs(const struct pairing *pairing, int64_t row);
struct expected bounded_pairs(const struct pairing *pairing, int64_t row);

/* Writes k results, by sorting the scores of the whole table. */
void best_rows(const struct pairing *pairing, int64_t query, struct expected *results);

#endif
