#include "server/devices/cpu/cpu_worker.h"

#include <sched.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "server/schedule/scan.h"

/* A busy worker takes small slices together, up to some 50 us of work. */
#define BATCH_SLICES 16
#define BATCH_BYTES GRED_MIB

#define MOST_SHARERS 64

#define PAUSE_EVERY_NS 200000

/* A nanosecond is charged as this many bytes: somewhat less than a core reads in that time. */
#define BYTES_PER_NS 10

#define WORKER_TIME_SLICE_NS 700000
#define YIELD_FOR_NS 1000000000

struct level {
    struct cpu_worker *worker;
    int number;
    struct batch batch;
    struct claim claims[MOST_SHARERS];
    int64_t batch_work, shared_rows;

    struct cpu_pause pause;
    uint64_t paused_ns;  /* on the clock, when the latest pause ended */
    uint64_t counted_ns; /* of the thread's own time, up to which the batch's cost is counted */
};

static void point_at_memory(const struct task *task, char *memory[GRED_MEMORIES])
{
    for (int i = 0; i < GRED_MEMORIES; i++)
        memory[i] = region_pointer(task->memory[i]);
}

void cpu_run_claim(const struct cpu_device *cpu, const struct claim *claim, void *scratch,
                   struct cpu_pause *pause)
{
    const struct task *task = claim->task;
    char *memory[GRED_MEMORIES];

    point_at_memory(task, memory);
    if (task->kind == TASK_JOB) {
        const struct gred_pass *pass = claim_pass(claim);

        cpu_run_slice(cpu->variant, pass, gred_pass_slice(pass, claim->slice), memory, scratch,
                      pause);
    } else {
        int64_t offset = claim->slice * task->slice_bytes;

        memcpy(memory[GRED_OUT] + offset, memory[GRED_X] + offset, (size_t)claim_bytes(claim));
    }
}

static void run_sharers(const struct cpu_device *cpu, const struct batch *batch, void *scratch,
                        struct cpu_pause *pause)
{
    struct cpu_share shares[MOST_SHARERS];
    char *memory[MOST_SHARERS][GRED_MEMORIES];

    for (int i = 0; i < batch->sharers; i++) {
        const struct claim *claim = &batch->claims[i];

        point_at_memory(claim->task, memory[i]);
        shares[i] = (struct cpu_share){claim_pass(claim),
                                       gred_pass_slice(claim_pass(claim), claim->slice), memory[i]};
    }
    cpu_run_shared(cpu->variant, shares, batch->sharers, scratch, pause);
}

/* ---- Which slices a level takes ---- */

static bool is_long(const struct claim *claim)
{
    return claim->task->kind == TASK_JOB && claim_pass(claim)->is_long;
}

static bool can_pause(const struct level *level)
{
    return level->number + 1 < WORKER_LEVELS;
}

/* Whatever an idle worker could take, or another slice of the same job, is left for the others. */
static bool fits(struct batch *batch, const struct claim *claim)
{
    struct level *level = GRED_OWNER(batch, struct level, batch);

    level->batch_work = (batch->count ? level->batch_work : 0) + claim_work(claim);
    return level->batch_work <= BATCH_BYTES && batch->count < BATCH_SLICES &&
           !level->worker->cpu->base.queue.idle_workers && !is_long(claim) &&
           (!batch->count || batch->claims[batch->count - 1].task != claim->task);
}

/*
 * The paused slice waits for this one, so it must be short: at the last level, for any data. One
 * that could have riders is not short, and is worth starting only in the midst of a long slice.
 */
static bool fits_a_pause(struct batch *batch, const struct claim *claim)
{
    const struct level *level = GRED_OWNER(batch, struct level, batch), *paused = level - 1;

    if (scan_has_company(claim->task) && !is_long(paused->claims))
        return false;
    if (!is_long(claim))
        return true;
    return can_pause(level) && gred_pass_most_slice_work(claim_pass(claim)) <=
                                   2 * level->worker->cpu->partitioner.slice_elements;
}

static bool can_share(struct batch *batch, const struct claim *claim)
{
    struct level *level = GRED_OWNER(batch, struct level, batch);
    int64_t rows = (batch->count ? level->shared_rows : 0) +
                   gred_pass_slice(claim_pass(claim), claim->slice).rows;

    if (!can_pause(level) || !cpu_can_share(claim_pass(claim), rows))
        return false;
    level->shared_rows = rows;
    return true;
}

/* ---- Running them ---- */

/* Unlike the clock, this leaves out the time for which the thread had no core. */
static uint64_t thread_time_ns(void)
{
    struct timespec time;

    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
    return (uint64_t)time.tv_sec * 1000000000 + (uint64_t)time.tv_nsec;
}

static void measure_cost(struct level *level)
{
    uint64_t now = thread_time_ns();

    level->batch.measured_cost += (now - level->counted_ns) * BYTES_PER_NS;
    level->counted_ns = now;
}

/*
 * Linux may let a worker run on until the next tick, for milliseconds, though the loop thread or a
 * client has woken on its core. So while small jobs are coming, workers give way between slices.
 * That forfeits the rest of a time slice, which from Linux 6.12 a thread can ask to be short.
 */
static void yield_core(struct cpu_device *cpu, uint64_t now_ns)
{
    uint64_t small_ns = atomic_load_explicit(&cpu->last_small_ns, memory_order_relaxed);

    if (now_ns < small_ns + YIELD_FOR_NS)
        sched_yield();
}

static void run_batch(struct level *level)
{
    struct cpu_device *cpu = level->worker->cpu;
    char *scratch = level->worker->scratch + (int64_t)level->number * CPU_SCRATCH_BYTES;
    struct batch *batch = &level->batch;
    struct cpu_pause *pause =
        can_pause(level) && (batch->count == 1 || batch->sharers) ? &level->pause : NULL;

    level->paused_ns = batch->since_ns;
    level->counted_ns = thread_time_ns();
    if (batch->sharers)
        run_sharers(cpu, batch, scratch, pause);
    for (int i = batch->sharers; i < batch->count; i++)
        cpu_run_claim(cpu, &batch->claims[i], scratch, pause);
    measure_cost(level);
    queue_complete(&cpu->base.queue, batch, NULL);
}

static bool goes_on(struct cpu_pause *pause)
{
    struct level *level = GRED_OWNER(pause, struct level, pause), *inner = level + 1;
    struct cpu_device *cpu = level->worker->cpu;
    uint64_t now = uv_hrtime();

    if (now < level->paused_ns + PAUSE_EVERY_NS)
        return true;

    /* Reading the thread's time is a system call, which a job that is alone can do without. */
    if (queue_has_others(&cpu->base.queue, &level->batch)) {
        measure_cost(level);
        while (queue_claim_in_pause(&cpu->base.queue, &level->batch, &inner->batch))
            run_batch(inner);
        level->counted_ns = thread_time_ns();
    }
    yield_core(cpu, now);
    level->paused_ns = uv_hrtime();
    return !queue_all_failed(&cpu->base.queue, &level->batch);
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

void cpu_work(void *argument)
{
    struct cpu_worker *worker = argument;
    struct level levels[WORKER_LEVELS];

    ask_for_short_slices();
    for (int i = 0; i < WORKER_LEVELS; i++)
        levels[i] = (struct level){.worker = worker,
                                   .number = i,
                                   .batch = {.claims = levels[i].claims,
                                             .most = MOST_SHARERS,
                                             .fits = i ? fits_a_pause : fits,
                                             .can_share = can_share},
                                   .pause.goes_on = goes_on};
    while (queue_claim(&worker->cpu->base.queue, &levels->batch)) {
        run_batch(levels);
        yield_core(worker->cpu, levels->batch.since_ns);
    }
}
