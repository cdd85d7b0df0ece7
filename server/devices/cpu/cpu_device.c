#include "server/devices/cpu/cpu_device.h"

#include <inttypes.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "server/base/cores.h"
#include "server/devices/cpu/cpu_worker.h"

/* Running a job this small takes less time than waking a worker for it. */
#define TINY_ELEMENTS 16384
#define TINY_WORK (8 * TINY_ELEMENTS)

/* A job of up to this much work takes less time than a worker's time slice on its core. */
#define SMALL_WORK (64 * TINY_ELEMENTS)

enum size { TINY, SMALL, LARGE };

/* The loop thread takes the page faults of such a job, so its buffers must not be far-flung. */
#define TINY_SPAN_BYTES GRED_MIB

static void *map_zeros(int64_t bytes)
{
    void *memory =
        mmap(NULL, (size_t)bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

    return memory == MAP_FAILED ? NULL : memory;
}

static enum size size_of(const struct task *task)
{
    int64_t elements = task->kind == TASK_COPY ? task->bytes / 4 : 0, work = elements;

    for (int i = 0; i < task->plan.count; i++) {
        const struct gred_pass *pass = &task->plan.passes[i];
        int64_t count = pass->work.rows * gred_max(pass->work.positions, 1);

        elements += count;
        work += gred_min(count, SMALL_WORK + 1) * pass->weight;
    }
    if (work > SMALL_WORK)
        return LARGE;
    for (int slot = 0; slot < GRED_SLOTS; slot++)
        if (task->uses[slot].to - task->uses[slot].from > TINY_SPAN_BYTES)
            return SMALL;
    return elements <= TINY_ELEMENTS && work <= TINY_WORK ? TINY : SMALL;
}

static void run_here(struct cpu_device *cpu, struct task *task)
{
    struct claim claim = {.task = task};
    int64_t slices;

    task->progress.started_ns = uv_hrtime();
    for (; (slices = task_slices(task, claim.stage)); claim.stage++)
        for (claim.slice = 0; claim.slice < slices; claim.slice++, task->progress.slices_run++)
            cpu_run_claim(cpu, &claim, cpu->loop_scratch, NULL);
    task->progress.ended_ns = uv_hrtime();
    task->progress.busy_ns = task->progress.ended_ns - task->progress.started_ns;
    task->progress.batch = 1;
    atomic_store_explicit(&cpu->last_small_ns, task->progress.ended_ns, memory_order_relaxed);
    task_finish(task);
}

static void run(struct cpu_device *cpu, struct task *task)
{
    enum size size = size_of(task);

    if (size == TINY) {
        run_here(cpu, task);
        return;
    }
    if (size == SMALL)
        atomic_store_explicit(&cpu->last_small_ns, uv_hrtime(), memory_order_relaxed);
    queue_push(&cpu->base.queue, task);
}

static void admit(struct device *device, struct task *task)
{
    int64_t bytes = task->workspace_bytes;
    void *workspace = !bytes                ? NULL
                      : bytes < LARGE_BYTES ? calloc(1, (size_t)bytes)
                                            : map_zeros(bytes);

    if (bytes && !workspace) {
        gred_error_set(&task->error, GRED_ERR_NO_MEMORY,
                       "the host has no room for %" PRId64 " bytes", bytes);
        task_finish(task);
        return;
    }
    if (bytes >= LARGE_BYTES)
        madvise(workspace, (size_t)bytes, MADV_HUGEPAGE);
    task->memory[GRED_WORKSPACE].address = (uintptr_t)workspace;
    task->verdicts = workspace;
    if (task->kind == TASK_ALLOCATE || task->kind == TASK_BARRIER)
        task_finish(task); /* the one is zero already, and the other only had to wait its turn */
    else
        run(cpu_of(device), task);
}

static void release(struct allocator *allocator, struct region memory, int64_t bytes)
{
    struct cpu_device *cpu = GRED_OWNER(allocator, struct cpu_device, base.allocator);

    if (bytes < LARGE_BYTES)
        free(region_pointer(memory));
    else if (memory.address)
        unmap_soon(cpu->loop, region_pointer(memory), bytes);
}

static void retire(struct device *device, struct task *task)
{
    release(&device->allocator, task->memory[GRED_WORKSPACE], task->workspace_bytes);
}

static uint64_t busy_ns(struct device *device)
{
    return queue_busy_ns(&device->queue);
}

static const struct gred_partitioner *
partitioner(struct device *device, const struct gred_problem *problem, unsigned staged)
{
    (void)problem;
    (void)staged;
    return &cpu_of(device)->partitioner.base;
}

gred_status cpu_device_start(struct cpu_device *cpu, const struct settings *settings,
                             uv_async_t *tasks_finished, struct gred_error *error)
{
    int threads = settings->threads ? (int)settings->threads : usable_cores();

    *cpu = (struct cpu_device){
        .base = {.number = DEVICE_CPU,
                 .workers = threads,
                 .partitioner = partitioner,
                 .admit = admit,
                 .retire = retire,
                 .busy_ns = busy_ns,
                 .allocator = {release}},
        .loop = tasks_finished->loop,
        .variant =
            *settings->cpu_variant ? cpu_variant_named(settings->cpu_variant) : cpu_variant_at(0),
        .partitioner = cpu_partitioner(threads, settings->cpu_slice_elements),
        .loop_scratch = map_zeros(CPU_SCRATCH_BYTES),
        .workers = calloc((size_t)threads, sizeof *cpu->workers)};
    queue_init(&cpu->base.queue, tasks_finished);
    if (!cpu->loop_scratch || !cpu->workers)
        return gred_no_memory(error);

    for (; cpu->worker_count < threads; cpu->worker_count++) {
        struct cpu_worker *worker = &cpu->workers[cpu->worker_count];

        *worker = (struct cpu_worker){.cpu = cpu, .scratch = map_zeros(WORKER_SCRATCH_BYTES)};
        if (!worker->scratch || uv_thread_create(&worker->thread, cpu_work, worker) != 0)
            return gred_fail(error, GRED_ERR_NO_MEMORY, "cannot start %d threads", threads);
    }
    return GRED_OK;
}

void cpu_device_stop(struct cpu_device *cpu)
{
    queue_close(&cpu->base.queue);
    for (int i = 0; i < cpu->worker_count; i++) {
        uv_thread_join(&cpu->workers[i].thread);
        munmap(cpu->workers[i].scratch, WORKER_SCRATCH_BYTES);
    }
    if (cpu->loop_scratch)
        munmap(cpu->loop_scratch, CPU_SCRATCH_BYTES);
    free(cpu->workers);
    queue_destroy(&cpu->base.queue);
}
