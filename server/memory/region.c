#include "server/memory/region.h"

#include <stdlib.h>
#include <sys/mman.h>

struct unmapping {
    uv_work_t work;
    void *address;
    int64_t bytes;
};

static void unmap_now(uv_work_t *work)
{
    struct unmapping *unmapping = GRED_OWNER(work, struct unmapping, work);

    munmap(unmapping->address, (size_t)unmapping->bytes);
}

static void unmapped(uv_work_t *work, int status)
{
    (void)status;
    free(GRED_OWNER(work, struct unmapping, work));
}

void unmap_soon(uv_loop_t *loop, void *address, int64_t bytes)
{
    struct unmapping *unmapping = bytes >= LARGE_BYTES ? malloc(sizeof *unmapping) : NULL;

    if (!unmapping) {
        munmap(address, (size_t)bytes);
        return;
    }
    *unmapping = (struct unmapping){.address = address, .bytes = bytes};
    uv_queue_work(loop, &unmapping->work, unmap_now, unmapped);
}
