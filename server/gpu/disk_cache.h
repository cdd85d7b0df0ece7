/*
 * Compiled kernels on disk, a file each. It is disposable: whatever goes wrong here, the kernel
 * is simply compiled. Daemons of one user may share the directory. Not for the loop thread.
 */
#ifndef GRED_GPU_DISK_CACHE_H
#define GRED_GPU_DISK_CACHE_H

#include <stdbool.h>
#include <xxhash.h>

#include "server/gpu/vendor.h"
#include "server/settings.h"

/* A compiled kernel. */
struct code {
    char *bytes; /* malloc'ed */
    size_t size;
};

/* Reads a file from `offset` to its end. False if that is nothing, or absurdly much. */
bool code_read(struct code *code, int fd, size_t offset);

struct disk_cache {
    int directory; /* -1 if there is no usable one */
    int64_t limit_bytes;
    bool warned;
    XXH128_hash_t context; /* of all that goes into every kernel */
};

/* `compiler` is from compiler_identify(). Logs why, if there is going to be no cache. */
void disk_cache_open(struct disk_cache *cache, const struct settings *settings,
                     const struct gpu_vendor *vendor, const char *compiler,
                     const char *architecture);
void disk_cache_close(struct disk_cache *cache);

bool disk_cache_get(struct disk_cache *cache, const char *defines, struct code *code);

/* Then removes the entries that were used longest ago, until the cache is within its limit. */
void disk_cache_put(struct disk_cache *cache, const char *defines, struct code code);

#endif
