#include "server/gpu/pool.h"

#include <inttypes.h>
#include <stdlib.h>

#define LEAST_BLOCK_BYTES 512
#define MOST_SPARE_BLOCKS 256
#define SPARE_SHARE_OF_DEVICE 8 /* an eighth: the rest is for other programs */

/* Rounding up more than this would refuse large buffers that fit the device. */
#define COARSEST_STEP (64 * GRED_MIB)

struct block {
    struct errand errand; /* its link is in `spare` until the block is sent to be freed */
    const struct runtime *runtime;
    uint64_t address;
    int64_t bytes;
};

static struct block *block_of(struct gred_list *link)
{
    return GRED_OWNER(link, struct block, errand.link);
}

static int64_t block_bytes(int64_t bytes)
{
    return gred_round_up(bytes,
                         gred_clamp(gred_pow2_floor(bytes) / 4, LEAST_BLOCK_BYTES, COARSEST_STEP));
}

void pool_init(struct pool *pool, const struct runtime *runtime, struct errands *errands)
{
    *pool = (struct pool){.runtime = runtime, .errands = errands};
    gred_list_init(&pool->spare);
}

static void free_on_device(struct errand *errand)
{
    block_of(&errand->link)->runtime->free(block_of(&errand->link)->address);
}

static void forget(struct errand *errand)
{
    free(block_of(&errand->link));
}

static void withdraw(struct pool *pool, struct block *block)
{
    gred_list_remove(&block->errand.link);
    pool->spare_bytes -= block->bytes;
    pool->spare_count--;
}

static void trim(struct pool *pool, int64_t most_bytes)
{
    while (pool->spare_bytes > most_bytes || pool->spare_count > MOST_SPARE_BLOCKS) {
        struct block *oldest = block_of(pool->spare.next);

        withdraw(pool, oldest);
        pool->frees++;
        errand_send(pool->errands, &oldest->errand, free_on_device, forget);
    }
}

void pool_empty(struct pool *pool)
{
    trim(pool, 0);
}

void pool_give(struct pool *pool, uint64_t address, int64_t bytes)
{
    struct block *block = malloc(sizeof *block);

    /* Without host memory to note it in, the block is lost until the daemon ends. */
    if (!block)
        return;
    *block =
        (struct block){.runtime = pool->runtime, .address = address, .bytes = block_bytes(bytes)};
    gred_list_insert_before(&pool->spare, &block->errand.link);
    pool->spare_bytes += block->bytes;
    pool->spare_count++;
    trim(pool, (int64_t)pool->runtime->description.memory_bytes / SPARE_SHARE_OF_DEVICE);
}

static void allocate_on_device(struct errand *errand)
{
    struct pool_request *request = GRED_OWNER(errand, struct pool_request, errand);

    if (RUNTIME_CALL(request->pool->runtime, &request->error, allocate, &request->address,
                     (size_t)request->bytes))
        request->address = 0;
}

static void allocated(struct errand *errand)
{
    struct pool_request *request = GRED_OWNER(errand, struct pool_request, errand);
    struct pool *pool = request->pool;
    bool full = !request->address && request->error.status == GRED_ERR_NO_MEMORY;

    if (full)
        pool_empty(pool);
    if (full && pool->frees != request->frees_before) {
        request->frees_before = pool->frees;
        errand_send(pool->errands, errand, allocate_on_device, allocated);
        return;
    }
    if (full)
        gred_error_set(&request->error, GRED_ERR_NO_MEMORY,
                       "the GPU is out of memory: it has no room for %" PRId64 " bytes",
                       request->bytes);
    pool->allocations += request->address != 0;
    request->done(request);
}

void pool_take(struct pool *pool, struct pool_request *request, int64_t bytes,
               void (*done)(struct pool_request *))
{
    request->pool = pool;
    request->bytes = block_bytes(bytes);
    request->frees_before = pool->frees;
    request->done = done;
    for (struct gred_list *link = pool->spare.previous; link != &pool->spare;
         link = link->previous) {
        struct block *block = block_of(link);

        if (block->bytes == request->bytes) {
            request->address = block->address;
            withdraw(pool, block);
            free(block);
            done(request);
            return;
        }
    }
    errand_send(pool->errands, &request->errand, allocate_on_device, allocated);
}
