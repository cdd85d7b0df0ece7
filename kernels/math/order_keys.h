/*
 * Quantiles select among keys: signed integers in the order of the elements, with -0 below +0. A
 * key is a word of 64 bits for f64 and i64, and of 32 bits otherwise. It has no more significant
 * bits than its element.
 *
 * A NaN, and whatever the mask leaves out, has TOP_KEY. It then changes no rank of the others, and
 * need only be counted. So it does no harm that the greatest integer has that key too.
 */
#ifndef GRED_MATH_ORDER_KEYS_H
#define GRED_MATH_ORDER_KEYS_H

#include "kernels/math/convert.h"
#include "kernels/math/ranks.h"

#define TOP_KEY ((integer)(~0ULL >> (65 - WORD_BITS)))
#define BOTTOM_KEY (-TOP_KEY - 1)

/* All the bits of a float but its sign. */
GRED_INLINE integer size_bits_of(int dtype)
{
    if (dtype == GRED_F8E4M3 || dtype == GRED_F8E5M2)
        return 0x7f;
    return dtype == GRED_F16 || dtype == GRED_BF16 ? 0x7fff : TOP_KEY;
}

/* The greatest of those that is not a NaN. */
GRED_INLINE integer greatest_size_of(int dtype)
{
    switch (dtype) {
    case GRED_F8E4M3:
        return 0x7e;
    case GRED_F8E5M2:
        return 0x7c;
    case GRED_F16:
        return 0x7c00;
    case GRED_BF16:
        return 0x7f80;
    default:
        return (integer)(WORD_BITS == 32 ? 0x7f800000 : 0x7ff0000000000000LL);
    }
}

/* `bits` has zeros above the element's. `nan_key` is TOP_KEY, or 0 to read a NaN as zero. */
GRED_INLINE integer key_of_element(int dtype, integer bits, integer nan_key)
{
    if (dtype == GRED_U32)
        return bits ^ BOTTOM_KEY;
    if (is_integer_type(dtype))
        return (integer)decode_i64(dtype, (uint64_t)bits);

    integer size = bits & size_bits_of(dtype), key = size == bits ? size : ~size;

    return size > greatest_size_of(dtype) ? nan_key : key;
}

GRED_INLINE double value_of_key(int dtype, integer key)
{
    if (is_integer_type(dtype))
        return dtype == GRED_U32 ? (double)key + 0x1p31 : (double)key;

    double size = decode_f64(dtype, (uint64_t)(key < 0 ? ~key : key));

    return key < 0 ? -size : size;
}

/* A `fraction` that is NaN makes the result NaN. */
GRED_INLINE double quantile_between(int dtype, integer lower, integer upper, double fraction)
{
    double a = value_of_key(dtype, lower), b = value_of_key(dtype, upper);
    double between = interpolate(a, b, fraction), result = lower == upper ? a : between;

    return fraction != fraction ? fraction : result;
}

#endif
