#include "server/cores.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <systemd/sd-login.h>
#include <uv.h>

#include "lib/util.h"

/* The file holds "max PERIOD" or "QUOTA PERIOD", in microseconds. */
static int64_t limit_in(const char *path)
{
    char line[64] = "", *end;
    FILE *file = fopen(path, "re");

    if (!file)
        return INT_MAX;

    int64_t quota = strtoll(fgets(line, sizeof line, file) ? line : "", &end, 10);
    int64_t period = strtoll(end, NULL, 10);

    fclose(file);
    return quota > 0 && period > 0 ? gred_ceil_div(quota, period) : INT_MAX;
}

int cores_within_limits(int cores, const char *root, const char *group)
{
    char path[PATH_MAX];

    for (int length = (int)strlen(group); length >= 0; length--) {
        if (group[length] && group[length] != '/')
            continue;
        snprintf(path, sizeof path, "%s%.*s/cpu.max", root, length, group);
        cores = (int)gred_min(cores, limit_in(path));
    }
    return cores;
}

int usable_cores(void)
{
    char *group = NULL;

    sd_pid_get_cgroup(0, &group);

    int cores =
        cores_within_limits((int)uv_available_parallelism(), "/sys/fs/cgroup", group ? group : "");

    free(group);
    return cores;
}
