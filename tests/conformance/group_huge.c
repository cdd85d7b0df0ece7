/* Counts and offsets that do not fit 32 bits. The answers are known, so no reference is needed. */
#include <math.h>

#include "generate.h"

#define BILLION (INT64_C(1) << 30)

/* A trial on zeros, which cost no memory until they are written. */
static struct trial zeros_trial(gred_op op, struct tensor x, unsigned reduced)
{
    struct trial trial = trial_of(op, x, reduced);

    tensor_allocate(&trial.tensors[X], 0);
    trial.answers_suffice = true;
    return trial;
}

static void sum_stalls_along_a_strided_axis(struct suite *suite)
{
    struct trial trial = zeros_trial(GRED_MEAN, tensor_dense(GRED_F32, SHAPE(1 << 25, 2)), 1);

    tensor_set_all(&trial.tensors[X], 1);
    trial_dense_output(&trial, GRED_F32);
    ANSWERS(&trial, 1);
    suite_finish(suite, &trial);
}

/* Rows of 2^30 by broadcast: ones in the last row, and zeros before it. */
static void counts_pass_32_bits(struct suite *suite)
{
    static const struct {
        gred_op op;
        gred_dtype dtype;
        int rows;
        gred_pick tie;
        double answer;
    } counts[] = {
        {GRED_ARGMAX, GRED_F32, 3, GRED_FIRST, 2 * BILLION},
        {GRED_SUM, GRED_F32, 3, GRED_FIRST, BILLION},
        {GRED_ARGMAX, GRED_U8, 5, GRED_LAST, 5 * BILLION - 1},
        {GRED_MEAN, GRED_F16, 8, GRED_FIRST, 0.125},
        {GRED_COUNT_NONZERO, GRED_F32, 5, GRED_FIRST, BILLION},
    };

    for (int i = 0; i < COUNT(counts); i++) {
        int rows = counts[i].rows;
        struct tensor x = tensor_strided(counts[i].dtype, SHAPE(rows, BILLION), STRIDES(1, 0));
        struct trial trial = zeros_trial(counts[i].op, x, ALL_AXES);

        tensor_set(&trial.tensors[X], (rows - 1) * BILLION, 1);
        trial.job.tie = counts[i].tie;
        trial_dense_output(&trial, usual_output_type(counts[i].op, x.dtype));
        ANSWERS(&trial, counts[i].answer);
        suite_finish(suite, &trial);
    }
}

/*
 * Element (i, j) is value i + j of a short list, so of the 2^30 elements the first value is exactly
 * one: an outlier in first place. The others have a mean 10,000 times their spread.
 */
static void variance_of_a_billion(struct suite *suite)
{
    static const double outliers[] = {10000, 40000, 1e9};
    const int64_t side = 1 << 15, count = 2 * side - 1;

    for (int i = 0; i < COUNT(outliers); i++) {
        struct trial trial = zeros_trial(GRED_VAR, tensor_dense(GRED_F32, SHAPE(count, 1)), 3);
        long double sum = 0, squares = 0;

        for (int64_t at = 0; at < count; at++) {
            float value = (float)(at ? 10000 + random_bell(&suite->random) : outliers[i]);
            long double shifted = value - 10000.0L, times = smaller(at + 1, count - at);

            tensor_set(&trial.tensors[X], at, value);
            sum += times * shifted;
            squares += times * shifted * shifted;
        }
        trial.tensors[X].shape = SHAPE(side, side);
        trial_dense_output(&trial, GRED_F64);
        ANSWERS(&trial, (double)((squares - sum * sum / BILLION) / BILLION));
        trial.answer_tolerance = 1e-5;
        suite_run(suite, &trial);

        const struct tensor *out = trial_output(&trial);
        long double got = decode(GRED_F64, load_bits(GRED_F64, out->after + out->origin));

        printf("    var of 2^30 values, the first %g: %.2Lg of the bound\n", outliers[i],
               fabsl(got / trial.answers[0] - 1) / trial.answer_tolerance);
        trial_free(&trial);
    }
}

#define MANY_ROWS ((1 << 21) + 2)

static void writes_pass_4_gibibytes(struct suite *suite)
{
    struct trial trial =
        zeros_trial(GRED_SOFTMAX, tensor_dense(GRED_F16, SHAPE(MANY_ROWS, 1024)), 2);

    trial.written = X;
    ANSWERS(&trial, 1.0 / 1024);
    suite_finish(suite, &trial);
}

static void reads_pass_4_gibibytes(struct suite *suite)
{
    struct trial trial =
        zeros_trial(GRED_ARGMAX, tensor_dense(GRED_F16, SHAPE(MANY_ROWS, 1024)), 3);

    tensor_set(&trial.tensors[X], 2 * BILLION + 1500, 1);
    trial_dense_output(&trial, GRED_I64);
    ANSWERS(&trial, 2 * BILLION + 1500);
    suite_finish(suite, &trial);
}

static void (*const kinds[])(struct suite *suite) = {
    sum_stalls_along_a_strided_axis, counts_pass_32_bits,    variance_of_a_billion,
    writes_pass_4_gibibytes,         reads_pass_4_gibibytes,
};

static void run(struct suite *suite, int number)
{
    kinds[number](suite);
}

const struct group huge_group = {"huge", {0, 0, COUNT(kinds)}, .run = run};
