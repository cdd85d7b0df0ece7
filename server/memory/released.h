/*
 * Shared memory that clients have released, but keep alive. Loop thread only.
 *
 * Linux charges a page of a memfd to whoever touches it first, until the file is gone. A job that
 * reads or writes a hole therefore costs the daemon memory that unmapping does not give back. Which
 * pages those were cannot be known, since a client can punch holes at any time. So a buffer that a
 * task has used stays on its user's quota until inotify says that its file has ended.
 */
#ifndef GRED_RELEASED_H
#define GRED_RELEASED_H

#include <stdbool.h>
#include <uv.h>

#include "lib/error.h"

struct account;

/* One user's use of one file. */
struct lease;

struct released {
    int inotify; /* -1 if nothing is tracked */
    uv_poll_t poll;
    struct watched_file *files;
    bool events_lost;
    int64_t settled_ms; /* by when the files that are being closed should have ended */
};

/* Logs why, if it cannot track files. */
void released_start(struct released *released, uv_loop_t *loop);
void released_stop(struct released *released);

/* Gives back the charges of the files that have ended by now. */
void released_update(struct released *released);

/*
 * Before a file is charged for and mapped. It lifts the user's charge for having released the same
 * file. `*result` is NULL if nothing is tracked.
 */
gred_status lease_begin(struct account *account, int fd, struct lease **result,
                        struct gred_error *error);

/* When the mapping is given up. `used_bytes` is its size if a task has used it, else 0. */
void lease_end(struct lease *lease, int64_t used_bytes);

#endif
