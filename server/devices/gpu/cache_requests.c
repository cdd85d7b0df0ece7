/* Listing and clearing the kernel cache. The part on disk is background work. */
#include "server/devices/gpu/device.h"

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

/* The entries on disk, and then the loaded kernels that are not among them. */
static gred_status describe(const struct cache_request *request, struct kernel_listing *listing)
{
    struct kernel_cache *cache = request->cache;
    struct listed_kernel *listed =
        calloc(request->count + (size_t)cache->loaded + 1, sizeof *listed);

    if (!listed)
        return gred_no_memory(&request->task->error);
    *listing = (struct kernel_listing){request->count, listed};
    for (size_t i = 0; i < request->count; i++) {
        listed[i].description = request->entries[i].description;
        listed[i].disk_bytes = request->entries[i].bytes;
    }
    for (const struct kernel *kernel = cache->table; kernel; kernel = kernel->hh.next) {
        XXH128_hash_t key = disk_cache_key(&cache->disk, gpu_defines_of(&kernel->spec).text);
        size_t i = 0;

        if (kernel->state != KERNEL_READY)
            continue;
        while (i < request->count && !XXH128_isEqual(request->entries[i].key, key))
            i++;
        if (i == request->count) {
            i = listing->count++;
            listed[i].description = kernel_describe(kernel);
        }
        listed[i].loaded = true;
    }
    return GRED_OK;
}

static void finish(struct background_work *work)
{
    struct cache_request *request = request_on(work);
    struct task *task = request->task;

    if (task->kind == TASK_LIST_KERNELS)
        (void)describe(request, task->result);
    free(request->entries);
    free(request);
    task_finish(task);
}

void gpu_administer_kernels(struct gpu *gpu, struct task *task)
{
    struct cache_request *request = malloc(sizeof *request);
    bool lists = task->kind == TASK_LIST_KERNELS;

    if (!request) {
        (void)gred_no_memory(&task->error);
        task_finish(task);
        return;
    }
    *request = (struct cache_request){.task = task, .cache = &gpu->kernels};
    if (!lists)
        kernel_cache_unload(&gpu->kernels);
    background_submit(&gpu->background, &request->work, lists ? list_disk : clear_disk, finish);
}
