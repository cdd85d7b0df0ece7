/*
 * Device memory, kept for reuse because freeing it waits for every stream. Each block is an
 * allocation of its own, in one of four sizes per power of two. Blocks come back dirty: whoever
 * takes one must write every byte before anyone reads it. Loop thread only.
 */
#ifndef GRED_GPU_POOL_H
#define GRED_GPU_POOL_H

#include "server/devices/gpu/background.h"
#include "server/devices/gpu/runtime.h"

struct pool {
    const struct runtime *runtime;
    struct background_thread *background;
    struct gred_list spare; /* most recently used last */
    int64_t spare_bytes, spare_count;
    int64_t held_bytes; /* in use, spare, or being allocated */
    int64_t most_bytes; /* what gpu-memory-bytes leaves for that */
    uint64_t allocations, frees;
};

struct pool_request {
    struct background_work work;
    struct pool *pool;
    int64_t bytes;
    gred_ipc_handle *handle; /* if set, the block is a new one of just that size, to be exported */
    uint64_t frees_before;   /* the pool's, when the work was submitted */
    void (*done)(struct pool_request *);

    uint64_t address; /* 0 if it failed, with `error` set */
    struct gred_error error;
};

void pool_init(struct pool *pool, const struct runtime *runtime,
               struct background_thread *background, int64_t most_bytes);

/* Calls `done`, at once if a spare block fits. Set the request's `handle` first. */
void pool_take(struct pool *pool, struct pool_request *request, int64_t bytes,
               void (*done)(struct pool_request *));

/* `bytes` is what was asked for. */
void pool_give(struct pool *pool, struct region memory, int64_t bytes);

/* Submits background work that frees every spare block. */
void pool_empty(struct pool *pool);

#endif
