/* The limits that control groups put on this process. */
#ifndef GRED_CGROUP_H
#define GRED_CGROUP_H

#include <stdint.h>

#define CGROUP_ROOT "/sys/fs/cgroup"

/*
 * The least that `file` allows in `group` and its parents below `root`; INT64_MAX for no limit. The
 * file holds "max", a number, or a quota and a period, whose ratio is rounded up.
 */
int64_t cgroup_limit(const char *root, const char *group, const char *file);

/* The host's memory, or less if the process's control group (v1 or v2) has a limit. */
int64_t usable_memory_bytes(void);

#endif
