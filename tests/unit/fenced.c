#include "fenced.h"

#include <stdlib.h>
#include <sys/mman.h>

#include "lib/util.h"

#define FENCE_BYTES (INT64_C(1) << 30)
#define WORKSPACE_BYTES (64 << 20)

static char *rooms[GRED_MEMORIES], *scratch;

static void demand(bool condition, const char *complaint)
{
    if (!condition) {
        fprintf(stderr, "fenced job: %s\n", complaint);
        abort();
    }
}

static char *map_fenced(int64_t bytes)
{
    char *all = mmap(NULL, bytes + 2 * FENCE_BYTES, PROT_NONE,
                     MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);

    demand(all != MAP_FAILED && mprotect(all + FENCE_BYTES, bytes, PROT_READ | PROT_WRITE) == 0,
           "no memory");
    return all + FENCE_BYTES;
}

static void map_rooms(void)
{
    for (int slot = 0; slot < GRED_SLOTS; slot++)
        rooms[slot] = memset(map_fenced(FENCED_BYTES), 0x3c, FENCED_BYTES);
    rooms[GRED_WORKSPACE] = map_fenced(WORKSPACE_BYTES);
    scratch = map_fenced(CPU_SCRATCH_BYTES);
}

char *fenced_scratch(void)
{
    if (!scratch)
        map_rooms();
    return scratch;
}

int64_t fenced_length(const struct fenced_job *job)
{
    return job->wish.axis ? job->wish.length : job->wish.lines;
}

int64_t fenced_bytes(const struct fenced_job *job, int slot)
{
    return job->tensors[slot].dtype ? gred_tensor_bytes(&job->tensors[slot]) : 0;
}

int64_t fenced_count(const struct fenced_job *job, int slot)
{
    gred_dtype dtype = job->tensors[slot].dtype;

    return dtype ? fenced_bytes(job, slot) / (int64_t)gred_dtype_size(dtype) : 0;
}

/* ---- Describing ---- */

static gred_tensor spread_over(const struct fenced_wish *wish, gred_dtype dtype, enum spread spread)
{
    int64_t shape[] = {wish->lines, wish->length};

    if (spread != ALONG_BOTH)
        shape[spread == ALONG_ROW ? 1 - wish->axis : wish->axis] = 1;
    return gred_dense(spread ? dtype : 0, 2, shape, NULL);
}

static gred_tensor list_of(gred_dtype dtype, int64_t length)
{
    return gred_dense(dtype, 1, &length, NULL);
}

static void offer(struct fenced_job *job, gred_job *request, gred_role number, gred_tensor tensor)
{
    const gred_role_info *role = gred_role_describe(number);
    struct gred_error not_taken;
    int slot;

    if (!tensor.dtype || gred_role_slot(request->op, role, &slot, &not_taken))
        return;
    job->tensors[slot] = tensor;
    *gred_role_member(role, request) = &job->tensors[slot];
}

/* Turns x into a table, and its mask into one for the scores. */
static void describe_search(struct fenced_job *job, gred_job *request)
{
    const struct fenced_wish *wish = &job->wish;
    gred_tensor x = job->tensors[GRED_X];
    struct fenced_wish scores = {.lines = wish->queries, .length = x.shape[!wish->axis], .axis = 1};

    job->tensors[GRED_X].shape[0] = x.shape[!wish->axis];
    job->tensors[GRED_X].shape[1] = x.shape[wish->axis];
    job->tensors[GRED_X].strides[0] = x.strides[!wish->axis];
    job->tensors[GRED_X].strides[1] = x.strides[wish->axis];
    offer(job, request, GRED_ROLE_WHERE, spread_over(&scores, GRED_BOOL, wish->where));
    offer(job, request, GRED_ROLE_QUERIES,
          gred_dense(wish->y_dtype, 2, (int64_t[]){wish->queries, fenced_length(job)}, NULL));
    request->axis_count = GRED_AXES_DEFAULT;
    request->k = wish->k;
    request->metric = wish->metric;
}

void fenced_plan(struct fenced_job *job, struct fenced_wish wish)
{
    gred_job request = gred_job_along(wish.op, NULL, wish.axis, NULL);
    struct cpu_partitioner partitioner = cpu_partitioner(wish.threads, wish.slice_elements);
    struct gred_problem problem;
    struct gred_error error;
    gred_tensor out;

    wish.y_dtype = wish.y_dtype ? wish.y_dtype : wish.dtype;
    *job = (struct fenced_job){.wish = wish, .scratch = fenced_scratch()};
    offer(job, &request, GRED_ROLE_X, spread_over(&wish, wish.dtype, ALONG_BOTH));
    offer(job, &request, GRED_ROLE_DY, spread_over(&wish, wish.dtype, ALONG_BOTH));
    offer(job, &request, GRED_ROLE_Y,
          spread_over(&wish, wish.y_dtype, wish.y ? wish.y : ALONG_BOTH));
    offer(job, &request, GRED_ROLE_WHERE, spread_over(&wish, GRED_BOOL, wish.where));
    offer(job, &request, GRED_ROLE_WEIGHTS,
          spread_over(&wish, wish.dtype <= GRED_F64 ? wish.dtype : GRED_F32, wish.weights));
    offer(job, &request, GRED_ROLE_TEMPERATURES,
          spread_over(&wish, GRED_F32, wish.tempered ? ACROSS_ROWS : ABSENT));
    offer(job, &request, GRED_ROLE_OFFSETS, list_of(wish.offsets, wish.groups + 1));
    offer(job, &request, GRED_ROLE_LABELS, list_of(wish.labels, fenced_length(job)));
    offer(job, &request, GRED_ROLE_Q, list_of(GRED_F64, wish.levels));
    offer(job, &request, GRED_ROLE_EDGES, list_of(GRED_F64, wish.levels + 1));
    request.groups = request.labels ? wish.groups : 0;
    if (wish.op == GRED_TOPK) {
        request.k = (int32_t)gred_min(fenced_length(job), 3);
        request.scores = wish.tempered ? GRED_PROBABILITIES : GRED_VALUES;
    }
    if (wish.op == GRED_SEARCH)
        describe_search(job, &request);
    demand(!gred_default_output(&request, GRED_DTYPE_DEFAULT, true, &out, &error), error.message);
    offer(job, &request, GRED_ROLE_OUT, out);
    out.dtype = GRED_I64;
    offer(job, &request, GRED_ROLE_INDICES, out);
    demand(!gred_problem_make(&problem, &request, &error) &&
               !gred_plan_make(&job->plan, &problem, &partitioner.base, &error),
           error.message);
}

/* ---- Placing ---- */

void fenced_set(struct fenced_job *job, int slot, int64_t number, int64_t value)
{
    size_t size = gred_dtype_size(job->tensors[slot].dtype);

    memcpy(job->memory[slot] + number * (int64_t)size, &value, size);
}

static void write_mask_and_lists(struct fenced_job *job)
{
    int64_t length = fenced_length(job), groups = job->wish.groups;
    double *levels = (double *)(void *)job->memory[GRED_LEVELS];

    /* The first and the last element of each operand are needed. */
    for (int64_t i = 0, count = fenced_count(job, GRED_WHERE); i < count; i++)
        job->memory[GRED_WHERE][i] = (char)(i % 5 != 2 || i == count - 1);
    for (int64_t i = 0, count = fenced_count(job, GRED_OFFSETS); i < count; i++)
        fenced_set(job, GRED_OFFSETS, i, groups ? length * i * i / (groups * groups) : 0);
    for (int64_t i = 0, count = fenced_count(job, GRED_LABELS); i < count; i++)
        fenced_set(job, GRED_LABELS, i,
                   !groups || (i % 7 == 3 && i < length - 1) ? -1 : i / 2 % groups);
    for (int64_t i = 0, count = fenced_count(job, GRED_LEVELS); i < count; i++)
        levels[i] = count > 1 ? (double)i / (double)(count - 1) : 0.5;
}

static char *place(int memory, int64_t room, int64_t bytes, bool at_end)
{
    demand(bytes <= room, "it is too large");
    return rooms[memory] + (at_end ? room - bytes : 0);
}

void fenced_place(struct fenced_job *job, bool at_end)
{
    for (int slot = 0; slot < GRED_SLOTS; slot++)
        job->memory[slot] = place(slot, FENCED_BYTES, fenced_bytes(job, slot), at_end);
    job->memory[GRED_WORKSPACE] =
        place(GRED_WORKSPACE, WORKSPACE_BYTES, job->plan.workspace_bytes, at_end);
    write_mask_and_lists(job);
}

/* ---- Running ---- */

static struct {
    struct fenced_job *job;
    const struct gred_pass *pass;
    const struct cpu_variant *variant;
} running;

/* A list that changes at once after each read shows any kernel that relies on reading it twice. */
static void load_and_meddle(int number, void *to, int dtype, const void *from, int64_t stride,
                            int64_t count)
{
    running.variant->io->load(number, to, dtype, from, stride, count);
    for (int slot = GRED_OFFSETS; slot < GRED_OUT; slot++)
        if ((uintptr_t)from - (uintptr_t)rooms[slot] < FENCED_BYTES)
            running.job->meddle(running.job, running.pass);
}

static bool pause_and_meddle(struct cpu_pause *pause)
{
    pause->work = INT32_MAX; /* so that the next offer is taken too */
    running.job->meddle(running.job, running.pass);
    return true;
}

gred_status fenced_run(struct fenced_job *job, const struct cpu_variant *variant,
                       struct gred_error *error)
{
    const struct gred_plan *plan = &job->plan;
    struct cpu_pause pause = {.goes_on = pause_and_meddle};
    struct cpu_io_kernels io = *variant->io;
    struct cpu_variant watched = *variant;

    io.load = job->meddle ? load_and_meddle : io.load;
    watched.io = &io;
    running.job = job;
    running.variant = variant;
    if (plan->needs_zeros)
        memset(job->memory[GRED_WORKSPACE], 0, (size_t)plan->workspace_bytes);
    for (int number = 0; number < plan->count; number++) {
        const struct gred_pass *pass = running.pass = &plan->passes[number];

        for (int64_t slice = 0; slice < gred_pass_slices(pass); slice++) {
            if (job->meddle)
                pause_and_meddle(&pause);
            cpu_run_slice(&watched, pass, gred_pass_slice(pass, slice), job->memory, scratch,
                          job->meddle ? &pause : NULL);
        }
    }
    return gred_plan_judge(plan, (const void *)job->memory[GRED_WORKSPACE], error);
}
