/* libgpureduce: submitting, waiting, explaining, and structs of other releases. */
#include <fcntl.h>
#include <poll.h>
#include <time.h>

#include "session.h"

static int64_t now_ms(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

TEST(tickets_are_waited_for_in_any_order_and_once)
{
    float sums[3] = {0};
    gred_ticket tickets[3];
    gred_report report = {.size = sizeof report};

    for (int i = 0; i < 3; i++)
        assert_ok(submit_count((i + 1) * MIB, &sums[i], &tickets[i]));
    for (int i = 2; i >= 0; i--) {
        assert_true(sums[i] == 0);
        assert_ok(gred_wait(session.client, tickets[i], -1, &report));
        assert_true(sums[i] == (i + 1) * MIB);
        assert_int_equal(report.device, GRED_DEVICE_CPU);
        assert_true(report.slices > 1 && report.run_ns > 0);
        assert_fails(gred_wait(session.client, tickets[i], -1, NULL), GRED_ERR_INVALID, "used up");
    }
}

/* Far more than the sockets hold, in both directions: a client that only wrote would hang. */
TEST(thousands_are_submitted_before_the_first_is_waited_for)
{
    enum { JOBS = 6000, LENGTH = 256 };
    static int32_t copies[JOBS][LENGTH], values[LENGTH];
    static gred_ticket tickets[JOBS];

    for (int i = 0; i < JOBS; i++) {
        gred_tensor x = vector(GRED_I32, LENGTH, values), out = vector(GRED_I32, LENGTH, copies[i]);
        gred_job job = gred_job_of(GRED_MAX, &x, &out);

        job.axis_count = 0;
        values[LENGTH - 1] = i;
        assert_ok(gred_submit(session.client, &job, &tickets[i]));
    }
    for (int i = 0; i < JOBS; i++) {
        assert_ok(gred_wait(session.client, tickets[i], -1, NULL));
        assert_int_equal(copies[i][LENGTH - 1], i);
    }
}

TEST(an_event_loop_sees_each_job_once)
{
    enum { JOBS = 40 };
    float sums[JOBS] = {0};
    gred_ticket ticket;
    struct pollfd readable = {.fd = gred_fd(session.client), .events = POLLIN};

    assert_fails(gred_ready(session.client, &ticket), GRED_ERR_AGAIN, "no job has finished");
    for (int i = 0; i < JOBS; i++)
        assert_ok(submit_count(i % 2 ? MIB : 5, &sums[i], &ticket));
    for (int left = JOBS; left;) {
        if (gred_ready(session.client, &ticket) == GRED_ERR_AGAIN) {
            assert_int_equal(poll(&readable, 1, 30000), 1);
            continue;
        }
        assert_ok(gred_wait(session.client, ticket, 0, NULL));
        left--;
    }
    for (int i = 0; i < JOBS; i++)
        assert_true(sums[i] == (i % 2 ? MIB : 5));
    assert_int_equal(poll(&readable, 1, 0), 0);
}

/* As libuv, GLib and asyncio do to a descriptor that they are given. */
TEST(a_wait_sleeps_even_if_the_descriptor_was_made_non_blocking)
{
    float sum = 0;
    gred_ticket ticket;
    int64_t start = now_ms();
    clock_t used_before = clock();

    assert_int_equal(fcntl(gred_fd(session.client), F_SETFL, O_NONBLOCK), 0);
    while (now_ms() - start < 200) {
        assert_ok(submit_count(64 * MIB, &sum, &ticket));
        assert_ok(gred_wait(session.client, ticket, -1, NULL));
        assert_true(sum == 64 * MIB);
    }
    assert_in_range((clock() - used_before) * 1000 / CLOCKS_PER_SEC, 0, (now_ms() - start) / 5);
}

TEST(a_time_out_keeps_the_ticket)
{
    float sum = -1;
    gred_ticket ticket;

    assert_ok(submit_count(ENDLESS, &sum, &ticket));
    assert_fails(gred_wait(session.client, ticket, 0, NULL), GRED_ERR_AGAIN, "not finished");

    int64_t start = now_ms();

    assert_fails(gred_wait(session.client, ticket, 50, NULL), GRED_ERR_AGAIN, "not finished");
    assert_true(now_ms() - start >= 50);
    assert_client_works(session.client);
    assert_true(sum == -1);
}

TEST(a_follower_is_skipped_whichever_end_refused_its_leader)
{
    float sum = -1;
    gred_tensor x = vector(GRED_F32, 2, (float[]){1, 2}), out = scalar(GRED_F32, &sum);
    gred_job refused_here = gred_job_along(GRED_SUM, &x, 3, &out);
    gred_job follower = gred_job_of(GRED_SUM, &x, &out), refused_there = follower;
    gred_ticket ticket;

    follower.follows = 1;
    refused_there.device = GRED_DEVICE_GPU;
    assert_fails(gred_submit(session.client, &refused_here, &ticket), GRED_ERR_INVALID, "axis 3");
    assert_fails(gred_run(session.client, &follower, NULL), GRED_ERR_SKIPPED, "job before");

    assert_ok(gred_submit(session.client, &refused_there, &ticket));
    assert_fails(gred_run(session.client, &follower, NULL), GRED_ERR_SKIPPED, "job before");
    assert_fails(gred_wait(session.client, ticket, -1, NULL), GRED_ERR_NO_DEVICE, "has no GPU");
    assert_true(sum == -1);

    assert_client_works(session.client);
    assert_ok(gred_run(session.client, &follower, NULL));
    assert_true(sum == 3);
}

/* The example of docs/c-api.md. */
TEST(partial_states_merge_into_the_whole)
{
    enum { PIECE = 1024, PIECES = 3 };
    static float values[PIECES * PIECE];
    uint64_t states[PIECES][8];
    int64_t index = -1;

    values[PIECE + 7] = 1;
    for (int i = 0; i < PIECES; i++) {
        gred_tensor piece = vector(GRED_F32, PIECE, values + i * PIECE);
        gred_tensor partial = scalar(GRED_STATE, states[i]);
        gred_job job = gred_job_of(GRED_ARGMAX, &piece, &partial);

        job.index_offset = i * PIECE;
        assert_ok(gred_run(session.client, &job, NULL));
    }

    gred_tensor all = vector(GRED_STATE, PIECES, states), out = scalar(GRED_I64, &index);
    gred_job merge = gred_job_of(GRED_ARGMAX, &all, &out);

    merge.state_source = GRED_F32;
    assert_ok(gred_run(session.client, &merge, NULL));
    assert_int_equal(index, PIECE + 7);
}

TEST(explain_needs_no_memory_and_runs_nothing)
{
    gred_tensor x = gred_dense(GRED_U8, 3, (int64_t[]){5, 1 << 30, 7}, NULL);
    gred_job job = gred_job_along(GRED_MEAN, &x, 1, NULL);
    gred_explanation told = {.size = sizeof told};

    assert_ok(gred_explain(session.client, &job, GRED_DTYPE_DEFAULT, 0, &told));
    assert_int_equal(told.out_dtype, GRED_F64);
    assert_int_equal(told.out_rank, 2);
    assert_memory_equal(told.out_shape, ((int64_t[]){5, 7}), 2 * sizeof(int64_t));
    assert_int_equal(told.device, GRED_DEVICE_CPU);
    assert_true(told.passes >= 2 && told.workspace_bytes > 0);
    assert_mentions(told.plan, "1. fold 5x7 rows of 1073741824");

    assert_ok(gred_explain(session.client, &job, GRED_F16, 1, &told));
    assert_int_equal(told.out_dtype, GRED_F16);
    assert_memory_equal(told.out_shape, ((int64_t[]){5, 1, 7}), 3 * sizeof(int64_t));

    job.p = 3;
    assert_fails(gred_explain(session.client, &job, 0, 0, &told), GRED_ERR_INVALID, "no option p");
    job.p = 2;
    job.scores = GRED_PROBABILITIES;
    assert_fails(gred_explain(session.client, &job, 0, 0, &told), GRED_ERR_INVALID,
                 "no option scores");
    assert_int_equal(session_counter("cpu_jobs"), 0);
}

TEST(results_fill_the_size_that_the_caller_knows)
{
    struct {
        gred_daemon_info info;
        uint64_t later_member, beyond;
    } room;

    memset(&room, 0xff, sizeof room);
    room.info.size = offsetof(gred_daemon_info, instance_id);
    assert_ok(gred_daemon_status(session.client, &room.info));
    assert_string_equal(room.info.version, gred_version());
    assert_int_equal(room.info.instance_id, UINT64_MAX);

    room.info.size = sizeof room.info + sizeof room.later_member;
    assert_ok(gred_daemon_status(session.client, &room.info));
    assert_int_equal(room.info.size, sizeof room.info + sizeof room.later_member);
    assert_int_equal(room.info.cpu_threads, 1);
    assert_string_equal(room.info.gpu_name, "");
    assert_mentions(room.info.no_gpu_reason, "--device cpu");
    assert_int_equal(room.later_member, 0);
    assert_int_equal(room.beyond, UINT64_MAX);
}

TEST(jobs_and_tensors_of_another_size_are_refused)
{
    float value = 0, sum = 0;
    gred_tensor x = scalar(GRED_F32, &value), out = scalar(GRED_F32, &sum);
    gred_job job = gred_job_of(GRED_SUM, &x, &out);
    size_t *sizes[] = {&x.size, &out.size};

    for (size_t i = 0; i < COUNT(sizes); i++) {
        for (int change = -8; change <= 8; change += 16) {
            *sizes[i] += change;
            assert_fails(gred_run(session.client, &job, NULL), GRED_ERR_UNSUPPORTED,
                         "this release knows one of");
            *sizes[i] -= change;
        }
    }
    job.size = offsetof(gred_job, reserved);
    assert_fails(gred_run(session.client, &job, NULL), GRED_ERR_UNSUPPORTED,
                 "this release knows one of");
    job.size = sizeof job;
    assert_ok(gred_run(session.client, &job, NULL));
    job.reserved = 1;
    assert_fails(gred_run(session.client, &job, NULL), GRED_ERR_UNSUPPORTED, "reserved");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SESSION_TEST(tickets_are_waited_for_in_any_order_and_once),
        SESSION_TEST_WITH(thousands_are_submitted_before_the_first_is_waited_for,
                          "unanswered-requests=4"),
        SESSION_TEST(an_event_loop_sees_each_job_once),
        SESSION_TEST(a_wait_sleeps_even_if_the_descriptor_was_made_non_blocking),
        SESSION_TEST(a_time_out_keeps_the_ticket),
        SESSION_TEST(a_follower_is_skipped_whichever_end_refused_its_leader),
        SESSION_TEST(partial_states_merge_into_the_whole),
        SESSION_TEST(explain_needs_no_memory_and_runs_nothing),
        SESSION_TEST(results_fill_the_size_that_the_caller_knows),
        SESSION_TEST(jobs_and_tensors_of_another_size_are_refused),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
