/* Type conversions for the instruction set VARIANT: plain loops that the compiler vectorises. */
#include <math.h>
#include <string.h>

#if defined(__x86_64__)
#include <immintrin.h>
#endif

#include "kernels/cpu/kernels.h"

#define GRED_INLINE static inline __attribute__((always_inline))
#define REINTERPRET(name, to, from) \
    GRED_INLINE to name(from x)     \
    {                               \
        to y;                       \
        memcpy(&y, &x, sizeof y);   \
        return y;                   \
    }
REINTERPRET(bits_of_f32, uint32_t, float)
REINTERPRET(f32_of_bits, float, uint32_t)
REINTERPRET(bits_of_f64, uint64_t, double)
REINTERPRET(f64_of_bits, double, uint64_t)

#include "kernels/math/convert.h"

/* clang-format off */
#define OUTPUT_TYPES(T)                                                                            \
    T(GRED_F16, uint16_t) T(GRED_BF16, uint16_t) T(GRED_F32, uint32_t) T(GRED_F64, uint64_t)       \
    T(GRED_I8, uint8_t)   T(GRED_U8, uint8_t)    T(GRED_I16, uint16_t) T(GRED_U16, uint16_t)       \
    T(GRED_I32, uint32_t) T(GRED_U32, uint32_t)  T(GRED_I64, uint64_t) T(GRED_BOOL, uint8_t)
#define INPUT_TYPES(T) OUTPUT_TYPES(T) T(GRED_F8E4M3, uint8_t) T(GRED_F8E5M2, uint8_t)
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

/* Compilers do not find the f16 instructions by themselves. Each returns how far it got. */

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

static int64_t store_halves(const float *from, uint16_t *to, int64_t count)
{
    int64_t i = 0;

#ifdef __F16C__
    for (; i + 8 <= count; i += 8) {
        __m256 x = _mm256_loadu_ps(from + i);

        x = _mm256_blendv_ps(x, _mm256_set1_ps(NAN), _mm256_cmp_ps(x, x, _CMP_UNORD_Q));
        _mm_storeu_si128((__m128i *)(to + i), _mm256_cvtps_ph(x, _MM_FROUND_TO_NEAREST_INT));
    }
#endif
    return i;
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
    if (dtype == GRED_F16 && stride == 2 && number == GRED_F32) {
        int64_t done = store_halves(from, to, count);

        to = (uint16_t *)to + done;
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

static void scale(const struct gred_params *options, double *values, const double *old,
                  int64_t count)
{
    const struct gred_params p = *options;

    for (int64_t i = 0; i < count; i++)
        values[i] = scale_result(&p, values[i], p.beta == 0 ? 0 : old[i]);
}

/* Whole cache lines are written without being read first. */
static void stream(void *to, const void *from, int64_t bytes)
{
    char *out = to;
    const char *in = from;

#if defined(__x86_64__)
    int64_t head = (int64_t)(-(uintptr_t)to % 64);

    if (bytes >= head + 64) {
        memcpy(out, in, (size_t)head);
        for (out += head, in += head, bytes -= head; bytes >= 64; out += 64, in += 64, bytes -= 64)
#ifdef __AVX2__
            for (int i = 0; i < 2; i++)
                _mm256_stream_si256((__m256i *)out + i,
                                    _mm256_loadu_si256((const __m256i *)in + i));
#else
            for (int i = 0; i < 4; i++)
                _mm_stream_si128((__m128i *)out + i, _mm_loadu_si128((const __m128i *)in + i));
#endif
    }
#endif
    memcpy(out, in, (size_t)bytes);
}

static void fence(void)
{
#if defined(__x86_64__)
    _mm_sfence();
#endif
}

const struct cpu_edge_kernels CPU_TABLE(cpu_edges, VARIANT) = {load, store, scale, stream, fence};
