#include "client/cli/util/region.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "client/cli/util/failure.h"
#include "client/cli/util/output_file.h"
#include "client/cli/util/text.h"

#define MOST_HEAP_BYTES (UINT64_C(8) << 20)
#define SCRATCH_NAME "a temporary file"

/* A fault comes only from touching a region, so never while this list changes. */
static struct region *mapped;

static _Noreturn void give_up(const char *complaint)
{
    ssize_t ignored = write(STDERR_FILENO, complaint, strlen(complaint));

    (void)ignored;
    output_file_remove_unfinished();
    _exit(EX_IOERR);
}

static void on_bus_error(int number, siginfo_t *fault, void *context)
{
    (void)context;
    for (const struct region *region = mapped; region; region = region->next)
        if ((uintptr_t)fault->si_addr - (uintptr_t)region->data < region->size)
            give_up(region->complaint);
    raise(number);
}

static void *map_at(const struct region *region, void *address)
{
    void *data = mmap(address, region->size, PROT_READ | (region->writable ? PROT_WRITE : 0),
                      MAP_SHARED | (address ? MAP_FIXED : 0), region->fd, 0);

    /* The kernel then reads ahead while we compute. */
    if (data != MAP_FAILED)
        madvise(data, region->size, MADV_SEQUENTIAL);
    return data;
}

static int map(struct region *region, const char *name)
{
    struct sigaction action = {.sa_sigaction = on_bus_error, .sa_flags = SA_SIGINFO | SA_RESETHAND};
    void *data = map_at(region, NULL);

    if (data == MAP_FAILED)
        return fail(errno == ENOMEM ? EX_OSERR : EX_IOERR, "cannot map %s: %s", name,
                    strerror(errno));

    char *plain = plain_text(name), *complaint;
    bool worded =
        plain && asprintf(&complaint, "gpureduce: %s shrank, or its disk failed, while it was %s\n",
                          plain, region->writable ? "written" : "read") > 0;

    free(plain);
    if (!worded) {
        munmap(data, region->size);
        return fail_no_memory();
    }
    region->data = data;
    region->complaint = complaint;
    region->next = mapped;
    mapped = region;
    sigaction(SIGBUS, &action, NULL);
    return 0;
}

int region_map(struct region *region, int fd, uint64_t size, bool writable, const char *name)
{
    if (size == 0)
        return 0;
    *region = (struct region){.size = size, .writable = writable};
    region->fd = fcntl(fd, F_DUPFD_CLOEXEC, 0);
    region->has_fd = region->fd >= 0;
    if (!region->has_fd || fstat(fd, &region->opened) != 0)
        return fail(EX_OSERR, "%s", strerror(errno));
    return writable || (region->path = strdup(name)) ? map(region, name) : fail_no_memory();
}

/* Not /tmp, which is often memory. */
static const char *scratch_folder(void)
{
    const char *folder = getenv("TMPDIR");

    return folder && *folder ? folder : "/var/tmp";
}

static int no_scratch(int cause)
{
    return fail(EX_IOERR, "cannot write " SCRATCH_NAME " in %s: %s; set TMPDIR to another folder",
                scratch_folder(), strerror(cause));
}

static int open_scratch(struct region *region)
{
    char path[PATH_MAX];

    signal(SIGXFSZ, SIG_IGN);
    snprintf(path, sizeof path, "%s/gpureduce-XXXXXX", scratch_folder());
    if ((region->fd = mkostemp(path, O_CLOEXEC)) < 0)
        return no_scratch(errno);
    unlink(path);
    region->has_fd = region->writable = true;
    return 0;
}

int region_allocate(struct region *region, uint64_t size)
{
    region->size = size;
    if (size <= MOST_HEAP_BYTES)
        return (region->data = calloc(1, size + !size)) ? 0 : fail_no_memory();
    TRY(open_scratch(region));

    int cause = posix_fallocate(region->fd, 0, (off_t)size);

    return cause ? no_scratch(cause) : map(region, SCRATCH_NAME);
}

static int spill(struct region *region)
{
    if (!region->has_fd)
        TRY(open_scratch(region));
    for (uint64_t done = 0; done < region->held;) {
        ssize_t written = write(region->fd, region->data + done, region->held - done);

        if (written < 0)
            return no_scratch(errno);
        done += (uint64_t)written;
    }
    region->held = 0;
    return 0;
}

int region_append(struct region *region, const void *data, uint64_t bytes)
{
    if (region->held + bytes > MOST_HEAP_BYTES)
        TRY(spill(region));
    if (region->held + bytes >= region->capacity) {
        uint64_t capacity = 2 * (region->held + bytes) + 1;
        char *larger = realloc(region->data, capacity);

        if (!larger)
            return fail_no_memory();
        region->data = larger;
        region->capacity = capacity;
    }
    memcpy(region->data + region->held, data, bytes);
    region->held += bytes;
    region->size += bytes;
    return 0;
}

int region_seal(struct region *region)
{
    if (!region->has_fd)
        return 0;
    TRY(spill(region));
    free(region->data);
    region->data = NULL;
    return map(region, SCRATCH_NAME);
}

int region_read(const struct region *region, uint64_t offset, void *to, uint64_t bytes)
{
    for (uint64_t done = 0; done < bytes;) {
        ssize_t got = pread(region->fd, (char *)to + done, bytes - done, (off_t)(offset + done));

        if (got <= 0)
            return fail(EX_IOERR, "%s", got ? strerror(errno) : "it shrank while it was read");
        done += (uint64_t)got;
    }
    return 0;
}

/* MADV_DONTNEED would keep the page tables, and walk all of them again at each call. */
void region_release(const struct region *region)
{
    if (region->complaint && map_at(region, region->data) == MAP_FAILED)
        give_up("gpureduce: cannot map a file again\n");
}

static bool same_time(struct timespec a, struct timespec b)
{
    return a.tv_sec == b.tv_sec && a.tv_nsec == b.tv_nsec;
}

/*
 * A writer can put the time of modification back, but not that of the change of status. That one
 * also moves if the file is renamed, replaced, linked or given another mode, which does no harm.
 */
static bool was_written(const char *path, const struct stat *before, const struct stat *now)
{
    struct stat named;

    if (now->st_size != before->st_size || !same_time(now->st_mtim, before->st_mtim))
        return true;
    return !same_time(now->st_ctim, before->st_ctim) && now->st_nlink == before->st_nlink &&
           now->st_mode == before->st_mode && stat(path, &named) == 0 &&
           named.st_ino == now->st_ino;
}

int require_unchanged(int fd, const char *path, const struct stat *before)
{
    struct stat now;

    if (fstat(fd, &now) != 0)
        return fail(EX_IOERR, "%s", strerror(errno));
    if (!was_written(path, before, &now))
        return 0;
    return fail(EX_IOERR, "it %s while it was read",
                now.st_size < before->st_size ? "shrank" : "changed");
}

int region_check(const struct region *region)
{
    return region->path ? require_unchanged(region->fd, region->path, &region->opened) : 0;
}

void region_close(struct region *region)
{
    if (region->complaint) {
        struct region **link = &mapped;

        while (*link != region)
            link = &(*link)->next;
        *link = region->next;
        munmap(region->data, region->size);
        free(region->complaint);
    } else {
        free(region->data);
    }
    if (region->has_fd)
        close(region->fd);
    free(region->path);
    *region = (struct region){0};
}
