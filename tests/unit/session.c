#include "session.h"

#include <ftw.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#define START_SECONDS 30

struct session session;

void session_start_daemon(void)
{
    gred_client *probe;

    session.daemon = fork();
    assert_true(session.daemon >= 0);
    if (session.daemon == 0) {
        /* A test that crashes must leave no daemon behind. */
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        execl(DAEMON_PATH, "gpureduced", "--socket", session.socket, "--device", "cpu", "--set",
              session.setting, (char *)NULL);
        _exit(127);
    }
    for (int tries = 0; gred_connect(session.socket, &probe); tries++) {
        if (tries == START_SECONDS * 1000)
            fail_msg("%s", gred_last_error(probe));
        gred_disconnect(probe);
        usleep(1000);
    }
    if (session.client)
        gred_disconnect(probe);
    else
        session.client = probe;
}

int session_begin(void **state)
{
    session = (struct session){.folder = "/tmp/gred-unit-XXXXXX",
                               .setting = *state ? *state : "threads=1"};
    assert_non_null(mkdtemp(session.folder));
    snprintf(session.socket, sizeof session.socket, "%s/socket", session.folder);
    session_start_daemon();
    return 0;
}

static int remove_entry(const char *path, __attribute__((unused)) const struct stat *file,
                        __attribute__((unused)) int kind, __attribute__((unused)) struct FTW *walk)
{
    return remove(path);
}

static int end_daemon(int signal)
{
    int status = 0;

    if (session.daemon) {
        kill(session.daemon, signal);
        waitpid(session.daemon, &status, 0);
    }
    session.daemon = 0;
    return status;
}

void session_kill_daemon(void)
{
    end_daemon(SIGKILL);
}

int session_end(__attribute__((unused)) void **state)
{
    gred_disconnect(session.client);

    int status = end_daemon(SIGTERM);

    nftw(session.folder, remove_entry, 4, FTW_DEPTH | FTW_PHYS);
    return status;
}

void session_expect(gred_status got, gred_status wanted, const char *words, const char *file,
                    int line)
{
    const char *message = got ? gred_last_error(session.client) : "";

    if (got != wanted || !strstr(message, words))
        fail_msg("%s:%d: expected %s '%s', but got %s '%s'", file, line, gred_status_name(wanted),
                 words, gred_status_name(got), message);
}

uint64_t session_counter(const char *name)
{
    gred_daemon_info info = {.size = sizeof info};

    assert_ok(gred_daemon_status(session.client, &info));
    for (size_t i = 0; i < info.counter_count; i++)
        if (strcmp(info.counters[i].name, name) == 0)
            return info.counters[i].value;
    fail_msg("there is no counter %s", name);
    return 0;
}

gred_tensor vector(gred_dtype dtype, int64_t count, const void *data)
{
    return gred_dense(dtype, 1, &count, data);
}

gred_tensor scalar(gred_dtype dtype, const void *data)
{
    return gred_dense(dtype, 0, NULL, data);
}

gred_status submit_count(int64_t count, float *result, gred_ticket *ticket)
{
    gred_tensor ones = vector(GRED_F32, count, &(float){1}), out = scalar(GRED_F32, result);
    gred_job job = gred_job_of(GRED_SUM, &ones, &out);

    ones.strides[0] = 0;
    return gred_submit(session.client, &job, ticket);
}

void assert_client_works(gred_client *client)
{
    float sum = 0;
    gred_tensor x = vector(GRED_F32, 3, (float[]){1, 2, 3}), out = scalar(GRED_F32, &sum);
    gred_job job = gred_job_of(GRED_SUM, &x, &out);

    assert_int_equal(gred_run(client, &job, NULL), GRED_OK);
    assert_true(sum == 6);
}
