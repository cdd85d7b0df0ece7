#include "lib/dtype.h"

#include "lib/util.h"

static const struct gred_dtype_info dtypes[] = {
    [GRED_F16] = {"f16", 2, 2, .integer = false},
    [GRED_BF16] = {"bf16", 2, 2, .integer = false},
    [GRED_F32] = {"f32", 4, 4, .integer = false},
    [GRED_F64] = {"f64", 8, 8, .integer = false},
    [GRED_I8] = {"i8", 1, 1, .integer = true, .lowest = INT8_MIN, .highest = INT8_MAX},
    [GRED_U8] = {"u8", 1, 1, .integer = true, .highest = UINT8_MAX},
    [GRED_I16] = {"i16", 2, 2, .integer = true, .lowest = INT16_MIN, .highest = INT16_MAX},
    [GRED_U16] = {"u16", 2, 2, .integer = true, .highest = UINT16_MAX},
    [GRED_I32] = {"i32", 4, 4, .integer = true, .lowest = INT32_MIN, .highest = INT32_MAX},
    [GRED_U32] = {"u32", 4, 4, .integer = true, .highest = UINT32_MAX},
    [GRED_I64] = {"i64", 8, 8, .integer = true, .lowest = INT64_MIN, .highest = INT64_MAX},
    [GRED_BOOL] = {"bool", 1, 1, .integer = true, .highest = 1},
    [GRED_F8E4M3] = {"f8e4m3", 1, 1, .input_only = true},
    [GRED_F8E5M2] = {"f8e5m2", 1, 1, .input_only = true},
    [GRED_STATE] = {"state", GRED_STATE_BYTES, 8, .state = true, .record = true},
    [GRED_SUMMARY] = {"summary", sizeof(gred_summary), 8, .record = true},
    [GRED_SUMMARY_STATE] = {"summary-state", GRED_SUMMARY_STATE_BYTES, 8, .state = true,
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
