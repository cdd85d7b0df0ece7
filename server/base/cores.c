#include "server/base/cores.h"

#include <stdlib.h>
#include <systemd/sd-login.h>
#include <uv.h>

#include "lib/util.h"
#include "server/base/cgroup.h"

int cores_within_limits(int cores, const char *root, const char *group)
{
    return (int)gred_min(cores, cgroup_limit(root, group, "cpu.max"));
}

int usable_cores(void)
{
    char *group = NULL;

    sd_pid_get_cgroup(0, &group);

    int cores =
        cores_within_limits((int)uv_available_parallelism(), CGROUP_ROOT, group ? group : "");

    free(group);
    return cores;
}
