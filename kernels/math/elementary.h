/*
 * exp, log and exponent arithmetic, from operations that IEEE 754 defines to the bit, so that
 * every device gives the same result.
 *
 * Everything in this folder is written on *lanes*: one number on a GPU (gpu/kernel/lanes.hpp), a
 * vector of them on a CPU (cpu/simd/lanes.h). Include one of those first. Each defines, for
 * WORD_BITS 32 or 64:
 *
 *   scalar, integer       float and int32_t, or double and int64_t
 *   real, word, uword     lanes of scalar, of integer and of its unsigned form
 *   mask                  what comparing lanes gives; combine with & and |
 *   splat, splat_word     one number in every lane
 *   pick, pick_word       mask ? a : b
 *   larger                a > b ? a : b, so b if either is NaN
 *   bits_of, real_of      the same bits as the other type
 *   to_real               a word's value
 *   fused, root           a * b + c rounded once; the square root
 */
#ifndef GRED_MATH_ELEMENTARY_H
#define GRED_MATH_ELEMENTARY_H

#if WORD_BITS == 32
#define FRACTION_BITS 23
#define EXPONENT_BIAS 127
#define WORD_MAX 0x7fffffff
#define LN2_HIGH 0x1.62e4p-1 /* ends in zeros, so that small multiples of it are exact */
#define LN2_LOW 0x1.7f7d1cp-20
#define EXP_LOWEST (-87.33654) /* just above the log of the smallest normal number */
#define EXP_STRIDE 64
#define EXP_OF_STRIDE 0x1.425982p+92
#else
#define FRACTION_BITS 52
#define EXPONENT_BIAS 1023
#define WORD_MAX 0x7fffffffffffffffLL
#define LN2_HIGH 0x1.62e42feep-1
#define LN2_LOW 0x1.a39ef35793c76p-33
#define EXP_LOWEST (-708.396418532264)
#define EXP_STRIDE 512
#define EXP_OF_STRIDE 0x1.9476504ba852ep+738
#endif

#define WORD_MIN (-WORD_MAX - 1)
#define FRACTION_UNIT ((integer)1 << FRACTION_BITS)
#define INFINITY_BITS ((2 * EXPONENT_BIAS + 1) * FRACTION_UNIT)
#define LN2 0.6931471805599453
#define LOG2_E 1.4426950408889634

/* Adding this rounds a small number to an integer, and leaves that integer in the low bits. */
#define ROUNDER (1.5 * FRACTION_UNIT)

GRED_INLINE real infinity(void)
{
    return real_of(splat_word(INFINITY_BITS));
}

GRED_INLINE real not_a_number(void)
{
    return real_of(splat_word(INFINITY_BITS + FRACTION_UNIT / 2));
}

GRED_INLINE mask is_nan(real x)
{
    return x != x; /* NOLINT(misc-redundant-expression) */
}

GRED_INLINE real magnitude(real x)
{
    return real_of(bits_of(x) & WORD_MAX);
}

GRED_INLINE mask is_finite(real x)
{
    return magnitude(x) < infinity();
}

GRED_INLINE real clamp(real x, scalar low, scalar high)
{
    return pick(x > high, splat(high), larger(x, splat(low)));
}

/* 2^n from n + ROUNDER + EXPONENT_BIAS. */
GRED_INLINE real biased_power_of_two(real biased)
{
    return real_of((word)((uword)bits_of(biased) << FRACTION_BITS));
}

/* 2^n for an integer n up to EXPONENT_BIAS; 0 if that would be subnormal. */
GRED_INLINE real power_of_two(real n)
{
    return biased_power_of_two(larger(n, splat(-EXPONENT_BIAS)) + splat(ROUNDER + EXPONENT_BIAS));
}

/* ---- exp ---- */

/* exp(r) for |r| <= ln(2) / 2. */
GRED_INLINE real exp_near_zero(real r)
{
#if WORD_BITS == 32
    /* The minimax polynomial that is exactly 1 at 0. Its relative error is 1.6 * 2^-24. */
    real p = fused(r, splat(0x1.0fa7d8p-7), splat(0x1.573ad0p-5));

    p = fused(p, r, splat(0x1.555a6ep-3));
    p = fused(p, r, splat(0x1.fffdc4p-2));
    p = fused(p, r, splat(0x1.fffff6p-1));
#else
    /* Taylor's, of degree 13: the next term is below 2^-57. */
    real p = fused(r, splat(1.0 / 6227020800), splat(1.0 / 479001600));

    p = fused(p, r, splat(1.0 / 39916800));
    p = fused(p, r, splat(1.0 / 3628800));
    p = fused(p, r, splat(1.0 / 362880));
    p = fused(p, r, splat(1.0 / 40320));
    p = fused(p, r, splat(1.0 / 5040));
    p = fused(p, r, splat(1.0 / 720));
    p = fused(p, r, splat(1.0 / 120));
    p = fused(p, r, splat(1.0 / 24));
    p = fused(p, r, splat(1.0 / 6));
    p = fused(p, r, splat(0.5));
    p = fused(p, r, splat(1));
#endif
    return fused(p, r, splat(1));
}

/* exp(x) for x from EXP_LOWEST to EXP_STRIDE, or NaN: x = n ln 2 + r, and exp(x) = 2^n exp(r). */
GRED_INLINE real exp_normal(real x)
{
    real biased = fused(x, splat(LOG2_E), splat(ROUNDER + EXPONENT_BIAS));
    real n = biased - splat(ROUNDER + EXPONENT_BIAS);
    real r = fused(n, splat(-LN2_LOW), fused(n, splat(-LN2_HIGH), x));

    return exp_near_zero(r) * biased_power_of_two(biased);
}

/* The same for any x up to EXP_STRIDE. */
GRED_INLINE real exp_bounded(real x)
{
    return pick(x < splat(EXP_LOWEST), splat(0), exp_normal(x));
}

GRED_INLINE real exp_any(real x)
{
    mask large = x > splat(EXP_STRIDE);
    real rest = pick(large, clamp(x, 0, 2 * EXP_STRIDE) - splat(EXP_STRIDE), x);

    return exp_bounded(rest) * pick(large, splat(EXP_OF_STRIDE), splat(1));
}

/* ---- Numbers with their exponent kept apart, which neither overflow nor underflow ---- */

typedef struct {
    real fraction, exponent;
} wide_real;

/* The exponent of a normal number plus ROUNDER and EXPONENT_BIAS. That spares a conversion. */
GRED_INLINE real biased_exponent(word bits)
{
    return real_of((word)((uword)(bits & INFINITY_BITS) >> FRACTION_BITS) |
                   bits_of(splat(ROUNDER)));
}

/* |fraction| in [1, 2), for a normal number. */
GRED_INLINE wide_real split_normal(real x)
{
    wide_real result = {real_of((bits_of(x) & ~INFINITY_BITS) | bits_of(splat(1))),
                        biased_exponent(bits_of(x)) - splat(ROUNDER + EXPONENT_BIAS)};

    return result;
}

/* The same for any x. Zero, infinity and NaN stay as they are, with the exponent 0. */
GRED_INLINE wide_real split(real x)
{
    mask ordinary = (magnitude(x) > splat(0)) & (magnitude(x) < infinity());
    mask subnormal = (bits_of(x) & INFINITY_BITS) == 0;
    wide_real parts = split_normal(pick(subnormal, x * splat(FRACTION_UNIT), x));
    real exponent = parts.exponent - pick(subnormal, splat(FRACTION_BITS), splat(0));
    wide_real result = {pick(ordinary, parts.fraction, x), pick(ordinary, exponent, splat(0))};

    return result;
}

/* x * 2^n for any integer n, rounded once. */
GRED_INLINE real scale(real x, real n)
{
    wide_real parts = split(x);
    real total = parts.exponent + n;
    real first = clamp(total, 1 - EXPONENT_BIAS, EXPONENT_BIAS);
    real second = clamp(total - first, 1 - EXPONENT_BIAS, EXPONENT_BIAS);

    return parts.fraction * power_of_two(first) * power_of_two(second);
}

GRED_INLINE real nearest_integer(real x)
{
    mask small = magnitude(x) < splat(FRACTION_UNIT / 2.0);

    return pick(small, x + splat(ROUNDER) - splat(ROUNDER), x);
}

/* 2^t, for any finite t. */
GRED_INLINE wide_real wide_exp2(real t)
{
    real n = nearest_integer(t);
    wide_real result = {exp_near_zero((t - n) * splat(LN2)), n};

    return result;
}

/* ---- log ---- */

/* ln(f) = 2 atanh(s) with s = (f - 1) / (f + 1); for f in [1/sqrt 2, sqrt 2], |s| < 0.172. */
GRED_INLINE real log_near_one(real f)
{
    real s = (f - splat(1)) / (f + splat(1));
    real s2 = s * s;
    real p = splat(0);

    for (int k = WORD_BITS == 32 ? 9 : 21; k >= 3; k -= 2)
        p = fused(p, s2, splat(2.0 / k));
    return fused(p * s2, s, s + s);
}

GRED_INLINE real log_any(real x)
{
    wide_real parts = split(x);
    mask high = parts.fraction > splat(1.4142135623730951);
    real n = pick(high, parts.exponent + splat(1), parts.exponent);
    real near = log_near_one(pick(high, parts.fraction * splat(0.5), parts.fraction));
    real result = fused(n, splat(LN2_HIGH), fused(n, splat(LN2_LOW), near));

    result = pick(x < infinity(), result, x);
    result = pick(x < splat(0), not_a_number(), result);
    return pick(x == splat(0), -infinity(), result);
}

/* ln(1 + t) for t >= 0. The quotient undoes the rounding of 1 + t, so a tiny t is not lost. */
GRED_INLINE real log_one_plus(real t)
{
    real u = splat(1) + t;

    return pick(u == splat(1), t, log_any(u) * (t / (u - splat(1))));
}

/* log2 |x| for a finite x other than 0. */
GRED_INLINE real wide_log2(wide_real x)
{
    return fused(log_any(magnitude(x.fraction)), splat(LOG2_E), x.exponent);
}

#endif
