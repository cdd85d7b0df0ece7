/* The limits of an accumulator's type, and the sums that the reference holds against it. */
#ifndef CONFORMANCE_PRECISION_H
#define CONFORMANCE_PRECISION_H

#include <float.h>
#include <math.h>
#include <stdbool.h>

struct precision {
    long double unit, tiniest, least_normal, greatest;
};

static inline const struct precision *precision_for(bool wide)
{
    static const struct precision f32 = {0x1p-24L, FLT_TRUE_MIN, FLT_MIN, FLT_MAX};
    static const struct precision f64 = {0x1p-53L, DBL_TRUE_MIN, DBL_MIN, DBL_MAX};

    return wide ? &f64 : &f32;
}

/* A compensated sum, so that the reference's own error does not grow with N. */
struct total {
    long double sum, lost, magnitude; /* of the finite terms */
    long double special;              /* of the others */
};

static inline void total_add(struct total *total, long double term)
{
    if (!(fabsl(term) <= LDBL_MAX)) {
        /* In double, because the x87 unit takes hundreds of cycles over these. */
        total->special = (double)total->special + (double)term;
        return;
    }

    long double sum = total->sum + term, taken = sum - total->sum;

    total->lost += (total->sum - (sum - taken)) + (term - taken);
    total->sum = sum;
    total->magnitude += fabsl(term);
}

static inline long double total_value(const struct total *total)
{
    return total->special != 0 ? total->special : total->sum + total->lost;
}

#endif
