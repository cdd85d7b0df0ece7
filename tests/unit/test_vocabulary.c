/* Both ends cast between the enums of gpureduce.proto and of gpureduce.h, so they must agree. */
#include <ctype.h>

#include "gpureduce.pb-c.h"
#include "gpureduce/tables.h"
#include "unit.h"

/* Whether "LOG_SUM" is "log-sum". */
static bool is_spelled(const char *constant, const char *word)
{
    for (; *constant; constant++, word++)
        if (*word != (*constant == '_' ? '-' : tolower(*constant)))
            return false;
    return !*word;
}

static void assert_named(const ProtobufCEnumDescriptor *type, int number, const char *word)
{
    const ProtobufCEnumValue *value = protobuf_c_enum_descriptor_get_value(type, number);

    if (!value || !word || !is_spelled(value->name, word))
        fail_msg("%s %d is %s in the protocol, but %s in the library", type->name, number,
                 value ? value->name : "missing", word ? word : "missing");
}

TEST(operators_agree)
{
    int number = 1;

    for (; gred_op_name(number); number++)
        assert_named(&gred__operator__descriptor, number, gred_op_name(number));
    assert_int_equal(number, gred__operator__descriptor.n_values);
    assert_null(gred_op_name(GRED_OP_NONE));
    assert_null(gred_op_name(-1));
}

TEST(types_agree)
{
    int number = 1;

    for (; gred_dtype_name(number); number++)
        assert_named(&gred__data_type__descriptor, number, gred_dtype_name(number));
    assert_int_equal(number, gred__data_type__descriptor.n_values);
    assert_int_equal(gred_dtype_size(number), 0);
    assert_int_equal(gred_dtype_size(GRED_STATE), 64);
    assert_int_equal(gred_dtype_size(GRED_SUMMARY), 88);
    assert_int_equal(gred_dtype_size(GRED_SUMMARY_STATE), 128);
}

TEST(statuses_agree)
{
    for (int number = 0; number <= GRED_ERR_EXISTS; number++) {
        assert_non_null(gred_status_name(number));
        if (number > GRED_ERR_SKIPPED && number <= GRED_ERR_AGAIN)
            assert_null(protobuf_c_enum_descriptor_get_value(&gred__status__descriptor, number));
        else
            assert_named(&gred__status__descriptor, number, gred_status_name(number));
    }
    assert_null(gred_status_name(GRED_ERR_EXISTS + 1));
}

TEST(options_agree)
{
    static const struct {
        const ProtobufCEnumDescriptor *type;
        const char *words[4];
    } options[] = {
        {&gred__device__descriptor,
         {[GRED_DEVICE_AUTO] = "auto", [GRED_DEVICE_CPU] = "cpu", [GRED_DEVICE_GPU] = "gpu"}},
        {&gred__nan__descriptor,
         {[GRED_NAN_PROPAGATE] = "nan-propagate",
          [GRED_NAN_OMIT] = "nan-omit",
          [GRED_NAN_ZERO] = "nan-zero"}},
        {&gred__pick__descriptor, {[GRED_FIRST] = "first", [GRED_LAST] = "last"}},
        {&gred__eps_mode__descriptor, {[GRED_EPS_ADD] = "eps-add", [GRED_EPS_MAX] = "eps-max"}},
        {&gred__round__descriptor,
         {[GRED_ROUND_NEAREST] = "round-nearest", [GRED_ROUND_TRUNC] = "round-trunc"}},
        {&gred__masked__descriptor,
         {[GRED_MASKED_NAN] = "masked-nan", [GRED_MASKED_ZERO] = "masked-zero"}},
        {&gred__scores__descriptor,
         {[GRED_VALUES] = "values",
          [GRED_PROBABILITIES] = "probabilities",
          [GRED_LOG_PROBABILITIES] = "log-probabilities"}},
        {&gred__metric__descriptor,
         {[GRED_METRIC_DOT] = "metric-dot",
          [GRED_METRIC_COSINE] = "metric-cosine",
          [GRED_METRIC_L2] = "metric-l2"}},
    };

    for (size_t i = 0; i < COUNT(options); i++) {
        int number = 0;

        for (; options[i].words[number]; number++)
            assert_named(options[i].type, number, options[i].words[number]);
        assert_int_equal(number, options[i].type->n_values);
    }
}

TEST(roles_agree)
{
    const gred_role_info *role;
    int number = 0;

    for (; (role = gred_role_describe(number)); number++) {
        assert_int_equal(role->role, number);
        assert_named(&gred__role__descriptor, number, role->name);
    }
    assert_int_equal(number, gred__role__descriptor.n_values);
}

#define CAUSE(name)                                      \
    {                                                    \
        GRED_CAUSE_##name, GRED__GPU_CAUSE__CAUSE_##name \
    }

TEST(causes_agree)
{
    static const int numbers[][2] = {
        CAUSE(OTHER),
        CAUSE(DISABLED),
        CAUSE(NO_SUCH_NUMBER),
        CAUSE(NO_RUNTIME),
        CAUSE(OLD_RUNTIME),
        CAUSE(LIBRARY_DENIED),
        CAUSE(NO_HIPRTC),
        CAUSE(NEEDS_NVRTC_11),
        CAUSE(NEEDS_NVRTC_12),
        CAUSE(NO_DEVICE),
        CAUSE(OLD_DRIVER),
        CAUSE(DRIVER_MISMATCH),
        CAUSE(NO_FABRIC_MANAGER),
        CAUSE(COMPILER),
        CAUSE(NO_MEMORY),
        CAUSE(WRONG_RESULTS),
    };

    for (size_t i = 0; i < COUNT(numbers); i++)
        assert_int_equal(numbers[i][0], numbers[i][1]);
    assert_int_equal(COUNT(numbers), gred__gpu_cause__descriptor.n_values);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(operators_agree), cmocka_unit_test(types_agree),
        cmocka_unit_test(statuses_agree),  cmocka_unit_test(options_agree),
        cmocka_unit_test(roles_agree),     cmocka_unit_test(causes_agree),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
