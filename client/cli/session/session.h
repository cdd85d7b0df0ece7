/* The connection to a daemon, which may be one that this process started for itself. */
#ifndef CLI_SESSION_H
#define CLI_SESSION_H

#include "client/cli/arguments/arguments.h"
#include "client/cli/session/private_daemon.h"

/* All zeros when closed. */
struct session {
    gred_client *client;
    bool connected;
    struct private_daemon private_daemon;
};

/* Connects to a daemon that is running, unless the session has one. */
int session_join(struct session *session, const struct arguments *arguments);

/* The same, but starts a private daemon if no socket is named and neither default one exists. */
int session_open(struct session *session, const struct arguments *arguments);

/* Starts a private daemon whatever else is running. */
int session_start_private(struct session *session, bool cpu_only);

int session_describe(struct session *session, gred_daemon_info *info);

/* Frees the client's buffers too. */
void session_close(struct session *session);

#endif
