/* Who a running process is to the kernel, and so which files it may open. */
#ifndef CLI_CREDENTIALS_H
#define CLI_CREDENTIALS_H

#include <stdbool.h>
#include <stdint.h>
#include <sys/stat.h>

#define MAX_GROUPS 1024

struct credentials {
    uint32_t uid;
    uint32_t group_count;
    uint32_t groups[MAX_GROUPS];
};

/* From /proc, not from the user database: a process keeps the groups that it started with. */
bool credentials_read(struct credentials *credentials, int32_t pid);

/* Whether the file's mode, or its access control list, allows both reading and writing. */
bool credentials_allow(const struct credentials *credentials, const char *path,
                       const struct stat *about);

#endif
