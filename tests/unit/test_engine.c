/* Jobs through a session, the queue and the CPU's workers, with no connection and no protobuf. */
#include "server/devices/cpu/cpu_device.h"
#include "server/jobs/job.h"
#include "unit.h"

/* Too large for the loop thread to run itself. Each row takes several slices, and so a workspace.
 */
#define ROWS 3
#define COLUMNS 100000

static struct settings settings = {
    .threads = 2,
    .cpu_slice_elements = 4096,
    .buffers_per_connection = 1,
    .total[RESOURCE_CONNECTIONS] = 1,
    .per_user[RESOURCE_CONNECTIONS] = 1,
};
static uv_loop_t loop;
static struct ledger ledger;
static struct engine engine;
static struct cpu_device cpu;
static struct client_queue user_queues[DEVICE_COUNT];
static struct session session;

static float x[ROWS][COLUMNS], sums[ROWS];
static int finished_count;

static int start(__attribute__((unused)) void **state)
{
    struct gred_error error;

    assert_int_equal(uv_loop_init(&loop), 0);
    ledger_init(&ledger, &loop, &settings);
    engine = (struct engine){.devices[DEVICE_CPU] = &cpu.base};
    engine_start(&engine, &loop, &settings);
    assert_int_equal(cpu_device_start(&cpu, &settings, &engine.tasks_finished, &error), GRED_OK);
    for (int device = 0; device < DEVICE_COUNT; device++)
        client_queue_init(&user_queues[device], NULL);
    session_open(&session, &engine, account_open(&ledger, (struct identity){0, ""}, &error),
                 user_queues);

    for (int row = 0; row < ROWS; row++)
        for (int column = 0; column < COLUMNS; column++)
            x[row][column] = (float)(row + column % 2);
    memset(sums, 0, sizeof sums);
    finished_count = 0;
    return 0;
}

/* Whatever the commands were charged must have been given back. */
static int stop(__attribute__((unused)) void **state)
{
    session_close(&session);
    account_close(session.account, RESOURCE_CONNECTIONS);
    for (int resource = 0; resource < RESOURCE_COUNT; resource++)
        assert_int_equal(ledger.used[resource], 0);
    engine_stop(&engine);
    uv_run(&loop, UV_RUN_DEFAULT);
    cpu_device_stop(&cpu);
    return uv_loop_close(&loop);
}

static void count_finished(__attribute__((unused)) struct command *command)
{
    finished_count++;
}

static void run_until_all_have_finished(void)
{
    while (session_advance(&session, UINT64_MAX) && session.unfinished) {
        engine_wake(&engine);
        uv_run(&loop, UV_RUN_ONCE);
    }
}

/* Sums each row of a matrix. Both tensors are in host memory, unless `buffer` is to hold the input.
 */
static void plan_sums(struct command *command, int64_t rows, int64_t columns, uint64_t buffer,
                      float *input, float *output)
{
    gred_tensor in = gred_dense(GRED_F32, 2, (int64_t[]){rows, columns}, NULL);
    gred_tensor out = gred_dense(GRED_F32, 1, &rows, NULL);
    gred_job job = gred_job_along(GRED_SUM, &in, 1, &out);
    struct gred_problem problem;

    command_init(command, &session, count_finished);
    assert_int_equal(gred_problem_make(&problem, &job, &command->task.error), GRED_OK);
    assert_int_equal(buffer
                         ? job_bind_buffer(command, &problem, GRED_X, buffer, 0)
                         : job_bind_host(command, &problem, GRED_X, input, 4 * rows * columns, 0),
                     GRED_OK);
    assert_int_equal(job_bind_host(command, &problem, GRED_OUT, output, 4 * rows, 0), GRED_OK);
    assert_int_equal(job_plan(command, &job, &problem, NULL), GRED_OK);
}

static void assert_sums_of_x(void)
{
    assert_memory_equal(sums, ((float[]){50000, 150000, 250000}), sizeof sums);
}

TEST(a_large_job_is_run_by_the_workers)
{
    struct command job;

    plan_sums(&job, ROWS, COLUMNS, 0, *x, sums);
    assert_true(session_submit(&session, &job));
    assert_true(ledger.used[RESOURCE_RESIDENT_BYTES] > 0);
    run_until_all_have_finished();
    assert_int_equal(finished_count, 1);
    assert_int_equal(job.task.error.status, GRED_OK);
    assert_true(job.task.progress.slices_run > ROWS);
    assert_sums_of_x();
}

TEST(a_tiny_job_finishes_as_it_is_submitted)
{
    struct command job;

    plan_sums(&job, 1, 4, 0, (float[]){1, 2, 3, 4}, sums);
    assert_false(session_submit(&session, &job));
    assert_int_equal(finished_count, 1);
    assert_true(sums[0] == 10);
}

TEST(a_job_waits_for_the_copy_into_its_buffer)
{
    struct command allocation, copy, job;

    command_init(&allocation, &session, count_finished);
    command_allocate(&allocation, sizeof x, NULL);
    session_submit(&session, &allocation);
    run_until_all_have_finished();

    command_init(&copy, &session, count_finished);
    copy.task.memory[GRED_X].address = (uintptr_t)x;
    assert_int_equal(command_use_range(&copy, GRED_OUT, allocation.new_buffer, 0, sizeof x),
                     GRED_OK);
    assert_int_equal(command_copy(&copy, sizeof x), GRED_OK);
    assert_true(session_submit(&session, &copy));
    plan_sums(&job, ROWS, COLUMNS, allocation.new_buffer, NULL, sums);
    assert_true(session_submit(&session, &job));
    assert_false(job.admitted);
    run_until_all_have_finished();
    assert_int_equal(finished_count, 3);
    assert_sums_of_x();
}

TEST(a_job_that_follows_a_cancelled_one_is_skipped)
{
    static const struct gred_error why = {GRED_ERR_CANCELLED, "the test cancelled it"};
    struct command jobs[3];
    float unused[ROWS];

    /* The first keeps the second waiting, so that no worker can finish that one too early. */
    for (int i = 0; i < 3; i++) {
        plan_sums(&jobs[i], ROWS, COLUMNS, 0, *x, i ? sums : unused);
        jobs[i].follows = i > 0;
        assert_true(session_submit(&session, &jobs[i]));
    }
    command_cancel(&jobs[1], &why);
    run_until_all_have_finished();
    assert_int_equal(finished_count, 3);
    assert_int_equal(jobs[0].task.error.status, GRED_OK);
    assert_int_equal(jobs[1].task.error.status, GRED_ERR_CANCELLED);
    assert_int_equal(jobs[2].task.error.status, GRED_ERR_SKIPPED);
    assert_memory_equal(sums, (float[ROWS]){0}, sizeof sums);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(a_large_job_is_run_by_the_workers, start, stop),
        cmocka_unit_test_setup_teardown(a_tiny_job_finishes_as_it_is_submitted, start, stop),
        cmocka_unit_test_setup_teardown(a_job_waits_for_the_copy_into_its_buffer, start, stop),
        cmocka_unit_test_setup_teardown(a_job_that_follows_a_cancelled_one_is_skipped, start, stop),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
