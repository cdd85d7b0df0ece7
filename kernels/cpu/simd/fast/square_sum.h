/* The fast paths of the fold square_sum; ../shortcuts.h says what each is. */
#ifndef GRED_CPU_FAST_SQUARE_SUM_H
#define GRED_CPU_FAST_SQUARE_SUM_H

#include "kernels/cpu/simd/fold_tree.h"
#include "kernels/cpu/simd/walking.h"

#define SOURCES FLOAT_SOURCES
#define FAST_EIGHT square_sum_of_eight

/* The square of a narrower float is exact, so it can be made and added in one step. */
GRED_INLINE bool square_sum_of_eight(params p, enum cpu_source source, const real x[8], uword index,
                                     unsigned_integer step, state *s)
{
    real pairs[4];

    if (source == CPU_WORDS)
        return false;
    UNROLL
    for (int i = 0; i < 4; i++)
        pairs[i] = fused(x[2 * i], x[2 * i], x[2 * i + 1] * x[2 * i + 1]);
    *s = state_of((pairs[0] + pairs[1]) + (pairs[2] + pairs[3]));
    return true;
}

#if defined(X86) && LANES == 4
#define FAST_RUN squares_of_halves

/*
 * The conversion to f64 is what limits the speed of a sum of squares. But the square of a 16-bit
 * float fits an f32, and shifting its bits up by 29 places is cheap. That gives an f64 that is
 * 2^896 times smaller. Infinity and NaN come out finite, at 2^128 or more.
 */
#define MOVED_BITS_SCALE 0x1p896

/* The square of the first or the second of the two floats in each lane. */
GRED_INLINE real moved_square(__m256 x, bool second)
{
    __m256i squares = (__m256i)(x * x);

    return (real)_mm256_mul_epu32(second ? _mm256_srli_epi64(squares, 32) : squares,
                                  (__m256i)splat_word(1 << 29));
}

/* Reads 8 f16. Each lane gets the sum of the squares of two neighbours. */
GRED_INLINE real squares_of_f16(const char *from)
{
    __m256 x = load_eight_halves(CPU_F16, from);

    return moved_square(x, false) + moved_square(x, true);
}

/*
 * Reads 16 bf16, four to a lane. `smallness` tracks the smallest magnitude that is not 0, whose
 * bits are the greatest once they are multiplied by -2.
 */
GRED_INLINE real squares_of_bf16(const char *from, __m256i *smallness)
{
    __m256i bits = (__m256i)load(from);
    __m256 even = (__m256)_mm256_slli_epi32(bits, 16);
    __m256 odd = (__m256)_mm256_and_si256(bits, _mm256_set1_epi32(-0x10000));

    *smallness = _mm256_max_epu16(*smallness, _mm256_mullo_epi16(bits, _mm256_set1_epi16(-2)));
    return (moved_square(even, false) + moved_square(odd, false)) +
           (moved_square(even, true) + moved_square(odd, true));
}

GRED_INLINE bool squares_of_halves(params p, enum cpu_source source, const char *const row[LANES],
                                   int64_t at, state *s)
{
    enum { LEAST_BF16 = 0x2000 }; /* 2^-63, whose square is the least normal f32 */
    int width = source == CPU_BF16 ? 16 : 8, count = MOST_BLOCKS_TO_A_PUSH * LANES / width;
    __m256i smallness = _mm256_setzero_si256();
    state columns[8];

    if (source != CPU_BF16 && source != CPU_F16)
        return false;
    UNROLL
    for (int column = 0; column < count; column++, at += width) {
        state v[LANES];

        UNROLL
        for (int i = 0; i < LANES; i++)
            v[i] = state_of(source == CPU_BF16 ? squares_of_bf16(row[i] + 2 * at, &smallness)
                                               : squares_of_f16(row[i] + 2 * at));
        columns[column] = merge_lanes(p, v);
    }
    *s = state_of(merge_all(p, columns, count).field[0] * splat(MOVED_BITS_SCALE));

    word too_small = (word)_mm256_subs_epu16(smallness, _mm256_set1_epi16(-2 * LEAST_BF16));

    return !any_lane((too_small != 0) | (s->field[0] >= splat(0x1p128)));
}

#endif

#endif
