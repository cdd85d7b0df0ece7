#include "types.h"

#include <math.h>

const struct type types[GRED_COMPARISON_STATE + 1] = {
    [GRED_F16] = {"f16", 2, .exponent_bits = 5, .fraction_bits = 10},
    [GRED_BF16] = {"bf16", 2, .exponent_bits = 8, .fraction_bits = 7},
    [GRED_F32] = {"f32", 4, .exponent_bits = 8, .fraction_bits = 23},
    [GRED_F64] = {"f64", 8, .exponent_bits = 11, .fraction_bits = 52},
    [GRED_F8E4M3] = {"f8e4m3", 1, .exponent_bits = 4, .fraction_bits = 3},
    [GRED_F8E5M2] = {"f8e5m2", 1, .exponent_bits = 5, .fraction_bits = 2},
    [GRED_I8] = {"i8", 1, .lowest = INT8_MIN, .highest = INT8_MAX},
    [GRED_U8] = {"u8", 1, .highest = UINT8_MAX},
    [GRED_I16] = {"i16", 2, .lowest = INT16_MIN, .highest = INT16_MAX},
    [GRED_U16] = {"u16", 2, .highest = UINT16_MAX},
    [GRED_I32] = {"i32", 4, .lowest = INT32_MIN, .highest = INT32_MAX},
    [GRED_U32] = {"u32", 4, .highest = UINT32_MAX},
    [GRED_I64] = {"i64", 8, .lowest = INT64_MIN, .highest = INT64_MAX},
    [GRED_BOOL] = {"bool", 1, .highest = 1},
    [GRED_STATE] = {"state", .bytes = 64},
    [GRED_SUMMARY] = {"summary", .bytes = 88},
    [GRED_SUMMARY_STATE] = {"summary-state", .bytes = 128},
    [GRED_U64] = {"u64", 8, .highest = INT64_MAX},
    [GRED_F8E4M3FNUZ] = {"f8e4m3fnuz", 1, .exponent_bits = 4, .fraction_bits = 3},
    [GRED_F8E5M2FNUZ] = {"f8e5m2fnuz", 1, .exponent_bits = 5, .fraction_bits = 2},
    [GRED_F8E8M0] = {"f8e8m0", 1, .exponent_bits = 8},
    [GRED_F4E2M1] = {"f4e2m1", 1, .exponent_bits = 2, .fraction_bits = 1},
    [GRED_COMPARISON] = {"comparison", .bytes = 88},
    [GRED_COMPARISON_STATE] = {"comparison-state", .bytes = 128},
};

uint64_t load_bits(gred_dtype dtype, const void *from)
{
    switch (types[dtype].bytes) {
    case 1:
        return *(const uint8_t *)from;
    case 2:
        return *(const uint16_t *)from;
    case 4:
        return *(const uint32_t *)from;
    default:
        return *(const uint64_t *)from;
    }
}

void store_bits(gred_dtype dtype, void *to, uint64_t bits)
{
    switch (types[dtype].bytes) {
    case 1:
        *(uint8_t *)to = (uint8_t)bits;
        break;
    case 2:
        *(uint16_t *)to = (uint16_t)bits;
        break;
    case 4:
        *(uint32_t *)to = (uint32_t)bits;
        break;
    default:
        *(uint64_t *)to = bits;
    }
}

static uint64_t bit(int place)
{
    return UINT64_C(1) << place;
}

static uint64_t sign_bit(const struct type *type)
{
    return bit(type->bytes * 8 - 1);
}

static int bias(const struct type *type)
{
    return (int)bit(type->exponent_bits - 1) - 1;
}

uint64_t greatest_bits(gred_dtype dtype)
{
    const struct type *type = &types[dtype];

    if (is_integer(dtype))
        return (uint64_t)type->highest;
    /* f8e4m3 spends its last exponent on numbers, but for one NaN. */
    return dtype == GRED_F8E4M3 ? 0x7e : sign_bit(type) - bit(type->fraction_bits) - 1;
}

union pun {
    uint64_t bits;
    double value;
};

static double decode_narrow_float(gred_dtype dtype, uint64_t bits)
{
    const struct type *type = &types[dtype];
    uint64_t magnitude = bits & (sign_bit(type) - 1), hidden = bit(type->fraction_bits);
    int64_t fraction = (int64_t)(magnitude & (hidden - 1));
    int64_t exponent = (int64_t)(magnitude >> type->fraction_bits);
    int64_t scale = larger(exponent, 1) - bias(type) - type->fraction_bits;
    union pun unit = {.bits = (uint64_t)(scale + 1023) << 52};
    double value = (double)(fraction + (exponent ? (int64_t)hidden : 0)) * unit.value;

    if (magnitude > greatest_bits(dtype))
        value = fraction ? NAN : INFINITY;
    return copysign(value, 0.5 - (double)(bits != magnitude));
}

int least_exponent(gred_dtype dtype)
{
    bool is_lower = dtype == GRED_F8E4M3FNUZ || dtype == GRED_F8E5M2FNUZ || dtype == GRED_F8E8M0;

    return 1 - bias(&types[dtype]) - is_lower;
}

static long double decode_limited(gred_dtype dtype, uint64_t bits)
{
    const struct type *type = &types[dtype];
    uint64_t sign = bit(type->exponent_bits + type->fraction_bits),
             hidden = bit(type->fraction_bits);
    int exponent = (int)((bits & (sign - 1)) >> type->fraction_bits);
    double size = ldexp((double)((bits & (hidden - 1)) + (exponent ? hidden : 0)),
                        (int)larger(exponent, 1) - 1 + least_exponent(dtype) - type->fraction_bits);

    if (dtype == GRED_F8E8M0)
        return bits == 0xff ? NAN : ldexp(1, (int)bits - 127);
    if (dtype != GRED_F4E2M1 && bits == sign)
        return NAN;
    return bits & sign ? -size : size;
}

long double decode(gred_dtype dtype, uint64_t bits)
{
    const struct type *type = &types[dtype];

    if (is_limited(dtype))
        return dtype == GRED_U64 ? (long double)bits : decode_limited(dtype, bits);
    if (dtype == GRED_F64)
        return (union pun){.bits = bits}.value;
    if (!is_integer(dtype))
        return decode_narrow_float(dtype, bits);
    if (dtype == GRED_BOOL)
        return bits != 0;
    return (int64_t)(type->lowest ? (bits ^ sign_bit(type)) - sign_bit(type) : bits);
}

/* Rounds significand * 2^exponent to nearest even. The result has no sign. */
static uint64_t encode_magnitude(gred_dtype dtype, uint64_t significand, int exponent)
{
    const struct type *type = &types[dtype];

    if (!significand)
        return 0;

    int leading = exponent + 63 - __builtin_clzll(significand);
    int field = (int)larger(leading + bias(type), 1);
    int dropped = field - bias(type) - type->fraction_bits - exponent;
    uint64_t kept = 0;

    if (dropped <= 0) {
        kept = significand << -dropped;
    } else if (dropped < 64) {
        uint64_t rest = significand & (bit(dropped) - 1), half = bit(dropped - 1);

        kept = significand >> dropped;
        kept += rest + (kept & 1) > half;
    }

    /* The leading bit of `kept` carries into the exponent's field. */
    uint64_t bits = ((uint64_t)(field - 1) << type->fraction_bits) + kept;
    uint64_t overflow = greatest_bits(dtype) + (dtype != GRED_F8E4M3);

    return bits < overflow ? bits : overflow;
}

uint64_t encode_integer(gred_dtype dtype, int64_t value)
{
    const struct type *type = &types[dtype];
    uint64_t all = sign_bit(type) * 2 - 1;

    if (dtype == GRED_BOOL)
        return value != 0;
    if (is_integer(dtype))
        return (uint64_t)larger(type->lowest, smaller(value, type->highest)) & all;
    if (value < 0)
        return sign_bit(type) | encode_magnitude(dtype, -(uint64_t)value, 0);
    return encode_magnitude(dtype, (uint64_t)value, 0);
}

static int64_t saturate(double value)
{
    if (isnan(value))
        return 0;
    if (fabs(value) >= 0x1p63)
        return value < 0 ? INT64_MIN : INT64_MAX;
    return (int64_t)value;
}

uint64_t encode_real(gred_dtype dtype, double value, gred_round round)
{
    const struct type *type = &types[dtype];

    if (dtype == GRED_BOOL)
        return value != 0;
    if (is_integer(dtype))
        return encode_integer(dtype, saturate(round == GRED_ROUND_TRUNC ? value : rint(value)));
    if (isnan(value))
        return (greatest_bits(dtype) + 1) | bit(type->fraction_bits - 1);

    /* An infinity reads as 2^1024, which overflows every type. */
    uint64_t bits = (union pun){.value = value}.bits;
    int field = (int)(bits >> 52 & 0x7ff);
    uint64_t significand = (bits & (bit(52) - 1)) | (field ? bit(52) : 0);

    return (bits >> 63) * sign_bit(type) |
           encode_magnitude(dtype, significand, (int)larger(field, 1) - 1075);
}
