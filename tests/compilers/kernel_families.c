/*
 * Prints the defines of one kernel of every family, a line each: every fold, row operator, kind of
 * pass, strategy, and way of addressing occurs. It fails if one does not.
 */
#include <stdlib.h>

#include "kernels/gpu/strategy.h"
#include "lib/util.h"

#define ROWS (1 << 2)
#define COLUMNS (1 << 1)

/* NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding): the columns are in reading order */
static const struct sample {
    gred_op op;
    gred_dtype in, out;
    int64_t shape[3];
    unsigned axes;
    gred_nan nan;
    const char *layout;
    double p, alpha, temperature;
    int k;
    gred_scores scores;
    bool smallest, tempered;
    unsigned mask, weights; /* the axes along which these vary, if the job has them */
    gred_dtype weights_type;
    int64_t segments, labels; /* the number of groups, if the job has offsets or labels */
    int64_t levels;           /* the length of q, or of the edges */
    unsigned y;               /* as for a mask */
    int64_t queries;
} samples[] = {
    {GRED_SUM, GRED_F32, 0, {1, 64, 1 << 20}, .axes = ROWS},
    {GRED_SUM, GRED_F32, 0, {1, 4096, 4}, .axes = ROWS},
    {GRED_SUM, GRED_F16, 0, {1, 256, 4096}, .axes = COLUMNS},
    {GRED_SUM, GRED_F32, 0, {1, 8192, 4}, .axes = COLUMNS},
    {GRED_SUM, GRED_F32, 0, {1, 1, 1024}, .axes = ROWS},
    {GRED_MEAN, GRED_BF16, 0, {4, 64, 49}, .axes = 1 | ROWS, .nan = GRED_NAN_OMIT},
    {GRED_ARGMAX, GRED_F32, 0, {1, 64, 3001}, .axes = ROWS},
    {GRED_VAR, GRED_F32, 0, {1, 64, 768}, .axes = ROWS},
    {GRED_VAR, GRED_F16, 0, {1, 32, 4096}, .axes = COLUMNS},
    {GRED_STD, GRED_F64, 0, {1, 64, 8}, .axes = ROWS},
    {GRED_NORM, GRED_BF16, 0, {1, 64, 4096}, .axes = ROWS},
    {GRED_NORM, GRED_F8E4M3, 0, {1, 64, 32}, .axes = ROWS, .p = 1},
    {GRED_NORM, GRED_F8E5M2, GRED_I8, {1, 64, 4}, .axes = ROWS, .p = 3, .alpha = 2},
    {GRED_PROD, GRED_F64, GRED_BF16, {1, 64, 16}, .axes = ROWS},
    {GRED_ALL, GRED_BOOL, 0, {1, 64, 16}, .axes = ROWS},
    {GRED_SUM, GRED_U8, GRED_F32, {2, 20, 4}, .axes = COLUMNS, .layout = "aBc16b"},
    {GRED_PROD, GRED_I16, GRED_U32, {1, 64, 16}, .axes = ROWS},
    {GRED_MIN, GRED_I64, GRED_U16, {1, 64, 16}, .axes = ROWS},
    {GRED_MAX, GRED_I32, GRED_STATE, {1, 64, 16}, .axes = ROWS},
    {GRED_SOFTMAX, GRED_F32, 0, {1, 64, 32768}, .axes = ROWS},
    {GRED_SOFTMAX, GRED_F16, 0, {1, 64, 77}, .axes = ROWS, .temperature = 2},
    {GRED_SOFTMAX, GRED_F32, 0, {1, 19, 4096}, .axes = COLUMNS},
    {GRED_LOG_SOFTMAX, GRED_BF16, 0, {1, 64, 128256}, .axes = ROWS},
    {GRED_LOG_SOFTMAX_BACKWARD, GRED_F32, 0, {1, 512, 50257}, .axes = ROWS},
    {GRED_MEAN, GRED_F16, 0, {1, 1 << 19, 49}, .axes = ROWS},
    {GRED_SOFTMAX_BACKWARD, GRED_F32, 0, {1, 64, 4096}, .axes = ROWS},
    {GRED_LOG_SOFTMAX_BACKWARD, GRED_F64, 0, {1, 64, 16}, .axes = ROWS},
    {GRED_STATS, GRED_BF16, 0, {1, 1, 1 << 24}, .axes = ROWS},
    {GRED_STATS, GRED_F64, GRED_SUMMARY_STATE, {1, 8, 64}, .axes = COLUMNS},
    {GRED_TOPK, GRED_F32, 0, {1, 64, 50257}, .axes = ROWS, .k = 50, .scores = GRED_PROBABILITIES},
    {GRED_LOGPROB, GRED_BF16, 0, {1, 64, 4000}, .axes = ROWS},
    {GRED_ENTROPY, GRED_F32, 0, {1, 64, 1000}, .axes = ROWS},
    {GRED_ENTROPY, GRED_BF16, 0, {1, 512, 128256}, .axes = ROWS},
    {GRED_VAR, GRED_F32, 0, {1, 64, 4096}, .axes = COLUMNS},
    {GRED_VAR, GRED_F64, 0, {1, 512, 65536}, .axes = ROWS},
    {GRED_SOFTMAX, GRED_U8, GRED_F64, {1, 64, 8192}, .axes = ROWS},
    {GRED_SOFTMAX, GRED_F16, 0, {1, 3, 1000}, .axes = ROWS},
    {GRED_TOPK, GRED_F16, 0, {1, 3, 5}, .axes = ROWS, .k = 2},
    {GRED_TOPK, GRED_F16, 0, {3, 100, 70}, .axes = COLUMNS | ROWS, .k = 200, .layout = "aBc16b"},
    /* A block folds the few tiles of a row. */
    {GRED_ARGMAX, GRED_F16, 0, {1, 64, 50257}, .axes = ROWS},
    {GRED_STD, GRED_F32, 0, {1, 64, 50257}, .axes = ROWS},
    {GRED_STATS, GRED_F32, 0, {1, 64, 20000}, .axes = ROWS},
    {GRED_LOGSUMEXP, GRED_BF16, 0, {1, 512, 32000}, .axes = ROWS},
    {GRED_SUM, GRED_F16, 0, {1, 1000, 256}, .axes = COLUMNS},
    {GRED_SUM, GRED_F32, 0, {1, 1, 1 << 28}, .axes = ROWS},
    /* Masks, weights, and a temperature for each row. */
    {GRED_MEAN, GRED_BF16, 0, {64, 512, 768}, .axes = COLUMNS, .mask = 1 | COLUMNS},
    {GRED_MEAN, GRED_F16, 0, {1, 1 << 19, 49}, .axes = ROWS, .mask = COLUMNS, .weights = ROWS},
    {GRED_MEAN, GRED_F32, 0, {4, 60, 70}, .axes = 1 | ROWS, .mask = 1, .weights = ROWS},
    {GRED_ARGMAX, GRED_F32, 0, {64, 64, 3000}, .axes = COLUMNS | ROWS, .mask = COLUMNS},
    {GRED_VAR, GRED_F32, 0, {1, 64, 768}, .axes = ROWS, .weights = ROWS, .weights_type = GRED_F64},
    {GRED_STATS, GRED_F32, 0, {1, 64, 4096}, .axes = COLUMNS, .mask = COLUMNS | ROWS},
    {GRED_SOFTMAX, GRED_F32, 0, {1, 512, 50257}, .axes = ROWS, .mask = ROWS, .tempered = true},
    {GRED_SOFTMAX, GRED_F32, 0, {1, 512, 50257}, .axes = ROWS, .tempered = true},
    {GRED_LOG_SOFTMAX, GRED_F16, 0, {1, 64, 128256}, .axes = ROWS, .mask = COLUMNS | ROWS},
    {GRED_LOGPROB, GRED_F32, 0, {1, 3, 1000}, .axes = ROWS, .mask = ROWS, .tempered = true},
    {GRED_TOPK,
     GRED_F32,
     0,
     {1, 64, 9000},
     .axes = ROWS,
     .k = 50,
     .scores = GRED_PROBABILITIES,
     .smallest = true,
     .mask = ROWS},
    /* Groups: monthly means, segments, and labels. Then the largest states, in both geometries. */
    {GRED_MEAN, GRED_F32, 0, {1, 3650, 64800}, .axes = COLUMNS, .segments = 120},
    {GRED_SUM, GRED_F32, 0, {1, 1, 1 << 26}, .axes = ROWS, .segments = 1000000},
    {GRED_SOFTMAX, GRED_F32, 0, {1, 1, 1 << 23}, .axes = ROWS, .segments = 1000000},
    {GRED_MEAN, GRED_F32, 0, {1, 1, 10000000}, .axes = ROWS, .labels = 1000},
    {GRED_STATS, GRED_F64, 0, {1, 1000, 64}, .axes = COLUMNS, .labels = 5000, .mask = ROWS},
    {GRED_LOG_SOFTMAX, GRED_F64, 0, {1, 1, 4096}, .axes = ROWS, .segments = 9, .mask = ROWS},
    {GRED_VAR, GRED_F64, 0, {1, 1, 2000}, .axes = ROWS, .labels = 9, .weights = ROWS, .mask = ROWS},
    /* Quantiles by sorting, by digits in a block and by digits over launches; and histograms. */
    {GRED_MEDIAN, GRED_F32, 0, {1, 1 << 20, 64}, .axes = ROWS},
    {GRED_QUANTILE, GRED_F64, 0, {50, 64, 70}, .axes = 1 | ROWS, .levels = 64, .mask = 1},
    {GRED_QUANTILE, GRED_F32, 0, {1, 3650, 64800}, .axes = COLUMNS, .levels = 3},
    {GRED_MEDIAN, GRED_F32, 0, {1, 1, 100000000}, .axes = ROWS},
    {GRED_MEDIAN, GRED_I64, 0, {1, 1, 10000000}, .axes = ROWS, .labels = 1000, .alpha = 2},
    {GRED_HISTOGRAM, GRED_F32, 0, {1, 1, 1 << 25}, .axes = ROWS, .levels = 257},
    {GRED_HISTOGRAM, GRED_U8, 0, {1, 500, 640}, .axes = COLUMNS, .levels = 11, .mask = COLUMNS},
    /* Pairs, and searches with both numbers of seats. */
    {GRED_COSINE, GRED_F16, 0, {1, 262144, 384}, .axes = ROWS, .y = ROWS, .mask = ROWS},
    {GRED_VECDOT, GRED_F32, 0, {1, 1000, 8192}, .axes = COLUMNS, .y = COLUMNS | ROWS},
    {GRED_KL, GRED_BF16, 0, {1, 512, 50257}, .axes = ROWS, .y = COLUMNS | ROWS, .temperature = 2},
    {GRED_COMPARE, GRED_F32, 0, {1, 4096, 4096}, .axes = COLUMNS | ROWS, .y = COLUMNS | ROWS},
    {GRED_COMPARE,
     GRED_F64,
     0,
     {1, 40000, 128},
     .axes = COLUMNS,
     .y = COLUMNS | ROWS,
     .mask = COLUMNS},
    {GRED_COMPARE, GRED_U64, 0, {40, 50, 60}, .axes = 1 | ROWS, .y = ROWS},
    {GRED_SEARCH, GRED_F32, 0, {1000000, 384}, .axes = COLUMNS, .queries = 1, .k = 10},
    {GRED_SEARCH, GRED_F32, 0, {1000000, 384}, .axes = COLUMNS, .queries = 64, .k = 10},
};

static unsigned folds, rows, kinds, strategies, addressings;

static gred_tensor broadcast_tensor(const struct sample *sample, gred_dtype dtype, unsigned axes)
{
    int64_t shape[3];

    for (int axis = 0; axis < 3; axis++)
        shape[axis] = axes >> axis & 1 ? sample->shape[axis] : 1;
    return gred_dense(dtype, 3, shape, NULL);
}

static gred_status plan_sample(const struct sample *sample, struct gred_plan *plan,
                               struct gred_error *error)
{
    gred_tensor x = gred_dense(sample->in, sample->queries ? 2 : 3, sample->shape, NULL), out;
    gred_tensor y = broadcast_tensor(sample, sample->in, sample->y);
    gred_tensor queries =
        gred_dense(sample->in, 2, (int64_t[]){sample->queries, sample->shape[1]}, NULL);
    gred_tensor targets = gred_dense(GRED_I64, 2, sample->shape, NULL);
    gred_tensor mask = broadcast_tensor(sample, GRED_BOOL, sample->mask);
    gred_tensor weights = broadcast_tensor(
        sample, sample->weights_type ? sample->weights_type : GRED_F32, sample->weights);
    gred_tensor temperatures = broadcast_tensor(sample, GRED_F32, ~sample->axes);
    int64_t entries =
        sample->labels ? sample->shape[__builtin_ctz(sample->axes)] : sample->segments + 1;
    gred_tensor list = gred_dense(GRED_I64, 1, &entries, NULL);
    gred_tensor levels = gred_dense(GRED_F64, 1, &sample->levels, NULL);
    gred_job job = gred_job_of(sample->op, &x, NULL);
    struct gred_problem problem;

    job.axis_count = 0;
    for (int axis = 0; axis < 3; axis++)
        if (sample->axes >> axis & 1)
            job.axes[job.axis_count++] = axis;
    if (gred_row_operators[gred_operator(job.op)->row].inputs == 2)
        gred_job_set_tensor(&job, GRED_Y, &x);
    job.p = sample->p ? sample->p : job.p;
    job.alpha = sample->alpha ? sample->alpha : job.alpha;
    job.temperature = sample->temperature ? sample->temperature : job.temperature;
    job.nan = sample->nan;
    job.k = sample->k;
    job.scores = sample->scores;
    job.smallest = sample->smallest;
    job.where = sample->mask ? &mask : NULL;
    job.weights = sample->weights ? &weights : NULL;
    job.temperatures = sample->tempered ? &temperatures : NULL;
    job.offsets = sample->segments ? &list : NULL;
    job.labels = sample->labels ? &list : NULL;
    job.y = sample->y ? &y : NULL;
    job.queries = sample->queries ? &queries : NULL;
    job.groups = sample->labels;
    job.q = job.op == GRED_QUANTILE ? &levels : NULL;
    job.edges = job.op == GRED_HISTOGRAM ? &levels : NULL;
    job.targets = job.op == GRED_LOGPROB ? &targets : NULL;
    GRED_TRY(gred_default_output(&job, sample->out, true, &out, error));
    x.layout = out.layout = sample->layout;
    job.out = &out;
    GRED_TRY(gred_problem_make(&problem, &job, error));

    struct gpu_partitioner partitioner = gpu_partitioner(&problem, 1 << 28, 0);

    return gred_plan_make(plan, &problem, &partitioner.base, error);
}

static void print_pass(const struct gred_pass *pass)
{
    const struct gred_row_info *row = &gred_row_operators[pass->row];
    struct gpu_spec spec = gpu_spec_of(pass);

    folds |= 1u << pass->fold | 1u << row->term_fold;
    if (row->traits & GRED_EXP_TERMS)
        folds |= 1u << GRED_FOLD_row_max;
    rows |= 1u << pass->row;
    kinds |= 1u << pass->kind;
    strategies |= 1u << pass->strategy;
    addressings |= 1u << spec.addressing;
    puts(gpu_defines_of(&spec).text);
}

static bool covers(const char *what, unsigned seen, int count)
{
    if (seen + 1 != 1u << count)
        fprintf(stderr, "no sample reaches %s number %d\n", what, __builtin_ctz(~seen));
    return seen + 1 == 1u << count;
}

int main(void)
{
    for (size_t i = 0; i < GRED_COUNT(samples); i++) {
        struct gred_plan plan;
        struct gred_error error;

        if (plan_sample(&samples[i], &plan, &error)) {
            fprintf(stderr, "sample %zu: %s\n", i, error.message);
            return EXIT_FAILURE;
        }
        for (int pass = 0; pass < plan.count; pass++)
            print_pass(&plan.passes[pass]);
        gred_plan_free(&plan);
    }
    return covers("fold", folds, GRED_FOLD_COUNT) && covers("row operator", rows, GRED_ROW_COUNT) &&
                   covers("kind of pass", kinds, GRED_PASS_KINDS) &&
                   covers("strategy", strategies, GPU_STRATEGY_COUNT) &&
                   covers("addressing", addressings, GPU_GENERAL + 1)
               ? EXIT_SUCCESS
               : EXIT_FAILURE;
}
