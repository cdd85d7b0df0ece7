/*
 * Short rows that other libraries got wrong, with their known answers. Each runs alone, and then
 * as many rows and as many columns, which other kernels take.
 */
#include <math.h>

#include "generate.h"

struct values {
    int count;
    double list[5];
};

#define LIST(...)                         \
    {                                     \
        COUNT(((double[]){__VA_ARGS__})), \
        {                                 \
            __VA_ARGS__                   \
        }                                 \
    }
#define INF INFINITY

/* clang-format off */
static const struct example {
    gred_op op;
    gred_dtype dtype;
    struct values x, answers;
    double correction;
    gred_masked masked;
    struct values where, weights, offsets, labels, levels;
    gred_method method;
    gred_nan nan;
} examples[] = {
    /* Squares overflow or vanish. */
    {GRED_NORM, GRED_F16,  LIST(300, 400),           .answers = LIST(500)},
    {GRED_NORM, GRED_F32,  LIST(3e20, 4e20),         .answers = LIST(5e20)},
    {GRED_NORM, GRED_F32,  LIST(3e-30, 4e-30),       .answers = LIST(5e-30)},
    {GRED_NORM, GRED_F64,  LIST(3e300, 4e300),       .answers = LIST(5e300)},
    {GRED_NORM, GRED_F64,  LIST(3e-300, 4e-300),     .answers = LIST(5e-300)},
    {GRED_STD,  GRED_F32,  LIST(3e38, -3e38),        .answers = LIST(3e38)},
    {GRED_STD,  GRED_F64,  LIST(1.5e308, -1.5e308),  .answers = LIST(1.5e308)},
    /* An integer accumulator wraps, or passes through a float. */
    {GRED_SUM,  GRED_I32,  LIST(2e9, 2e9, 2e9),      .answers = LIST(6e9)},
    {GRED_SUM,  GRED_I64,  LIST(0x1p62, 1, -0x1p62), .answers = LIST(1)},
    /* The variance cancels. */
    {GRED_VAR,  GRED_F32,  LIST(10000, 10001, 10002), .answers = LIST(2.0 / 3)},
    {GRED_VAR,  GRED_F32,  LIST(10000, 10001, 10002), LIST(1), .correction = 1},
    /* An infinity, wherever it stands. */
    {GRED_VAR,  GRED_F32,  LIST(INF, 1, 2),          .answers = LIST(NAN)},
    {GRED_VAR,  GRED_F32,  LIST(1, 2, -INF),         .answers = LIST(NAN)},
    {GRED_MEAN, GRED_F32,  LIST(1, -INF, 2),         .answers = LIST(-INF)},
    /* The winner's log-probability is lost; the logarithm is taken after an underflow. */
    {GRED_LOG_SOFTMAX, GRED_F32, LIST(20, 0),        .answers = LIST(-2.0611536e-9, -20)},
    {GRED_LOG_SOFTMAX, GRED_F32, LIST(0, -200),      .answers = LIST(0, -200)},
    /* A fully masked row; masking that hides a NaN. */
    {GRED_SOFTMAX,     GRED_F32, LIST(-INF, -INF),   .answers = LIST(NAN)},
    {GRED_SOFTMAX,     GRED_F32, LIST(-INF, -INF),      LIST(0),    .masked = GRED_MASKED_ZERO},
    {GRED_LOG_SOFTMAX, GRED_F32, LIST(-INF, -INF),      LIST(-INF), .masked = GRED_MASKED_ZERO},
    {GRED_SOFTMAX,     GRED_F32, LIST(-INF, NAN, -INF), LIST(NAN),  .masked = GRED_MASKED_ZERO},
    {GRED_LOG_SOFTMAX, GRED_F32, LIST(-INF, NAN, -INF), LIST(NAN),  .masked = GRED_MASKED_ZERO},
    {GRED_SOFTMAX,     GRED_F32, LIST(0, INF, 0),    .answers = LIST(NAN)},
    /* logsumexp at the edges. */
    {GRED_LOGSUMEXP, GRED_F32, LIST(-INF, -INF, -INF), .answers = LIST(-INF)},
    {GRED_LOGSUMEXP, GRED_F32, LIST(1000, 1000),       .answers = LIST(1000.6931)},
    {GRED_LOGSUMEXP, GRED_F32, LIST(INF, 0, INF),      .answers = LIST(INF)},
    {GRED_LOGSUMEXP, GRED_F32, LIST(-INF, INF),        .answers = LIST(INF)},
    /* A wrong identity, or padding that takes part. */
    {GRED_MAX,    GRED_F32, LIST(-INF, -INF, -INF, -INF, -INF), .answers = LIST(-INF)},
    {GRED_ARGMAX, GRED_F32, LIST(-INF, -INF, -INF, -INF, -INF), .answers = LIST(0)},
    {GRED_MAX,    GRED_F32, LIST(-5, -2, -7),                   .answers = LIST(-2)},
};

/* These follow from the manual alone, and so they test the reference too. */
static const struct example chosen_examples[] = {
    /* A product with the mask or the weight lets a NaN through. */
    {GRED_SUM,  GRED_F32, LIST(1, NAN, 2, INF), LIST(3),   .where = LIST(1, 0, 1, 0)},
    {GRED_MEAN, GRED_F32, LIST(1, NAN, 4, INF), LIST(3),   .weights = LIST(1, 0, 2, 0)},
    {GRED_MEAN, GRED_F32, LIST(1, NAN, 4),      LIST(3),   .weights = LIST(1, 5, 2), .nan = GRED_NAN_OMIT},
    {GRED_SUM,  GRED_F32, LIST(1, NAN, 2),      LIST(NAN), .where = LIST(1, 1, 0)},
    /* Weights that cancel, are negative, or are counts. */
    {GRED_MEAN, GRED_F32, LIST(1, 2),           LIST(NAN), .weights = LIST(1, -1)},
    {GRED_VAR,  GRED_F32, LIST(1, 2, 3),        LIST(NAN), .weights = LIST(5, -1, 5)},
    {GRED_VAR,  GRED_F32, LIST(1, 5),           LIST(4),   .weights = LIST(3, 1), .correction = 1},
    {GRED_VAR,  GRED_F32, LIST(1e9, 1, 2),      LIST(0.25), .weights = LIST(1e-30, 1, 1)},
    /* Nothing is chosen, or only -inf. */
    {GRED_MAX,     GRED_F32, LIST(1, 2),        LIST(-INF), .where = LIST(0, 0)},
    {GRED_ARGMAX,  GRED_F32, LIST(1, 2),        LIST(-1),   .where = LIST(0, 0)},
    {GRED_ARGMAX,  GRED_F32, LIST(1, -INF),     LIST(1),    .where = LIST(0, 1)},
    {GRED_SOFTMAX, GRED_F32, LIST(1, 2),        LIST(NAN),  .where = LIST(0, 0)},
    {GRED_SOFTMAX, GRED_F32, LIST(1, 2),        LIST(0),    .where = LIST(0, 0), .masked = GRED_MASKED_ZERO},
    {GRED_SOFTMAX, GRED_F32, LIST(NAN, 1, 2),   LIST(NAN, 0, NAN), .where = LIST(1, 0, 1)},
    /* Empty groups, elements in none, and indices that count along the whole axis. */
    {GRED_MEAN,    GRED_F32, LIST(9, 1, 2, 4, 9), LIST(1.5, NAN, 4),     .offsets = LIST(1, 3, 3, 4)},
    {GRED_ARGMAX,  GRED_F32, LIST(1, 9, 5, 2, 3), LIST(4, -1, 2),        .labels = LIST(0, -1, 2, 2, 0)},
    {GRED_SOFTMAX, GRED_F32, LIST(7, NAN, 3, 7),  LIST(0.5, 0, 1, 0.5),  .labels = LIST(0, -1, 2, 0)},
    /* Interpolation beside an infinity, or across the whole range. */
    {GRED_MEDIAN,   GRED_F32, LIST(INF, 4, 5),    .answers = LIST(5)},
    {GRED_MEDIAN,   GRED_F32, LIST(INF, -INF),    .answers = LIST(NAN)},
    {GRED_QUANTILE, GRED_F32, LIST(INF, 1, INF),  LIST(1, INF, INF),     .levels = LIST(0, 0.1, 0.9)},
    {GRED_QUANTILE, GRED_F64, LIST(1.6e308, -1.6e308), LIST(-8e307, 0),  .levels = LIST(0.25, 0.5)},
    {GRED_QUANTILE, GRED_I32, LIST(4, 3, 2, 1, 0), LIST(0, 2, 2, 4),     .levels = LIST(0.125, 0.375, 0.625, 0.875), .method = GRED_NEAREST},
    /* Only the last bin is closed, and the f32 nearest to 0.7 is below that edge. */
    {GRED_HISTOGRAM, GRED_F32, LIST(0, 0.7, 1, 2, NAN), LIST(2, 0, 2),   .levels = LIST(0, 0.7, 1, 2)},
};
/* clang-format on */

static void add_list(struct trial *trial, enum role role, gred_dtype dtype,
                     const struct values *values)
{
    struct tensor *list = &trial->tensors[role];

    if (!values->count)
        return;
    *list = tensor_dense(dtype, SHAPE(values->count));
    tensor_allocate(list, 0xff);
    for (int i = 0; i < values->count; i++) {
        tensor_set(list, i, values->list[i]);
        if (role == LABELS)
            trial->job.groups = larger(trial->job.groups, (int64_t)values->list[i] + 1);
    }
}

static void try_as(struct suite *suite, const struct example *example, int rows, const char *tag)
{
    struct tensor x = tensor_tagged(example->dtype, SHAPE(rows, example->x.count), tag);
    struct trial trial = trial_of(example->op, x, 2);

    fill(&suite->random, &trial.tensors[X], CONSTANT);
    add_list(&trial, WHERE, GRED_BOOL, &example->where);
    add_list(&trial, WEIGHTS, GRED_F32, &example->weights);
    add_list(&trial, OFFSETS, GRED_I64, &example->offsets);
    add_list(&trial, LABELS, GRED_I64, &example->labels);
    add_list(&trial, LEVELS, GRED_F64, &example->levels);
    trial_dense_output(&trial, usual_output_type(example->op, x.dtype));
    for (int i = 0; i < rows * example->x.count; i++)
        tensor_set(&trial.tensors[X], i, example->x.list[i % example->x.count]);
    trial.job.correction = example->correction;
    trial.job.masked = example->masked;
    trial.job.method = example->method;
    trial.job.nan = example->nan;
    trial.answers = example->answers.list;
    trial.answer_count = example->answers.count;
    trial.answer_tolerance = is_integer(trial.tensors[OUT].dtype) ? 0 : 3e-7;
    suite_finish(suite, &trial);
}

static void try_example(struct suite *suite, const struct example *example)
{
    try_as(suite, example, 1, "ab");
    if (suite->size == SMALL)
        return;
    try_as(suite, example, 20, "ba");
    try_as(suite, example, 72, "ba");
    try_as(suite, example, 72, "ab");
    if (!example->offsets.count && !example->labels.count)
        try_as(suite, example, 72, "aB16b");
}

static void run(struct suite *suite, int number)
{
    try_example(suite, &examples[number]);
}

static void run_chosen(struct suite *suite, int number)
{
    try_example(suite, &chosen_examples[number]);
}

const struct group examples_group = {
    "examples", {COUNT(examples), COUNT(examples), COUNT(examples)}, .run = run};

const struct group chosen_examples_group = {
    "chosen-examples",
    {COUNT(chosen_examples), COUNT(chosen_examples), COUNT(chosen_examples)},
    .run = run_chosen};
