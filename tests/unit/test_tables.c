/* The tables of operands, options and operators must agree with gred_job, the protocol and the
 * kernels. */
#include "gpureduce.pb-c.h"
#include "lib/recipe.h"
#include "unit.h"

/* The codec copies an option's bytes, so each field must have the type of its member. */
TEST(each_field_of_the_options_is_a_row_of_the_table)
{
    static const ProtobufCType types[] = {[GRED_OPTION_REAL] = PROTOBUF_C_TYPE_DOUBLE,
                                          [GRED_OPTION_INT64] = PROTOBUF_C_TYPE_INT64,
                                          [GRED_OPTION_INT32] = PROTOBUF_C_TYPE_INT32,
                                          [GRED_OPTION_FLAG] = PROTOBUF_C_TYPE_BOOL,
                                          [GRED_OPTION_WORD] = PROTOBUF_C_TYPE_ENUM,
                                          [GRED_OPTION_DTYPE] = PROTOBUF_C_TYPE_ENUM,
                                          [GRED_OPTION_SHAPE] = PROTOBUF_C_TYPE_INT64,
                                          [GRED_OPTION_DURATION] = PROTOBUF_C_TYPE_UINT64};
    const gred_option_info *option;
    unsigned fields = 0;

    for (int number = 0; (option = gred_option_describe(number)); number++) {
        if (!option->field)
            continue;

        const ProtobufCFieldDescriptor *field =
            protobuf_c_message_descriptor_get_field(&gred__options__descriptor, option->field);

        assert_non_null(field);
        for (size_t i = 0; i <= strlen(option->name); i++)
            assert_int_equal(field->name[i], option->name[i] == '-' ? '_' : option->name[i]);
        assert_int_equal(field->type, types[option->type]);
        assert_int_equal(field->label == PROTOBUF_C_LABEL_REPEATED,
                         option->type == GRED_OPTION_SHAPE);
        assert_int_equal(!!(field->flags & PROTOBUF_C_FIELD_FLAG_ONEOF), option->initial != 0);
        fields++;
    }
    assert_int_equal(fields, gred__options__descriptor.n_fields);
}

TEST(a_new_job_has_the_defaults_of_the_table)
{
    gred_job job = gred_job_of(GRED_SUM, NULL, NULL);

    assert_int_equal(gred_options_set(&job), 0);
}

/* Otherwise a job could be taken for a repeat of one that differs in that member. */
TEST(every_byte_of_a_job_is_in_a_table)
{
    bool known[sizeof(gred_job)] = {false};
    const gred_option_info *option;

    memset(known, true, offsetof(gred_job, x)); /* size, operator and axes */
    memset(known + offsetof(gred_job, reserved), true, sizeof(int32_t));
    memset(known + offsetof(gred_job, reserved_2), true, sizeof(int32_t));
    for (int number = 0; gred_role_describe(number); number++)
        memset(known + gred_role_describe(number)->member, true, sizeof(void *));
    for (int number = 0; (option = gred_option_describe(number)); number++)
        memset(known + option->member, true, gred_option_bytes(option));
    for (size_t byte = 0; byte < sizeof known; byte++)
        if (!known[byte])
            fail_msg("byte %zu of gred_job is neither an operand nor an option", byte);
}

TEST(jobs_differ_by_any_option_but_follows_and_the_deadline)
{
    const gred_job plain = gred_job_of(GRED_SUM, NULL, NULL);
    const gred_option_info *option;

    for (int number = 0; (option = gred_option_describe(number)); number++) {
        gred_job job = plain;
        char *member = gred_option_member(option, &job);

        member[gred_option_bytes(option) - 1] ^= 1;
        assert_int_equal(gred_options_set(&job), UINT64_C(1) << number);
        assert_int_equal(gred_jobs_alike(&plain, &job), job.follows || job.deadline_us);
    }
}

TEST(operands_fit_their_slots_and_their_arithmetic)
{
    static const gred_operand_reach reaches[GRED_SLOTS] = {
        [GRED_X] = GRED_EACH_ELEMENT,        [GRED_Y] = GRED_EACH_ELEMENT,
        [GRED_WHERE] = GRED_EACH_ELEMENT,    [GRED_PER_ROW] = GRED_EACH_ROW,
        [GRED_TEMPERATURES] = GRED_EACH_ROW, [GRED_OFFSETS] = GRED_LIST,
        [GRED_LABELS] = GRED_LIST,           [GRED_LEVELS] = GRED_LIST,
        [GRED_OUT] = GRED_EACH_RESULT,       [GRED_INDICES] = GRED_EACH_RESULT};

    for (gred_op number = 1; gred_operator(number); number++) {
        const struct gred_operator *op = gred_operator(number);

        for (int slot = 0; slot < GRED_SLOTS; slot++) {
            if (!op->operands[slot])
                continue;
            assert_int_equal(op->operands[slot]->reach,
                             slot == GRED_Y && op->info.last_stage == GRED_MATCH ? GRED_EACH_QUERY
                                                                                 : reaches[slot]);
            assert_int_equal(op->operands[slot]->is_output, gred_slot_is_output(slot));
        }

        const gred_role_info *y = op->operands[GRED_Y];
        unsigned groups = op->info.option_groups;

        assert_int_equal(y && !y->is_optional,
                         op->pairs || gred_row_operators[op->row].inputs == 2);
        assert_int_equal(op->info.inputs != NULL,
                         (y && !y->is_optional) || op->operands[GRED_PER_ROW]);
        assert_int_equal(y && y->is_optional, (groups & GRED_TAKES_WEIGHTS) != 0);
        assert_int_equal(op->operands[GRED_LABELS] != NULL, (groups & GRED_TAKES_GROUPS) != 0);
        assert_int_equal(op->operands[GRED_TEMPERATURES] != NULL,
                         (groups & GRED_TAKES_TEMPERATURE) != 0);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_field_of_the_options_is_a_row_of_the_table),
        cmocka_unit_test(a_new_job_has_the_defaults_of_the_table),
        cmocka_unit_test(every_byte_of_a_job_is_in_a_table),
        cmocka_unit_test(jobs_differ_by_any_option_but_follows_and_the_deadline),
        cmocka_unit_test(operands_fit_their_slots_and_their_arithmetic),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
