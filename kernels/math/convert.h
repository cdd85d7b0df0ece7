/*
 * Conversions between the bits of an element, of any type, and the three kinds of
 * number that kernels compute with (f32, f64, i64). One element at a time; where the type is a
 * constant, the choices below vanish.
 *
 * The device supplies bits_of_f32, f32_of_bits, bits_of_f64 and f64_of_bits, and may
 * supply f32_of_f16 and f16_of_f32 in hardware by defining HAS_F16.
 */
#ifndef GRED_MATH_CONVERT_H
#define GRED_MATH_CONVERT_H

#include "gpureduce/types.h"
#include "lib/work.h"

#define F32_NAN 0x7fc00000u
#define F64_NAN 0x7ff8000000000000uLL

/* ---- Narrow floats ---- */

#ifndef HAS_F16

GRED_INLINE float f32_of_f16(uint32_t half)
{
    uint32_t size = half & 0x7fff;
    uint32_t rebiased = (size << 13) + (size >= 0x7c00 ? 0x70000000 : 0x38000000);
    uint32_t bits = size < 0x400 ? bits_of_f32((float)(int32_t)size * 0x1p-24f) : rebiased;

    return f32_of_bits(bits | (half & 0x8000) << 16);
}

/* To nearest even; not for NaN. */
GRED_INLINE uint32_t f16_of_f32(float value)
{
    uint32_t size = bits_of_f32(value) & 0x7fffffff;
    uint32_t normal = (size - 0x38000000 + 0xfff + (size >> 13 & 1)) >> 13;
    /* Beside 0.5, the last place of an f32 is worth 2^-24: that of a subnormal f16. */
    uint32_t subnormal = bits_of_f32(f32_of_bits(size) + 0.5f) - bits_of_f32(0.5f);
    uint32_t half = size < 0x38800000 ? subnormal : normal < 0x7c00 ? normal : 0x7c00;

    return half | (bits_of_f32(value) >> 16 & 0x8000);
}

#endif

GRED_INLINE uint32_t bf16_of_f32(float value)
{
    uint32_t bits = bits_of_f32(value);

    return (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}

/* Its bits, moved into place, are those of an f16 that is 256 times too small. */
GRED_INLINE float f32_of_f8e4m3(uint32_t byte)
{
    float value = f32_of_f16((byte & 0x80) << 8 | (byte & 0x7f) << 7) * 256;

    return (byte & 0x7f) == 0x7f ? f32_of_bits(F32_NAN) : value;
}

/* A float of a few bits that has no infinity, from the bits without its sign. */
GRED_INLINE float f32_of_small(uint32_t is_negative, uint32_t size, int fraction_bits, int bias)
{
    float least = f32_of_bits((uint32_t)(128 - bias - fraction_bits) << 23);
    uint32_t normal = (size << (23 - fraction_bits)) + ((uint32_t)(127 - bias) << 23);
    uint32_t bits = size >> fraction_bits ? normal : bits_of_f32((float)(int32_t)size * least);

    return f32_of_bits(bits | is_negative << 31);
}

/* What would be -0 is the only NaN. */
GRED_INLINE float f32_of_fnuz(uint32_t byte, int fraction_bits, int bias)
{
    return byte == 0x80 ? f32_of_bits(F32_NAN)
                        : f32_of_small(byte >> 7, byte & 0x7f, fraction_bits, bias);
}

/* The least one, 2^-127, is a subnormal f32. */
GRED_INLINE float f32_of_f8e8m0(uint32_t byte)
{
    return f32_of_bits(byte == 0xff ? F32_NAN : byte ? byte << 23 : 1 << 22);
}

/* Rounds towards zero and sets the last bit if that lost anything. A second rounding, to a
 * narrower type, then gives what a single one would have. */
GRED_INLINE float f32_rounded_to_odd(double value)
{
    float nearest = (float)value;
    uint32_t away = value > 0 ? nearest > value : nearest < value;

    return f32_of_bits((bits_of_f32(nearest) - away) | (nearest != value));
}

/* ---- Reading ---- */

GRED_INLINE int is_integer_type(int dtype)
{
    return (dtype >= GRED_I8 && dtype <= GRED_BOOL) || dtype == GRED_U64;
}

/* A u64 keeps its bits. */
GRED_INLINE int64_t decode_i64(int dtype, uint64_t bits)
{
    switch (dtype) {
    case GRED_I8:
        return (int64_t)((bits ^ 0x80) - 0x80);
    case GRED_I16:
        return (int16_t)bits;
    case GRED_I32:
        return (int32_t)bits;
    case GRED_BOOL:
        return bits != 0;
    default:
        return (int64_t)bits;
    }
}

GRED_INLINE float decode_f32(int dtype, uint64_t bits)
{
    switch (dtype) {
    case GRED_F16:
        return f32_of_f16((uint32_t)bits);
    case GRED_BF16:
        return f32_of_bits((uint32_t)bits << 16);
    case GRED_F32:
        return f32_of_bits((uint32_t)bits);
    case GRED_F64:
        return (float)f64_of_bits(bits);
    case GRED_F8E4M3:
        return f32_of_f8e4m3((uint32_t)bits);
    case GRED_F8E5M2:
        return f32_of_f16((uint32_t)bits << 8);
    case GRED_F8E4M3FNUZ:
        return f32_of_fnuz((uint32_t)bits, 3, 8);
    case GRED_F8E5M2FNUZ:
        return f32_of_fnuz((uint32_t)bits, 2, 16);
    case GRED_F8E8M0:
        return f32_of_f8e8m0((uint32_t)bits);
    case GRED_F4E2M1:
        return f32_of_small((uint32_t)bits >> 3 & 1, (uint32_t)bits & 7, 1, 1);
    case GRED_U64:
        return (float)(double)bits;
    default:
        return (float)(double)decode_i64(dtype, bits);
    }
}

GRED_INLINE double decode_f64(int dtype, uint64_t bits)
{
    if (dtype == GRED_F64)
        return f64_of_bits(bits);
    if (dtype == GRED_U64)
        return (double)bits;
    if (dtype == GRED_I64 || dtype == GRED_U32)
        return (double)decode_i64(dtype, bits);
    if (is_integer_type(dtype))
        return (int32_t)decode_i64(dtype, bits);
    return decode_f32(dtype, bits);
}

/* Whether f64 would lose the difference of two integers of these types. */
GRED_INLINE int needs_exact_difference(int x_type, int y_type)
{
    return is_integer_type(x_type) && is_integer_type(y_type) &&
           (x_type == GRED_I64 || x_type == GRED_U64 || y_type == GRED_I64 || y_type == GRED_U64);
}

/* x - y for what decode_i64() gave, rounded once. The differences of their halves are exact. */
GRED_INLINE double exact_difference(int x_type, int64_t x, int y_type, int64_t y)
{
    int64_t x_high = x_type == GRED_U64 ? (int64_t)((uint64_t)x >> 32) : x >> 32;
    int64_t y_high = y_type == GRED_U64 ? (int64_t)((uint64_t)y >> 32) : y >> 32;

    return (double)(x_high - y_high) * 0x1p32 + (double)((x & 0xffffffff) - (y & 0xffffffff));
}

/* ---- Writing. Every NaN becomes the positive quiet one. ---- */

GRED_INLINE int64_t saturate(int64_t value, int64_t low, int64_t high)
{
    return value < low ? low : value > high ? high : value;
}

GRED_INLINE uint64_t encode_as_integer(int dtype, int64_t value)
{
    switch (dtype) {
    case GRED_I8:
        return (uint64_t)saturate(value, -128, 127);
    case GRED_U8:
        return (uint64_t)saturate(value, 0, 255);
    case GRED_I16:
        return (uint64_t)saturate(value, -32768, 32767);
    case GRED_U16:
        return (uint64_t)saturate(value, 0, 65535);
    case GRED_I32:
        return (uint64_t)saturate(value, -2147483648LL, 2147483647LL);
    case GRED_U32:
        return (uint64_t)saturate(value, 0, 4294967295LL);
    case GRED_BOOL:
        return value != 0;
    default:
        return (uint64_t)value;
    }
}

GRED_INLINE int64_t i64_of_f64(double value, int truncate)
{
    if (value >= 0x1p63)
        return 0x7fffffffffffffffLL;
    if (value > -0x1p63)
        return (int64_t)(truncate ? value : rint(value));
    return value < 0 ? -0x7fffffffffffffffLL - 1 : 0;
}

/* `dtype` is f16, bf16 or f32. */
GRED_INLINE uint32_t encode_as_narrow_float(int dtype, float value)
{
    float tidy = value != value ? f32_of_bits(F32_NAN) : value;

    if (dtype == GRED_F16)
        return value != value ? 0x7e00 : f16_of_f32(value);
    return dtype == GRED_BF16 ? bf16_of_f32(tidy) : bits_of_f32(tidy);
}

GRED_INLINE uint64_t encode_f64(int dtype, double value, int truncate)
{
    if (dtype == GRED_F64)
        return value != value ? F64_NAN : bits_of_f64(value);
    if (dtype == GRED_BOOL)
        return value != 0;
    if (is_integer_type(dtype))
        return encode_as_integer(dtype, i64_of_f64(value, truncate));
    return encode_as_narrow_float(dtype,
                                  dtype == GRED_F32 ? (float)value : f32_rounded_to_odd(value));
}

GRED_INLINE uint64_t encode_f32(int dtype, float value, int truncate)
{
    if (dtype == GRED_F64 || is_integer_type(dtype))
        return encode_f64(dtype, value, truncate);
    return encode_as_narrow_float(dtype, value);
}

GRED_INLINE uint64_t encode_i64(int dtype, int64_t value, int truncate)
{
    if (is_integer_type(dtype))
        return encode_as_integer(dtype, value);

    /* Past 2^53 the way through f64 would round twice, so round to odd first. */
    int wide = value > 1LL << 53 || value < -(1LL << 53);
    int64_t odd = (value & ~0x7ffLL) | (value & 0x7ff ? 0x800 : 0);

    return encode_f64(dtype, (double)(wide && dtype != GRED_F64 ? odd : value), truncate);
}

/* alpha * value + beta * old, in f64 whatever the accumulator. `old` is not used if beta is 0. */
GRED_INLINE double scale_result(const struct gred_params *p, double value, double old)
{
    return p->beta == 0 ? p->alpha * value : fma(p->alpha, value, p->beta * old);
}

#endif
