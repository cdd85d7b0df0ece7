#include "server/cpu_device.h"

#include <inttypes.h>
#include <sched.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "server/cores.h"
#include "server/server.h"
#include "server/task.h"

/* Running a job this small takes less time than waking a worker for it. */
#define TINY_ELEMENTS 16384

/* The loop thread takes the page faults of such a job, so its buffers must not be far-flung. */
#define TINY_SPAN_BYTES GRED_MIB

/* A busy worker takes small slices together, up to some 50 us of work. */
#define BATCH_SLICES 16
#define BATCH_BYTES GRED_MIB

#define WORKER_TIME_SLICE_NS 700000
#define GIVE_WAY_FOR_NS 1000000000

/* Host memory of this size gets a mapping of its own, and is unmapped off the loop thread. */
#define LARGE_BYTES (4 * GRED_MIB)

struct cpu_worker {
    struct cpu_device *cpu;
    uv_thread_t thread;
    void *scratch;
    struct batch batch;
    int64_t batch_bytes;
    struct claim claims[BATCH_SLICES];
};

static struct cpu_device *cpu_of(struct device *device)
{
    return GRED_OWNER(device, struct cpu_device, base);
}

static void *map_zeros(int64_t bytes)
{
    void *memory =
        mmap(NULL, (size_t)bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

    return memory == MAP_FAILED ? NULL : memory;
}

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

static void run_claim(const struct cpu_device *cpu, const struct claim *claim, void *scratch)
{
    const struct task *task = claim->task;
    char *memory[GRED_MEMORIES];

    for (int i = 0; i < GRED_MEMORIES; i++)
        memory[i] = region_pointer(task->memory[i]);
    if (task->kind == TASK_JOB) {
        const struct gred_pass *pass = &task->plan.passes[claim->stage];

        cpu_run_slice(cpu->variant, pass, gred_pass_slice(pass, claim->slice), memory, scratch);
    } else {
        int64_t offset = claim->slice * task->slice_bytes;

        memcpy(memory[GRED_OUT] + offset, memory[GRED_X] + offset, (size_t)claim_bytes(claim));
    }
}

/* Whatever an idle worker could take, or another slice of the same job, is left for the others. */
static bool fits(struct batch *batch, const struct claim *claim)
{
    struct cpu_worker *worker = GRED_OWNER(batch, struct cpu_worker, batch);

    worker->batch_bytes = (batch->count ? worker->batch_bytes : 0) + claim_bytes(claim);
    return worker->batch_bytes <= BATCH_BYTES && !worker->cpu->base.queue.idle_workers &&
           (!batch->count || batch->claims[batch->count - 1].task != claim->task);
}

/*
 * Linux may let a worker run on until the next tick, for milliseconds, though the loop thread or a
 * client has woken on its core. So while small jobs are coming, workers give way between slices.
 * That forfeits the rest of a time slice, which from Linux 6.12 a thread can ask to be short.
 */
static void give_way(struct cpu_worker *worker)
{
    uint64_t tiny_ns = atomic_load_explicit(&worker->cpu->last_tiny_ns, memory_order_relaxed);

    if (worker->batch.since_ns < tiny_ns + GIVE_WAY_FOR_NS)
        sched_yield();
}

static void ask_for_short_slices(void)
{
    struct sched_attributes {
        uint32_t size, policy;
        uint64_t flags;
        int32_t nice;
        uint32_t priority;
        uint64_t runtime_ns, deadline_ns, period_ns;
    } attributes;

    if (syscall(SYS_sched_getattr, 0, &attributes, sizeof attributes, 0) != 0)
        return;
    attributes.runtime_ns = WORKER_TIME_SLICE_NS;
    syscall(SYS_sched_setattr, 0, &attributes, 0);
}

static void work(void *argument)
{
    struct cpu_worker *worker = argument;
    struct queue *queue = &worker->cpu->base.queue;

    ask_for_short_slices();
    worker->batch = (struct batch){.claims = worker->claims, .most = BATCH_SLICES, .fits = fits};
    while (queue_claim(queue, &worker->batch)) {
        for (int i = 0; i < worker->batch.count; i++)
            run_claim(worker->cpu, &worker->claims[i], worker->scratch);
        queue_settle(queue, &worker->batch, NULL);
        give_way(worker);
    }
}

static bool is_tiny(const struct task *task)
{
    int64_t elements = task->kind == TASK_COPY ? task->bytes / 4 : 0;

    for (int i = 0; i < task->plan.count; i++) {
        const struct gred_work *work = &task->plan.passes[i].work;

        elements += work->rows * gred_max(work->positions, 1);
    }
    for (int role = 0; role < GRED_SLOTS; role++)
        if (task->uses[role].to - task->uses[role].from > TINY_SPAN_BYTES)
            return false;
    return elements <= TINY_ELEMENTS;
}

static void run_here(struct cpu_device *cpu, struct task *task)
{
    struct claim claim = {.task = task};
    int64_t slices;

    task->progress.started_ns = uv_hrtime();
    for (; (slices = task_slices(task, claim.stage)); claim.stage++)
        for (claim.slice = 0; claim.slice < slices; claim.slice++, task->progress.slices_run++)
            run_claim(cpu, &claim, cpu->loop_scratch);
    task->progress.ended_ns = uv_hrtime();
    task->progress.busy_ns = task->progress.ended_ns - task->progress.started_ns;
    task->progress.batch = 1;
    atomic_store_explicit(&cpu->last_tiny_ns, task->progress.ended_ns, memory_order_relaxed);
    task_finish(task);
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
    if (task->kind == TASK_ALLOCATE || task->kind == TASK_PUBLISH)
        task_finish(task); /* the one is zero already, and the other only had to wait its turn */
    else if (is_tiny(task))
        run_here(cpu_of(device), task);
    else
        queue_push(&device->queue, task);
}

static void release(struct device *device, struct region memory, int64_t bytes)
{
    if (bytes < LARGE_BYTES)
        free(region_pointer(memory));
    else if (memory.address)
        unmap_soon(&cpu_of(device)->server->loop, region_pointer(memory), bytes);
}

static void retire(struct device *device, struct task *task)
{
    release(device, task->memory[GRED_WORKSPACE], task->workspace_bytes);
}

static uint64_t busy_ns(struct device *device)
{
    return queue_busy_ns(&device->queue);
}

static const struct gred_cutter *cutter(struct device *device, const struct gred_problem *problem,
                                        bool staged)
{
    (void)problem;
    (void)staged;
    return &cpu_of(device)->cutter.base;
}

gred_status cpu_device_start(struct cpu_device *cpu, struct server *server,
                             struct gred_error *error)
{
    const struct settings *settings = &server->settings;
    int threads = settings->threads ? (int)settings->threads : usable_cores();

    *cpu = (struct cpu_device){.base = {.number = DEVICE_CPU,
                                        .workers = threads,
                                        .cutter = cutter,
                                        .admit = admit,
                                        .retire = retire,
                                        .busy_ns = busy_ns,
                                        .release = release},
                               .server = server,
                               .variant = *settings->cpu_variant
                                              ? cpu_variant_named(settings->cpu_variant)
                                              : cpu_variant_at(0),
                               .cutter = cpu_cutter(threads, settings->cpu_slice_elements),
                               .loop_scratch = map_zeros(CPU_SCRATCH_BYTES),
                               .workers = calloc((size_t)threads, sizeof *cpu->workers)};
    queue_init(&cpu->base.queue, &server->tasks_finished);
    if (!cpu->loop_scratch || !cpu->workers)
        return gred_no_memory(error);

    for (; cpu->worker_count < threads; cpu->worker_count++) {
        struct cpu_worker *worker = &cpu->workers[cpu->worker_count];

        *worker = (struct cpu_worker){.cpu = cpu, .scratch = map_zeros(CPU_SCRATCH_BYTES)};
        if (!worker->scratch || uv_thread_create(&worker->thread, work, worker) != 0)
            return gred_fail(error, GRED_ERR_NO_MEMORY, "cannot start %d threads", threads);
    }
    return GRED_OK;
}

void cpu_device_stop(struct cpu_device *cpu)
{
    queue_close(&cpu->base.queue);
    for (int i = 0; i < cpu->worker_count; i++) {
        uv_thread_join(&cpu->workers[i].thread);
        munmap(cpu->workers[i].scratch, CPU_SCRATCH_BYTES);
    }
    if (cpu->loop_scratch)
        munmap(cpu->loop_scratch, CPU_SCRATCH_BYTES);
    free(cpu->workers);
    queue_destroy(&cpu->base.queue);
}
