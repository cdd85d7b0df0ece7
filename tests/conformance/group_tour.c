/*
 * Every operator and every strategy of a GPU, in as few jobs as will do. It is for where each
 * kernel is costly: under the emulation of PTX, and under a GPU's memory and race checkers. A new
 * operator or strategy fails this group until it has a stop here.
 */
#include "generate.h"
#include "kernels/gpu/strategy.h" /* for the names of the strategies and operators alone */

#define AXIS(number) (1u << (number))
#define ROWS(count, length) {2, {count, length}}, AXIS(1)
#define COLUMNS(length, count) {2, {length, count}}, AXIS(0)

static const struct stop {
    gred_op op;
    gred_dtype dtype;
    struct shape shape;
    unsigned reduced;
    int k;
    const char *tag;
    gred_scores scores;
    unsigned extras;
    bool smallest;
    int bins; /* of a histogram; 0 leaves its edges to chance */
} stops[] = {
    /* Reductions, by the length of their rows. */
    {GRED_SUM, GRED_F32, ROWS(3, 50), .tag = "ab"},
    {GRED_PROD, GRED_F32, ROWS(700, 4), .tag = "ab"},
    {GRED_MIN, GRED_BF16, ROWS(90, 27), .tag = "ab"},
    {GRED_ANY, GRED_BOOL, ROWS(90, 100), .tag = "ab"},
    {GRED_VAR, GRED_F16, ROWS(20, 400), .tag = "ab"},
    {GRED_NORM, GRED_BF16, ROWS(17, 4096), .tag = "ab"},
    {GRED_STATS, GRED_F32, ROWS(17, 1500), .tag = "ab"},
    {GRED_ENTROPY, GRED_F16, ROWS(20, 1000), .tag = "ab"},
    /* Rows of a few tiles, which one block folds. */
    {GRED_ARGMAX, GRED_F32, ROWS(2, 50257), .tag = "ab"},
    {GRED_STD, GRED_F64, ROWS(2, 25000), .tag = "ab"},
    {GRED_LOGPROB, GRED_F32, ROWS(5, 20000), .tag = "ab"},
    {GRED_STATS, GRED_F16, ROWS(2, 12000), .tag = "ab"},
    {GRED_MEAN, GRED_F16, COLUMNS(1100, 64), .tag = "ab"},
    /* Longer ones, whose states a later pass merges. */
    {GRED_LOGSUMEXP, GRED_BF16, ROWS(3, 50257), .tag = "ab"},
    {GRED_STATS, GRED_BF16, ROWS(1, 70000), .tag = "ab"},
    {GRED_ARGMIN, GRED_F16, COLUMNS(20000, 33), .tag = "ab"},
    /* Columns, several axes and blocked layouts. */
    {GRED_ABSMAX, GRED_F8E4M3, COLUMNS(50, 64), .tag = "ab"},
    {GRED_COUNT_NONZERO, GRED_I8, {3, {9, 200, 3}}, AXIS(1), .tag = "abc"},
    {GRED_PROD_NONZERO, GRED_I32, {3, {12, 20, 50}}, AXIS(0) | AXIS(2), .tag = "abc"},
    {GRED_ALL, GRED_F32, {4, {5, 20, 6, 7}}, AXIS(1), .tag = "nChw16c"},
    {GRED_LOG_SUM, GRED_F64, {4, {5, 20, 6, 7}}, AXIS(2) | AXIS(3), .tag = "nChw16c"},
    /* The softmax family. */
    {GRED_SOFTMAX, GRED_F32, ROWS(3, 50), .tag = "ab"},
    {GRED_LOG_SOFTMAX, GRED_F32, ROWS(700, 4), .tag = "ab"},
    {GRED_SOFTMAX_BACKWARD, GRED_F16, ROWS(90, 27), .tag = "ab"},
    {GRED_SOFTMAX, GRED_BF16, ROWS(20, 400), .tag = "ab"},
    {GRED_SOFTMAX, GRED_F16, ROWS(3, 20000), .tag = "ab"},
    {GRED_SOFTMAX, GRED_F32, ROWS(2, 50257), .tag = "ab"},
    {GRED_LOG_SOFTMAX_BACKWARD, GRED_F32, COLUMNS(50, 64), .tag = "ab"},
    {GRED_SOFTMAX, GRED_F64, {3, {9, 200, 3}}, AXIS(1), .tag = "abc"},
    /* topk, by teams of 4, 32 and 256 threads, and then among the candidates of chunks. */
    {GRED_TOPK, GRED_F32, ROWS(90, 100), .tag = "ab", .k = 5},
    {GRED_TOPK, GRED_F16, COLUMNS(700, 9), .tag = "ab", .k = 100, .scores = GRED_LOG_PROBABILITIES},
    {GRED_TOPK, GRED_BF16, ROWS(2, 50257), .tag = "ab", .k = 300, .scores = GRED_PROBABILITIES},
    /* From 2^22 elements, a pass gets a kernel for its layout. */
    {GRED_SUM, GRED_F32, ROWS(1 << 20, 4), .tag = "ab"},
    {GRED_MAX, GRED_F32, ROWS(1400, 3001), .tag = "ab"},
    {GRED_SUM, GRED_F32, COLUMNS(1 << 20, 4), .tag = "ab"},
    {GRED_MEAN, GRED_F16, ROWS(86000, 49), .tag = "ab"},
    {GRED_SOFTMAX, GRED_F16, ROWS(55000, 77), .tag = "ab"},
    {GRED_SOFTMAX, GRED_BF16, ROWS(128, 33001), .tag = "ab"},
    /* Masks, weights and a temperature for each row. */
    {GRED_MEAN, GRED_F16, {3, {4, 100, 64}}, AXIS(1), .tag = "abc", .extras = WITH_MASK},
    {GRED_VAR, GRED_F32, ROWS(20, 400), .tag = "ab", .extras = WITH_WEIGHTS | WITH_MASK},
    {GRED_SOFTMAX, GRED_BF16, ROWS(17, 1500), .tag = "ab", .extras = WITH_MASK | WITH_TEMPERATURES},
    {GRED_TOPK, GRED_F32, ROWS(20, 400), .tag = "ab", .k = 20, .extras = WITH_MASK,
     .smallest = true},
    /* Groups. */
    {GRED_SUM, GRED_F32, ROWS(1, 20000), .tag = "ab", .extras = WITH_LABELS | WITH_WEIGHTS},
    {GRED_ARGMAX, GRED_F16, COLUMNS(700, 64), .tag = "ab", .extras = WITH_LABELS},
    {GRED_SOFTMAX, GRED_F32, ROWS(2, 9000), .tag = "ab", .extras = WITH_OFFSETS | WITH_MASK},
    /* Order statistics. */
    {GRED_QUANTILE, GRED_F32, ROWS(20, 400), .tag = "ab", .extras = WITH_MASK},
    {GRED_MEDIAN, GRED_F32, ROWS(1, 70000), .tag = "ab"},
    {GRED_HISTOGRAM, GRED_F16, ROWS(2, 20000), .tag = "ab"},
    {GRED_MEDIAN, GRED_F16, COLUMNS(3650, 16), .tag = "ab"},
    {GRED_HISTOGRAM, GRED_F32, ROWS(1, 70000), .tag = "ab", .bins = 9000},
};

/* With a k it is a search, and otherwise the metric's own operator along the last axis of x. */
/* NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding): the columns are in reading order */
static const struct pair_stop {
    gred_metric metric;
    struct type_pair types;
    int64_t rows, length;
    const char *tag;
    int64_t rows_of_y; /* the queries; or as many as x has, or 1 */
    int k;
    bool masked;
    gred_op op; /* in place of the metric's */
    bool whole; /* both axes are reduced */
} pair_stops[] = {
    {GRED_METRIC_DOT, {GRED_F32, GRED_F32}, 90, 384, "ab", .rows_of_y = 1},
    {GRED_METRIC_L2, {GRED_I8, GRED_U8}, 4096, 1030, "ba", 4096, .masked = true},
    {GRED_METRIC_COSINE, {GRED_F16, GRED_F32}, 2, 50257, "ab", .rows_of_y = 2},
    {GRED_METRIC_DOT, {GRED_F16, GRED_F32}, 3000, 128, "ab", 1, .k = 10},
    {GRED_METRIC_COSINE, {GRED_F32, GRED_F32}, 700, 100, "ab", 20, .k = 100, .masked = true},
    {.op = GRED_KL, .types = {GRED_F32, GRED_BF16}, 2, 50257, "ab", 2, .masked = true},
    {.op = GRED_COMPARE, .types = {GRED_F32, GRED_F8E4M3FNUZ}, 30, 1000, "ab", 30, .whole = true},
    {.op = GRED_COMPARE, .types = {GRED_U64, GRED_I64}, 9, 100, "ba", 1, .whole = true},
};

static void run_pairs(struct suite *suite, const struct pair_stop *stop)
{
    struct tensor x = tensor_tagged(stop->types.x, SHAPE(stop->rows, stop->length), stop->tag);
    struct shape of_y = SHAPE(stop->rows_of_y, stop->length);
    struct tensor y = stop->rows_of_y == 1 ? tensor_dense(stop->types.y, of_y)
                                           : tensor_tagged(stop->types.y, of_y, stop->tag);
    struct trial trial = stop->k ? search_trial(stop->metric, x, y, stop->k)
                                 : pair_trial(stop->op ? stop->op : operator_of(stop->metric), x,
                                              tensor_repeated(y, x.shape), 1);

    if (stop->whole) {
        trial.job.axis_count = GRED_AXES_ALL;
        trial.reduced = AXIS(0) | AXIS(1);
    }
    fill_plain_pairs(&suite->random, &trial);
    if (stop->masked)
        add_pair_mask(suite, &trial, true);
    add_pair_outputs(&trial, 0);
    trial.resident = true;
    suite_finish(suite, &trial);
}

static struct tensor equal_edges(int bins)
{
    struct tensor edges = tensor_dense(GRED_F64, SHAPE(bins + 1));

    tensor_allocate(&edges, 0xff);
    for (int i = 0; i <= bins; i++)
        tensor_set(&edges, i, 256.0 * i / bins - 128);
    return edges;
}

static void run_stop(struct suite *suite, const struct stop *stop)
{
    struct tensor x = tensor_tagged(stop->dtype, stop->shape, stop->tag);
    struct trial trial = trial_of(stop->op, x, stop->reduced);

    trial.job.k = stop->k;
    trial.job.scores = stop->scores;
    trial.job.smallest = stop->smallest;
    if (stop->bins)
        trial.tensors[LEVELS] = equal_edges(stop->bins);
    trial.resident = true;
    finish_with_extras(suite, &trial, stop->tag, stop->extras);
}

static void run(struct suite *suite, int number)
{
    if (number < COUNT(stops))
        run_stop(suite, &stops[number]);
    else
        run_pairs(suite, &pair_stops[number - COUNT(stops)]);
}

static bool covers_all_kernels(const struct coverage *coverage, gred_device device)
{
    int missing = 0;

    for (gred_op op = GRED_SUM; gred_operator(op); op++)
        missing += count_missing(coverage, "", gred_op_name(op));
    if (device != GRED_DEVICE_GPU)
        return missing == 0;
    for (int strategy = 0; strategy < GPU_STRATEGY_COUNT; strategy++)
        missing += count_missing(coverage, "strategy ", gpu_strategy_names[strategy]);
    missing += count_missing(coverage, "strategy ",
                             "sort-series select-digits count-digit find-digit "
                             "shared-counts global-counts clear-counts few-queries many-queries");
    return covers_all_strategies(coverage, device) && missing == 0;
}

const struct group tour_group = {
    "tour", {0, COUNT(stops) + COUNT(pair_stops), 0}, .run = run, .covers = covers_all_kernels};
