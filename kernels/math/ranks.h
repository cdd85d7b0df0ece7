/* Where a quantile lies among sorted values, and what it is there. The steps are NumPy's. */
#ifndef GRED_MATH_RANKS_H
#define GRED_MATH_RANKS_H

#include "gpureduce/types.h"
#include "lib/locate.h"

/* The ranks of two neighbours, counted from 0. They are the same if `fraction` is 0. */
struct quantile_place {
    int64_t lower, upper;
    double fraction;
};

/* A client can rewrite q after it was checked. */
GRED_INLINE double tame_q(double q)
{
    return q > 0 ? (q < 1 ? q : 1) : 0;
}

/* Whether the result is always one of the elements. */
GRED_INLINE int method_picks(int method)
{
    return method != GRED_LINEAR && method != GRED_MIDPOINT;
}

/* `count` is at least 1. */
GRED_INLINE struct quantile_place place_of_quantile(int method, int64_t count, double q)
{
    double exact = (double)(count - 1) * q;
    int64_t below = (int64_t)exact;
    double rest = exact - (double)below;
    struct quantile_place place = {below, below + (rest > 0), rest};

    if (method == GRED_MIDPOINT)
        place.fraction = rest > 0 ? 0.5 : 0;
    if (!method_picks(method))
        return place;
    if (method == GRED_HIGHER)
        place.lower = place.upper;
    if (method == GRED_NEAREST)
        place.lower += (rest > 0.5) | ((rest == 0.5) & (int)(below & 1));
    place.upper = place.lower;
    place.fraction = 0;
    return place;
}

/*
 * The number of elements that a row's ranks refer to, or 0 if its quantiles are NaN. Of `length`
 * elements, the mask leaves out `absent`. Those and the NaN are `tops` in all.
 */
GRED_INLINE int64_t count_ranked(const struct gred_params *p, int integers, int64_t length,
                                 int64_t absent, int64_t tops)
{
    if (integers)
        return length - absent;
    return tops > absent && !p->omit_nan ? 0 : length - tops;
}

/*
 * For a < b and 0 < t < 1. Where b - a would overflow, both are so large that halving them is
 * exact. An infinite neighbour prevails, and opposite ones make NaN.
 */
GRED_INLINE double interpolate(double a, double b, double t)
{
    const double greatest = 0x1.fffffffffffffp1023;
    double shrink = b - a > greatest ? 0.5 : 1, grow = b - a > greatest ? 2 : 1;
    double low = a * shrink, high = b * shrink, gap = high - low;
    double between = t < 0.5 ? low + gap * t : high - gap * (1 - t);

    return gap > greatest ? a + b : between * grow;
}

#endif
