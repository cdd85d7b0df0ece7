#include "session.h"

#include <unistd.h>

#include "failure.h"

#define POLL_MICROSECONDS 1000
#define MAX_POLLS 30000

static gred_status reconnect(struct session *session, const char *path)
{
    gred_disconnect(session->client);
    return gred_connect(path, &session->client);
}

int session_join(struct session *session, const struct arguments *arguments)
{
    gred_status status = reconnect(session, arguments->socket);

    return check(session->client, status);
}

static int join_private_daemon(struct session *session)
{
    gred_daemon_info info;
    gred_status status;

    for (int polls = 0; (status = reconnect(session, session->private_daemon.socket)); polls++) {
        if (private_daemon_ended(&session->private_daemon))
            return fail(EX_UNAVAILABLE, "no daemon is running, and a private one did not start");
        if (polls == MAX_POLLS)
            return check(session->client, status);
        usleep(POLL_MICROSECONDS);
    }
    TRY(session_describe(session, &info));
    if (*info.gpu_name)
        notify("no daemon is running, so a private one takes the GPU (%s) for this command; "
               "start gpureduced to share it, or pass --device cpu",
               info.gpu_name);
    return 0;
}

int session_open(struct session *session, const struct arguments *arguments)
{
    gred_status status = reconnect(session, arguments->socket);

    if (status != GRED_ERR_NO_DAEMON)
        return check(session->client, status);
    TRY(private_daemon_start(&session->private_daemon, arguments->job.device == GRED_DEVICE_CPU));
    return join_private_daemon(session);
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
