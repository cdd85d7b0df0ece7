#include "client/cli/util/number_text.h"

#include <inttypes.h>
#include <math.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>

static const struct float_format {
    int fraction_bits, least_exponent;
    int sure_digits;   /* any decimal of so many digits survives a trip through a normal number */
    int enough_digits; /* and any number survives a trip through so many */
} formats[] = {
    [GRED_F16] = {10, -14, 3, 5},
    [GRED_BF16] = {7, -126, 2, 4},
    [GRED_F32] = {23, -126, 6, 9},
    [GRED_F64] = {52, -1022, 15, 17},
};

/* digits * 10^exponent */
struct decimal {
    uint64_t digits;
    int exponent;
};

static double from_16_bits(uint16_t bits, const struct float_format *format)
{
    int hidden_bit = 1 << format->fraction_bits, fraction = bits & (hidden_bit - 1);
    int exponent = (bits & 0x7fff) >> format->fraction_bits;
    int scale = format->least_exponent - format->fraction_bits;
    double magnitude =
        exponent ? ldexp(hidden_bit + fraction, scale + exponent - 1) : ldexp(fraction, scale);

    if (exponent == 0x7fff >> format->fraction_bits)
        magnitude = fraction ? NAN : INFINITY;
    return bits >> 15 ? -magnitude : magnitude;
}

static double round_to(double value, const struct float_format *format)
{
    int exponent = ilogb(value) > format->least_exponent ? ilogb(value) : format->least_exponent;

    if (isinf(value))
        return value;
    exponent -= format->fraction_bits;
    return ldexp(nearbyint(ldexp(value, -exponent)), exponent);
}

/* Most readers go through a double. For a few f32 that rounds differently, so both must agree. */
static bool reads_back(struct decimal decimal, double value, gred_dtype dtype)
{
    char text[40];

    snprintf(text, sizeof text, "%" PRIu64 "e%d", decimal.digits, decimal.exponent);
    return round_to(strtod(text, NULL), &formats[dtype]) == value &&
           (dtype != GRED_F32 || strtof(text, NULL) == value);
}

static struct decimal nearest_decimal(double value, int length)
{
    struct decimal decimal = {0};
    char text[40], *at = text;

    snprintf(text, sizeof text, "%.*e", length - 1, value);
    for (; *at != 'e'; at++)
        if (*at != '.')
            decimal.digits = decimal.digits * 10 + (uint64_t)(*at - '0');
    decimal.exponent = (int)strtol(at + 1, NULL, 10) - (length - 1);
    return decimal;
}

/* Of a positive, finite value. It may end in zeros. */
static struct decimal shortest_decimal(double value, gred_dtype dtype)
{
    const struct float_format *format = &formats[dtype];
    int exponent, length = ilogb(value) < format->least_exponent ? 1 : format->sure_digits;
    bool power_of_two = frexp(value, &exponent) == 0.5;

    for (; length < format->enough_digits; length++) {
        struct decimal decimal = nearest_decimal(value, length);

        if (reads_back(decimal, value, dtype))
            return decimal;
        /* The gap above a power of two is twice that below, so the farther neighbour may do. */
        decimal.digits++;
        if (power_of_two && reads_back(decimal, value, dtype))
            return decimal;
    }
    return nearest_decimal(value, length);
}

/* Of a positive, finite value, laid out as %g would at the type's full precision. */
static void write_magnitude(char *text, size_t size, double value, gred_dtype dtype)
{
    struct decimal decimal = shortest_decimal(value, dtype);
    char digits[21];

    for (; decimal.digits && decimal.digits % 10 == 0; decimal.digits /= 10)
        decimal.exponent++;

    int length = snprintf(digits, sizeof digits, "%" PRIu64, decimal.digits);
    int whole = length + decimal.exponent; /* digits before the point */

    if (whole < -3 || whole > formats[dtype].enough_digits)
        snprintf(text, size, "%c%s%se%+03d", digits[0], length > 1 ? "." : "", digits + 1,
                 whole - 1);
    else if (whole >= length) /* 65504 is no longer than 65500, and exact */
        snprintf(text, size, "%.0f", value);
    else if (whole > 0)
        snprintf(text, size, "%.*s.%s", whole, digits, digits + whole);
    else
        snprintf(text, size, "0.%.*s%s", -whole, "000", digits);
}

static struct number_text float_text(double value, gred_dtype dtype, enum notation notation)
{
    const char *sign = signbit(value) && !isnan(value) ? "-" : "";
    bool json = notation == NOTATION_JSON;
    struct number_text result;
    char magnitude[36] = "0";

    if (!isfinite(value)) {
        snprintf(result.text, sizeof result.text, json ? "\"%s%s\"" : "%s%s", sign,
                 isnan(value) ? "nan" : "inf");
        return result;
    }
    if (value != 0)
        write_magnitude(magnitude, sizeof magnitude, fabs(value), dtype);
    /* A JSON reader takes -0 for an integer, and drops its sign. */
    snprintf(result.text, sizeof result.text, "%s%s%s", sign, magnitude,
             json && !strpbrk(magnitude, ".e") ? ".0" : "");
    return result;
}

static struct number_text integer_text(int64_t value)
{
    struct number_text result;

    snprintf(result.text, sizeof result.text, "%" PRId64, value);
    return result;
}

struct number_text number_text(gred_dtype dtype, const void *element, enum notation notation)
{
    static const struct number_text truths[][2] = {
        [NOTATION_PLAIN] = {{"0"}, {"1"}},
        [NOTATION_JSON] = {{"false"}, {"true"}},
    };

    switch (dtype) {
    case GRED_F16:
    case GRED_BF16:
        return float_text(from_16_bits(*(const uint16_t *)element, &formats[dtype]), dtype,
                          notation);
    case GRED_F32:
        return float_text(*(const float *)element, dtype, notation);
    case GRED_F64:
        return float_text(*(const double *)element, dtype, notation);
    case GRED_BOOL:
        return truths[notation][*(const uint8_t *)element != 0];
    case GRED_I8:
        return integer_text(*(const int8_t *)element);
    case GRED_U8:
        return integer_text(*(const uint8_t *)element);
    case GRED_I16:
        return integer_text(*(const int16_t *)element);
    case GRED_U16:
        return integer_text(*(const uint16_t *)element);
    case GRED_I32:
        return integer_text(*(const int32_t *)element);
    case GRED_U32:
        return integer_text(*(const uint32_t *)element);
    default:
        return integer_text(*(const int64_t *)element);
    }
}
