/* The kinds of fault of group_numeric.c, and some of their own, for the answers. */
#include <math.h>

#include "generate.h"

#define VALUES(...) (const double[]){__VA_ARGS__}, COUNT(((const double[]){__VA_ARGS__}))

static struct trial row_trial(gred_op op, gred_dtype dtype, const double *values, int count)
{
    struct trial trial = trial_of(op, tensor_dense(dtype, SHAPE(count)), 1);

    tensor_allocate(&trial.tensors[X], 0xff);
    for (int i = 0; i < count; i++)
        tensor_set(&trial.tensors[X], i, values[i]);
    trial.answer_tolerance = 1e-6;
    return trial;
}

/* Gives a trial its outputs, and runs it. */
static void run_plainly(struct suite *suite, struct trial *trial)
{
    trial_dense_output(trial, usual_output_type(trial->job.op, trial->tensors[X].dtype));
    if (trial->job.k)
        trial_set_output(trial, INDICES, tensor_dense(GRED_I64, trial->tensors[OUT].shape));
    suite_run(suite, trial);
}

static void finish_plainly(struct suite *suite, struct trial *trial)
{
    run_plainly(suite, trial);
    trial_free(trial);
}

static void demand_summary(struct suite *suite, struct trial trial, gred_summary wanted)
{
    const struct tensor *out = &trial.tensors[OUT];

    run_plainly(suite, &trial);
    /* NOLINTNEXTLINE(bugprone-suspicious-memory-comparison): the bits are what is promised */
    if (memcmp(out->after + out->origin, &wanted, sizeof wanted) != 0)
        suite_fail(suite, &trial, "the summary is not the known one");
    trial_free(&trial);
}

static void demand_indices(struct suite *suite, struct trial trial, const double *wanted, int k)
{
    const struct tensor *indices = &trial.tensors[INDICES];

    trial.job.k = k;
    run_plainly(suite, &trial);
    for (int i = 0; i < k; i++)
        if (decode(GRED_I64, load_bits(GRED_I64, indices->after + indices->origin + 8 * i)) !=
            wanted[i])
            suite_fail(suite, &trial, "the index in place %d is not %g", i, wanted[i]);
    trial_free(&trial);
}

static void stats_of_known_values(struct suite *suite)
{
    demand_summary(suite, row_trial(GRED_STATS, GRED_F32, VALUES(INFINITY, 4, NAN, 3, -INFINITY)),
                   (gred_summary){5, 1, 2, 0, 3, 1, 3, 4, 3.5, 0.5, 5});
    demand_summary(suite, row_trial(GRED_STATS, GRED_F32, VALUES(NAN, INFINITY)),
                   (gred_summary){2, 1, 1, 0, -1, -1, NAN, NAN, NAN, NAN, 0});
    demand_summary(suite, row_trial(GRED_STATS, GRED_F32, NULL, 0),
                   (gred_summary){0, 0, 0, 0, -1, -1, NAN, NAN, NAN, NAN, 0});
    demand_summary(suite, row_trial(GRED_STATS, GRED_F32, VALUES(-0.0, 0)),
                   (gred_summary){2, 0, 0, 2, 0, 0, -0.0, -0.0, -0.0, 0, 0});
    demand_summary(
        suite, row_trial(GRED_STATS, GRED_F64, VALUES(0x3p1000, 0x4p1000)),
        (gred_summary){2, 0, 0, 0, 0, 1, 0x3p1000, 0x4p1000, 0x7p999, 0x1p999, 0x5p1000});
}

static void topk_of_known_values(struct suite *suite)
{
    static const double x[] = {1, NAN, 7, -INFINITY, 7, INFINITY, NAN, 0, -0.0};
    struct trial trial = row_trial(GRED_TOPK, GRED_F32, x, COUNT(x));

    ANSWERS(&trial, NAN, NAN, INFINITY, 7, 7, 1, 0, 0, -INFINITY);
    demand_indices(suite, trial, VALUES(1, 6, 5, 2, 4, 0, 7, 8, 3));

    trial = row_trial(GRED_TOPK, GRED_F32, x, COUNT(x));
    trial.job.tie = GRED_LAST;
    trial.job.nan = GRED_NAN_OMIT;
    demand_indices(suite, trial, VALUES(5, 4, 2, 0, 8, 7, 3, -1));

    trial = row_trial(GRED_TOPK, GRED_F32, x, COUNT(x));
    trial.job.k = COUNT(x) + 1;
    trial.refused = true;
    finish_plainly(suite, &trial);

    /* The least i64 is a value like any other. */
    trial = row_trial(GRED_TOPK, GRED_I64, VALUES(-0x1p63, 0x1p63, -0x1p63));
    demand_indices(suite, trial, VALUES(1, 0, 2));
}

static void logprob_and_entropy_of_known_values(struct suite *suite)
{
    static const struct {
        double x[2];
        gred_masked masked;
        double target, logprob, entropy;
    } rows[] = {
        {{20, 0}, GRED_MASKED_NAN, 0, -2.0611536e-9, 4.3284226e-8},
        {{0, -200}, GRED_MASKED_NAN, 1, -200, 0},
        {{0, 0}, GRED_MASKED_NAN, 2, NAN, M_LN2},
        {{0, 0}, GRED_MASKED_NAN, -1, NAN, M_LN2},
        {{-INFINITY, 5}, GRED_MASKED_NAN, 0, -INFINITY, 0},
        {{INFINITY, 5}, GRED_MASKED_NAN, 1, NAN, NAN},
        {{-INFINITY, -INFINITY}, GRED_MASKED_NAN, 0, NAN, NAN},
        {{-INFINITY, -INFINITY}, GRED_MASKED_ZERO, 0, -INFINITY, 0},
        {{-INFINITY, NAN}, GRED_MASKED_ZERO, 0, NAN, NAN},
    };

    for (int i = 0; i < 2 * COUNT(rows); i++) {
        struct trial trial =
            row_trial(i % 2 ? GRED_ENTROPY : GRED_LOGPROB, GRED_F32, rows[i / 2].x, 2);

        trial.job.masked = rows[i / 2].masked;
        if (trial.job.op == GRED_LOGPROB) {
            trial.tensors[DY] = tensor_dense(GRED_I64, (struct shape){0});
            tensor_allocate(&trial.tensors[DY], 0);
            tensor_set(&trial.tensors[DY], 0, rows[i / 2].target);
        }
        ANSWERS(&trial, i % 2 ? rows[i / 2].entropy : rows[i / 2].logprob);
        finish_plainly(suite, &trial);
    }

    struct trial empty = row_trial(GRED_ENTROPY, GRED_F32, NULL, 0);

    ANSWERS(&empty, 0);
    finish_plainly(suite, &empty);
}

static struct trial filled_trial(struct suite *suite, gred_op op, struct tensor x,
                                 enum flavour flavour)
{
    struct trial trial = trial_of(op, x, 1u << (x.shape.rank - 1));

    fill(&suite->random, &trial.tensors[X], flavour);
    return trial;
}

static void masked_chunks_poison_the_row(struct suite *suite)
{
    int64_t length = suite->size == SMALL ? 9002 : 100002;

    for (int i = 0; i < 4; i++) {
        struct trial trial = filled_trial(suite, i < 2 ? GRED_ENTROPY : GRED_TOPK,
                                          tensor_dense(GRED_F32, SHAPE(length)), CONSTANT);

        tensor_set_all(&trial.tensors[X], -INFINITY);
        tensor_set(&trial.tensors[X], i % 2 ? 0 : length - 2, 0);
        tensor_set(&trial.tensors[X], i % 2 ? 1 : length - 1, 0);
        trial.job.k = i < 2 ? 0 : 3;
        trial.job.scores = i < 2 ? GRED_VALUES : GRED_PROBABILITIES;
        trial.answer_tolerance = 1e-6;
        ANSWERS(&trial, i < 2 ? M_LN2 : 0.5, 0.5, 0);
        finish_plainly(suite, &trial);
    }
}

/* Row r has the odd value at place r, and at times at another too. */
static void odd_value_at_every_place(struct suite *suite)
{
    static const double odd[] = {NAN, 100, -INFINITY, -100, 0};
    static const gred_dtype dtypes[] = {GRED_F32, GRED_BF16, GRED_F16};
    int64_t length = suite->size == SMALL ? 70 : 200;

    for (int i = 0; i < (suite->size == SMALL ? 2 : 4 * COUNT(odd) * COUNT(dtypes)); i++) {
        struct tensor x = tensor_dense(dtypes[i / 4 % COUNT(dtypes)], SHAPE(length, length));
        struct trial trial = filled_trial(suite, i % 2 ? GRED_TOPK : GRED_STATS, x, BELL);

        for (int64_t row = 0; row < length; row++) {
            tensor_set(&trial.tensors[X], row * length + row, odd[i / 4 % COUNT(odd)]);
            if (one_in(&suite->random, 2))
                tensor_set(&trial.tensors[X], row * length + random_below(&suite->random, length),
                           odd[i / 4 % COUNT(odd)]);
        }
        trial.job.k = i % 2 * 2;
        trial.job.tie = i / 2 % 2;
        finish_plainly(suite, &trial);
    }
}

/* Orders in which every element beats the bar, none does, all tie, and one thread has all winners.
 */
static void winners_come_in_the_worst_order(struct suite *suite)
{
    static const int ks[] = {20, GRED_MAX_K, 1};
    int64_t length = suite->size == SMALL ? 20000 : 70000;

    for (int i = 0; i < (suite->size == SMALL ? 5 : 4 * COUNT(ks)); i++) {
        struct trial trial =
            filled_trial(suite, GRED_TOPK, tensor_dense(GRED_F32, SHAPE(length)), CONSTANT);

        for (int64_t at = 0; at < length; at++) {
            const int64_t values[] = {at, -at, 1, at % 256 ? 0 : at};

            tensor_set(&trial.tensors[X], at, (double)values[i % 4]);
        }
        trial.job.k = ks[i / 4];
        finish_plainly(suite, &trial);
    }
}

/* Long enough for a CPU to read one row as many streams, and for three levels of candidates. */
static void one_nan_in_a_long_row(struct suite *suite)
{
    static const gred_dtype dtypes[] = {GRED_F32, GRED_BF16, GRED_F16};
    int64_t length = suite->size == SMALL ? 40003 : 300003;

    for (int i = 0; i < (suite->size == SMALL ? 1 : 2 * COUNT(dtypes)); i++) {
        struct trial trial = filled_trial(suite, i == 5 ? GRED_TOPK : GRED_STATS,
                                          tensor_dense(dtypes[i % COUNT(dtypes)], SHAPE(length)),
                                          i < 3 ? BELL : TIES);

        tensor_set(&trial.tensors[X], random_below(&suite->random, length), NAN);
        trial.job.k = i == 5 ? GRED_MAX_K : 0;
        trial.job.tie = i % 2;
        finish_plainly(suite, &trial);
    }
}

static void (*const kinds[])(struct suite *suite) = {
    stats_of_known_values,        topk_of_known_values,     logprob_and_entropy_of_known_values,
    masked_chunks_poison_the_row, odd_value_at_every_place, winners_come_in_the_worst_order,
    one_nan_in_a_long_row,
};

static void run(struct suite *suite, int number)
{
    kinds[number](suite);
}

const struct group answer_numeric_group = {
    "answer-numeric", {COUNT(kinds), COUNT(kinds), COUNT(kinds)}, .run = run};
