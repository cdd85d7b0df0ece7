/* The kernels for quantiles, for the instruction set VARIANT and keys of WORD_BITS. */
#include "kernels/cpu/simd/order/selection.h"

/* clang-format off */
#if WORD_BITS == 32
#define KEY_TYPES(T)                                                                               \
    T(GRED_F16, uint16_t) T(GRED_BF16, uint16_t) T(GRED_F32, uint32_t) T(GRED_BOOL, uint8_t)       \
    T(GRED_I8, uint8_t)   T(GRED_U8, uint8_t)    T(GRED_I16, uint16_t) T(GRED_U16, uint16_t)       \
    T(GRED_I32, uint32_t) T(GRED_U32, uint32_t)  T(GRED_F8E4M3, uint8_t) T(GRED_F8E5M2, uint8_t)
#else
#define KEY_TYPES(T) T(GRED_F64, uint64_t) T(GRED_I64, uint64_t)
#endif
/* clang-format on */

static void load_keys(void *to, int dtype, const void *from, int64_t stride, int64_t count,
                      bool zeroes_nans)
{
    integer *restrict keys = to, nan_key = zeroes_nans ? 0 : TOP_KEY;
    const char *elements = from;

#define LOAD_AT(type, bits, step)       \
    for (int64_t i = 0; i < count; i++) \
        keys[i] =                       \
            key_of_element(type, (integer)((const bits *)(elements + i * (step)))[0], nan_key);
#define LOAD_CASE(type, bits)                 \
    case type:                                \
        if (stride == sizeof(bits)) {         \
            LOAD_AT(type, bits, sizeof(bits)) \
        } else {                              \
            LOAD_AT(type, bits, stride)       \
        }                                     \
        break;
    switch (dtype) {
        KEY_TYPES(LOAD_CASE)
    default:
        break;
    }
}

static void leave_out(const struct cpu_tile *tile, const uint8_t *chosen, int64_t *restrict absent)
{
    const struct cpu_tile all = *tile;
    int64_t length = all.is_inner ? all.count : all.lanes;

    for (int64_t line = 0; line < (all.is_inner ? all.lanes : all.count); line++) {
        integer *restrict keys = (integer *)all.data + line * all.pitch, missing = 0;
        const uint8_t *restrict bytes = chosen + line * all.pitch;

        for (int64_t i = 0; i < length; i++) {
            integer is_out = bytes[i] == 0;

            keys[i] = (keys[i] & (is_out - 1)) | (TOP_KEY & -is_out);
            missing += is_out;
        }
        if (all.is_inner)
            absent[line] += missing;
        else if (missing)
            for (int64_t i = 0; i < length; i++)
                absent[i] += bytes[i] == 0;
    }
}

static void interpolate_keys(double *restrict results, int dtype, const void *lower,
                             const void *upper, const double *fractions, int64_t count)
{
    const integer *a = lower, *b = upper;

#define INTERPOLATE_CASE(type, bits)                                       \
    case type:                                                             \
        for (int64_t i = 0; i < count; i++)                                \
            results[i] = quantile_between(type, a[i], b[i], fractions[i]); \
        break;
    switch (dtype) {
        KEY_TYPES(INTERPOLATE_CASE) /* NOLINT(bugprone-branch-clone): most integers are alike */
    default:
        break;
    }
}

extern const struct cpu_key_kernels CPU_WIDTH_TABLE(cpu_keys);
const struct cpu_key_kernels CPU_WIDTH_TABLE(cpu_keys) = {
    .top_key = TOP_KEY,
    .load = load_keys,
    .leave_out = leave_out,
    .interpolate = interpolate_keys,
    .sort_columns = sort_columns,
    .survey = survey,
    .select = select_ranks,
    .split = split,
    .sift = sift,
    .tally = tally,
};
