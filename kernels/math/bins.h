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

#if WORD_BITS == 64

GRED_INLINE real bin_of(const struct bin_scale *scale, real x, real passed)
{
    real bin = pick(passed > 0, passed - 1, splat(scale->bins + BIN_BELOW));
    real other =
        pick(x > scale->high, splat(scale->bins + BIN_ABOVE), splat(scale->bins + BIN_NAN));

    return pick(x <= scale->high, bin, other);
}

/*
 * The number of the edge that is nearest to x if the bins are equal, short of the last edge.
 * Whatever the scale, it is the number of a bin, and never descends as x ascends.
 */
GRED_INLINE real nearest_edge(const struct bin_scale *scale, real x)
{
    real guess = larger((x - scale->low) * scale->per_unit, splat(0));

    guess = pick(guess < scale->bins - 1.0, guess, splat(scale->bins - 1));
    return guess + 0x1p52 - 0x1p52;
}

GRED_INLINE real equal_edge(const struct bin_scale *scale, real number)
{
    return number * scale->step + scale->low;
}

/* If this holds for all edges but the last, a value between two has one of them as its nearest. */
GRED_INLINE mask is_equal_edge(const struct bin_scale *scale, real number, real edge)
{
    return (edge == equal_edge(scale, number)) & (nearest_edge(scale, edge) == number);
}

/* So then one comparison decides, with an edge that need not be looked up. */
GRED_INLINE real equal_edges_passed(const struct bin_scale *scale, real x)
{
    real nearest = nearest_edge(scale, x);

    return pick(x >= equal_edge(scale, nearest), nearest + 1, nearest);
}

#endif

#endif
