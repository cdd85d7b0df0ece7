#include "server/memory/quotas.h"

#include "server/base/cgroup.h"
#include "server/devices/gpu/gpu.h"
#include "server/server.h"

#define MOST_QUEUED_BYTES (2 * GRED_GIB)
#define MOST_QUEUED_BYTES_PER_USER (512 * GRED_MIB)

static int64_t default_to(int64_t *setting, int64_t value)
{
    if (!*setting)
        *setting = value;
    return *setting;
}

static int64_t users_part(const struct server *server, int64_t total)
{
    return server->settings.single_user ? total : total / 4 * 3;
}

/* An integrated GPU's memory is the host's. */
static int64_t resident_bytes(const struct server *server, int64_t on_host)
{
    if (!server->devices[DEVICE_GPU])
        return on_host;

    int64_t on_gpu = (int64_t)gpu_usable_bytes(server->gpu);

    return gpu_describe(server->gpu)->integrated ? gred_min(on_gpu, on_host) : on_gpu;
}

/* A half, a quarter and an eighth, which leave an eighth for the daemon itself. */
void quotas_set_defaults(struct server *server)
{
    int64_t *total = server->settings.total, *per_user = server->settings.per_user;
    int64_t memory = usable_memory_bytes();
    int64_t shared = default_to(&total[RESOURCE_SHARED_BYTES], memory / 2);
    int64_t resident =
        default_to(&total[RESOURCE_RESIDENT_BYTES], resident_bytes(server, memory / 4));
    int64_t queued = gred_min(memory / 8, MOST_QUEUED_BYTES);

    default_to(&total[RESOURCE_QUEUED_BYTES], queued);
    default_to(&per_user[RESOURCE_SHARED_BYTES], users_part(server, shared));
    default_to(&per_user[RESOURCE_RESIDENT_BYTES], users_part(server, resident));
    default_to(&per_user[RESOURCE_QUEUED_BYTES],
               gred_min(users_part(server, queued), MOST_QUEUED_BYTES_PER_USER));
}
