#include <err.h>
#include <inttypes.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "parts.h"

static double ask(const struct bench_peer *peer, const struct bench *bench,
                  const struct bench_row *row, int repeats)
{
    FILE *stream = peer->context;
    int fd = fileno(stream);
    char answer[64];

    dprintf(fd, "%s %d %d %s %s", bench->device == GRED_DEVICE_GPU ? "gpu" : "cpu", bench->threads,
            repeats, gred_op_name(row->op), gred_dtype_name(row->dtype));
    for (const char *axis = row->axes; *axis; axis++)
        dprintf(fd, "%c%c", axis == row->axes ? ' ' : ',', *axis);
    for (int axis = 0; axis < bench_input(row).rank; axis++)
        dprintf(fd, " %" PRId64, row->shape[axis]);
    dprintf(fd, "\n");
    if (!fgets(answer, sizeof answer, stream))
        errx(EX_UNAVAILABLE, "%s gave no time for %s", peer->name, row->name);
    return strtod(answer, NULL);
}

int peer_start(struct bench_peer *peer, char *description)
{
    const char *name = strsep(&description, "=");
    posix_spawn_file_actions_t actions;
    int ends[2];
    pid_t child;

    if (!description)
        return fail(EX_USAGE, "--peer takes NAME=COMMAND");
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) ||
        posix_spawn_file_actions_init(&actions) ||
        posix_spawn_file_actions_adddup2(&actions, ends[1], STDIN_FILENO) ||
        posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO) ||
        posix_spawnp(&child, "sh", &actions, NULL, (char *[]){"sh", "-c", description, NULL},
                     environ))
        return fail(EX_OSERR, "cannot start %s", name);
    posix_spawn_file_actions_destroy(&actions);
    close(ends[1]);
    *peer = (struct bench_peer){name, ask, fdopen(ends[0], "r")};
    return peer->context ? 0 : fail_no_memory();
}

void peer_stop(struct bench_peer *peer)
{
    fclose(peer->context);
    wait(NULL);
}
