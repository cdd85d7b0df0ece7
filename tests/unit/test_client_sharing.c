/* The calls for a daemon that others use too: held requests, deadlines, and published tensors. */
#include <pwd.h>
#include <stdio.h>
#include <unistd.h>

#include "session.h"

static uint64_t jobs_seen_by(gred_client *observer)
{
    const gred_client_info *const *clients;
    size_t count;

    assert_int_equal(gred_daemon_clients(observer, &clients, &count), GRED_OK);
    assert_int_equal(count, 2);
    return clients[0]->jobs;
}

TEST(enqueued_jobs_wait_for_a_flush)
{
    enum { JOBS = 10 };
    float sums[JOBS] = {0};
    gred_ticket tickets[JOBS];
    gred_client *observer;

    assert_int_equal(gred_connect(session.socket, &observer), GRED_OK);
    for (int i = 0; i < JOBS; i++) {
        gred_tensor x = scalar(GRED_F32, &(float){(float)i}), out = scalar(GRED_F32, &sums[i]);
        gred_job job = gred_job_of(GRED_SUM, &x, &out);

        assert_ok(gred_enqueue(session.client, &job, &tickets[i]));
    }
    assert_int_equal(jobs_seen_by(observer), 0);
    assert_ok(gred_flush(session.client));
    while (jobs_seen_by(observer) < JOBS)
        usleep(1000);
    for (int i = 0; i < JOBS; i++) {
        assert_ok(gred_wait(session.client, tickets[i], -1, NULL));
        assert_true(sums[i] == (float)i);
    }
    gred_disconnect(observer);
}

/* The large input needs a buffer to be shared, and its descriptor must not go with the others. */
TEST(a_descriptor_goes_with_its_own_request_though_others_are_held)
{
    static float many[100000] = {5};
    float sums[2] = {0};
    gred_ticket tickets[2];

    for (int i = 0; i < 2; i++) {
        gred_tensor x = vector(GRED_F32, i ? COUNT(many) : 1, many),
                    out = scalar(GRED_F32, sums + i);
        gred_job job = gred_job_of(GRED_SUM, &x, &out);

        assert_ok(gred_enqueue(session.client, &job, &tickets[i]));
    }
    assert_ok(gred_wait(session.client, tickets[1], -1, NULL));
    assert_ok(gred_wait(session.client, tickets[0], -1, NULL));
    assert_true(sums[0] == 5 && sums[1] == 5);
}

TEST(a_job_is_cancelled_or_has_ended_first)
{
    float sums[2] = {0};
    gred_ticket endless, quick;

    assert_ok(submit_count(ENDLESS, &sums[0], &endless));
    assert_ok(submit_count(3, &sums[1], &quick));
    assert_ok(gred_cancel(session.client, quick));
    assert_ok(gred_cancel(session.client, endless));
    assert_fails(gred_wait(session.client, endless, -1, NULL), GRED_ERR_CANCELLED, "cancelled");
    assert_ok(gred_wait(session.client, quick, -1, NULL));
    assert_true(sums[0] == 0 && sums[1] == 3);
    assert_fails(gred_cancel(session.client, quick), GRED_ERR_INVALID, "used up");
}

TEST(a_job_from_another_release_is_understood_or_refused)
{
    float sum = 0;
    gred_tensor x = vector(GRED_F32, ENDLESS, &(float){1}), out = scalar(GRED_F32, &sum);
    struct {
        gred_job job;
        uint64_t later_member;
    } longer = {gred_job_of(GRED_SUM, &x, &out), 0};

    x.strides[0] = 0;
    longer.job.size = sizeof longer;
    longer.job.deadline_us = 1;
    assert_fails(gred_run(session.client, &longer.job, NULL), GRED_ERR_DEADLINE, "deadline");
    longer.later_member = 1;
    assert_fails(gred_run(session.client, &longer.job, NULL), GRED_ERR_UNSUPPORTED, "bytes");

    x.shape[0] = 16 * MIB;
    longer.job.size = offsetof(gred_job, deadline_us);
    assert_ok(gred_run(session.client, &longer.job, NULL));
    assert_true(sum == 16 * MIB);
}

/* More kinds of job than the daemon keeps, which differ in one member each, in a random order. */
TEST(a_job_is_never_taken_for_one_like_it)
{
    static const float results[] = {10, 6, 16, 4, 20, 2.5F, 5, 1};
    enum { DEPTH = 8 };
    gred_buffer *buffer;

    assert_ok(gred_shared_alloc(session.client, 4096, &buffer));

    float *x = gred_buffer_data(buffer), *sums = x + 8;

    for (int i = 0; i < 8; i++)
        x[i] = (float)(i + 1);
    for (int round = 0; round < 300; round++) {
        gred_ticket tickets[DEPTH];
        int kinds[DEPTH];

        for (int i = 0; i < DEPTH; i++) {
            int kind = kinds[i] = (int)((round / 10 + random_in(0, round % 5)) % 8);
            gred_tensor in = vector(GRED_F32, kind == 1 ? 3 : 4, x),
                        out = scalar(GRED_F32, sums + i);
            gred_job job = gred_job_of(kind == 3   ? GRED_MAX
                                       : kind == 5 ? GRED_MEAN
                                       : kind == 7 ? GRED_MIN
                                                   : GRED_SUM,
                                       &in, &out);

            in.strides[0] = kind == 2 ? 2 : 1;
            job.alpha = kind == 4 ? 2 : kind == 6 ? 0.5 : 1;
            assert_ok(gred_enqueue(session.client, &job, &tickets[i]));
        }
        for (int i = 0; i < DEPTH; i++) {
            assert_ok(gred_wait(session.client, tickets[i], -1, NULL));
            assert_true(sums[i] == results[kinds[i]]);
        }
    }
}

TEST(a_published_tensor_keeps_its_view)
{
    float values[16] = {1, 2, 3, 99, 99, 99, 99, 99, 4, 5, 6, 99}, sum = 0;
    gred_tensor x = gred_dense(GRED_F32, 2, (int64_t[]){2, 3}, NULL), out = scalar(GRED_F32, &sum);
    gred_tensor opened = {.size = sizeof opened};
    gred_job job = gred_job_of(GRED_SUM, &opened, &out);
    const gred_published *const *list;
    size_t count;
    char names[3][300] = {"w"};

    x.layout = "aB8b";
    x.offset = 64;
    assert_ok(gred_resident_alloc(session.client, 128, &x.buffer));
    assert_ok(gred_buffer_write(x.buffer, x.offset, values, sizeof values));
    assert_ok(gred_publish(session.client, "w", &x, GRED_EVERYONE));
    gred_buffer_free(x.buffer);

    snprintf(names[1], sizeof *names, "%u/w", (unsigned)geteuid());
    snprintf(names[2], sizeof *names, "%s/w", getpwuid(geteuid())->pw_name);
    for (size_t i = 0; i < COUNT(names); i++) {
        assert_ok(gred_published_open(session.client, names[i], &opened));
        assert_ok(gred_published_list(session.client, &list, &count));
        assert_ok(gred_run(session.client, &job, NULL));
        assert_true(sum == 21);
    }
    assert_ok(gred_published_list(session.client, &list, &count));
    assert_true(count == 1 && list[0]->owner == geteuid() && list[0]->bytes == 128);
    assert_true(list[0]->audience == GRED_EVERYONE && list[0]->tensor->shape[1] == 3);
    assert_string_equal(list[0]->tensor->layout, "aB8b");

    assert_fails(gred_published_remove(session.client, "no such user/w"), GRED_ERR_NOT_FOUND,
                 "user");
    assert_ok(gred_published_remove(session.client, "w"));
    assert_fails(gred_run(session.client, &job, NULL), GRED_ERR_LOST, "removed");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SESSION_TEST(enqueued_jobs_wait_for_a_flush),
        SESSION_TEST(a_descriptor_goes_with_its_own_request_though_others_are_held),
        SESSION_TEST(a_job_is_cancelled_or_has_ended_first),
        SESSION_TEST(a_job_from_another_release_is_understood_or_refused),
        SESSION_TEST(a_job_is_never_taken_for_one_like_it),
        SESSION_TEST(a_published_tensor_keeps_its_view),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
