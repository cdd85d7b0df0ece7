/* Listing and clearing the kernel cache. The part on disk is background work. */
#include "server/devices/gpu/device.h"
#include "server/jobs/task.h"

struct cache_request {
    struct background_work work;
    struct task *task;
    struct kernel_cache *cache;
    struct disk_entry *entries;
    size_t count;
};

static struct cache_request *request_on(struct background_work *work)
{
    return GRED_OWNER(work, struct cache_request, work);
}

static void list_disk(struct background_work *work)
{
    struct cache_request *request = request_on(work);

    request->count = disk_cache_list(&request->cache->disk, &request->entries);
}

static void clear_disk(struct background_work *work)
{
    disk_cache_clear(&request_on(work)->cache->disk);
}

static gred_status add(struct task *task, const struct kernel_description *description,
                       Gred__Kernel **result)
{
    Gred__Kernel *kernel = *result = task->reply.kernels[task->reply.n_kernels++];

    GRED_TRY(task_take(task, sizeof *description, &kernel->description));
    memcpy(kernel->description, description, sizeof *description);
    return GRED_OK;
}

/* The entries on disk, and then the loaded kernels that are not among them. */
static gred_status describe(struct cache_request *request)
{
    struct kernel_cache *cache = request->cache;
    struct task *task = request->task;
    Gred__Kernel *listed;

    GRED_TRY(task_take_list(task, &gred__kernel__descriptor, request->count + (size_t)cache->loaded,
                            &task->reply.kernels));
    for (size_t i = 0; i < request->count; i++) {
        GRED_TRY(add(task, &request->entries[i].description, &listed));
        listed->disk_bytes = (uint64_t)request->entries[i].bytes;
    }
    for (const struct kernel *kernel = cache->table; kernel; kernel = kernel->hh.next) {
        XXH128_hash_t key = disk_cache_key(&cache->disk, gpu_defines_of(&kernel->spec).text);
        struct kernel_description description = kernel_describe(kernel);
        size_t i = 0;

        if (kernel->state != KERNEL_READY)
            continue;
        while (i < request->count && !XXH128_isEqual(request->entries[i].key, key))
            i++;
        if (i < request->count)
            listed = task->reply.kernels[i];
        else
            GRED_TRY(add(task, &description, &listed));
        listed->loaded = true;
    }
    return GRED_OK;
}

static void finish(struct background_work *work)
{
    struct cache_request *request = request_on(work);
    struct task *task = request->task;

    if (task->kind == TASK_LIST_KERNELS)
        (void)describe(request);
    free(request->entries);
    task_finish(task);
}

void gpu_administer_kernels(struct gpu *gpu, struct task *task)
{
    struct cache_request *request;
    bool lists = task->kind == TASK_LIST_KERNELS;

    if (task_take(task, sizeof *request, &request)) {
        task_finish(task);
        return;
    }
    *request = (struct cache_request){.task = task, .cache = &gpu->kernels};
    if (!lists)
        kernel_cache_unload(&gpu->kernels);
    background_submit(&gpu->background, &request->work, lists ? list_disk : clear_disk, finish);
}
