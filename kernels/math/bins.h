/*
 * Which count of a histogram a value goes to. That depends only on comparisons with the edges, in
 * f64. Each way of finding it gives how many edges the value has *passed*: how many of them, apart
 * from the last, are not above it.
 */
#ifndef GRED_MATH_BINS_H
#define GRED_MATH_BINS_H

#include "lib/locate.h"

/* The counts that follow those of the bins. The last is for what a mask leaves out. */
enum { BIN_BELOW, BIN_ABOVE, BIN_NAN, BIN_LEFT_OUT, EXTRA_BINS };

struct bin_scale {
    double low, high; /* the first and the last edge */
    double step, per_unit;
    int32_t bins;
};

GRED_INLINE struct bin_scale bin_scale_of(double low, double high, int32_t bins)
{
    struct bin_scale scale = {low, high, (high - low) / bins, bins / (high - low), bins};

    return scale;
}

/* The numbers are doubles so that a CPU's vectors need no lanes of another width. */
GRED_INLINE int32_t bin_of(const struct bin_scale *scale, double x, double passed)
{
    double bin = passed > 0 ? passed - 1 : scale->bins + BIN_BELOW;

    bin = x > scale->high ? scale->bins + BIN_ABOVE : bin;
    return (int32_t)(x != x ? scale->bins + BIN_NAN : bin);
}

/* The number of the edge that is nearest to x if the bins are equal. It never descends with x. */
GRED_INLINE double nearest_edge(const struct bin_scale *scale, double x)
{
    double guess = (x - scale->low) * scale->per_unit + 0.5, last = scale->bins - 1;

    guess = guess > 0 ? guess : 0;
    return (int32_t)(guess < last ? guess : last);
}

GRED_INLINE double equal_edge(const struct bin_scale *scale, double number)
{
    return number * scale->step + scale->low;
}

/* If this holds for all edges but the last, a value between two has one of them as its nearest. */
GRED_INLINE int is_equal_edge(const struct bin_scale *scale, int32_t number, double edge)
{
    return (edge == equal_edge(scale, number)) & (nearest_edge(scale, edge) == number);
}

/* So then one comparison decides, with an edge that need not be looked up. */
GRED_INLINE double equal_edges_passed(const struct bin_scale *scale, double x)
{
    double nearest = nearest_edge(scale, x);

    return x >= equal_edge(scale, nearest) ? nearest + 1 : nearest;
}

#endif
