/*
 * Compiled kernels on disk, a file each. It is disposable: whatever goes wrong here, the kernel
 * is simply compiled. Daemons of one user may share the directory. Not for the loop thread.
 */
#ifndef GRED_GPU_DISK_CACHE_H
#define GRED_GPU_DISK_CACHE_H

#include <stdatomic.h>
#include <stdbool.h>
#include <xxhash.h>

#include "server/base/settings.h"
#include "server/devices/gpu/compiler_choice.h"

/* A compiled kernel. */
struct code {
    char *bytes; /* malloc'ed */
    size_t size;
};

/* Reads a file from `offset` to its end. False if that is nothing, or absurdly much. */
bool code_read(struct code *code, int fd, size_t offset);

struct disk_entry {
    XXH128_hash_t key;
    int64_t bytes;
    struct kernel_description description; /* empty if the file is no entry of this release's */
};

struct disk_cache {
    int directory; /* -1 if there is no usable one */
    int64_t limit_bytes;
    bool warned;
    XXH128_hash_t context; /* of all that goes into every kernel */

    /* As of the last change. The background thread writes these, and the loop thread reads them. */
    atomic_uint_fast64_t entries, bytes;
};

/* Logs why, if there is going to be no cache. */
void disk_cache_open(struct disk_cache *cache, const struct settings *settings,
                     const struct compiler *compiler);
void disk_cache_close(struct disk_cache *cache);

bool disk_cache_get(struct disk_cache *cache, const char *defines, struct code *code);

/* Then removes the entries that were used longest ago, until the cache is within its limit. */
void disk_cache_put(struct disk_cache *cache, const char *defines,
                    struct kernel_description description, struct code code);

/* Most recently used first. Returns how many there are; the caller frees them. */
size_t disk_cache_list(struct disk_cache *cache, struct disk_entry **entries);
void disk_cache_clear(struct disk_cache *cache);

/* For any thread, once the cache is open. */
XXH128_hash_t disk_cache_key(const struct disk_cache *cache, const char *defines);

#endif
