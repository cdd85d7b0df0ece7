#include "server/memory/released.h"

#include <errno.h>
#include <stdio.h>
#include <sys/inotify.h>
#include <unistd.h>
#include <uthash.h>

#include "server/base/log.h"
#include "server/memory/account.h"

/* Both ends have unmapped a file within this, and as much again for each GiB. */
#define SETTLING_MS 1000

struct watched_file {
    int watch;
    UT_hash_handle hh;
    struct gred_list leases;
    bool alive; /* during a recount */
};

/* It is charged to its account while it has no mappings. With no bytes either, it is freed. */
struct lease {
    struct gred_list link;
    struct watched_file *file;
    struct account *account;
    int64_t bytes; /* the most that a task has had mapped */
    int mappings;
};

static void free_file(struct released *released, struct watched_file *file)
{
    HASH_DELETE(hh, released->files, file);
    free(file);
}

/* A file that has ended has no mappings. */
static void end_file(struct released *released, struct watched_file *file)
{
    GRED_LIST_EACH(link, &file->leases) {
        struct lease *lease = GRED_OWNER(link, struct lease, link);

        account_adjust_released(lease->account, -1, lease->bytes);
        free(lease);
    }
    free_file(released, file);
}

static struct watched_file *find_file(const struct released *released, int watch)
{
    struct watched_file *file;

    HASH_FIND_INT(released->files, &watch, file);
    return file;
}

static void end_those_not_alive(struct released *released)
{
    for (struct watched_file *file = released->files, *next; file && released->files; file = next) {
        next = file->hh.next;
        if (file->alive)
            file->alive = false;
        else
            end_file(released, file);
    }
}

/* Events were lost, but the kernel lists the watches that remain. */
static void recount(struct released *released)
{
    static const char prefix[] = "inotify wd:";
    char line[512];

    snprintf(line, sizeof line, "/proc/self/fdinfo/%d", released->inotify);

    FILE *list = fopen(line, "re");

    if (!list)
        return;
    while (fgets(line, sizeof line, list)) {
        struct watched_file *file =
            strncmp(line, prefix, strlen(prefix)) == 0
                ? find_file(released, (int)strtol(line + strlen(prefix), NULL, 16))
                : NULL;

        if (file)
            file->alive = true;
    }
    released->events_lost = ferror(list);
    fclose(list);
    if (!released->events_lost)
        end_those_not_alive(released);
}

void released_update(struct released *released)
{
    struct inotify_event event; /* it has no name, since no folder is watched */

    while (released->inotify >= 0 && read(released->inotify, &event, sizeof event) > 0) {
        struct watched_file *file = event.mask & IN_IGNORED ? find_file(released, event.wd) : NULL;

        if (file)
            end_file(released, file);
        released->events_lost |= (event.mask & IN_Q_OVERFLOW) != 0;
    }
    if (released->events_lost)
        recount(released);
}

static void on_events(uv_poll_t *poll, int status, int events)
{
    (void)status;
    (void)events;
    released_update(GRED_OWNER(poll, struct released, poll));
}

void released_start(struct released *released, uv_loop_t *loop)
{
    int fd = access("/proc/self/fd", F_OK) == 0 ? inotify_init1(IN_NONBLOCK | IN_CLOEXEC) : -1;
    int code = fd < 0 ? -errno : uv_poll_init(loop, &released->poll, fd);

    if (code) {
        log_line(LOG_WARNING,
                 "released buffers will not count against shared-bytes, for that needs /proc and "
                 "inotify: %s",
                 uv_strerror(code));
        close(fd);
        return;
    }
    released->inotify = fd;
    uv_poll_start(&released->poll, UV_READABLE, on_events);
    uv_unref((uv_handle_t *)&released->poll);
}

void released_stop(struct released *released)
{
    if (released->inotify < 0)
        return;
    while (released->files)
        end_file(released, released->files);
    uv_close((uv_handle_t *)&released->poll, NULL);
    close(released->inotify);
    released->inotify = -1;
}

/* ---- Leases ---- */

/* A watch keeps no file alive, and a file that is watched already gets the same number. */
static gred_status watch(struct released *released, int fd, struct watched_file **result,
                         struct gred_error *error)
{
    char path[32];

    snprintf(path, sizeof path, "/proc/self/fd/%d", fd);

    int number = inotify_add_watch(released->inotify, path, IN_DELETE_SELF);

    if (number < 0 && errno == ENOSPC)
        return gred_fail(error, GRED_ERR_LIMIT,
                         "past the host's limit fs.inotify.max_user_watches for shared buffers");
    if (number < 0)
        return gred_fail(error, errno == ENOMEM ? GRED_ERR_NO_MEMORY : GRED_ERR_INVALID,
                         "cannot watch the shared buffer, whose mode must allow reading: %s",
                         strerror(errno));
    if ((*result = find_file(released, number)))
        return GRED_OK;

    struct watched_file *file = *result = calloc(1, sizeof *file);

    if (file) {
        file->watch = number;
        gred_list_init(&file->leases);
        HASH_ADD_INT(released->files, watch, file);
        if (file->hh.tbl)
            return GRED_OK;
    }
    free(file);
    inotify_rm_watch(released->inotify, number);
    return gred_no_memory(error);
}

static void unwatch_if_unused(struct released *released, struct watched_file *file)
{
    if (!gred_list_empty(&file->leases))
        return;
    inotify_rm_watch(released->inotify, file->watch);
    free_file(released, file);
}

gred_status lease_begin(struct account *account, int fd, struct lease **result,
                        struct gred_error *error)
{
    struct released *released = &account->ledger->released;
    struct watched_file *file;

    *result = NULL;
    if (released->inotify < 0)
        return GRED_OK;
    released_update(released);
    GRED_TRY(watch(released, fd, &file, error));
    GRED_LIST_EACH(link, &file->leases) {
        struct lease *lease = GRED_OWNER(link, struct lease, link);

        if (lease->account != account)
            continue;
        if (lease->mappings++ == 0)
            account_adjust_released(account, -1, lease->bytes);
        *result = lease;
        return GRED_OK;
    }
    if (!(*result = malloc(sizeof **result))) {
        unwatch_if_unused(released, file);
        return gred_no_memory(error);
    }
    **result = (struct lease){.file = file, .account = account, .mappings = 1};
    gred_list_insert_before(&file->leases, &(*result)->link);
    return GRED_OK;
}

void lease_end(struct lease *lease, int64_t used_bytes)
{
    if (!lease)
        return;

    struct ledger *ledger = lease->account->ledger;
    struct released *released = &ledger->released;

    if (used_bytes) {
        int64_t settled_ms =
            (int64_t)uv_now(ledger->loop) + SETTLING_MS + used_bytes / (GRED_GIB / SETTLING_MS);

        lease->bytes = gred_max(lease->bytes, used_bytes);
        released->settled_ms = gred_max(released->settled_ms, settled_ms);
    }
    if (--lease->mappings)
        return;
    if (lease->bytes) {
        account_adjust_released(lease->account, 1, lease->bytes);
        return;
    }
    gred_list_remove(&lease->link);
    unwatch_if_unused(released, lease->file);
    free(lease);
}
