/* A bar on stderr, for a long task and only on a terminal. There is one, so it has no handle. */
#ifndef CLI_PROGRESS_H
#define CLI_PROGRESS_H

#include <stdint.h>

/* `label` is not copied. */
void progress_begin(const char *label, uint64_t total_bytes);

void progress_show(uint64_t done_bytes);

/* Erases the bar, until it is shown again. */
void progress_hide(void);

#endif
