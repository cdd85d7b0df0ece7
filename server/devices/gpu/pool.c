#include "server/devices/gpu/pool.h"

#include <inttypes.h>
#include <stdlib.h>

#define LEAST_BLOCK_BYTES 512
#define MOST_SPARE_BLOCKS 256
#define SPARE_SHARE_OF_DEVICE 8 /* an eighth: the rest is for other programs */

/* Rounding up more than this would refuse large buffers that fit the device. */
#define COARSEST_STEP (64 * GRED_MIB)

struct block {
    struct background_work work; /* its link is in `spare` until the block is sent to be freed */
    const struct runtime *runtime;
    uint64_t address;
    int64_t bytes;
};

static struct block *block_of(struct gred_list *link)
{
    return GRED_OWNER(link, struct block, work.link);
}

static int64_t block_bytes(int64_t bytes)
{
    return gred_round_up(bytes,
                         gred_clamp(gred_pow2_floor(bytes) / 4, LEAST_BLOCK_BYTES, COARSEST_STEP));
}

void pool_init(struct pool *pool, const struct runtime *runtime,
               struct background_thread *background, int64_t most_bytes)
{
    *pool = (struct pool){.runtime = runtime, .background = background, .most_bytes = most_bytes};
    gred_list_init(&pool->spare);
}

static void free_on_device(struct background_work *work)
{
    block_of(&work->link)->runtime->free(block_of(&work->link)->address);
}

static void forget(struct background_work *work)
{
    free(block_of(&work->link));
}

static void withdraw(struct pool *pool, struct block *block)
{
    gred_list_remove(&block->work.link);
    pool->spare_bytes -= block->bytes;
    pool->spare_count--;
}

static void send_to_be_freed(struct pool *pool, struct block *block)
{
    pool->frees++;
    pool->held_bytes -= block->bytes;
    background_submit(pool->background, &block->work, free_on_device, forget);
}

static void trim(struct pool *pool, int64_t most_bytes)
{
    while (pool->spare_bytes > most_bytes || pool->spare_count > MOST_SPARE_BLOCKS) {
        struct block *oldest = block_of(pool->spare.next);

        withdraw(pool, oldest);
        send_to_be_freed(pool, oldest);
    }
}

void pool_empty(struct pool *pool)
{
    trim(pool, 0);
}

void pool_give(struct pool *pool, struct region memory, int64_t bytes)
{
    struct block *block = malloc(sizeof *block);

    /* Without host memory to note it in, the block is lost until the daemon ends. */
    if (!block)
        return;
    *block = (struct block){.runtime = pool->runtime, .address = memory.address, .bytes = bytes};
    if (memory.exported) {
        send_to_be_freed(pool, block);
        return;
    }
    block->bytes = block_bytes(bytes);
    gred_list_insert_before(&pool->spare, &block->work.link);
    pool->spare_bytes += block->bytes;
    pool->spare_count++;
    trim(pool, (int64_t)pool->runtime->description.memory_bytes / SPARE_SHARE_OF_DEVICE);
}

static void allocate_on_device(struct background_work *work)
{
    struct pool_request *request = GRED_OWNER(work, struct pool_request, work);
    const struct runtime *runtime = request->pool->runtime;

    if (RUNTIME_CALL(runtime, &request->error, allocate, &request->address,
                     (size_t)request->bytes)) {
        request->address = 0;
    } else if (request->handle &&
               RUNTIME_CALL(runtime, &request->error, export, request->handle, request->address)) {
        /* Some drivers cannot export at all, which is no reason to give up the device. */
        request->error.status = GRED_ERR_NO_DEVICE;
        runtime->free(request->address);
        request->address = 0;
    }
}

static void allocated(struct background_work *work)
{
    struct pool_request *request = GRED_OWNER(work, struct pool_request, work);
    struct pool *pool = request->pool;
    bool full = !request->address && request->error.status == GRED_ERR_NO_MEMORY;

    if (full)
        pool_empty(pool);
    if (full && pool->frees != request->frees_before) {
        request->frees_before = pool->frees;
        background_submit(pool->background, work, allocate_on_device, allocated);
        return;
    }
    if (full)
        gred_error_set(&request->error, GRED_ERR_NO_MEMORY,
                       "the GPU is out of memory: it has no room for %" PRId64 " bytes",
                       request->bytes);
    if (request->address)
        pool->allocations++;
    else
        pool->held_bytes -= request->bytes;
    request->done(request);
}

static bool take_spare(struct pool *pool, struct pool_request *request)
{
    for (struct gred_list *link = pool->spare.previous; link != &pool->spare;
         link = link->previous) {
        struct block *block = block_of(link);

        if (block->bytes == request->bytes) {
            request->address = block->address;
            withdraw(pool, block);
            free(block);
            return true;
        }
    }
    return false;
}

/* Background work runs in order, so the spare blocks that make room are freed first. */
static bool make_room(struct pool *pool, struct pool_request *request)
{
    int64_t for_spares = pool->most_bytes - (pool->held_bytes - pool->spare_bytes) - request->bytes;

    if (for_spares < 0) {
        gred_error_set(&request->error, GRED_ERR_LIMIT,
                       "%" PRId64 " more bytes are past the limit gpu-memory-bytes",
                       request->bytes);
        return false;
    }
    trim(pool, for_spares);
    pool->held_bytes += request->bytes;
    return true;
}

void pool_take(struct pool *pool, struct pool_request *request, int64_t bytes,
               void (*done)(struct pool_request *))
{
    request->pool = pool;
    request->bytes = request->handle ? bytes : block_bytes(bytes);
    request->address = 0;
    request->done = done;
    if ((!request->handle && take_spare(pool, request)) || !make_room(pool, request)) {
        done(request);
        return;
    }
    request->frees_before = pool->frees;
    background_submit(pool->background, &request->work, allocate_on_device, allocated);
}
