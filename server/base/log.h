/*
 * Lines on standard error, with their priority if that is systemd's journal. Any thread may log,
 * and none waits for a reader: lines that find no room are dropped, and a later one says how many.
 */
#ifndef GRED_LOG_H
#define GRED_LOG_H

#include <syslog.h>

/* Before any other thread starts. */
void log_open(void);

/* Readies the log for a reader that may stall. Before any other thread starts. */
void log_start(void);

/* Gives a slow reader a second to take what is left, before the daemon exits. */
void log_flush(void);

/* `priority` is one of syslog.h's. */
__attribute__((format(printf, 2, 3))) void log_line(int priority, const char *format, ...);

/* Also gives `tap` the lines of the calling thread, from LOG_NOTICE up. NULL ends that. */
void log_tap(void (*tap)(void *context, const char *line), void *context);

#endif
