/* Placement, against devices whose speeds the test dictates. */
#include "server/jobs/placement.h"
#include "unit.h"

static struct placement placement;
static const struct device devices[DEVICE_COUNT] = {{.number = DEVICE_CPU, .workers = 1},
                                                    {.number = DEVICE_GPU, .workers = 1}};
static const struct workload sum = {.op = GRED_SUM, .dtype = GRED_F32, .bytes = 4 * GRED_MIB};

static int forget(__attribute__((unused)) void **state)
{
    memset(&placement, 0, sizeof placement);
    return 0;
}

/* Runs jobs one after another, and returns how many went to the GPU. */
static int run(struct workload workload, int count, uint64_t cpu_us, uint64_t gpu_us)
{
    int on_gpu = 0;

    while (count--) {
        int chosen = placement_choose(&placement, &workload, true);
        struct progress progress = {.slices_run = 1,
                                    .busy_ns = 1000 * (chosen == DEVICE_GPU ? gpu_us : cpu_us)};

        placement_begin(&placement, &devices[chosen], &workload);
        placement_end(&placement, &devices[chosen], &workload, &progress);
        on_gpu += chosen == DEVICE_GPU;
    }
    return on_gpu;
}

TEST(each_kind_of_job_goes_where_it_is_quicker)
{
    struct workload softmax = sum, large_sum = sum;

    softmax.op = GRED_SOFTMAX;
    large_sum.bytes *= 16;
    assert_in_range(run(sum, 1000, 100, 300), 1, 10);
    assert_in_range(run(softmax, 1000, 900, 300), 985, 999);
    assert_in_range(run(large_sum, 1000, 1600, 1000), 985, 999);
    assert_in_range(run(sum, 1000, 100, 300), 0, 2);
}

TEST(small_and_rare_jobs_never_cost_a_compile)
{
    struct workload small = sum;

    small.bytes = 4 * GRED_KIB;
    assert_int_equal(run(small, 5000, 100, 1), 0);
    assert_int_equal(run(sum, 4, 100, 1), 0);
}

TEST(a_change_of_speed_is_noticed_either_way)
{
    run(sum, 5000, 100, 200);
    assert_in_range(run(sum, 100, 1000, 200), 95, 100);
    run(sum, 10000, 50, 200);
    assert_in_range(run(sum, 1000, 50, 200), 0, 1);
}

TEST(a_backlog_spills_over_to_the_slower_device)
{
    int counts[DEVICE_COUNT] = {0};

    run(sum, 5000, 100, 300);
    for (int i = 0; i < 400; i++) {
        struct workload workload = sum;
        int chosen = placement_choose(&placement, &workload, true);

        placement_begin(&placement, &devices[chosen], &workload);
        counts[chosen]++;
    }
    assert_in_range(counts[DEVICE_GPU], 98, 102);
}

TEST(asking_changes_nothing_and_a_missing_kernel_is_not_insisted_on)
{
    int tries = 0;

    run(sum, 100, 900, 300);
    for (int i = 0; i < 5000; i++)
        assert_int_equal(placement_choose(&placement, &sum, false), DEVICE_GPU);
    for (int i = 0; i < 5000; i++) {
        if (placement_choose(&placement, &sum, true) == DEVICE_GPU) {
            placement_postpone(&placement, &sum);
            tries++;
        }
    }
    assert_in_range(tries, 2, 15);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup(each_kind_of_job_goes_where_it_is_quicker, forget),
        cmocka_unit_test_setup(small_and_rare_jobs_never_cost_a_compile, forget),
        cmocka_unit_test_setup(a_change_of_speed_is_noticed_either_way, forget),
        cmocka_unit_test_setup(a_backlog_spills_over_to_the_slower_device, forget),
        cmocka_unit_test_setup(asking_changes_nothing_and_a_missing_kernel_is_not_insisted_on,
                               forget),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
