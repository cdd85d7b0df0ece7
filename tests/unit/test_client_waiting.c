/* libgpureduce beside a daemon that has been stopped: time limits, deadlines and giving up. */
#include <dirent.h>
#include <poll.h>
#include <signal.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>

#include "session.h"

enum { LIMIT_MS = 20, LENGTH = 100000 };

static float ones[LENGTH];

static void stop_daemon(void)
{
    kill(session.daemon, SIGSTOP);
    waitpid(session.daemon, NULL, WUNTRACED);
}

static void resume_daemon(void)
{
    kill(session.daemon, SIGCONT);
    gred_set_timeout(session.client, -1);
}

/* Or a test that fails would leave a daemon that cannot end. */
static int end(void **state)
{
    if (session.daemon)
        kill(session.daemon, SIGCONT);
    return session_end(state);
}

#define WAITING_TEST_WITH(test, setting) \
    cmocka_unit_test_prestate_setup_teardown(test, session_begin, end, (void *)(setting))
#define WAITING_TEST(test) WAITING_TEST_WITH(test, NULL)

struct sum {
    float result;
    gred_tensor x, out;
    gred_job job;
    gred_ticket ticket;
};

static gred_job *sum_of(struct sum *sum, int64_t count)
{
    *sum = (struct sum){
        .result = -1, .x = vector(GRED_F32, count, ones), .out = scalar(GRED_F32, &sum->result)};
    sum->job = gred_job_of(GRED_SUM, &sum->x, &sum->out);
    return &sum->job;
}

static int open_descriptors(void)
{
    DIR *folder = opendir("/proc/self/fd");
    int count = 0;

    while (readdir(folder))
        count++;
    closedir(folder);
    return count;
}

TEST(every_call_keeps_to_the_limit_and_leaves_nothing_behind)
{
    gred_client *client = session.client;
    gred_buffer *resident, *made;
    gred_tensor named = vector(GRED_F32, 1, NULL), opened = {.size = sizeof opened};
    static float read[LENGTH] = {-1};
    struct sum small, large, windowed;

    assert_ok(gred_resident_alloc(client, sizeof ones, &resident));
    assert_ok(gred_resident_alloc(client, sizeof(float), &named.buffer));
    assert_ok(gred_publish(client, "w", &named, GRED_SAME_USER));
    stop_daemon();
    gred_set_timeout(client, LIMIT_MS);

#define assert_late(call) assert_fails(call, GRED_ERR_DEADLINE, "time limit")
    assert_late(gred_run(client, sum_of(&small, 3), NULL));
    assert_late(gred_run(client, sum_of(&large, LENGTH), NULL));
    assert_late(gred_run_in_windows(client, sum_of(&windowed, LENGTH),
                                    &(gred_windows){sizeof(gred_windows), 1 << 17, NULL, NULL},
                                    NULL));
    assert_late(gred_explain(client, &small.job, 0, 0,
                             &(gred_explanation){.size = sizeof(gred_explanation)}));
    assert_late(gred_shared_alloc(client, 1, &made));
    assert_late(gred_resident_alloc(client, 1, &made));
    assert_late(gred_buffer_write(resident, 0, ones, sizeof ones));
    assert_late(gred_buffer_read(resident, 0, read, sizeof read));
    assert_late(gred_buffer_read(resident, 0, read, sizeof *read));
    assert_late(gred_published_open(client, "w", &opened));
    assert_late(gred_published_remove(client, "none"));
    assert_late(gred_daemon_status(client, &(gred_daemon_info){.size = sizeof(gred_daemon_info)}));
    assert_late(gred_cache_clear(client));

    resume_daemon();
    assert_client_works(client);
    assert_true(small.result == -1 && large.result == -1 && windowed.result == -1 && *read == -1);

    /* The two resident buffers, and one of staging. */
    assert_int_equal(session_counter("your_buffers"), 3);
}

TEST(connecting_keeps_to_the_limit_and_goes_on_later)
{
    gred_client *client;

    stop_daemon();
    assert_int_equal(gred_connect_within(session.socket, LIMIT_MS, &client), GRED_ERR_DEADLINE);
    resume_daemon();
    gred_set_timeout(client, -1);
    assert_client_works(client);
    gred_disconnect(client);
}

TEST(so_does_connecting_to_a_socket_whose_queue_is_full)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    int listener = socket(AF_UNIX, SOCK_STREAM, 0), timeout_ms;
    gred_client *first, *second;

    strcat(strcpy(address.sun_path, session.folder), "/full");
    assert_int_equal(bind(listener, (struct sockaddr *)&address, sizeof address), 0);
    assert_int_equal(listen(listener, 0), 0);
    assert_int_equal(gred_connect_within(address.sun_path, 0, &first), GRED_ERR_DEADLINE);
    assert_int_equal(gred_connect_within(address.sun_path, LIMIT_MS, &second), GRED_ERR_DEADLINE);
    assert_int_equal(gred_fd(second), -1);
    gred_poll_events(second, &timeout_ms);
    assert_true(timeout_ms >= 0);

    close(accept(listener, NULL, NULL));
    assert_int_equal(gred_cache_clear(second), GRED_ERR_DEADLINE);
    assert_true(gred_fd(second) >= 0);
    gred_disconnect(first);
    gred_disconnect(second);
    close(listener);
}

TEST(a_deadline_holds_without_the_daemon)
{
    struct sum sums[3], follower;

    stop_daemon();
    for (int i = 0; i < 3; i++)
        sum_of(&sums[i], i ? LENGTH : 3)->deadline_us = 1000;
    assert_ok(gred_submit(session.client, &sums[0].job, &sums[0].ticket));
    assert_ok(gred_submit(session.client, &sums[1].job, &sums[1].ticket));
    assert_fails(gred_run(session.client, &sums[2].job, NULL), GRED_ERR_DEADLINE, "deadline");
    for (int i = 0; i < 2; i++)
        assert_fails(gred_wait(session.client, sums[i].ticket, -1, NULL), GRED_ERR_DEADLINE,
                     "deadline");
    resume_daemon();
    sum_of(&follower, 3)->follows = 1;
    assert_fails(gred_run(session.client, &follower.job, NULL), GRED_ERR_SKIPPED, "before");
    assert_client_works(session.client);
    assert_true(sums[0].result == -1 && sums[1].result == -1 && sums[2].result == -1);
}

TEST(a_job_that_met_its_deadline_may_be_waited_for_later)
{
    struct sum sum;

    sum_of(&sum, 3)->deadline_us = 300000;
    assert_ok(gred_submit(session.client, &sum.job, &sum.ticket));
    usleep(600000);
    assert_ok(gred_wait(session.client, sum.ticket, -1, NULL));
    assert_true(sum.result == 3);
}

/* Far more than the socket holds, and each of the larger ones needs staging. */
TEST(with_a_limit_of_zero_an_event_loop_never_waits)
{
    enum { JOBS = 1200 };
    static struct sum sums[JOBS];
    gred_client *client = session.client;
    int descriptors = open_descriptors(), timeout_ms;
    gred_ticket ticket;

    stop_daemon();
    gred_set_timeout(client, 0);
    for (int i = 0; i < JOBS; i++)
        assert_ok(gred_submit(client, sum_of(&sums[i], i < 20 || i % 2 ? 10000 + i : 20000 + i),
                              &sums[i].ticket));
    assert_in_range(open_descriptors() - descriptors, 1, 100);
    assert_int_equal(gred_poll_events(client, &timeout_ms), POLLIN | POLLOUT);
    assert_fails(gred_flush(client), GRED_ERR_AGAIN, "not taken");
    assert_fails(gred_wait(client, sums[0].ticket, -1, NULL), GRED_ERR_AGAIN, "not finished");

    kill(session.daemon, SIGCONT);
    for (int left = JOBS; left;) {
        if (gred_ready(client, &ticket) == GRED_ERR_AGAIN) {
            short events = (short)gred_poll_events(client, &timeout_ms);

            assert_int_equal(poll(&(struct pollfd){gred_fd(client), events, 0}, 1, timeout_ms), 1);
            continue;
        }
        assert_ok(gred_wait(client, ticket, 0, NULL));
        left--;
    }
    for (int i = 0; i < JOBS; i++)
        assert_true(sums[i].result == (float)sums[i].x.shape[0]);
}

TEST(a_wait_keeps_to_its_own_limit_while_requests_are_held_back)
{
    struct sum sum;

    stop_daemon();
    gred_set_timeout(session.client, 0);
    for (int i = 0; i < 20; i++)
        assert_ok(gred_enqueue(session.client, sum_of(&sum, 10000), &sum.ticket));
    gred_set_timeout(session.client, -1);
    assert_fails(gred_wait(session.client, sum.ticket, LIMIT_MS, NULL), GRED_ERR_AGAIN, "");
}

TEST(a_job_that_is_withdrawn_never_runs_and_its_followers_are_skipped)
{
    struct sum sums[4];

    stop_daemon();
    gred_set_timeout(session.client, 0);
    for (int i = 0; i < 4; i++) {
        sum_of(&sums[i], LENGTH)->follows = i > 0;
        assert_ok(gred_submit(session.client, &sums[i].job, &sums[i].ticket));
    }
    assert_ok(gred_cancel(session.client, sums[1].ticket));
    assert_fails(gred_wait(session.client, sums[1].ticket, 0, NULL), GRED_ERR_CANCELLED, "");
    resume_daemon();
    for (int i = 3; i > 1; i--)
        assert_fails(gred_wait(session.client, sums[i].ticket, -1, NULL), GRED_ERR_SKIPPED, "");
    assert_ok(gred_wait(session.client, sums[0].ticket, -1, NULL));
    assert_int_equal(session_counter("cpu_jobs"), 1);
}

TEST(a_refused_buffer_fails_only_the_job_that_was_held_back_for_it)
{
    static float zeros[2 * MIB + 1];
    struct sum too_large, next;

    gred_set_timeout(session.client, 0);
    stop_daemon();
    sum_of(&too_large, COUNT(zeros));
    too_large.x.data = zeros;
    assert_ok(gred_submit(session.client, &too_large.job, &too_large.ticket));
    assert_ok(gred_submit(session.client, sum_of(&next, LENGTH), &next.ticket));
    resume_daemon();
    assert_fails(gred_wait(session.client, too_large.ticket, -1, NULL), GRED_ERR_LIMIT, "shared");
    assert_ok(gred_wait(session.client, next.ticket, -1, NULL));
    assert_ok(gred_run(session.client, sum_of(&next, 2 * LENGTH / 3), NULL));
}

TEST(a_buffer_may_be_freed_before_the_daemon_has_it)
{
    gred_buffer *buffer;
    struct sum sum;

    assert_ok(gred_shared_alloc(session.client, sizeof ones, &buffer));
    session_kill_daemon();
    usleep(2000);
    session_start_daemon();
    stop_daemon();
    gred_set_timeout(session.client, 0);
    sum_of(&sum, LENGTH);
    sum.x.data = memcpy(gred_buffer_data(buffer), ones, sizeof ones);
    assert_ok(gred_submit(session.client, &sum.job, &sum.ticket));
    gred_buffer_free(buffer);
    resume_daemon();
    assert_ok(gred_wait(session.client, sum.ticket, -1, NULL));
    assert_true(sum.result == LENGTH);
    assert_int_equal(session_counter("your_buffers"), 0);
}

/* The daemon may still write to the first job's staging, which the second must then not have. */
TEST(an_abandoned_job_writes_nothing_and_disturbs_no_other)
{
    static float abandoned[LENGTH], copy[LENGTH];
    gred_tensor x = vector(GRED_F32, LENGTH, ones), out = vector(GRED_F32, LENGTH, copy);
    gred_job job = gred_job_of(GRED_SUM, &x, &out);
    gred_ticket ticket;

    job.axis_count = 0;
    assert_ok(gred_run(session.client, &job, NULL));
    stop_daemon();
    out.data = abandoned;
    assert_ok(gred_submit(session.client, &job, &ticket));
    assert_ok(gred_abandon(session.client, ticket));
    assert_fails(gred_wait(session.client, ticket, 0, NULL), GRED_ERR_INVALID, "used up");
    resume_daemon();
    out.data = copy;
    job.alpha = 2;
    assert_ok(gred_run(session.client, &job, NULL));
    for (int i = 0; i < LENGTH; i++)
        assert_true(abandoned[i] == 0 && copy[i] == 2);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        WAITING_TEST(every_call_keeps_to_the_limit_and_leaves_nothing_behind),
        WAITING_TEST(connecting_keeps_to_the_limit_and_goes_on_later),
        WAITING_TEST(so_does_connecting_to_a_socket_whose_queue_is_full),
        WAITING_TEST(a_deadline_holds_without_the_daemon),
        WAITING_TEST(a_job_that_met_its_deadline_may_be_waited_for_later),
        WAITING_TEST(with_a_limit_of_zero_an_event_loop_never_waits),
        WAITING_TEST(a_wait_keeps_to_its_own_limit_while_requests_are_held_back),
        WAITING_TEST(a_job_that_is_withdrawn_never_runs_and_its_followers_are_skipped),
        WAITING_TEST_WITH(a_refused_buffer_fails_only_the_job_that_was_held_back_for_it,
                          "shared-bytes-per-user=4M"),
        WAITING_TEST(a_buffer_may_be_freed_before_the_daemon_has_it),
        WAITING_TEST(an_abandoned_job_writes_nothing_and_disturbs_no_other),
    };

    for (int i = 0; i < LENGTH; i++)
        ones[i] = 1;
    return cmocka_run_group_tests(tests, NULL, NULL);
}
