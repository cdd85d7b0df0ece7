/* What the planner needs to know of an element type. Conversions are in kernels/math/convert.h. */
#ifndef GRED_DTYPE_H
#define GRED_DTYPE_H

#include <stdbool.h>

#include "gpureduce/types.h"

#define GRED_STATE_BYTES 64
#define GRED_LARGE_STATE_BYTES 128

/* Every type's number is below this. */
enum { GRED_DTYPES = GRED_COMPARISON_STATE + 1 };

struct gred_dtype_info {
    const char *name;
    int size;
    int alignment;
    bool integer; /* bool counts as one */
    bool input_only;
    bool limited;            /* only the operators that describe or compare data read it */
    bool state;              /* a partial result */
    bool record;             /* a state, a summary or a comparison, rather than a number */
    int64_t lowest, highest; /* of an integer type that is not limited */
    int fraction_bits, least_exponent; /* of a float type; the latter is that of a normal number */
};

/* NULL for an unknown number. */
const struct gred_dtype_info *gred_dtype_info(gred_dtype dtype);

/* For a known type. */
static inline bool gred_is_float(gred_dtype dtype)
{
    return !gred_dtype_info(dtype)->integer && !gred_dtype_info(dtype)->record;
}

/*
 * The type whose arithmetic suits pairs of two known types of numbers: i8 for two 8-bit integers,
 * which are summed exactly, and otherwise f32 or f64.
 */
gred_dtype gred_joint_dtype(gred_dtype x, gred_dtype y);

/*
 * Of two known types of numbers, the one whose steps are the coarser. A float type always counts as
 * coarser than an integer one.
 */
gred_dtype gred_coarser_dtype(gred_dtype x, gred_dtype y);

#endif
