/* A task gets its kernels and then its workspace before it is queued, so streams never wait. */
#include "server/devices/gpu/device.h"

/* A job on host data keeps a larger workspace there too, and so fits any device. */
#define WORKSPACE_SHARE_OF_DEVICE 16

struct admission {
    struct gpu *gpu;
    struct task *task;
    struct kernel_waiter waiter;
    struct pool_request request;
    int fetches; /* kernels that this task set on their way, charged to its user until it has them
                  */
    int64_t verdicts[GRED_LISTS];
    int stages_launched;
    int kernel_count;
    struct kernel *kernels[]; /* by pass */
};

const struct kernel *kernel_for_claim(const struct claim *claim)
{
    const struct admission *admission = claim->task->device_data;

    return admission->kernels[claim->stage];
}

bool claim_is_first_launched(const struct claim *claim)
{
    struct admission *admission = claim->task->device_data;
    bool is_first = admission->stages_launched <= claim->stage;

    admission->stages_launched = claim->stage + 1;
    return is_first;
}

static void fail(struct task *task, const struct gred_error *why)
{
    task->error = *why;
    task_finish(task);
}

static bool may_keep_workspace_on_host(const struct task *task)
{
    return task->staged && !task->plan.needs_device_memory;
}

static void keep_workspace_on_host(struct task *task)
{
    task->memory[GRED_WORKSPACE].address = (uintptr_t)malloc((size_t)task->workspace_bytes);
    if (!task->memory[GRED_WORKSPACE].address)
        (void)gred_no_memory(&task->error);
}

/* A job on host data need not fail because others have filled the device. */
static void got_workspace(struct pool_request *request)
{
    struct admission *admission = GRED_OWNER(request, struct admission, request);
    struct task *task = admission->task;

    if (request->address) {
        task->memory[GRED_WORKSPACE] =
            (struct region){request->address, true, task->result != NULL};
    } else if (may_keep_workspace_on_host(task) && request->error.status != GRED_ERR_DEVICE) {
        keep_workspace_on_host(task);
    } else {
        fail(task, &request->error);
        return;
    }
    queue_push(&admission->gpu->base.queue, task);
}

static void get_workspace(struct admission *admission)
{
    struct task *task = admission->task;
    struct gpu *gpu = admission->gpu;
    int64_t bytes = task->workspace_bytes;

    if (may_keep_workspace_on_host(task) &&
        bytes > (int64_t)gpu_usable_bytes(gpu) / WORKSPACE_SHARE_OF_DEVICE) {
        keep_workspace_on_host(task);
    } else if (bytes) {
        admission->request.handle = task->result;
        pool_take(&gpu->pool, &admission->request, bytes, got_workspace);
        return;
    }
    queue_push(&admission->gpu->base.queue, task);
}

static void refund_fetches(struct admission *admission)
{
    account_adjust(admission->task->account, RESOURCE_COMPILES, -admission->fetches);
    admission->fetches = 0;
}

static void await_kernels(struct kernel_waiter *waiter)
{
    struct admission *admission = GRED_OWNER(waiter, struct admission, waiter);

    for (int i = 0; i < admission->kernel_count; i++) {
        struct kernel *kernel = admission->kernels[i];

        if (kernel->state == KERNEL_READY)
            continue;
        if (kernel->state == KERNEL_FAILED)
            fail(admission->task, &kernel->error);
        else
            gred_list_insert_before(&kernel->waiters, &waiter->link);
        return;
    }
    refund_fetches(admission);
    get_workspace(admission);
}

static gred_status hold_kernels(struct admission *admission, struct kernel_cache *cache)
{
    struct task *task = admission->task;

    while (admission->kernel_count < task->plan.count) {
        struct gpu_spec spec = gpu_spec_of(&task->plan.passes[admission->kernel_count]);
        struct kernel *kernel = kernel_find(cache, &spec);

        if (!kernel) {
            GRED_TRY(account_charge(task->account, RESOURCE_COMPILES, 1, &task->error));
            admission->fetches++;
            if (!(kernel = kernel_fetch(cache, &spec)))
                return gred_no_memory(&task->error);
        }
        kernel_hold(admission->kernels[admission->kernel_count++] = kernel);
    }
    return GRED_OK;
}

bool gpu_has_kernels(struct device *device, const struct gred_plan *plan)
{
    struct kernel_cache *cache = &gpu_of(device)->kernels;
    bool all = true;

    for (int i = 0; i < plan->count; i++) {
        struct gpu_spec spec = gpu_spec_of(&plan->passes[i]);
        const struct kernel *kernel = kernel_find(cache, &spec);

        all &= kernel && kernel->state == KERNEL_READY;
        if (!kernel)
            kernel_prefetch(cache, &spec);
    }
    return all;
}

void gpu_admit(struct device *device, struct task *task)
{
    struct admission *admission =
        malloc(sizeof *admission + (size_t)task->plan.count * sizeof(struct kernel *));

    if (!admission) {
        (void)gred_no_memory(&task->error);
        task_finish(task);
        return;
    }
    *admission =
        (struct admission){.gpu = gpu_of(device), .task = task, .waiter.wake = await_kernels};
    gred_list_init(&admission->waiter.link);
    task->device_data = admission;
    task->verdicts = admission->verdicts;
    task->memory[GRED_VERDICTS].address = (uintptr_t)admission->verdicts;
    if (hold_kernels(admission, &gpu_of(device)->kernels))
        task_finish(task);
    else
        await_kernels(&admission->waiter);
}

bool gpu_withdraw(struct device *device, struct task *task)
{
    struct admission *admission = task->device_data;

    (void)device;
    if (!admission || gred_list_empty(&admission->waiter.link))
        return false;
    gred_list_remove(&admission->waiter.link);
    return true;
}

void gpu_retire(struct device *device, struct task *task)
{
    struct admission *admission = task->device_data;

    if (!admission)
        return;
    refund_fetches(admission);
    for (int i = 0; i < admission->kernel_count; i++)
        kernel_release(admission->kernels[i]);
    device->allocator.release(&device->allocator, task->memory[GRED_WORKSPACE],
                              task->workspace_bytes);
    free(admission);
}
