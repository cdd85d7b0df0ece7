#include "client/cli/util/output_file.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "client/cli/util/failure.h"

/* The signal handler reads this list, so it changes only while signals are blocked. */
static struct output_file *unfinished;

void output_file_remove_unfinished(void)
{
    for (const struct output_file *file = unfinished; file; file = file->next)
        unlink(file->temporary);
}

static void remove_unfinished(int number)
{
    output_file_remove_unfinished();
    raise(number);
}

static void catch_signals(void)
{
    static const int endings[] = {SIGHUP, SIGINT, SIGQUIT, SIGPIPE, SIGTERM, SIGXCPU};
    struct sigaction action = {.sa_handler = remove_unfinished, .sa_flags = SA_RESETHAND}, before;

    for (size_t i = 0; i < COUNT(endings); i++)
        if (sigaction(endings[i], NULL, &before) == 0 && before.sa_handler != SIG_IGN)
            sigaction(endings[i], &action, NULL);
    /* A limit on file sizes is then an error like a full disk. */
    signal(SIGXFSZ, SIG_IGN);
}

static sigset_t block_signals(void)
{
    sigset_t all, before;

    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, &before);
    return before;
}

static int cannot_write(const struct output_file *file, int code)
{
    return fail(code, "cannot write %s: %s", file->path, strerror(errno));
}

static int take_descriptor(struct output_file *file, int fd)
{
    if (fd >= 0 && (file->stream = fdopen(fd, "w")))
        return 0;

    int code = cannot_write(file, EX_CANTCREAT);

    if (fd >= 0)
        close(fd);
    return code;
}

static mode_t mode_of_new_files(void)
{
    mode_t mask = umask(0);

    umask(mask);
    return 0666 & ~mask;
}

static int open_temporary(struct output_file *file, mode_t mode)
{
    const char *slash = strrchr(file->target, '/');
    sigset_t before = block_signals();

    catch_signals();
    snprintf(file->temporary, sizeof file->temporary, "%.*s.gpureduce-XXXXXX",
             slash ? (int)(slash + 1 - file->target) : 0, file->target);

    int fd = mkostemp(file->temporary, O_CLOEXEC), code = take_descriptor(file, fd);

    if (fd < 0) {
        file->temporary[0] = '\0';
    } else {
        fchmod(fd, mode); /* some file systems have no modes */
        file->next = unfinished;
        unfinished = file;
    }
    sigprocmask(SIG_SETMASK, &before, NULL);
    return code;
}

int output_file_open(struct output_file *file, const char *path)
{
    struct stat old;

    *file = (struct output_file){.path = path};
    if (strcmp(path, "-") == 0)
        return take_descriptor(file, dup(STDOUT_FILENO));
    if (stat(path, &old) != 0) {
        if (errno != ENOENT || !*path)
            return cannot_write(file, EX_CANTCREAT);
        snprintf(file->target, sizeof file->target, "%s", path);
        return open_temporary(file, mode_of_new_files());
    }
    if (!S_ISREG(old.st_mode))
        return take_descriptor(file, open(path, O_WRONLY | O_CLOEXEC));
    /* Renaming would replace a file that its owner has made read-only. */
    if (access(path, W_OK) != 0 || !realpath(path, file->target))
        return cannot_write(file, EX_CANTCREAT);
    return open_temporary(file, old.st_mode & 0777);
}

int output_file_reserve(struct output_file *file, uint64_t bytes)
{
    errno = posix_fallocate(fileno(file->stream), 0, (off_t)bytes);
    return errno ? cannot_write(file, EX_IOERR) : 0;
}

int output_file_sync(struct output_file *file)
{
    if (fflush(file->stream) != 0 || ferror(file->stream) ||
        (*file->temporary && fdatasync(fileno(file->stream)) != 0))
        return cannot_write(file, EX_IOERR);
    return 0;
}

static void forget_temporary(struct output_file *file)
{
    sigset_t before = block_signals();
    struct output_file **link = &unfinished;

    while (*link != file)
        link = &(*link)->next;
    *link = file->next;
    file->temporary[0] = '\0';
    sigprocmask(SIG_SETMASK, &before, NULL);
}

int output_file_commit(struct output_file *file)
{
    if (!*file->temporary)
        return 0;
    if (rename(file->temporary, file->target) != 0)
        return cannot_write(file, EX_CANTCREAT);
    forget_temporary(file);
    return 0;
}

void output_file_close(struct output_file *file)
{
    if (*file->temporary) {
        unlink(file->temporary);
        forget_temporary(file);
    }
    if (file->stream)
        fclose(file->stream);
    file->stream = NULL;
}
