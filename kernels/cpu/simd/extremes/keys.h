/* Vectors of keys of KEY_BITS, and how elements become them. */
#ifndef GRED_CPU_EXTREME_KEYS_H
#define GRED_CPU_EXTREME_KEYS_H

#include "kernels/cpu/simd/extremes/kernels.h"
#include "kernels/cpu/simd/lanes.h"
#include "lib/util.h"

#define WITH_BITS(before, bits, after) before##bits##after
#define BY_BITS(before, bits, after) WITH_BITS(before, bits, after)

typedef BY_BITS(int, KEY_BITS, _t) key;
typedef key keys __attribute__((vector_size(VECTOR_BYTES)));
typedef key loose_keys __attribute__((vector_size(VECTOR_BYTES), aligned(1), may_alias));

#define KEYS (VECTOR_BYTES * 8 / KEY_BITS)
#define LEAST_KEY BY_BITS(INT, KEY_BITS, _MIN)
#define GREATEST_KEY BY_BITS(INT, KEY_BITS, _MAX)

GRED_INLINE keys same_keys(key one)
{
    return (keys){0} + one;
}

GRED_INLINE keys load_keys(const key *from)
{
    return *(const loose_keys *)from;
}

GRED_INLINE void store_keys(key *to, keys x)
{
    *(loose_keys *)to = x;
}

GRED_INLINE keys pick_keys(keys which, keys a, keys b)
{
    return (which & a) | (~which & b);
}

GRED_INLINE keys greater_keys(keys a, keys b)
{
#if defined(X86) && VECTOR_BYTES == 64
    return (keys)BY_BITS(_mm512_max_epi, KEY_BITS, )((__m512i)a, (__m512i)b);
#elif defined(X86) && KEY_BITS < 64
    return (keys)BY_BITS(_mm256_max_epi, KEY_BITS, )((__m256i)a, (__m256i)b);
#else
    return pick_keys(a > b, a, b);
#endif
}

/* The words of lanes.h have 64 bits here. They are folded first, and then the keys within one. */
GRED_INLINE key greatest_lane(keys x)
{
#define ACROSS(lane, distance) ((lane) ^ (distance)) % LANES
#define FOLD_ACROSS(distance) \
    greater_keys(x, (keys)__builtin_shufflevector((word)x, (word)x, EACH_LANE(ACROSS, distance)))
    x = LANES > 4 ? FOLD_ACROSS(4) : x;
    x = LANES > 2 ? FOLD_ACROSS(2) : x;
    x = FOLD_ACROSS(1);
    UNROLL
    for (int bits = 32; bits >= KEY_BITS; bits /= 2)
        x = greater_keys(x, (keys)((uword)x >> bits));
    return x[0];
}

/* The first lane in which a comparison is true, or at least KEYS. */
GRED_INLINE int first_key_lane(keys which)
{
#if defined(X86) && VECTOR_BYTES == 64
    uint64_t bytes = _mm512_movepi8_mask((__m512i)which);
#elif defined(X86)
    uint64_t bytes = (uint32_t)_mm256_movemask_epi8((__m256i)which);
#else
    uint64_t bytes = 0;

    for (int lane = LANES - 1; lane >= 0; lane--)
        if (((uword)which)[lane])
            bytes = UINT64_C(1) << (8 * lane + __builtin_ctzll(((uword)which)[lane]) / 8);
#endif
    return (__builtin_ctzll(bytes | UINT64_C(1) << 63) + !bytes) / (int)sizeof(key);
}

/* A struct cpu_keying in this width. `is_float` is a constant. */
struct keying {
    bool is_float, is_flag;
    key kept, flipped, enough, infinity, key_of_nan;
};

GRED_INLINE struct keying keying_of(const struct cpu_keying *given, bool is_float)
{
    return (struct keying){
        is_float,           given->is_flag,       (key)given->kept,      (key)given->flipped,
        (key)given->enough, (key)given->infinity, (key)given->key_of_nan};
}

/* Negative floats are in the reverse order of their bits. The key of -0 is just below +0's. */
GRED_INLINE keys keys_at(const struct keying *by, const key *from)
{
    keys x = load_keys(from) & by->kept;

    if (!by->is_float)
        return x ^ by->flipped;

    keys ordered = x ^ ((x >> (KEY_BITS - 1)) & GREATEST_KEY) ^ by->flipped;

    return pick_keys((x & GREATEST_KEY) > by->infinity, same_keys(by->key_of_nan), ordered);
}

#endif
