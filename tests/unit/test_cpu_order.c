/*
 * The CPU's search for the quantiles of a long row starts from a sample. One that misleads is too
 * rare for random tests to meet, so here the sample is taken from other data.
 */
#include "kernels/cpu/order/order.h"
#include "unit.h"

#define LENGTH 40000
#define QUANTILES 7

enum pattern { UNIFORM, ALL_BITS, BUNCHED, FEW_VALUES, ASCENDING, LEAST, GREATEST, PATTERNS };

static int64_t x[LENGTH], sorted[LENGTH];

static int64_t value_of(enum pattern pattern, int64_t position)
{
    int64_t any = (int64_t)((uint64_t)mrand48() << 32 ^ (uint64_t)lrand48());

    switch (pattern) {
    case UNIFORM:
        return random_in(-1000000, 1000000);
    case ALL_BITS:
        return any;
    case BUNCHED:
        return any >> random_in(0, 63);
    case FEW_VALUES:
        return random_in(0, 50) ? any % 3 * (INT64_MAX / 2) : any;
    case ASCENDING:
        return position;
    default:
        return pattern == LEAST ? INT64_MIN : INT64_MAX;
    }
}

static void fill(int64_t *values, enum pattern pattern)
{
    for (int64_t i = 0; i < LENGTH; i++)
        values[i] = value_of(pattern, i);
}

static int ascending(const void *a, const void *b)
{
    return (*(const int64_t *)a > *(const int64_t *)b) -
           (*(const int64_t *)a < *(const int64_t *)b);
}

static void run_misled(const struct cpu_variant *variant, const struct gred_plan *plan,
                       char *memory[GRED_MEMORIES], int64_t *decoy, void *scratch)
{
    int samples = 0;

    for (const struct gred_pass *pass = plan->passes; pass < plan->passes + plan->count; pass++) {
        bool is_sample = pass->kind == GRED_PASS_ORDER && pass->work.phase == CPU_ORDER_SAMPLE;

        samples += is_sample;
        memory[GRED_X] = (char *)(is_sample ? decoy : x);
        for (int64_t slice = 0; slice < gred_pass_slices(pass); slice++)
            cpu_run_slice(variant, pass, gred_pass_slice(pass, slice), memory, scratch, NULL);
    }
    assert_int_equal(samples, 1);
}

TEST(any_sample_leads_to_the_right_quantiles)
{
    static int64_t decoy[LENGTH];
    double q[QUANTILES] = {0.5, 0, 1, 0.01, 0.3, 0.31, 0.9};
    int64_t found[QUANTILES];
    gred_tensor input = gred_dense(GRED_I64, 1, (int64_t[]){LENGTH}, NULL);
    gred_tensor levels = gred_dense(GRED_F64, 1, (int64_t[]){QUANTILES}, NULL);
    gred_tensor out = gred_dense(GRED_I64, 1, (int64_t[]){QUANTILES}, NULL);
    gred_job job = gred_job_of(GRED_QUANTILE, &input, &out);
    struct cpu_partitioner partitioner = cpu_partitioner(2, 1 << 14);
    struct gred_problem problem;
    struct gred_error error;
    struct gred_plan plan;

    job.q = &levels;
    job.method = GRED_LOWER;
    assert_int_equal(gred_problem_make(&problem, &job, &error), GRED_OK);
    assert_int_equal(gred_plan_make(&plan, &problem, &partitioner.base, &error), GRED_OK);

    void *scratch = aligned_alloc(64, CPU_SCRATCH_BYTES);
    char *memory[GRED_MEMORIES] = {[GRED_LEVELS] = (char *)q,
                                   [GRED_OUT] = (char *)found,
                                   [GRED_WORKSPACE] = calloc(1, (size_t)plan.workspace_bytes)};

    for (enum pattern real = UNIFORM; real < PATTERNS; real++) {
        fill(x, real);
        memcpy(sorted, x, sizeof x);
        qsort(sorted, LENGTH, sizeof *sorted, ascending);
        for (enum pattern sampled = UNIFORM; sampled < PATTERNS; sampled++) {
            fill(decoy, sampled);
            for (int number = 0; cpu_variant_at(number); number++) {
                memset(found, 0x55, sizeof found);
                run_misled(cpu_variant_at(number), &plan, memory, decoy, scratch);
                for (int i = 0; i < QUANTILES; i++)
                    assert_int_equal(found[i], sorted[(int64_t)((LENGTH - 1) * q[i])]);
            }
        }
    }
    free(memory[GRED_WORKSPACE]);
    free(scratch);
    gred_plan_free(&plan);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(any_sample_leads_to_the_right_quantiles)};

    return cmocka_run_group_tests(tests, NULL, NULL);
}
