#include "client/python/native/crew.h"

#include <inttypes.h>
#include <math.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <time.h>

#include "lib/util.h"

#define SLICE_ELEMENTS (1 << 20)

/* Starting a helper delays a job by about this much. One that is awake is worth this much work. */
#define START_NS 60000
#define SHARE_NS 25000

/* Waiting for the helpers' last slices, the calling thread sleeps this long at a time. */
#define NAP_NS 100000

static atomic_uint_least64_t last_shared_ns;
static atomic_uint forks;

/* ---- Scratch memory is kept for later jobs, which then have no page faults ---- */

static void *_Atomic spare_scratch[MOST_THREADS];

static void *take_scratch(void)
{
    for (size_t i = 0; i < GRED_COUNT(spare_scratch); i++) {
        void *spare = spare_scratch[i] ? atomic_exchange(&spare_scratch[i], NULL) : NULL;

        if (spare)
            return spare;
    }

    void *fresh =
        mmap(NULL, CPU_SCRATCH_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

    return fresh == MAP_FAILED ? NULL : fresh;
}

static void return_scratch(void *scratch)
{
    for (size_t i = 0; i < GRED_COUNT(spare_scratch); i++)
        if (atomic_compare_exchange_strong(&spare_scratch[i], &(void *){NULL}, scratch))
            return;
    munmap(scratch, CPU_SCRATCH_BYTES);
}

/* ---- One pass ---- */

/* It is on the heap, because at its exit Python may end the calling thread within the watch. */
struct crew {
    struct chore chore;
    const struct gred_pass *pass;
    char *memory[GRED_MEMORIES];
    int64_t slices;
    atomic_int_least64_t claimed, claimed_by_helpers;
    atomic_bool has_failed;

    unsigned forks;
    struct watch *watch;
    struct gred_error *error;
    gred_status status;
};

struct member {
    struct cpu_pause pause;
    struct crew *crew;
};

static bool helper_goes_on(struct cpu_pause *pause)
{
    return !GRED_OWNER(pause, struct member, pause)->crew->has_failed;
}

static bool keep_watch(struct crew *crew)
{
    if (!crew->status)
        crew->status = crew->watch->check(crew->watch, crew->error);
    if (crew->forks != forks) /* by a signal handler; the helpers have stayed in the parent */
        crew->status = gred_fail(crew->error, GRED_ERR_FORKED, "the job belongs to the parent");
    crew->has_failed = crew->status != GRED_OK;
    return !crew->status;
}

static bool caller_goes_on(struct cpu_pause *pause)
{
    return keep_watch(GRED_OWNER(pause, struct member, pause)->crew);
}

/*
 * The caller takes slices from the front, and the helpers from the back. If the job is repeated,
 * each then finds much of its part in its own cache.
 */
static void take_slices(struct crew *crew, bool is_caller, void *scratch)
{
    struct member member = {{.goes_on = is_caller ? caller_goes_on : helper_goes_on}, crew};

    for (int64_t own = 0; crew->claimed++ < crew->slices; own++) {
        int64_t slice = is_caller ? own : crew->slices - ++crew->claimed_by_helpers;

        cpu_run_slice(cpu_variant_at(0), crew->pass, gred_pass_slice(crew->pass, slice),
                      crew->memory, scratch, &member.pause);
        if (crew->claimed >= crew->slices || !member.pause.goes_on(&member.pause))
            return;
    }
}

/* A helper has the floating-point modes of the caller that started it, which were the default. */
static void help(struct chore *chore)
{
    void *scratch = take_scratch();

    if (scratch) {
        take_slices(GRED_OWNER(chore, struct crew, chore), false, scratch);
        return_scratch(scratch);
    }
}

static void await_helpers(struct crew *crew, int limit)
{
    for (uint64_t began = now_ns(); !helpers_withdraw(&crew->chore, limit); keep_watch(crew)) {
        if (now_ns() < began + NAP_NS)
            sched_yield();
        else
            nanosleep(&(struct timespec){.tv_nsec = NAP_NS}, NULL);
    }
}

static double pass_ns(const struct gred_pass *pass)
{
    return (double)gred_pass_slices(pass) * (double)gred_pass_slice_work(pass) * CPU_PLAIN_NS;
}

/*
 * With n new threads, a pass takes about n START_NS + its own time / n. If passes follow each other
 * closely, one more is started for the sake of the next.
 */
static void run_pass(struct crew *crew, const struct gred_pass *pass, int threads, void *scratch)
{
    double ns = pass_ns(pass);

    crew->pass = pass;
    crew->slices = gred_pass_slices(pass);
    crew->claimed = crew->claimed_by_helpers = 0;

    int wanted = (int)fmin(ns / SHARE_NS, (double)gred_min(threads, crew->slices)) - 1;

    if (wanted > 0) {
        int fresh = (int)fmax(sqrt(ns / START_NS) - 1, 0) + (now_ns() < last_shared_ns + LINGER_NS);

        helpers_offer(&crew->chore, wanted, fresh, threads - 1);
    }
    take_slices(crew, true, scratch);
    if (wanted > 0) {
        await_helpers(crew, threads - 1);
        last_shared_ns = now_ns();
    }
}

/* ---- A job ---- */

gred_status crew_plan(struct crew_job *planned, const gred_job *job, int threads)
{
    struct gred_location where[GRED_SLOTS] = {{0}};
    struct gred_problem problem;

    *planned = (struct crew_job){.partitioner = cpu_partitioner(threads, SLICE_ELEMENTS)};
    GRED_TRY(gred_problem_make(&problem, job, &planned->error));
    for (int slot = 0; slot < GRED_SLOTS; slot++) {
        if (!problem.views[slot].count)
            continue;
        planned->memory[slot] = gred_job_tensor(job, slot)->data;
        planned->bytes += (double)problem.views[slot].count * (double)problem.views[slot].item;
        where[slot].offset = (intptr_t)planned->memory[slot];
    }
    GRED_TRY(gred_problem_check_memory(&problem, where, &planned->error));
    GRED_TRY(gred_plan_make(&planned->plan, &problem, &planned->partitioner.base, &planned->error));
    for (int i = 0; i < planned->plan.count; i++)
        planned->ns += pass_ns(&planned->plan.passes[i]);
    return GRED_OK;
}

char *crew_explain(const struct crew_job *planned)
{
    char *text = NULL;
    size_t length;
    FILE *stream = open_memstream(&text, &length);

    if (!stream)
        return NULL;
    gred_plan_print(&planned->plan, &planned->partitioner.base, stream);
    fclose(stream);
    return text;
}

int64_t crew_slices(const struct crew_job *planned)
{
    int64_t slices = 0;

    for (int i = 0; i < planned->plan.count; i++)
        slices += gred_pass_slices(&planned->plan.passes[i]);
    return slices;
}

static gred_status run_passes(struct crew_job *planned, struct watch *watch)
{
    struct crew *crew = malloc(sizeof *crew);
    void *scratch = crew ? take_scratch() : NULL;

    if (!scratch) {
        free(crew);
        return gred_no_memory(&planned->error);
    }
    *crew =
        (struct crew){.chore = {help}, .forks = forks, .watch = watch, .error = &planned->error};
    memcpy(crew->memory, planned->memory, sizeof crew->memory);
    for (int i = 0; i < planned->plan.count && keep_watch(crew); i++)
        run_pass(crew, &planned->plan.passes[i], planned->partitioner.threads, scratch);

    gred_status status = crew->status;

    return_scratch(scratch);
    free(crew);
    return status;
}

gred_status crew_run(struct crew_job *planned, struct watch *watch)
{
    int64_t bytes = planned->plan.workspace_bytes;
    void *workspace = bytes ? calloc(1, (size_t)bytes) : NULL;

    if (bytes && !workspace)
        return gred_fail(&planned->error, GRED_ERR_NO_MEMORY,
                         "the host has no room for %" PRId64 " bytes", bytes);
    planned->memory[GRED_WORKSPACE] = workspace;

    gred_status status = run_passes(planned, watch);

    if (!status)
        status = gred_plan_judge(&planned->plan, workspace, &planned->error);
    free(workspace);
    return status;
}

void crew_after_fork(void)
{
    helpers_after_fork();
    forks++;
}
