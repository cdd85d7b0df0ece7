/* Lines on standard error. Any thread may log. */
#ifndef GRED_LOG_H
#define GRED_LOG_H

__attribute__((format(printf, 1, 2))) void log_line(const char *format, ...);

#endif
