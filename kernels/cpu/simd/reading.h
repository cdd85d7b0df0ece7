/* How kernels read a tile: widening narrower floats on the way, and fetching what comes next. */
#ifndef GRED_CPU_READING_H
#define GRED_CPU_READING_H

#include "kernels/cpu/simd/kernels.h"
#include "kernels/cpu/simd/lanes.h"

#define CACHE_LINE_WORDS (512 / WORD_BITS)

/* ---- Widening. `source` is a constant wherever these are inlined. ---- */

/* The sources that are worth kernels of their own. Plain x86-64 has no instructions for them. */
#if defined(X86) || defined(__aarch64__)
#define FLOAT_SOURCES (1 << CPU_F16 | 1 << CPU_BF16 | (WORD_BITS == 64) << CPU_F32)
#elif VECTOR_BYTES == 64
#define FLOAT_SOURCES (1 << CPU_BF16) /* only in a test */
#else
#define FLOAT_SOURCES 0
#endif

/* As many floats as there are lanes. */
typedef float floats __attribute__((vector_size(LANES * 4)));
typedef float loose_floats __attribute__((vector_size(LANES * 4), aligned(1), may_alias));

#ifdef X86

/* Loading into both halves of a register is free, and leaves bf16 one shuffle from f32. */
GRED_INLINE __m256 load_eight_halves(enum cpu_source source, const char *from)
{
    __m128i halves = _mm_loadu_si128((const __m128i *)from);
    __m256i spread = _mm256_setr_epi32(0x0100ffff, 0x0302ffff, 0x0504ffff, 0x0706ffff, 0x0908ffff,
                                       0x0b0affff, 0x0d0cffff, 0x0f0effff);

    if (source == CPU_F16)
        return _mm256_cvtph_ps(halves);
    return (__m256)_mm256_shuffle_epi8(_mm256_broadcastsi128_si256(halves), spread);
}

#endif

#if defined(X86) && LANES == 16

GRED_INLINE floats load_halves(enum cpu_source source, const char *from)
{
    __m256i halves = _mm256_loadu_si256((const __m256i *)from);

    return source == CPU_F16 ? (floats)_mm512_cvtph_ps(halves)
                             : (floats)_mm512_slli_epi32(_mm512_cvtepu16_epi32(halves), 16);
}

#elif defined(X86) && LANES == 8

GRED_INLINE floats load_halves(enum cpu_source source, const char *from)
{
    return (floats)load_eight_halves(source, from);
}

#elif defined(X86)

GRED_INLINE floats load_halves(enum cpu_source source, const char *from)
{
    __m128i halves = _mm_loadl_epi64((const __m128i *)from);

    return source == CPU_F16 ? (floats)_mm_cvtph_ps(halves)
                             : (floats)_mm_unpacklo_epi16(_mm_setzero_si128(), halves);
}

#else

GRED_INLINE floats load_halves(enum cpu_source source, const char *from)
{
    typedef uint32_t widened __attribute__((vector_size(LANES * 4)));
    uint16_t __attribute__((vector_size(LANES * 2))) bits;

#ifdef __aarch64__
    if (source == CPU_F16) {
        __fp16 __attribute__((vector_size(LANES * 2))) halves;

        memcpy(&halves, from, sizeof halves);
        return __builtin_convertvector(halves, floats);
    }
#endif
    memcpy(&bits, from, sizeof bits);
    return (floats)(__builtin_convertvector(bits, widened) << 16);
}

#endif

GRED_INLINE int64_t size_of(enum cpu_source source)
{
    return source == CPU_WORDS ? WORD_BITS / 8 : source == CPU_F32 ? 4 : 2;
}

GRED_INLINE real load_vector(enum cpu_source source, const char *from)
{
    if (source == CPU_WORDS)
        return load(from);

    floats x =
        source == CPU_F32 ? (floats) * (const loose_floats *)from : load_halves(source, from);

    /* GCC 12 would convert each half of the vector apart. */
#if defined(X86) && WORD_BITS == 64
    return X86(cvtps)(x);
#else
    return __builtin_convertvector(x, real);
#endif
}

/*
 * Reads `count` <= LANES elements and nothing after them; the other lanes are unspecified. There
 * are no masked loads of 16 bits, so narrower floats come as the vector that ends where they do.
 */
GRED_INLINE real load_part(enum cpu_source source, const char *from, int64_t count)
{
    if (count == LANES)
        return load_vector(source, from);
    if (source == CPU_WORDS)
        return load_first((const scalar *)(const void *)from, count);
    return slide_down(load_vector(source, from - (LANES - count) * size_of(source)), LANES - count);
}

/* The lanes whose bytes are not 0. */
GRED_INLINE mask load_mask(const char *from)
{
#if defined(X86) && LANES == 16
    word bytes = (word)_mm512_cvtepu8_epi32(_mm_loadu_si128((const __m128i *)from));
#elif defined(X86) && VECTOR_BYTES == 64
    word bytes = (word)_mm512_cvtepu8_epi64(_mm_loadl_epi64((const __m128i *)from));
#elif defined(X86) && LANES == 8
    word bytes = (word)_mm256_cvtepu8_epi32(_mm_loadl_epi64((const __m128i *)from));
#elif defined(X86)
    word bytes = (word)_mm256_cvtepu8_epi64(_mm_loadu_si32(from));
#else
#define BYTE_OF_LANE(lane, x) (uint8_t) from[lane]
    word bytes = {EACH_LANE(BYTE_OF_LANE, 0)};
#endif
    return bytes > 0;
}

/* The same for `count` <= LANES bytes, which come as the vector that ends where they do. */
GRED_INLINE mask load_mask_part(const char *from, int64_t count)
{
    if (count == LANES)
        return load_mask(from);
    return bits_of(slide_down(real_of(load_mask(from - (LANES - count))), LANES - count)) &
           first_lanes(count);
}

enum { ALL_LANE_BITS = (1 << LANES) - 1 };

/* The same as a bit for each lane. */
GRED_INLINE integer load_mask_bits(const char *from, int64_t count)
{
    from -= LANES - count;
#ifdef X86
    __m128i bytes = LANES == 16  ? _mm_loadu_si128((const __m128i *)from)
                    : LANES == 8 ? _mm_loadl_epi64((const __m128i *)from)
                                 : _mm_loadu_si32(from);
    integer bits = _mm_movemask_epi8(_mm_cmpeq_epi8(bytes, _mm_setzero_si128())) ^ 0xffff;
#else
    integer bits = (integer)lane_bits(load_mask(from));
#endif
    return bits >> (LANES - count);
}

/* A bit for each of WORD_BITS bytes. */
GRED_INLINE integer load_mask_word(const char *from)
{
    uint64_t bits = 0;

#ifdef X86
    for (int at = 0; at < WORD_BITS; at += 32) {
        __m256i bytes = _mm256_loadu_si256((const __m256i *)(from + at));

        bits |= (uint64_t)(uint32_t)~_mm256_movemask_epi8(
                    _mm256_cmpeq_epi8(bytes, _mm256_setzero_si256()))
                << at;
    }
#else
    for (int at = 0; at < WORD_BITS; at += LANES)
        bits |= (uint64_t)load_mask_bits(from + at, LANES) << at;
#endif
    return (integer)bits;
}

GRED_INLINE mask lanes_of_bits(integer bits)
{
    return (splat_word(bits) & splat_word(1) << lane_numbers()) != 0;
}

#if defined(X86) && LANES == 4
#define HAS_LOAD_COLUMNS

/* x[i] gets element `at + i` of each row. Transposing before widening takes half the shuffles. */
GRED_INLINE void load_columns(enum cpu_source source, const char *const row[4], int64_t at,
                              real x[8])
{
    __m256 eight[4];

    UNROLL
    for (int i = 0; i < 4; i++)
        eight[i] = source == CPU_F32 ? _mm256_loadu_ps((const float *)(const void *)row[i] + at)
                                     : load_eight_halves(source, row[i] + 2 * at);

    __m256 low[2] = {_mm256_unpacklo_ps(eight[0], eight[1]),
                     _mm256_unpacklo_ps(eight[2], eight[3])};
    __m256 high[2] = {_mm256_unpackhi_ps(eight[0], eight[1]),
                      _mm256_unpackhi_ps(eight[2], eight[3])};
    __m256 columns[4] = {
        _mm256_shuffle_ps(low[0], low[1], 0x44), _mm256_shuffle_ps(low[0], low[1], 0xee),
        _mm256_shuffle_ps(high[0], high[1], 0x44), _mm256_shuffle_ps(high[0], high[1], 0xee)};

    UNROLL
    for (int i = 0; i < 4; i++) {
        x[i] = _mm256_cvtps_pd(_mm256_castps256_ps128(columns[i]));
        x[i + 4] = _mm256_cvtps_pd(_mm256_extractf128_ps(columns[i], 1));
    }
}

#endif

typedef scalar loose_block __attribute__((vector_size(16), aligned(1), may_alias));

/* A vector of blocks that lie `step` words apart. */
GRED_INLINE real gather_blocks(const scalar *from, int64_t step)
{
#define BLOCK_AT(number) (*(const loose_block *)(from + step * (number)))
#if VECTOR_BYTES == 16
    return BLOCK_AT(0);
#elif VECTOR_BYTES == 32
    return (real)_mm256_set_m128((__m128)BLOCK_AT(1), (__m128)BLOCK_AT(0));
#else
#if WORD_BITS == 32
#define PAIR_AT(number) \
    __builtin_shufflevector(BLOCK_AT(number), BLOCK_AT((number) + 1), LANES_8(NUMBER_OF_LANE, 0))
#else
#define PAIR_AT(number) \
    __builtin_shufflevector(BLOCK_AT(number), BLOCK_AT((number) + 1), LANES_4(NUMBER_OF_LANE, 0))
#endif
    return __builtin_shufflevector(PAIR_AT(0), PAIR_AT(2), EACH_LANE(NUMBER_OF_LANE, 0));
#endif
}

/* ---- Prefetching ---- */

GRED_INLINE void prefetch(struct cpu_prefetch ahead, int64_t line, int64_t at)
{
    __builtin_prefetch(
        (const void *)(ahead.first + (uintptr_t)(line * ahead.pitch + at * ahead.item)), 0, 2);
}

/* For a kernel that is reading a constant number of bytes of one of several streams. */
GRED_INLINE void prefetch_stream(const char *from, int64_t lead, int64_t bytes)
{
    UNROLL
    for (int64_t at = 0; at < bytes; at += 64)
        __builtin_prefetch((const void *)((uintptr_t)from + (uintptr_t)(lead + at)), 0, 2);
}

GRED_INLINE void skip_prefetch(struct cpu_prefetch *ahead, int64_t count)
{
    ahead->first += (uintptr_t)(count * ahead->item) / CPU_PREFETCH_LINES;
}

/* Prefetches the next `count` elements of `ahead`, and advances it. `most` is a constant bound. */
GRED_INLINE void prefetch_next(struct cpu_prefetch *ahead, int64_t count, int most)
{
    if (!ahead->item)
        return;
    UNROLL
    for (int at = 0; at * CPU_PREFETCH_LINES < most; at += CACHE_LINE_WORDS) {
        UNROLL
        for (int line = 0; line < CPU_PREFETCH_LINES; line++)
            prefetch(*ahead, line, at);
    }
    skip_prefetch(ahead, count);
}

#endif
