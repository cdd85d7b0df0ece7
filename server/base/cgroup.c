#include "server/base/cgroup.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <uv.h>

#include "lib/util.h"

static int64_t limit_in(const char *path)
{
    char line[64] = "", *end;
    FILE *file = fopen(path, "re");

    if (!file)
        return INT64_MAX;

    int64_t limit = strtoll(fgets(line, sizeof line, file) ? line : "", &end, 10);
    int64_t period = strtoll(end, NULL, 10);

    fclose(file);
    if (limit <= 0)
        return INT64_MAX;
    return period > 0 ? gred_ceil_div(limit, period) : limit;
}

/* A container may have its own group mounted at `root`, where the walk ends. */
int64_t cgroup_limit(const char *root, const char *group, const char *file)
{
    int64_t limit = INT64_MAX;
    char path[PATH_MAX];

    for (int length = (int)strlen(group); length >= 0; length--) {
        if (group[length] && group[length] != '/')
            continue;
        snprintf(path, sizeof path, "%s%.*s/%s", root, length, group, file);
        limit = gred_min(limit, limit_in(path));
    }
    return limit;
}

/* The line is "NUMBER:CONTROLLERS:GROUP", with no controllers for version 2. */
static int64_t memory_limit_of(char *line)
{
    strsep(&line, ":");

    const char *controllers = strsep(&line, ":"), *group = strsep(&line, "\n");

    if (!group)
        return INT64_MAX;
    if (!*controllers)
        return cgroup_limit(CGROUP_ROOT, group, "memory.max");
    if (strstr(controllers, "memory"))
        return cgroup_limit(CGROUP_ROOT "/memory", group, "memory.limit_in_bytes");
    return INT64_MAX;
}

/* libuv's uv_get_constrained_memory() overlooks the parents' limits, such as a slice's. */
int64_t usable_memory_bytes(void)
{
    int64_t bytes = (int64_t)uv_get_total_memory();
    FILE *groups = fopen("/proc/self/cgroup", "re");
    char line[PATH_MAX];

    if (!groups)
        return bytes;
    while (fgets(line, sizeof line, groups))
        bytes = gred_min(bytes, memory_limit_of(line));
    fclose(groups);
    return bytes;
}
