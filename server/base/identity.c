#include "server/base/identity.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

/* A process cannot change its user namespace once it has threads, so these hold for good. */
static bool knows_every_peer;
static int overflow_setting = -1;

/* Each line of the map ends with the length of a range, and no two ranges overlap. */
static bool read_whether_all_are_mapped(void)
{
    FILE *map = fopen("/proc/self/uid_map", "re");
    uint64_t mapped = 0;
    char line[64];

    /* A kernel without user namespaces has no map. Without /proc, nothing is known. */
    if (!map)
        return errno == ENOENT && access("/proc/self/status", F_OK) == 0;
    while (fgets(line, sizeof line, map)) {
        const char *last = strrchr(line, ' ');

        mapped += last ? strtoull(last, NULL, 10) : 0;
    }
    fclose(map);
    return mapped >= UINT32_MAX;
}

void identity_start(bool only_owner_connects)
{
    knows_every_peer = only_owner_connects || read_whether_all_are_mapped();
    if (!knows_every_peer)
        overflow_setting = open("/proc/sys/kernel/overflowuid", O_RDONLY | O_CLOEXEC);
}

/* What the kernel reports for a user that it cannot map. The host can change it at any time. */
static uid_t overflow_uid(void)
{
    char text[16] = "";

    if (overflow_setting < 0 || pread(overflow_setting, text, sizeof text - 1, 0) <= 0)
        return GRED_USUAL_OVERFLOW_UID;
    return (uid_t)strtoul(text, NULL, 10);
}

/* The namespace may map the overflow id too, but that user then looks like all the unmapped. */
struct identity identity_of_peer(uid_t uid, const char *tenant)
{
    bool is_user = !*tenant && (knows_every_peer || uid != overflow_uid());

    return (struct identity){is_user ? uid : GRED_NO_UID, tenant};
}

struct identity_text identity_text(struct identity identity)
{
    struct identity_text result = {"an unmapped user"};

    if (*identity.tenant)
        snprintf(result.text, sizeof result.text, "tenant %s", identity.tenant);
    else if (identity.uid != GRED_NO_UID)
        snprintf(result.text, sizeof result.text, "user %u", (unsigned)identity.uid);
    return result;
}

gred_status identity_check_tenant(const char *name, struct gred_error *error)
{
    size_t length = strspn(name, GRED_NAME_CHARACTERS);

    if (length == 0 || length > MAX_TENANT_NAME || name[length])
        return gred_invalid(error, "a tenant's name is 1 to %d letters, digits, '.', '_' and '-'",
                            MAX_TENANT_NAME);
    return GRED_OK;
}
