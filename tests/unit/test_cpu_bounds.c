/*
 * The CPU kernels load whole vectors, and a client's tensor may end where its mapping does. Here
 * each job runs against a forbidden page after its tensors, and then against one before them.
 */
#include "fenced.h"
#include "unit.h"

static void run_at_both_ends(struct fenced_wish wish)
{
    static char first_output[FENCED_BYTES];
    struct gred_error error;
    struct fenced_job job;

    wish.threads = 1;
    wish.slice_elements = 1 << 20;
    fenced_plan(&job, wish);

    size_t bytes = (size_t)fenced_bytes(&job, GRED_OUT);

    for (int number = 0; cpu_variant_at(number); number++) {
        fenced_place(&job, false);
        assert_int_equal(fenced_run(&job, cpu_variant_at(number), &error), GRED_OK);
        memcpy(first_output, job.memory[GRED_OUT], bytes);
        fenced_place(&job, true);
        assert_int_equal(fenced_run(&job, cpu_variant_at(number), &error), GRED_OK);
        assert_true(memcmp(first_output, job.memory[GRED_OUT], bytes) == 0);
    }
    gred_plan_free(&job.plan);
}

/* Without a type in the wish, each shape gets any of the float types. */
static void run_in_all_shapes(struct fenced_wish wish)
{
    static const int64_t line_counts[] = {1, 3, 8, 33, 64};
    static const int64_t large[][2] = {{32768, 2}, {22016, 3}, {14336, 5}, {4096, 19},
                                       {520, 131}, {33, 2077}, {17, 4111}};
    const size_t lengths = 35, small = lengths * COUNT(line_counts);
    bool any_type = !wish.dtype;

    for (wish.axis = 0; wish.axis < 2; wish.axis++) {
        for (size_t i = 0; i < small + COUNT(large); i++) {
            wish.lines = i < small ? line_counts[i / lengths] : large[i - small][0];
            wish.length = i < small ? (int64_t)(i % lengths) + 1 : large[i - small][1];
            wish.dtype = any_type ? (gred_dtype)random_in(GRED_F16, GRED_F64) : wish.dtype;

            /* A large matrix gets few groups, since its output must fit too. */
            wish.groups =
                random_in(1, i < small ? 9 : (wish.axis ? wish.length : wish.lines) / 16 + 1);
            wish.levels = random_in(1, 3);
            wish.queries = random_in(1, i < small ? 14 : 3);
            wish.k = (int32_t)random_in(1, 70);
            run_at_both_ends(wish);
        }
    }
}

TEST(nothing_outside_a_tensor_is_touched)
{
    static const gred_op ops[] = {GRED_SUM,     GRED_ARGMAX,      GRED_VAR,
                                  GRED_SOFTMAX, GRED_LOG_SOFTMAX, GRED_SOFTMAX_BACKWARD};

    for (size_t i = 0; i < COUNT(ops); i++)
        for (gred_dtype dtype = GRED_F16; dtype <= GRED_F64; dtype++)
            run_in_all_shapes((struct fenced_wish){ops[i], .dtype = dtype});
}

TEST(nor_by_the_kernels_that_keep_elements_narrow)
{
    static const gred_op ops[] = {GRED_MAX, GRED_ARGMIN, GRED_ALL, GRED_TOPK, GRED_PROD};
    static const gred_dtype dtypes[] = {GRED_U8, GRED_I16, GRED_F16, GRED_F32, GRED_I64};

    for (size_t i = 0; i < COUNT(ops); i++)
        for (size_t j = 0; j < COUNT(dtypes); j++)
            run_in_all_shapes((struct fenced_wish){ops[i], .dtype = dtypes[j]});
}

TEST(nor_outside_a_mask_or_weights)
{
    static const gred_op ops[] = {GRED_MEAN,    GRED_MAX,  GRED_VAR,      GRED_STATS,
                                  GRED_SOFTMAX, GRED_TOPK, GRED_QUANTILE, GRED_HISTOGRAM};

    for (enum spread spread = ALONG_BOTH; spread < SPREADS; spread++) {
        for (size_t i = 0; i < COUNT(ops); i++)
            run_in_all_shapes(
                (struct fenced_wish){ops[i], .where = spread, .tempered = spread == ALONG_ROW});
        run_in_all_shapes((struct fenced_wish){GRED_MEAN, .weights = spread});
        run_in_all_shapes((struct fenced_wish){GRED_VAR, .weights = spread, .where = ALONG_BOTH});
    }
}

TEST(nor_outside_a_list)
{
    static const gred_op ops[] = {GRED_SUM, GRED_MAX, GRED_VAR, GRED_LOG_SOFTMAX, GRED_QUANTILE};

    for (size_t i = 0; i < COUNT(ops); i++) {
        for (enum spread spread = ABSENT; spread <= ALONG_BOTH; spread++) {
            gred_dtype type = spread ? GRED_I32 : GRED_I64;

            run_in_all_shapes(
                (struct fenced_wish){ops[i], .offsets = type, .where = spread, .weights = spread});
            run_in_all_shapes(
                (struct fenced_wish){ops[i], .labels = type, .where = spread, .weights = spread});
        }
    }
    run_in_all_shapes((struct fenced_wish){.op = GRED_QUANTILE});
    run_in_all_shapes((struct fenced_wish){.op = GRED_HISTOGRAM});
}

/* The kernels read these types where they lie, each in its own way. */
static const gred_dtype paired_types[] = {GRED_F32,  GRED_F64, GRED_F16,
                                          GRED_BF16, GRED_I8,  GRED_U8};

TEST(nor_outside_a_second_input)
{
    for (size_t i = 0; i < COUNT(paired_types); i++) {
        for (int turn = 0; turn < 3; turn++) {
            enum spread spread = (enum spread)(ALONG_BOTH + (i + turn) % 3);

            run_in_all_shapes((struct fenced_wish){GRED_VECDOT + turn, paired_types[i], .y = spread,
                                                   .y_dtype = turn == 1 ? GRED_F32 : 0});
        }
    }
    for (enum spread spread = ALONG_BOTH; spread < SPREADS; spread++)
        run_in_all_shapes((struct fenced_wish){GRED_COSINE, .where = spread});
}

TEST(nor_outside_the_inputs_of_a_contrast)
{
    run_in_all_shapes(
        (struct fenced_wish){GRED_KL, GRED_F16, .y = ALONG_BOTH, .where = ALONG_BOTH});
    run_in_all_shapes(
        (struct fenced_wish){GRED_COMPARE, GRED_F32, .y = ALONG_BOTH, .y_dtype = GRED_F4E2M1});
    run_in_all_shapes(
        (struct fenced_wish){GRED_COMPARE, GRED_U64, .y = ALONG_BOTH, .y_dtype = GRED_I8});
}

TEST(nor_outside_a_table_or_its_queries)
{
    for (size_t i = 0; i < COUNT(paired_types); i++)
        for (gred_metric metric = GRED_METRIC_DOT; metric <= GRED_METRIC_L2; metric++)
            run_in_all_shapes((struct fenced_wish){GRED_SEARCH, paired_types[i], .metric = metric,
                                                   .where = (i + metric) % SPREADS});
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(nothing_outside_a_tensor_is_touched),
        cmocka_unit_test(nor_by_the_kernels_that_keep_elements_narrow),
        cmocka_unit_test(nor_outside_a_mask_or_weights),
        cmocka_unit_test(nor_outside_a_list),
        cmocka_unit_test(nor_outside_a_second_input),
        cmocka_unit_test(nor_outside_the_inputs_of_a_contrast),
        cmocka_unit_test(nor_outside_a_table_or_its_queries),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
