/* Memory on the host or on the GPU, and how it is given back. */
#ifndef GRED_REGION_H
#define GRED_REGION_H

#include <stdbool.h>
#include <uv.h>

#include "lib/util.h"

struct region {
    uint64_t address;
    bool on_gpu;
    bool exported; /* other processes may map it, so it is never used again for anything else */
};

/* Whoever has to take a region back. It is a member of a larger struct, such as a device. */
struct allocator {
    void (*release)(struct allocator *allocator, struct region memory, int64_t bytes);
};

static inline char *region_pointer(struct region region)
{
    return (char *)(uintptr_t)region.address;
}

/* Host memory of this size gets a mapping of its own, and is unmapped off the loop thread. */
#define LARGE_BYTES (4 * GRED_MIB)

/* Off the loop thread if the mapping is large, since freeing pages takes a while. */
void unmap_soon(uv_loop_t *loop, void *address, int64_t bytes);

#endif
