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
    return dtype >= GRED_I8 && dtype <= GRED_BOOL;
}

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
    default:
        return (float)(double)decode_i64(dtype, bits);
    }
}

GRED_INLINE double decode_f64(int dtype, uint64_t bits)
{
    if (dtype == GRED_F64)
        return f64_of_bits(bits);
    if (dtype == GRED_I64 || dtype == GRED_U32)
        return (double)decode_i64(dtype, bits);
    if (is_integer_type(dtype))
        return (int32_t)decode_i64(dtype, bits);
    return decode_f32(dtype, bits);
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
