/* A model of the one order of additions, which gives a sum's exact bits. */
#ifndef CONFORMANCE_ORDER_H
#define CONFORMANCE_ORDER_H

#include "reference.h"

/* The reduced axes of a tensor in the order in which they fold. */
struct order {
    int count;
    struct ordered_axis {
        int64_t extent, stride;
        int64_t weight; /* in the logical index */
        bool broken;    /* by blocks, so that no one stride describes it */
        bool continues; /* counts as one with the axis before it */
    } axes[GRED_MAX_RANK];
};

struct order order_of(const struct tensor *x, unsigned reduced);

/* The sum of a row, or of one of its groups if it has any, in floating point. */
struct expected ordered_sum(const struct order *order, const struct row *row, int64_t group);

#endif
