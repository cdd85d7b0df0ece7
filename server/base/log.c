/*
 * A line is written at once if standard error has room for it. Otherwise it joins a backlog, which
 * a thread of its own writes as room comes; if that is full too, the line is only counted.
 * One mutex guards it all, and nothing waits while it holds that.
 */
#include "server/base/log.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#define BACKLOG_BYTES (256 * 1024)
#define LAST_WAIT_MS 1000

static bool to_journal, to_socket;
static int output = STDERR_FILENO;

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t backlog_grew = PTHREAD_COND_INITIALIZER;
static char backlog[BACKLOG_BYTES];
static size_t begin, end;
static uintmax_t dropped;

static _Thread_local void (*thread_tap)(void *context, const char *line);
static _Thread_local void *thread_context;

static bool has_room(int patience_ms)
{
    return poll(&(struct pollfd){output, POLLOUT, 0}, 1, patience_ms) > 0;
}

/* No line is longer than what a pipe takes in one piece. */
static void append(int priority, const char *text)
{
    const int most = PIPE_BUF - (int)sizeof "gpureduced: \n";
    char *to = backlog + end;

    end += (size_t)(to_journal ? snprintf(to, PIPE_BUF, "<%d>%.*s\n", priority, most, text)
                               : snprintf(to, PIPE_BUF, "gpureduced: %.*s\n", most, text));
}

/* False if it would have to wait. What cannot be written at all is given up. */
static bool write_line(void)
{
    const char *line = backlog + begin;
    size_t size = (size_t)((const char *)rawmemchr(line, '\n') + 1 - line);

    if (!has_room(0))
        return false;

    ssize_t written = to_socket ? send(output, line, size, MSG_DONTWAIT | MSG_NOSIGNAL)
                                : write(output, line, size);

    if (written < 0 && (errno == EAGAIN || errno == EINTR))
        return false;
    begin += written > 0 ? (size_t)written : size;
    return true;
}

/* Returns whether the backlog is empty. */
static bool write_backlog(void)
{
    char notice[96];

    while (begin < end && write_line()) {
        if (begin < end)
            continue;
        begin = end = 0;
        if (!dropped)
            break;
        snprintf(notice, sizeof notice, "dropped %ju lines of this log, since it was not read",
                 dropped);
        append(LOG_WARNING, notice);
        dropped = 0;
    }
    return begin == end;
}

static void *catch_up(void *unused)
{
    for (;;) {
        pthread_mutex_lock(&mutex);
        while (write_backlog())
            pthread_cond_wait(&backlog_grew, &mutex);
        pthread_mutex_unlock(&mutex);
        has_room(-1);
    }
    return unused;
}

void log_open(void)
{
    const char *stream = getenv("JOURNAL_STREAM");
    struct stat file;
    char ours[48];

    if (fstat(STDERR_FILENO, &file) != 0)
        return;
    /* The variable is inherited by programs whose output has since been redirected. */
    snprintf(ours, sizeof ours, "%ju:%ju", (uintmax_t)file.st_dev, (uintmax_t)file.st_ino);
    to_journal = stream && strcmp(stream, ours) == 0;
    to_socket = S_ISSOCK(file.st_mode);
}

void log_start(void)
{
    struct stat file;
    pthread_t thread;

    if (fstat(STDERR_FILENO, &file) != 0 || S_ISREG(file.st_mode))
        return;

    /* O_NONBLOCK on descriptor 2 would reach the processes that share it. If this fails, only
     * another writer who takes the room that poll() has just seen can make a write wait. */
    int own = S_ISFIFO(file.st_mode) || isatty(STDERR_FILENO)
                  ? open("/proc/self/fd/2", O_WRONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC)
                  : -1;

    if (own >= 0)
        output = own;
    /* Without the thread, the backlog is written with the next line. */
    if (pthread_create(&thread, NULL, catch_up, NULL) == 0)
        pthread_detach(thread);
}

void log_flush(void)
{
    for (int waited_ms = 0; waited_ms < LAST_WAIT_MS; waited_ms += 10) {
        pthread_mutex_lock(&mutex);

        bool empty = write_backlog();

        pthread_mutex_unlock(&mutex);
        if (empty)
            return;
        has_room(10);
    }
}

void log_tap(void (*tap)(void *context, const char *line), void *context)
{
    thread_tap = tap;
    thread_context = context;
}

void log_line(int priority, const char *format, ...)
{
    char line[PIPE_BUF];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);

    /* A line break would begin an entry of its own, with whatever priority followed it. */
    for (char *c = line; *c; c++)
        if ((unsigned char)*c < ' ')
            *c = ' ';
    pthread_mutex_lock(&mutex);
    if (end + PIPE_BUF <= sizeof backlog)
        append(priority, line);
    else
        dropped++;
    if (!write_backlog())
        pthread_cond_signal(&backlog_grew);
    pthread_mutex_unlock(&mutex);
    if (thread_tap && priority <= LOG_NOTICE)
        thread_tap(thread_context, line);
}
