#include "server/memory/quotas.h"

#include "lib/util.h"
#include "server/base/cgroup.h"

#define MOST_QUEUED_BYTES (2 * GRED_GIB)
#define MOST_QUEUED_BYTES_PER_USER (512 * GRED_MIB)

static int64_t default_to(int64_t *setting, int64_t value)
{
    if (!*setting)
        *setting = value;
    return *setting;
}

static int64_t users_part(const struct settings *settings, int64_t total)
{
    return settings->single_user ? total : total / 4 * 3;
}

/* An integrated GPU's memory is the host's. */
static int64_t resident_bytes(int64_t on_host, int64_t on_gpu, bool integrated)
{
    if (!on_gpu)
        return on_host;
    return integrated ? gred_min(on_gpu, on_host) : on_gpu;
}

/* A half, a quarter and an eighth, which leave an eighth for the daemon itself. */
void quotas_set_defaults(struct settings *settings, int64_t gpu_bytes, bool gpu_is_integrated)
{
    int64_t *total = settings->total, *per_user = settings->per_user;
    int64_t memory = usable_memory_bytes();
    int64_t shared = default_to(&total[RESOURCE_SHARED_BYTES], memory / 2);
    int64_t resident = default_to(&total[RESOURCE_RESIDENT_BYTES],
                                  resident_bytes(memory / 4, gpu_bytes, gpu_is_integrated));
    int64_t queued = gred_min(memory / 8, MOST_QUEUED_BYTES);

    default_to(&total[RESOURCE_QUEUED_BYTES], queued);
    default_to(&per_user[RESOURCE_SHARED_BYTES], users_part(settings, shared));
    default_to(&per_user[RESOURCE_RESIDENT_BYTES], users_part(settings, resident));
    default_to(&per_user[RESOURCE_QUEUED_BYTES],
               gred_min(users_part(settings, queued), MOST_QUEUED_BYTES_PER_USER));
}
