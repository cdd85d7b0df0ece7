/* A temperature for each row. */
#ifndef GRED_MATH_TEMPERATURE_H
#define GRED_MATH_TEMPERATURE_H

#include "lib/locate.h"

/*
 * What a kernel with words of `word` bytes takes as the option `temperature` for a row that was
 * given this one. It is NaN, and makes the row NaN, unless that is finite and positive.
 *
 * A job's one temperature widens the arithmetic if it is not a normal f32. A row's own cannot, so
 * it moves to the nearest one.
 */
GRED_INLINE double row_temperature(double given, int word)
{
    const double least = 0x1p-126, most = 0x1.fffffep127, zero = given - given;

    if (!(given > 0) || zero != 0)
        return zero / zero;
    if (word == 8)
        return given;
    return given < least ? least : given > most ? most : given;
}

#endif
