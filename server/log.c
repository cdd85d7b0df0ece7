#include "server/log.h"

#include <stdarg.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static bool to_journal;
static _Thread_local void (*thread_tap)(void *context, const char *line);
static _Thread_local void *thread_context;

/* The variable is inherited by programs whose output has since been redirected. */
void log_open(void)
{
    const char *stream = getenv("JOURNAL_STREAM");
    struct stat file;
    char ours[48];

    if (!stream || fstat(STDERR_FILENO, &file) != 0)
        return;
    snprintf(ours, sizeof ours, "%ju:%ju", (uintmax_t)file.st_dev, (uintmax_t)file.st_ino);
    to_journal = strcmp(stream, ours) == 0;
}

void log_tap(void (*tap)(void *context, const char *line), void *context)
{
    thread_tap = tap;
    thread_context = context;
}

void log_line(int priority, const char *format, ...)
{
    char line[4096];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);

    /* A line break would begin an entry of its own, with whatever priority followed it. */
    for (char *c = line; *c; c++)
        if ((unsigned char)*c < ' ')
            *c = ' ';
    if (to_journal)
        fprintf(stderr, "<%d>%s\n", priority, line);
    else
        fprintf(stderr, "gpureduced: %s\n", line);
    if (thread_tap && priority <= LOG_NOTICE)
        thread_tap(thread_context, line);
}
