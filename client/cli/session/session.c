#include "client/cli/session/session.h"

#include <unistd.h>

#include "client/cli/util/failure.h"

#define POLL_MICROSECONDS 1000
#define MAX_POLLS 30000

static gred_status connect_once(struct session *session, const char *path)
{
    if (session->connected)
        return GRED_OK;
    gred_disconnect(session->client);

    gred_status status = gred_connect(path, &session->client);

    session->connected = status == GRED_OK;
    return status;
}

static int check_connection(const struct session *session, gred_status status)
{
    int code = check(session->client, status);

    return code == EX_TEMPFAIL ? EX_UNAVAILABLE : code;
}

int session_join(struct session *session, const struct arguments *arguments)
{
    gred_status status = connect_once(session, arguments->socket);

    return check_connection(session, status);
}

int session_start_private(struct session *session, bool cpu_only)
{
    gred_status status;

    TRY(private_daemon_start(&session->private_daemon, cpu_only));
    for (int polls = 0; (status = connect_once(session, session->private_daemon.socket)); polls++) {
        if (private_daemon_ended(&session->private_daemon))
            return fail(EX_UNAVAILABLE, "no daemon is running, and a private one did not start");
        if (polls == MAX_POLLS)
            return check_connection(session, status);
        usleep(POLL_MICROSECONDS);
    }
    return 0;
}

int session_open(struct session *session, const struct arguments *arguments)
{
    gred_status status = connect_once(session, arguments->socket);
    gred_daemon_info info;

    if (status != GRED_ERR_NO_DAEMON)
        return check_connection(session, status);
    TRY(session_start_private(session, arguments->job.device == GRED_DEVICE_CPU));
    TRY(session_describe(session, &info));
    if (*info.gpu_name)
        notify("no daemon is running, so a private one takes the GPU (%s) for this command; "
               "start gpureduced to share it, or pass --device cpu",
               info.gpu_name);
    return 0;
}

int session_describe(struct session *session, gred_daemon_info *info)
{
    *info = (gred_daemon_info){.size = sizeof *info};
    return check(session->client, gred_daemon_status(session->client, info));
}

void session_close(struct session *session)
{
    gred_disconnect(session->client);
    private_daemon_stop(&session->private_daemon);
    *session = (struct session){0};
}
