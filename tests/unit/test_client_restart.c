/* What becomes of a client, its jobs and its buffers when the daemon restarts. */
#include <fcntl.h>
#include <signal.h>
#include <sys/mman.h>
#include <unistd.h>

#include "session.h"

static void restart(void)
{
    session_kill_daemon();
    usleep(1000);
    session_start_daemon();
}

/* total += 1, which shows how often it has run. */
static gred_status submit_increment(float *total, bool follows, gred_ticket *ticket)
{
    gred_tensor x = scalar(GRED_F32, &(float){1}), out = scalar(GRED_F32, total);
    gred_job job = gred_job_of(GRED_SUM, &x, &out);

    job.beta = 1;
    job.follows = follows;
    return gred_submit(session.client, &job, ticket);
}

static gred_status increment(float *total, bool follows)
{
    gred_ticket ticket;
    gred_status status = submit_increment(total, follows, &ticket);

    return status ? status : gred_wait(session.client, ticket, -1, NULL);
}

static float *shared_floats(uint64_t count)
{
    gred_buffer *buffer;

    assert_ok(gred_shared_alloc(session.client, count * sizeof(float), &buffer));
    return gred_buffer_data(buffer);
}

TEST(the_first_call_after_a_restart_succeeds_in_the_same_shared_memory)
{
    float *total = shared_floats(1);

    for (int round = 1; round <= 3; round++) {
        assert_ok(increment(total, true));
        assert_true(*total == (float)round);
        assert_int_equal(session_counter("your_buffers"), 1);
        restart();
    }
}

TEST(a_repeated_job_is_described_anew)
{
    float *cells = shared_floats(2);
    gred_tensor x = scalar(GRED_F32, cells), out = scalar(GRED_F32, cells + 1);
    gred_job job = gred_job_of(GRED_SUM, &x, &out);

    for (int round = 1; round <= 6; round++) {
        cells[0] = (float)round;
        assert_ok(gred_run(session.client, &job, NULL));
        assert_true(cells[1] == cells[0]);
        if (round == 3)
            restart();
    }
}

TEST(a_job_in_flight_fails_and_is_not_sent_again)
{
    float *total = shared_floats(1);
    gred_ticket lost;

    kill(session.daemon, SIGSTOP);
    assert_ok(submit_increment(total, false, &lost));
    restart();
    assert_fails(increment(total, true), GRED_ERR_SKIPPED, "before this one");
    assert_ok(increment(total, false));
    assert_fails(gred_wait(session.client, lost, -1, NULL), GRED_ERR_DISCONNECTED, "has ended");
    assert_true(*total == 1);
    assert_int_equal(session_counter("cpu_jobs"), 1);
}

TEST(a_call_fails_while_there_is_no_daemon_and_works_once_there_is)
{
    float total = 0;

    session_kill_daemon();
    usleep(2000);
    assert_fails(increment(&total, false), GRED_ERR_CONNECT, "no daemon at");
    session_start_daemon();
    assert_ok(increment(&total, false));
    assert_true(total == 1);
}

TEST(resident_and_published_buffers_say_that_they_are_lost)
{
    float value;
    gred_tensor x = scalar(GRED_F32, NULL), out = scalar(GRED_F32, &value);
    gred_tensor opened = {.size = sizeof opened};
    gred_job job = gred_job_of(GRED_SUM, &x, &out);

    assert_ok(gred_resident_alloc(session.client, sizeof value, &x.buffer));
    assert_ok(gred_publish(session.client, "w", &x, GRED_SAME_USER));
    assert_ok(gred_published_open(session.client, "w", &opened));
    restart();
    assert_fails(gred_run(session.client, &job, NULL), GRED_ERR_LOST, "was lost");
    assert_fails(gred_buffer_read(opened.buffer, 0, &value, 4), GRED_ERR_LOST, "was lost");
    gred_buffer_free(x.buffer);
    gred_buffer_free(opened.buffer);
    assert_int_equal(session_counter("failed_requests"), 0);
    assert_fails(gred_published_open(session.client, "w", &opened), GRED_ERR_NOT_FOUND, "'w'");
}

TEST(the_librarys_own_buffers_are_shared_again)
{
    enum { LENGTH = 100000 };
    static float values[LENGTH];
    float sum;
    gred_tensor x = vector(GRED_F32, LENGTH, values), out = scalar(GRED_F32, &sum);
    gred_job job = gred_job_of(GRED_SUM, &x, &out);

    values[LENGTH - 1] = 7;
    for (int round = 0; round < 2; round++) {
        sum = 0;
        assert_ok(gred_run(session.client, &job, NULL));
        assert_true(sum == 7);
        restart();
    }
}

TEST(registered_memory_stays_the_callers)
{
    int fd = memfd_create("test", MFD_ALLOW_SEALING);
    gred_buffer *buffer;

    assert_int_equal(ftruncate(fd, sizeof(float)), 0);

    float *total = mmap(NULL, sizeof *total, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);

    assert_fails(gred_shared_register(session.client, fd, total, &buffer), GRED_ERR_INVALID,
                 "seal");
    assert_fails(gred_shared_register(session.client, -1, total, &buffer), GRED_ERR_INVALID,
                 "open");
    assert_int_equal(fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK), 0);
    assert_ok(gred_shared_register(session.client, fd, total, &buffer));
    restart();
    assert_ok(increment(total, false));
    assert_int_equal(session_counter("your_shared_bytes"), sizeof *total);
    gred_buffer_free(buffer);
    assert_true(*total == 1);
    assert_int_equal(close(fd), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SESSION_TEST(the_first_call_after_a_restart_succeeds_in_the_same_shared_memory),
        SESSION_TEST(a_repeated_job_is_described_anew),
        SESSION_TEST(a_job_in_flight_fails_and_is_not_sent_again),
        SESSION_TEST(a_call_fails_while_there_is_no_daemon_and_works_once_there_is),
        SESSION_TEST(resident_and_published_buffers_say_that_they_are_lost),
        SESSION_TEST(the_librarys_own_buffers_are_shared_again),
        SESSION_TEST(registered_memory_stays_the_callers),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
