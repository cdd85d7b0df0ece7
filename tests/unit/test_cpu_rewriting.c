/*
 * A client can rewrite its shared memory while a job runs. Here that happens at seeded moments:
 * between passes, between slices, and within them. The job must end, must stay within its tensors,
 * and must not show what an earlier job left in the scratch memory or the workspace.
 */
#include <math.h>

#include "fenced.h"
#include "lib/util.h"
#include "unit.h"

#define JOBS_EACH 40

static struct {
    const struct gred_pass *pass; /* of the latest moment */
    int64_t moments, odds;        /* of a rewrite at each */
    int64_t rewrites;
} meddling;

static int64_t wild_integer(const struct fenced_job *job)
{
    const int64_t wild[] = {-1,
                            INT64_MIN,
                            INT64_MAX,
                            INT32_MIN,
                            INT32_MAX,
                            INT64_C(1) << 32,
                            fenced_length(job) + 1,
                            job->wish.groups};

    return wild[random_in(0, COUNT(wild) - 1)];
}

static double wild_real(void)
{
    static const double wild[] = {NAN, INFINITY, -INFINITY, 1e300, -1e300, -1, 2, 0, 1};

    return wild[random_in(0, COUNT(wild) - 1)];
}

enum manner { SCATTERED, CONSTANT, DESCENDING, WILD, MANNERS };

/* Rewrites part of an input, or all of it. Most of the new entries are valid, each by itself. */
static void rewrite(struct fenced_job *job, int slot, enum manner manner, bool whole)
{
    int64_t count = fenced_count(job, slot), first = whole ? 0 : random_in(0, count - 1);
    int64_t end = whole ? count : gred_min(first + random_in(1, 64), count);
    int64_t most = slot == GRED_LABELS  ? job->wish.groups - 1
                   : slot == GRED_WHERE ? 1
                                        : fenced_length(job);
    int64_t constant = random_in(0, most);
    gred_dtype dtype = job->tensors[slot].dtype;

    for (int64_t i = first; i < end; i++) {
        int64_t value = manner == CONSTANT     ? constant
                        : manner == DESCENDING ? most - most * i / count
                                               : random_in(0, most);
        bool is_wild = manner == WILD && random_in(0, 1);
        double real = is_wild ? wild_real() : (double)value / (double)(most + 1);

        if (dtype == GRED_F64)
            ((double *)(void *)job->memory[slot])[i] = real;
        else if (dtype == GRED_F32)
            ((float *)(void *)job->memory[slot])[i] = (float)real;
        else
            fenced_set(job, slot, i, is_wild ? wild_integer(job) : value);
    }
}

/* It spares the checks of the lists, since a job that fails them does nothing else. */
static void meddle(struct fenced_job *job, const struct gred_pass *pass)
{
    bool begins_pass = pass != meddling.pass;

    meddling.pass = pass;
    meddling.moments++;
    if (pass->kind == GRED_PASS_CHECK || !meddling.odds ||
        random_in(0, begins_pass ? 1 : meddling.odds))
        return;
    for (int slot = 0; slot < GRED_OUT; slot++) {
        if (fenced_count(job, slot) && random_in(0, 2)) {
            enum manner manner = (enum manner)random_in(0, MANNERS - 1);

            rewrite(job, slot, manner, random_in(0, 1));
            meddling.rewrites++;
        }
    }
}

/* The same seed gives the same rewrites. All that the job did not write itself is `stale`. */
static void run(struct fenced_job *job, long seed, bool at_end, int stale)
{
    struct gred_error error;

    srand48(seed);
    fenced_place(job, at_end);
    rewrite(job, GRED_X, SCATTERED, true);
    rewrite(job, GRED_Y, SCATTERED, true);
    memset(job->memory[GRED_OUT], 0, (size_t)fenced_bytes(job, GRED_OUT));
    memset(job->memory[GRED_WORKSPACE], stale, (size_t)job->plan.workspace_bytes);
    memset(job->scratch, stale, CPU_SCRATCH_BYTES);
    meddling.pass = NULL;
    meddling.moments = 0;
    assert_int_equal(fenced_run(job, cpu_variant_at(0), &error), GRED_OK);
}

static struct fenced_wish random_wish(gred_op op, int number)
{
    static const int64_t shapes[][2] = {{1, 70000}, {3, 9000}, {40, 100}, {20, 1000}, {1, 300}};
    static const int64_t slices[] = {64, 1024, 16384, 1 << 20};
    const int64_t *shape = shapes[number % COUNT(shapes)];
    struct fenced_wish wish = {op, .axis = number % 2};
    int64_t kind = random_in(0, op == GRED_QUANTILE || op == GRED_MEDIAN ? 3 : 1);
    gred_dtype list_type = random_in(0, 1) ? GRED_I64 : GRED_I32;

    wish.dtype = random_in(0, 3) ? GRED_F32 : GRED_F64;
    wish.lines = shape[wish.axis ? 0 : 1];
    wish.length = shape[wish.axis ? 1 : 0];
    wish.where = random_in(0, 1) ? ABSENT : (enum spread)random_in(ALONG_BOTH, ALONG_ROW);
    wish.weights = random_in(0, 2) ? ABSENT : ALONG_BOTH;
    wish.offsets = kind == 0 ? list_type : 0;
    wish.labels = kind == 1 ? list_type : 0;
    wish.groups = random_in(1, random_in(0, 1) ? 6 : shape[1] / 8);
    wish.levels = random_in(1, op == GRED_HISTOGRAM ? 3000 : 8);
    wish.threads = (int)random_in(1, 4);
    wish.slice_elements = slices[random_in(0, COUNT(slices) - 1)];
    if (op == GRED_SEARCH) {
        wish.axis = number / 2 % 2 ? wish.axis : !wish.axis; /* half of the tables are tall */
        wish.queries = random_in(1, 5);
        wish.k = (int32_t)random_in(1, random_in(0, 1) ? 10 : GRED_MAX_K);
        wish.metric = (gred_metric)(number % 3);
    }
    return wish;
}

static void try_operator(gred_op op)
{
    static char first_output[FENCED_BYTES];

    meddling.rewrites = 0;
    for (int number = 0; number < JOBS_EACH; number++) {
        long seed = (long)op * JOBS_EACH + number;
        struct fenced_job job;

        srand48(seed);
        fenced_plan(&job, random_wish(op, number));
        job.meddle = meddle;

        size_t bytes = (size_t)fenced_bytes(&job, GRED_OUT);

        /* A run in peace counts the moments, so that the others can rewrite at about six. */
        meddling.odds = 0;
        run(&job, seed, false, 0);
        meddling.odds = meddling.moments / 6 + 1;
        run(&job, seed, false, 0x11);
        memcpy(first_output, job.memory[GRED_OUT], bytes);
        run(&job, seed, true, 0xee);
        if (memcmp(first_output, job.memory[GRED_OUT], bytes) != 0)
            fail_msg("job %d of %s shows stale memory", number, gred_op_name(op));
        gred_plan_free(&job.plan);
    }
    assert_true(meddling.rewrites > JOBS_EACH);
}

TEST(groups_of_reductions)
{
    try_operator(GRED_MEAN);
    try_operator(GRED_MAX);
    try_operator(GRED_STATS);
    try_operator(GRED_LOGSUMEXP);
}

TEST(groups_of_softmax)
{
    try_operator(GRED_SOFTMAX);
}

TEST(selections)
{
    try_operator(GRED_TOPK);
    try_operator(GRED_QUANTILE);
    try_operator(GRED_MEDIAN);
}

TEST(histograms)
{
    try_operator(GRED_HISTOGRAM);
}

TEST(pairs_and_searches)
{
    try_operator(GRED_COSINE);
    try_operator(GRED_SEARCH);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(groups_of_reductions), cmocka_unit_test(groups_of_softmax),
        cmocka_unit_test(selections),           cmocka_unit_test(histograms),
        cmocka_unit_test(pairs_and_searches),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
