/* Small arithmetic that every part needs. */
#ifndef GRED_UTIL_H
#define GRED_UTIL_H

#include <stddef.h>
#include <stdint.h>

#define GRED_COUNT(array) (sizeof(array) / sizeof((array)[0]))
#define GRED_OWNER(pointer, type, member) \
    ((type *)(void *)((char *)(pointer)-offsetof(type, member)))

#define GRED_KIB (INT64_C(1) << 10)
#define GRED_MIB (INT64_C(1) << 20)
#define GRED_GIB (INT64_C(1) << 30)

static inline int64_t gred_min(int64_t a, int64_t b)
{
    return a < b ? a : b;
}

static inline int64_t gred_max(int64_t a, int64_t b)
{
    return a > b ? a : b;
}

static inline int64_t gred_clamp(int64_t value, int64_t low, int64_t high)
{
    return gred_max(low, gred_min(value, high));
}

static inline int64_t gred_abs(int64_t a)
{
    return a < 0 ? -a : a;
}

static inline int64_t gred_ceil_div(int64_t a, int64_t b)
{
    return (a + b - 1) / b;
}

static inline int64_t gred_round_up(int64_t a, int64_t unit)
{
    return gred_ceil_div(a, unit) * unit;
}

static inline int64_t gred_gcd(int64_t a, int64_t b)
{
    return b ? gred_gcd(b, a % b) : a;
}

/* The least power of two that is not below `a`, and the greatest that is not above; at least 1. */
static inline int64_t gred_pow2_ceil(int64_t a)
{
    return a <= 1 ? 1 : INT64_C(1) << (64 - __builtin_clzll((uint64_t)a - 1));
}

static inline int64_t gred_pow2_floor(int64_t a)
{
    return a <= 1 ? 1 : INT64_C(1) << (63 - __builtin_clzll((uint64_t)a));
}

#endif
