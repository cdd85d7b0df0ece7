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
/* clang-format on */

static void try_as(struct suite *suite, const struct example *example, int rows, const char *tag)
{
    struct tensor x = tensor_tagged(example->dtype, SHAPE(rows, example->x.count), tag);
    struct trial trial = plain_trial(&suite->random, example->op, x, 2, CONSTANT);

    for (int i = 0; i < rows * example->x.count; i++)
        tensor_set(&trial.tensors[X], i, example->x.list[i % example->x.count]);
    trial.job.correction = example->correction;
    trial.job.masked = example->masked;
    trial.answers = example->answers.list;
    trial.answer_count = example->answers.count;
    trial.answer_tolerance = is_integer(trial.tensors[OUT].dtype) ? 0 : 3e-7;
    suite_finish(suite, &trial);
}

static void run(struct suite *suite, int number)
{
    try_as(suite, &examples[number], 1, "ab");
    if (suite->size == SMALL)
        return;
    try_as(suite, &examples[number], 20, "ba");
    try_as(suite, &examples[number], 72, "ba");
    try_as(suite, &examples[number], 72, "ab");
    try_as(suite, &examples[number], 72, "aB16b");
}

const struct group examples_group = {
    "examples", {COUNT(examples), COUNT(examples), COUNT(examples)}, .run = run};
