/* libgpureduce as a guest in a process: connecting, fork, signals, and a daemon that dies. */
#include <signal.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#include "session.h"

static void assert_cannot_connect(const char *path, gred_status status, const char *words)
{
    gred_client *client;
    gred_buffer *buffer;

    assert_int_equal(gred_connect(path, &client), status);
    assert_int_equal(gred_fd(client), -1);
    assert_int_equal(gred_shared_alloc(client, 1, &buffer), status);
    assert_mentions(gred_last_error(client), words);
    gred_disconnect(client);
}

TEST(a_failure_to_connect_names_its_cause)
{
    char long_path[200] = {0};

    assert_cannot_connect(session.socket, GRED_ERR_LIMIT, "limit connections of 1");
    assert_cannot_connect("", GRED_ERR_CONNECT, "a socket path has 1 to 107 bytes");
    assert_cannot_connect(memset(long_path, 'x', sizeof long_path - 1), GRED_ERR_CONNECT,
                          "has 199");
    session_kill_daemon();
    assert_cannot_connect(session.socket, GRED_ERR_CONNECT, "Connection refused");
    unlink(session.socket);
    assert_cannot_connect(session.socket, GRED_ERR_CONNECT, "No such file");
}

TEST(null_is_allowed_where_the_header_says_so)
{
    gred_disconnect(NULL);
    gred_buffer_free(NULL);
    assert_mentions(gred_last_error(NULL), "memory");
}

/* Returns an exit code, since cmocka's assertions cannot leave a child. */
static int behave_as_a_child(gred_ticket parents, gred_buffer *buffer)
{
    gred_daemon_info info = {.size = sizeof info};
    gred_client *own;
    float sum;

    if (submit_count(1, &sum, &(gred_ticket){0}) != GRED_ERR_FORKED ||
        gred_wait(session.client, parents, -1, NULL) != GRED_ERR_FORKED ||
        gred_ready(session.client, &parents) != GRED_ERR_FORKED ||
        gred_buffer_read(buffer, 0, &sum, sizeof sum) != GRED_ERR_FORKED ||
        gred_fd(session.client) != -1 || !strstr(gred_last_error(session.client), "fork()"))
        return 1;
    gred_buffer_free(buffer);
    gred_disconnect(session.client);
    return gred_connect(session.socket, &own) || gred_daemon_status(own, &info) ? 2 : 0;
}

TEST(a_child_connects_anew_and_disturbs_nothing)
{
    float sum = 0;
    gred_ticket ticket;
    gred_buffer *buffer;
    int status = -1;

    assert_ok(gred_resident_alloc(session.client, sizeof sum, &buffer));
    assert_ok(submit_count(MIB, &sum, &ticket));

    pid_t child = fork();

    if (child == 0)
        _exit(behave_as_a_child(ticket, buffer));
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_int_equal(status, 0);
    assert_ok(gred_wait(session.client, ticket, -1, NULL));
    assert_true(sum == MIB);
    assert_ok(gred_buffer_write(buffer, 0, &sum, sizeof sum));
}

TEST(a_dead_daemon_fails_what_it_had_not_answered)
{
    float sums[2] = {0};
    gred_ticket answered, lost, ready;
    gred_buffer *buffer;

    assert_ok(gred_shared_alloc(session.client, 1, &buffer));
    assert_ok(submit_count(5, &sums[0], &answered));
    assert_ok(submit_count(ENDLESS, &sums[1], &lost));
    assert_client_works(session.client);
    session_kill_daemon();

    assert_ok(gred_wait(session.client, answered, -1, NULL));
    assert_ok(gred_ready(session.client, &ready));
    assert_int_equal(ready, lost);
    assert_fails(gred_wait(session.client, lost, -1, NULL), GRED_ERR_DISCONNECTED, "has ended");
    assert_true(sums[0] == 5 && sums[1] == 0);
    assert_fails(gred_ready(session.client, &ready), GRED_ERR_DISCONNECTED, "has ended");
    assert_fails(submit_count(5, sums, &lost), GRED_ERR_CONNECT, "Connection refused");
    assert_int_equal(gred_fd(session.client), -1);
    assert_int_equal(*(char *)gred_buffer_data(buffer), 0);
}

static volatile sig_atomic_t signals_caught;

static void catch_signal(__attribute__((unused)) int number)
{
    signals_caught++;
}

/* Without SA_RESTART, so that system calls fail with EINTR. */
static void start_catching(int number)
{
    signals_caught = 0;
    sigaction(number, &(struct sigaction){.sa_handler = catch_signal}, NULL);
}

TEST(writing_to_a_dead_daemon_raises_no_sigpipe)
{
    float sum;
    gred_tensor x = vector(GRED_F32, 1, &(float){1}), out = scalar(GRED_F32, &sum);
    gred_job job = gred_job_of(GRED_SUM, &x, &out);
    gred_ticket ticket;

    start_catching(SIGPIPE);
    assert_ok(gred_enqueue(session.client, &job, &ticket));
    session_kill_daemon();
    assert_fails(gred_wait(session.client, ticket, -1, NULL), GRED_ERR_DISCONNECTED, "has ended");
    assert_int_equal(signals_caught, 0);
}

TEST(signals_do_not_end_a_wait)
{
    float sum = 0;
    gred_ticket ticket;

    start_catching(SIGALRM);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 500}, {0, 500}}, NULL);
    for (int round = 0; round < 2 || signals_caught < 10; round++) {
        assert_ok(submit_count(16 * MIB, &sum, &ticket));
        assert_ok(gred_wait(session.client, ticket, round % 2 ? 60000 : -1, NULL));
        assert_true(sum == 16 * MIB);
    }
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 0}, {0, 0}}, NULL);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SESSION_TEST_WITH(a_failure_to_connect_names_its_cause, "connections=1"),
        cmocka_unit_test(null_is_allowed_where_the_header_says_so),
        SESSION_TEST(a_child_connects_anew_and_disturbs_nothing),
        SESSION_TEST(a_dead_daemon_fails_what_it_had_not_answered),
        SESSION_TEST(writing_to_a_dead_daemon_raises_no_sigpipe),
        SESSION_TEST(signals_do_not_end_a_wait),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
