/*
 * Lanes for kernels/math on a CPU: compiler vectors of the native width. Wider ones would do, but
 * GCC 12 turns their comparisons into scalar code.
 */
#ifndef GRED_CPU_LANES_H
#define GRED_CPU_LANES_H

#include <math.h>
#include <stdint.h>
#include <string.h>

#if defined(__x86_64__)
#include <immintrin.h>
#endif

/* Builds under a sanitizer give these up, in order to compile in seconds. */
#ifdef OUTLINED
#define GRED_INLINE static __attribute__((noinline))
#else
#define GRED_INLINE static inline __attribute__((always_inline))
#endif
#ifdef ROLLED
#define UNROLL
#else
#define UNROLL _Pragma("GCC unroll 16")
#endif
#define NO_UNROLL _Pragma("GCC unroll 1")

/* A test sets VECTOR_BYTES to 64, to run the width of AVX-512 on a processor without it. */
#if defined(VECTOR_BYTES)
#elif defined(__AVX512F__)
#define VECTOR_BYTES 64
#define X86(name) X86_TYPED(_mm512_##name)
#elif defined(__AVX2__)
#define VECTOR_BYTES 32
#define X86(name) X86_TYPED(_mm256_##name)
#else
#define VECTOR_BYTES 16
#endif

#if WORD_BITS == 32
typedef float scalar;
typedef int32_t integer;
typedef uint32_t unsigned_integer;
#define X86_TYPED(name) name##_ps
#define LIBM(name) name##f
#else
typedef double scalar;
typedef int64_t integer;
typedef uint64_t unsigned_integer;
#define X86_TYPED(name) name##_pd
#define LIBM(name) name
#endif

#define LANES (VECTOR_BYTES * 8 / WORD_BITS)

typedef scalar real __attribute__((vector_size(VECTOR_BYTES)));
typedef integer word __attribute__((vector_size(VECTOR_BYTES)));
typedef unsigned_integer uword __attribute__((vector_size(VECTOR_BYTES)));
typedef word mask;

#define LANES_2(F, x) F(0, x), F(1, x)
#define LANES_4(F, x) LANES_2(F, x), F(2, x), F(3, x)
#define LANES_8(F, x) LANES_4(F, x), F(4, x), F(5, x), F(6, x), F(7, x)
#define LANES_16(F, x) \
    LANES_8(F, x), F(8, x), F(9, x), F(10, x), F(11, x), F(12, x), F(13, x), F(14, x), F(15, x)
#if LANES == 2
#define EACH_LANE LANES_2
#elif LANES == 4
#define EACH_LANE LANES_4
#elif LANES == 8
#define EACH_LANE LANES_8
#else
#define EACH_LANE LANES_16
#endif

#define FOR_EACH_LANE(lane) for (int lane = 0; lane < LANES; lane++)
#define LANE_OF(x, lane) (x)[lane]

#define SAME_IN_LANE(lane, x) x
#define NUMBER_OF_LANE(lane, x) lane

GRED_INLINE real splat(scalar x)
{
    return (real){EACH_LANE(SAME_IN_LANE, x)};
}

GRED_INLINE word splat_word(integer x)
{
    return (word){EACH_LANE(SAME_IN_LANE, x)};
}

GRED_INLINE word lane_numbers(void)
{
    return (word){EACH_LANE(NUMBER_OF_LANE, 0)};
}

GRED_INLINE word bits_of(real x)
{
    return (word)x;
}

GRED_INLINE real real_of(word bits)
{
    return (real)bits;
}

GRED_INLINE real to_real(word x)
{
    return __builtin_convertvector(x, real);
}

GRED_INLINE word pick_word(mask which, word a, word b)
{
    return (which & a) | (~which & b);
}

GRED_INLINE real pick(mask which, real a, real b)
{
    return real_of(pick_word(which, bits_of(a), bits_of(b)));
}

GRED_INLINE real larger(real a, real b)
{
#ifdef X86
    return X86(max)(a, b);
#else
    return pick(a > b, a, b);
#endif
}

GRED_INLINE real smaller(real a, real b)
{
#ifdef X86
    return X86(min)(a, b);
#else
    return pick(a < b, a, b);
#endif
}

/* Without FMA instructions this calls libm, which is slow but exact. */
GRED_INLINE real fused(real a, real b, real c)
{
#ifdef X86
    return X86(fmadd)(a, b, c);
#else
#define FUSED_LANE(lane, x) LIBM(fma)(a[lane], b[lane], c[lane])
    return (real){EACH_LANE(FUSED_LANE, 0)};
#endif
}

GRED_INLINE real root(real x)
{
#define ROOT_OF_LANE(lane, x) LIBM(sqrt)(x[lane])
    return (real){EACH_LANE(ROOT_OF_LANE, x)};
}

GRED_INLINE int any_lane(mask which)
{
#if defined(X86) && VECTOR_BYTES == 64
    return _mm512_test_epi32_mask((__m512i)which, (__m512i)which) != 0;
#elif defined(X86)
    return _mm256_movemask_epi8((__m256i)which) != 0;
#else
    integer any = 0;

    UNROLL
    for (int lane = 0; lane < LANES; lane++)
        any |= which[lane];
    return any != 0;
#endif
}

/* A bit for each lane. */
GRED_INLINE unsigned lane_bits(mask which)
{
#if defined(X86) && VECTOR_BYTES == 64 && WORD_BITS == 32
    return _mm512_movepi32_mask((__m512i)which);
#elif defined(X86) && VECTOR_BYTES == 64
    return _mm512_movepi64_mask((__m512i)which);
#elif defined(X86)
    return (unsigned)X86(movemask)((real)which);
#else
    unsigned bits = 0;

    UNROLL
    for (int lane = 0; lane < LANES; lane++)
        bits |= (unsigned)which[lane] & 1u << lane;
    return bits;
#endif
}

/* ---- Memory, at any alignment ---- */

/* With memcpy(), GCC 12 moves a vector as an integer, and often through the stack. */
typedef scalar loose_real __attribute__((vector_size(VECTOR_BYTES), aligned(1), may_alias));

GRED_INLINE real load(const void *from)
{
    return *(const loose_real *)from;
}

GRED_INLINE void store(void *to, real x)
{
    *(loose_real *)to = x;
}

GRED_INLINE mask first_lanes(int64_t count)
{
    return lane_numbers() < (integer)count;
}

/* Reads `count` <= LANES words and no more. The other lanes are 0. */
GRED_INLINE real load_first(const scalar *from, int64_t count)
{
#if defined(X86) && VECTOR_BYTES == 64
    return X86(maskz_loadu)((1u << count) - 1, from);
#elif defined(X86)
    return X86(maskload)(from, (__m256i)first_lanes(count));
#else
#define LOAD_LANE(lane, x) (lane < count ? from[lane] : 0)
    return (real){EACH_LANE(LOAD_LANE, 0)};
#endif
}

/* Writes `count` <= LANES words and no more. */
GRED_INLINE void store_first(scalar *to, real x, int64_t count)
{
#if defined(X86) && VECTOR_BYTES == 64
    X86(mask_storeu)(to, (1u << count) - 1, x);
#else
    for (int lane = 0; lane < count; lane++)
        to[lane] = x[lane];
#endif
}

/* Moves each lane down by `count`. What comes in at the top is unspecified. */
GRED_INLINE real slide_down(real x, int64_t count)
{
#if defined(X86) && VECTOR_BYTES == 64
    return X86(permutexvar)((__m512i)(lane_numbers() + (integer)count), x);
#elif defined(X86)
    __m256i from = _mm256_add_epi32(_mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7),
                                    _mm256_set1_epi32((int)count * (WORD_BITS / 32)));

    return (real)_mm256_permutevar8x32_ps((__m256)x, from);
#else
#define SLID_LANE(lane, x) x[(lane + count) & (LANES - 1)]
    return (real){EACH_LANE(SLID_LANE, x)};
#endif
}

/*
 * ---- Shuffles that line up neighbours for merging ----
 *
 * Each takes the even (odd = 0) or the odd (odd = 1) members of two vectors. Shuffles are cheap
 * within a 16-byte block, so NEAR pairs the words of each block, and FAR then pairs whole blocks.
 */
#define BLOCK_LANES (128 / WORD_BITS)
#define NEAR_LANE(lane, odd)                                                           \
    (lane % BLOCK_LANES * 2 / BLOCK_LANES * LANES + lane / BLOCK_LANES * BLOCK_LANES + \
     lane * 2 % BLOCK_LANES + odd)
#define FAR_LANE(lane, odd) ((lane / BLOCK_LANES * 2 + odd) * BLOCK_LANES + lane % BLOCK_LANES)

GRED_INLINE real evens(real a, real b, int near)
{
    return near ? __builtin_shufflevector(a, b, EACH_LANE(NEAR_LANE, 0))
                : __builtin_shufflevector(a, b, EACH_LANE(FAR_LANE, 0));
}

GRED_INLINE real odds(real a, real b, int near)
{
    return near ? __builtin_shufflevector(a, b, EACH_LANE(NEAR_LANE, 1))
                : __builtin_shufflevector(a, b, EACH_LANE(FAR_LANE, 1));
}

/* The greatest lane, in every lane. */
GRED_INLINE real max_of_lanes(real x)
{
    UNROLL
    for (int level = 0; level < __builtin_ctz(LANES); level++)
        x = larger(evens(x, x, 1 << level < BLOCK_LANES), odds(x, x, 1 << level < BLOCK_LANES));
    return x;
}

/* Lane i of the result is the pairwise sum of the lanes of x[i]. It overwrites x. */
GRED_INLINE real sums_of_lanes(real x[LANES])
{
    UNROLL
    for (int level = 0; level < __builtin_ctz(LANES); level++) {
        UNROLL
        for (int i = 0; i < LANES / 2 >> level; i++)
            x[i] = evens(x[2 * i], x[2 * i + 1], 1 << level < BLOCK_LANES) +
                   odds(x[2 * i], x[2 * i + 1], 1 << level < BLOCK_LANES);
    }
    return x[0];
}

/* Transposes each square of `count` lanes of `count` vectors, which is BLOCK_LANES or LANES. */
GRED_INLINE void transpose_first(real *x, int count)
{
    UNROLL
    for (int step = 1; step < count; step *= 2) {
        UNROLL
        for (int i = 0; i < count; i++) {
            if (i & step)
                continue;

            real a = x[i], b = x[i + step];

            x[i] = evens(a, b, step < BLOCK_LANES);
            x[i + step] = odds(a, b, step < BLOCK_LANES);
        }
    }
}

/* Afterwards lane j of x[i] is what lane i of x[j] was. */
GRED_INLINE void transpose(real x[LANES])
{
    transpose_first(x, LANES);
}

#endif
