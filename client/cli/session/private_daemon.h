/*
 * A gpureduced that serves only this process, from a 0700 directory.
 *
 * A process that is killed cannot tidy up, so a keeper stands between the two. It is in a session
 * of its own, out of reach of the terminal's signals. When this process asks, or dies, the keeper
 * stops the daemon and removes the directory.
 */
#ifndef CLI_PRIVATE_DAEMON_H
#define CLI_PRIVATE_DAEMON_H

#include <stdbool.h>
#include <sys/types.h>

/* All zeros before it is started. */
struct private_daemon {
    pid_t keeper;
    int log; /* what the daemon prints, which matters only if it fails */
    char directory[96], socket[104];
};

/* Runs the gpureduced beside this program. It listens a little later. */
int private_daemon_start(struct private_daemon *daemon, bool cpu_only);

bool private_daemon_ended(const struct private_daemon *daemon);

/* Waits until nothing is left, and passes on the log of a daemon that failed. */
void private_daemon_stop(struct private_daemon *daemon);

#endif
