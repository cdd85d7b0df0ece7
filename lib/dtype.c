#include "lib/dtype.h"

#include "lib/util.h"

#define FLOAT(bits, exponent) .fraction_bits = (bits), .least_exponent = (exponent)
#define LIMITED .input_only = true, .limited = true

static const struct gred_dtype_info dtypes[] = {
    [GRED_F16] = {"f16", 2, 2, FLOAT(10, -14)},
    [GRED_BF16] = {"bf16", 2, 2, FLOAT(7, -126)},
    [GRED_F32] = {"f32", 4, 4, FLOAT(23, -126)},
    [GRED_F64] = {"f64", 8, 8, FLOAT(52, -1022)},
    [GRED_I8] = {"i8", 1, 1, .integer = true, .lowest = INT8_MIN, .highest = INT8_MAX},
    [GRED_U8] = {"u8", 1, 1, .integer = true, .highest = UINT8_MAX},
    [GRED_I16] = {"i16", 2, 2, .integer = true, .lowest = INT16_MIN, .highest = INT16_MAX},
    [GRED_U16] = {"u16", 2, 2, .integer = true, .highest = UINT16_MAX},
    [GRED_I32] = {"i32", 4, 4, .integer = true, .lowest = INT32_MIN, .highest = INT32_MAX},
    [GRED_U32] = {"u32", 4, 4, .integer = true, .highest = UINT32_MAX},
    [GRED_I64] = {"i64", 8, 8, .integer = true, .lowest = INT64_MIN, .highest = INT64_MAX},
    [GRED_BOOL] = {"bool", 1, 1, .integer = true, .highest = 1},
    [GRED_F8E4M3] = {"f8e4m3", 1, 1, FLOAT(3, -6), .input_only = true},
    [GRED_F8E5M2] = {"f8e5m2", 1, 1, FLOAT(2, -14), .input_only = true},
    [GRED_STATE] = {"state", GRED_STATE_BYTES, 8, .state = true, .record = true},
    [GRED_SUMMARY] = {"summary", sizeof(gred_summary), 8, .record = true},
    [GRED_SUMMARY_STATE] = {"summary-state", GRED_LARGE_STATE_BYTES, 8, .state = true,
                            .record = true},
    [GRED_U64] = {"u64", 8, 8, .integer = true, LIMITED},
    [GRED_F8E4M3FNUZ] = {"f8e4m3fnuz", 1, 1, FLOAT(3, -7), LIMITED},
    [GRED_F8E5M2FNUZ] = {"f8e5m2fnuz", 1, 1, FLOAT(2, -15), LIMITED},
    [GRED_F8E8M0] = {"f8e8m0", 1, 1, FLOAT(0, -127), LIMITED},
    [GRED_F4E2M1] = {"f4e2m1", 1, 1, FLOAT(1, 0), LIMITED},
    [GRED_COMPARISON] = {"comparison", sizeof(gred_comparison), 8, .record = true},
    [GRED_COMPARISON_STATE] = {"comparison-state", GRED_LARGE_STATE_BYTES, 8, .state = true,
                               .record = true},
};

const struct gred_dtype_info *gred_dtype_info(gred_dtype dtype)
{
    return (unsigned)dtype < GRED_COUNT(dtypes) && dtypes[dtype].name ? &dtypes[dtype] : NULL;
}

const char *gred_dtype_name(gred_dtype dtype)
{
    const struct gred_dtype_info *info = gred_dtype_info(dtype);

    return info ? info->name : NULL;
}

size_t gred_dtype_size(gred_dtype dtype)
{
    const struct gred_dtype_info *info = gred_dtype_info(dtype);

    return info ? (size_t)info->size : 0;
}

gred_dtype gred_joint_dtype(gred_dtype x, gred_dtype y)
{
    const struct gred_dtype_info *a = gred_dtype_info(x), *b = gred_dtype_info(y);

    if (a->size > (a->integer ? 1 : 4) || b->size > (b->integer ? 1 : 4))
        return GRED_F64;
    return a->integer && b->integer ? GRED_I8 : GRED_F32;
}

gred_dtype gred_coarser_dtype(gred_dtype x, gred_dtype y)
{
    const struct gred_dtype_info *a = gred_dtype_info(x), *b = gred_dtype_info(y);

    if (a->integer || b->integer)
        return a->integer ? y : x;
    if (a->fraction_bits != b->fraction_bits)
        return a->fraction_bits < b->fraction_bits ? x : y;
    return a->least_exponent > b->least_exponent ? x : y;
}
