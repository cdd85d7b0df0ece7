/* Lines on standard error, with their priority if that is systemd's journal. Any thread may log. */
#ifndef GRED_LOG_H
#define GRED_LOG_H

#include <syslog.h>

/* Before any other thread starts. */
void log_open(void);

/* `priority` is one of syslog.h's. */
__attribute__((format(printf, 2, 3))) void log_line(int priority, const char *format, ...);

/* Also gives `tap` the lines of the calling thread, from LOG_NOTICE up. NULL ends that. */
void log_tap(void (*tap)(void *context, const char *line), void *context);

#endif
