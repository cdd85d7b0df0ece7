/* Type conversions for the instruction set VARIANT: plain loops that the compiler vectorises. */
#include <math.h>
#include <string.h>

#if defined(__x86_64__)
#include <immintrin.h>
#endif

#include "kernels/cpu/simd/kernels.h"
#include "kernels/cpu/simd/scalar_bits.h"
#include "lib/util.h"

#define STREAM_BLOCK 256

#define GRED_INLINE static inline __attribute__((always_inline))

#include "kernels/math/convert.h"

/* clang-format off */
#define OUTPUT_TYPES(T)                                                                            \
    T(GRED_F16, uint16_t) T(GRED_BF16, uint16_t) T(GRED_F32, uint32_t) T(GRED_F64, uint64_t)       \
    T(GRED_I8, uint8_t)   T(GRED_U8, uint8_t)    T(GRED_I16, uint16_t) T(GRED_U16, uint16_t)       \
    T(GRED_I32, uint32_t) T(GRED_U32, uint32_t)  T(GRED_I64, uint64_t) T(GRED_BOOL, uint8_t)
#define INPUT_TYPES(T) OUTPUT_TYPES(T)                                                             \
    T(GRED_F8E4M3, uint8_t)     T(GRED_F8E5M2, uint8_t)     T(GRED_U64, uint64_t)                  \
    T(GRED_F8E4M3FNUZ, uint8_t) T(GRED_F8E5M2FNUZ, uint8_t) T(GRED_F8E8M0, uint8_t)                \
    T(GRED_F4E2M1, uint8_t)
/* clang-format on */

GRED_INLINE uint64_t read_bits(const char *from, size_t size)
{
    return size == 1   ? *(const uint8_t *)from
           : size == 2 ? *(const uint16_t *)from
           : size == 4 ? *(const uint32_t *)from
                       : *(const uint64_t *)from;
}

GRED_INLINE void write_bits(char *to, size_t size, uint64_t bits)
{
    if (size == 1)
        *(uint8_t *)to = (uint8_t)bits;
    else if (size == 2)
        *(uint16_t *)to = (uint16_t)bits;
    else if (size == 4)
        *(uint32_t *)to = (uint32_t)bits;
    else
        *(uint64_t *)to = bits;
}

GRED_INLINE void load_as(int number, void *restrict to, int dtype, size_t size,
                         const char *restrict from, int64_t stride, int64_t count)
{
    if (number == GRED_F32)
        for (int64_t i = 0; i < count; i++)
            ((float *)to)[i] = decode_f32(dtype, read_bits(from + i * stride, size));
    else if (number == GRED_F64)
        for (int64_t i = 0; i < count; i++)
            ((double *)to)[i] = decode_f64(dtype, read_bits(from + i * stride, size));
    else if (is_integer_type(dtype))
        for (int64_t i = 0; i < count; i++)
            ((int64_t *)to)[i] = decode_i64(dtype, read_bits(from + i * stride, size));
}

GRED_INLINE void store_as(int number, const void *restrict from, int dtype, size_t size,
                          char *restrict to, int64_t stride, int64_t count, bool truncate)
{
    if (number == GRED_F32)
        for (int64_t i = 0; i < count; i++)
            write_bits(to + i * stride, size,
                       encode_f32(dtype, ((const float *)from)[i], truncate));
    else if (number == GRED_F64)
        for (int64_t i = 0; i < count; i++)
            write_bits(to + i * stride, size,
                       encode_f64(dtype, ((const double *)from)[i], truncate));
    else
        for (int64_t i = 0; i < count; i++)
            write_bits(to + i * stride, size,
                       encode_i64(dtype, ((const int64_t *)from)[i], truncate));
}

/* These are the commonest cases, which compilers vectorise badly. Each returns how far it got. */

static int64_t load_halves(int number, void *to, const uint16_t *from, int64_t count)
{
    int64_t i = 0;

#ifdef __F16C__
    for (; i + 8 <= count; i += 8) {
        __m256 x = _mm256_cvtph_ps(_mm_loadu_si128((const __m128i *)(from + i)));

        if (number == GRED_F32) {
            _mm256_storeu_ps((float *)to + i, x);
        } else {
            _mm256_storeu_pd((double *)to + i, _mm256_cvtps_pd(_mm256_castps256_ps128(x)));
            _mm256_storeu_pd((double *)to + i + 4, _mm256_cvtps_pd(_mm256_extractf128_ps(x, 1)));
        }
    }
#endif
    return i;
}

#ifdef __AVX2__

GRED_INLINE __m256 load_tidy(const float *from)
{
    __m256 x = _mm256_loadu_ps(from);

    return _mm256_blendv_ps(x, _mm256_set1_ps(NAN), _mm256_cmp_ps(x, x, _CMP_UNORD_Q));
}

/*
 * bf16_of_f32() for 16 floats. It rounds up where the low half exceeds 0x8000 minus the last bit of
 * the high half.
 */
GRED_INLINE __m256i encode_bf16(const float *from)
{
    __m256i sort = _mm256_setr_epi64x(0x0d0c090805040100, 0x0f0e0b0a07060302, 0x0d0c090805040100,
                                      0x0f0e0b0a07060302);
    __m256i a = _mm256_shuffle_epi8((__m256i)load_tidy(from), sort);
    __m256i b = _mm256_shuffle_epi8((__m256i)load_tidy(from + 8), sort);
    __m256i low = _mm256_unpacklo_epi64(a, b), high = _mm256_unpackhi_epi64(a, b);
    __m256i odd = _mm256_and_si256(high, _mm256_set1_epi16(1));
    __m256i carry = _mm256_srli_epi16(
        _mm256_avg_epu16(_mm256_or_si256(low, odd), _mm256_set1_epi16(0x7ffe)), 15);

    return _mm256_permute4x64_epi64(_mm256_add_epi16(high, carry), 0xd8);
}

/* 32 bytes of `dtype`, from floats; or for f64, from doubles. */
GRED_INLINE __m256i encode_vector(int dtype, const float *from)
{
    if (dtype == GRED_F64) {
        __m256d x = _mm256_loadu_pd((const double *)(const void *)from);

        return (__m256i)_mm256_blendv_pd(x, _mm256_set1_pd(NAN), _mm256_cmp_pd(x, x, _CMP_UNORD_Q));
    }
    if (dtype == GRED_F32)
        return (__m256i)load_tidy(from);
    if (dtype == GRED_BF16)
        return encode_bf16(from);
    return _mm256_set_m128i(_mm256_cvtps_ph(load_tidy(from + 8), _MM_FROUND_TO_NEAREST_INT),
                            _mm256_cvtps_ph(load_tidy(from), _MM_FROUND_TO_NEAREST_INT));
}

GRED_INLINE int64_t store_floats_as(const float *from, int dtype, __m256i *to, int64_t count,
                                    bool streaming)
{
    int64_t step = dtype == GRED_F64 ? 4 : dtype == GRED_F32 ? 8 : 16, done = 0;

#pragma GCC unroll 2
    for (; done + step <= count; done += step, to++, from += gred_max(step, 8))
        if (streaming)
            _mm256_stream_si256(to, encode_vector(dtype, from));
        else
            _mm256_storeu_si256(to, encode_vector(dtype, from));
    return done;
}

#endif

GRED_INLINE int64_t store_floats(int number, const void *from, int dtype, void *to, int64_t count,
                                 bool streaming)
{
#ifdef __AVX2__
    if (number == GRED_F32 && dtype == GRED_F32)
        return store_floats_as(from, GRED_F32, to, count, streaming);
    if (number == GRED_F64 && dtype == GRED_F64 && streaming)
        return store_floats_as(from, GRED_F64, to, count, true);
    if (number == GRED_F32 && dtype == GRED_BF16)
        return store_floats_as(from, GRED_BF16, to, count, streaming);
    if (number == GRED_F32 && dtype == GRED_F16)
        return store_floats_as(from, GRED_F16, to, count, streaming);
#endif
    return 0;
}

static void load(int number, void *to, int dtype, const void *from, int64_t stride, int64_t count)
{
    if (dtype == GRED_F16 && stride == 2) {
        int64_t done = load_halves(number, to, from, count);

        to = (char *)to + done * (number == GRED_F32 ? 4 : 8);
        from = (const uint16_t *)from + done;
        count -= done;
    }
#define LOAD_CASE(type, bits)                                                   \
    case type:                                                                  \
        if (stride == sizeof(bits))                                             \
            load_as(number, to, type, sizeof(bits), from, sizeof(bits), count); \
        else                                                                    \
            load_as(number, to, type, sizeof(bits), from, stride, count);       \
        break;
    switch (dtype) {
        INPUT_TYPES(LOAD_CASE)
    default:
        break;
    }
}

static void store(int number, const void *from, int dtype, void *to, int64_t stride, int64_t count,
                  bool truncate)
{
    if (stride == (dtype == GRED_F32 ? 4 : 2)) {
        int64_t done = store_floats(number, from, dtype, to, count, false);

        to = (char *)to + done * stride;
        from = (const float *)from + done;
        count -= done;
    }
#define STORE_CASE(type, bits)                                                             \
    case type:                                                                             \
        if (stride == sizeof(bits))                                                        \
            store_as(number, from, type, sizeof(bits), to, sizeof(bits), count, truncate); \
        else                                                                               \
            store_as(number, from, type, sizeof(bits), to, stride, count, truncate);       \
        break;
    switch (dtype) {
        OUTPUT_TYPES(STORE_CASE)
    default:
        break;
    }
}

static void subtract(double *to, int x_type, const int64_t *x, int y_type, const int64_t *y,
                     int64_t count)
{
    for (int64_t i = 0; i < count; i++)
        to[i] = exact_difference(x_type, x[i], y_type, y[i]);
}

static void scale(const struct gred_params *options, double *values, const double *old,
                  int64_t count)
{
    const struct gred_params p = *options;

    for (int64_t i = 0; i < count; i++)
        values[i] = scale_result(&p, values[i], p.beta == 0 ? 0 : old[i]);
}

/* Whole, aligned cache lines. */
static void stream_lines(char *to, const char *from, int64_t bytes)
{
#if defined(__x86_64__)
    for (int64_t at = 0; at < bytes; at += 16)
        _mm_stream_si128((__m128i *)(to + at), _mm_loadu_si128((const __m128i *)(from + at)));
#else
    memcpy(to, from, (size_t)bytes);
#endif
}

/* Whole cache lines are written without being read first. */
static void stream(int number, const void *words, int dtype, void *elements, int64_t size,
                   int64_t count, bool truncate)
{
    const char *from = words;
    char *to = elements;
    int64_t word = number == GRED_F32 ? 4 : 8, shift = __builtin_ctzll((uint64_t)size);
    int64_t head = gred_min((int64_t)(-(uintptr_t)to % 64) >> shift, count);
    int64_t end = head + ((count - head) & -(64 >> shift));

    if (head)
        store(number, from, dtype, to, size, head, truncate);
    for (int64_t done = head + store_floats(number, from + head * word, dtype, to + head * size,
                                            end - head, true);
         done < end; done += STREAM_BLOCK) {
        uint64_t converted[STREAM_BLOCK];
        int64_t block = gred_min(STREAM_BLOCK, end - done);

        store(number, from + done * word, dtype, converted, size, block, truncate);
        stream_lines(to + done * size, (const char *)converted, block * size);
    }
    if (end < count)
        store(number, from + end * word, dtype, to + end * size, size, count - end, truncate);
}

static void fence(void)
{
#if defined(__x86_64__)
    _mm_sfence();
#endif
}

const struct cpu_io_kernels CPU_TABLE(cpu_io, VARIANT) = {load,  store,  subtract,
                                                          scale, stream, fence};
