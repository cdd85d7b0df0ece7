/*
 * Kinds of fault that have been reported against other libraries, a case for each. The small size
 * runs the reported input or a shorter one; the others run its relatives too.
 */
#include <math.h>

#include "generate.h"

static const char *const rows_and_columns[] = {"ab", "ba"};

/* How much of a list to go through: at the small size only its first `few`. */
static int extent_of(const struct suite *suite, int few, int all)
{
    return suite->size == SMALL ? few : all;
}

static struct trial constant_trial(struct suite *suite, gred_op op, struct tensor x,
                                   unsigned reduced, double value)
{
    struct trial trial = plain_trial(&suite->random, op, x, reduced, CONSTANT);

    tensor_set_all(&trial.tensors[X], value);
    return trial;
}

/* An f32 sum that adds one value at a time stops growing at 2^24. */
static void sum_stalls_along_a_strided_axis(struct suite *suite)
{
    struct trial trial =
        constant_trial(suite, GRED_MEAN, tensor_dense(GRED_F32, SHAPE(1, 2)), 1, 1);

    trial.tensors[X].shape.extents[0] = suite->size == SMALL ? 1 << 15 : 1 << 25;
    trial.tensors[X].strides[0] = 0;
    trial.answers_suffice = true;
    ANSWERS(&trial, 1);
    suite_finish(suite, &trial);
}

static void constant_data_gets_a_spread(struct suite *suite)
{
    static const int64_t lengths[] = {3, 1000, 100000}, budgets[SIZES] = {9000, 300000, 30000000};
    static const gred_dtype dtypes[] = {GRED_F32, GRED_F64, GRED_BF16};
    struct random *random = &suite->random;

    for (int i = 0; i < extent_of(suite, 2, COUNT(lengths) * COUNT(dtypes)); i++) {
        int64_t length = lengths[i % COUNT(lengths)];
        struct tensor x = tensor_dense(dtypes[i / COUNT(lengths)], SHAPE(length, 2));

        for (int64_t c = smaller(300, budgets[suite->size] / length); c > 0; c--) {
            double value = random_uniform(random);
            struct trial trial = constant_trial(suite, c % 4 ? GRED_STD : GRED_VAR, x, 1,
                                                ldexp(value, (int)(c % 60) - 20));

            trial.answers_suffice = true;
            ANSWERS(&trial, 0);
            suite_finish(suite, &trial);
        }
    }
}

static void overflow_meets_a_zero(struct suite *suite)
{
    struct tensor x = tensor_dense(GRED_F32, SHAPE(100));
    struct trial trial = plain_trial(&suite->random, GRED_PROD, x, 1, CONSTANT);

    for (int i = 0; i < 100; i++)
        tensor_set(&trial.tensors[X], i, i);
    ANSWERS(&trial, 0);
    suite_finish(suite, &trial);

    /* Values that overflow f64 too, with the zero at every place. */
    for (int i = 0; i < extent_of(suite, 1, 2); i++) {
        x = tensor_tagged(GRED_F32, SHAPE(100, 100), rows_and_columns[i]);
        trial = constant_trial(suite, GRED_PROD, x, 2, -3e38);
        for (int row = 0; row < 100; row++)
            tensor_set(&trial.tensors[X], row * 101, 0);
        ANSWERS(&trial, 0);
        suite_finish(suite, &trial);
    }
}

static void count_is_kept_in_the_input_type(struct suite *suite)
{
    static const struct {
        gred_dtype dtype;
        int length;
        double value;
    } fulls[] = {
        {GRED_F16, 70000, 0.5}, {GRED_U8, 256, 7},     {GRED_BF16, 70001, 0.5},
        {GRED_I8, 256, -128},   {GRED_I16, 65536, 7},  {GRED_U16, 65536, 65535},
        {GRED_BOOL, 256, 1},    {GRED_F8E4M3, 999, 3}, {GRED_F8E5M2, 70001, 3},
    };

    for (int i = 0; i < extent_of(suite, 2, COUNT(fulls)); i++) {
        struct tensor x = tensor_dense(fulls[i].dtype, SHAPE(fulls[i].length));
        struct trial trial = constant_trial(suite, GRED_MEAN, x, 1, fulls[i].value);

        ANSWERS(&trial, fulls[i].value);
        suite_finish(suite, &trial);
    }
}

static void integer_accumulator_wraps(struct suite *suite)
{
    for (int i = 0; i < extent_of(suite, 1, 2 * (GRED_BOOL - GRED_I8 + 1)); i++) {
        gred_dtype dtype = GRED_I8 + i / 2;
        int64_t extreme = i % 2 ? types[dtype].lowest : types[dtype].highest;
        struct tensor x = tensor_tagged(dtype, SHAPE(2, 40001), rows_and_columns[i % 2]);
        struct trial trial = constant_trial(suite, GRED_SUM, x, 2, (double)extreme);

        suite_finish(suite, &trial);
    }
}

static void masked_chunk_poisons_the_row(struct suite *suite)
{
    static const gred_op ops[] = {GRED_SOFTMAX, GRED_LOG_SOFTMAX, GRED_LOGSUMEXP};
    int64_t length = suite->size == SMALL ? 33002 : 100002;

    /* One row has its two zeros at the end, and the other at the start. */
    for (int i = 0; i < extent_of(suite, 1, 2 * COUNT(ops)); i++) {
        struct tensor x = tensor_tagged(GRED_F32, SHAPE(2, length), rows_and_columns[i % 2]);
        struct trial trial = constant_trial(suite, ops[i / 2], x, 2, -INFINITY);

        for (int64_t at = length - 2; at < length + 2; at++)
            tensor_set(&trial.tensors[X], at, 0);
        suite_finish(suite, &trial);
    }
}

static void masked_row_poisons_its_neighbour(struct suite *suite)
{
    for (gred_masked masked = GRED_MASKED_NAN; masked <= GRED_MASKED_ZERO; masked++) {
        struct tensor x = tensor_dense(GRED_F32, SHAPE(2, 2));
        struct trial trial = constant_trial(suite, GRED_SOFTMAX, x, 2, 0);

        tensor_set(&trial.tensors[X], 0, -INFINITY);
        tensor_set(&trial.tensors[X], 1, -INFINITY);
        trial.job.masked = masked;
        ANSWERS(&trial, masked ? 0 : NAN, masked ? 0 : NAN, 0.5, 0.5);
        suite_finish(suite, &trial);
    }
}

/* Row r has its NaN at place r. */
static void nan_depends_on_its_place(struct suite *suite)
{
    static const gred_op ops[] = {GRED_ARGMAX, GRED_MAX, GRED_ARGMIN, GRED_MIN, GRED_ABSMAX};
    double places[130];

    for (int i = 0; i < COUNT(places); i++)
        places[i] = i;
    for (int length = 1; length <= COUNT(places); length += suite->size == SMALL ? 43 : 1) {
        for (int i = 0; i < extent_of(suite, 1, 2 * COUNT(ops)); i++) {
            gred_op op = ops[(i / 2 + (suite->size == SMALL ? length : 0)) % COUNT(ops)];
            struct tensor x =
                tensor_tagged(GRED_F32, SHAPE(length, length), rows_and_columns[i % 2]);
            struct trial trial = plain_trial(&suite->random, op, x, 2, BELL);

            for (int row = 0; row < length; row++)
                tensor_set(&trial.tensors[X], row * (length + 1), NAN);
            ANSWERS(&trial, NAN);
            if (has_trait(op, GIVES_INDEX)) {
                trial.answers = places;
                trial.answer_count = length;
            }
            trial.answers_suffice = true;
            suite_finish(suite, &trial);
        }
    }
}

static void ties_cross_lanes_or_blocks(struct suite *suite)
{
    static const struct {
        int rows, length, first, last;
        const char *tag;
    } ties[] = {
        {1, 1000, 300, 700, "ab"},   {1, 20000, 8191, 16384, "ab"},    {40, 1000, 300, 700, "ab"},
        {40, 1000, 300, 700, "ba"},  {40, 100, 31, 64, "ab"},          {3, 9000, 1, 8999, "ba"},
        {40, 1000, 15, 16, "aB16b"}, {1, 300000, 70000, 270001, "ab"},
    };

    for (int i = 0; i < 2 * extent_of(suite, 2, COUNT(ties)); i++) {
        int rows = ties[i / 2].rows, length = ties[i / 2].length;
        struct tensor x = tensor_tagged(GRED_F32, SHAPE(rows, length), ties[i / 2].tag);
        struct trial trial = constant_trial(suite, GRED_ARGMAX, x, 2, 0);

        for (int row = 0; row < rows; row++) {
            tensor_set(&trial.tensors[X], row * length + ties[i / 2].first, 1);
            tensor_set(&trial.tensors[X], row * length + ties[i / 2].last, 1);
        }
        trial.job.tie = i % 2;
        ANSWERS(&trial, i % 2 ? ties[i / 2].last : ties[i / 2].first);
        suite_finish(suite, &trial);
    }
}

/* Whatever fills a vector's unused lanes must lose even to the identity itself. */
static void identity_or_padding_is_wrong(struct suite *suite)
{
    static const struct {
        gred_op op;
        gred_dtype dtype;
        double value;
    } fulls[] = {
        {GRED_MAX, GRED_F32, -INFINITY}, {GRED_MIN, GRED_F16, INFINITY},
        {GRED_MAX, GRED_F32, -2},        {GRED_MIN, GRED_F64, 2},
        {GRED_ABSMAX, GRED_F32, 0},      {GRED_MAX, GRED_I64, -1e19},
        {GRED_MIN, GRED_I64, 1e19},      {GRED_MAX, GRED_I8, -128},
        {GRED_SUM, GRED_F32, -0.0},      {GRED_ALL, GRED_F32, 1},
        {GRED_PROD, GRED_I32, -1},       {GRED_LOGSUMEXP, GRED_F32, -999},
    };

    for (int i = 0; i < extent_of(suite, 1, COUNT(fulls)); i++) {
        for (int length = 1; length <= 67; length += suite->size == SMALL ? 66 : 2) {
            struct tensor x =
                tensor_tagged(fulls[i].dtype, SHAPE(17, length), rows_and_columns[length / 2 % 2]);
            struct trial trial = constant_trial(suite, fulls[i].op, x, 2, fulls[i].value);

            if (has_trait(fulls[i].op, SELECTS)) {
                trial.job.tie = length / 4 % 2;
                trial_set_output(&trial, INDICES, tensor_dense(GRED_I64, SHAPE(17)));
            }
            suite_finish(suite, &trial);
        }
    }
}

static void strides_are_zero_or_negative(struct suite *suite)
{
    struct tensor x = tensor_strided(GRED_F32, SHAPE(4, 3), STRIDES(0, 1));
    struct trial trial = plain_trial(&suite->random, GRED_SUM, x, 1, CONSTANT);

    for (int i = 0; i < 3; i++)
        tensor_set(&trial.tensors[X], i, i + 1);
    ANSWERS(&trial, 4, 8, 12);
    suite_finish(suite, &trial);

    x = tensor_strided(GRED_F64, SHAPE(3, 2), STRIDES(-4, -2));
    trial = plain_trial(&suite->random, GRED_SUM, x, 2, CONSTANT);
    for (int i = 0; i < 6; i++)
        tensor_set(&trial.tensors[X], i, 11 - 2 * i);
    ANSWERS(&trial, 20, 12, 4);
    suite_finish(suite, &trial);
}

static void strides_are_ignored(struct suite *suite)
{
    struct trial trial = trial_of(GRED_SOFTMAX, tensor_dense(GRED_F32, SHAPE(2, 4)), 2);

    tensor_allocate(&trial.tensors[X], 0xff);
    for (int i = 0; i < 8; i++)
        tensor_set(&trial.tensors[X], i, i % 4 < 2 ? 0 : 50);
    trial.tensors[X].shape.extents[1] = 2;
    trial_set_output(&trial, OUT, tensor_strided(GRED_F32, SHAPE(2, 2), STRIDES(7, 3)));
    ANSWERS(&trial, 0.5);
    suite_finish(suite, &trial);
}

/* Every float output of the suite starts as NaN. These take the path that scales, too. */
static void beta_of_zero_reads_the_output(struct suite *suite)
{
    for (int i = 0; i < extent_of(suite, 1, 2 * BASIC_OPERATORS); i++) {
        gred_op op = 1 + i / 2;
        struct tensor x = tensor_tagged(GRED_F32, SHAPE(40, 33), rows_and_columns[i % 2]);
        struct trial trial = plain_trial(&suite->random, op, x, 2, NEAR_ONE);

        if (!has_trait(op, GIVES_INDEX)) {
            tensor_free(&trial.tensors[OUT]);
            trial_dense_output(&trial, GRED_F32);
        }
        trial.job.alpha = 2;
        suite_finish(suite, &trial);
    }
}

static void tensors_are_empty(struct suite *suite)
{
    static const gred_dtype dtypes[] = {GRED_F32, GRED_F64, GRED_I16, GRED_BOOL};

    for (int i = 0; i < extent_of(suite, GRED_ARGMAX, BASIC_OPERATORS * COUNT(dtypes)); i++) {
        gred_op op = 1 + i % BASIC_OPERATORS;
        struct tensor x = tensor_dense(dtypes[i / BASIC_OPERATORS], SHAPE(0, 3));

        for (unsigned reduced = 0; reduced < 4; reduced++) {
            struct trial trial = plain_trial(&suite->random, op, x, reduced, BELL);

            trial.refused = has_trait(op, GIVES_INDEX) && reduced & 1;
            ANSWERS(&trial, op == GRED_SUM ? 0 : NAN);
            trial.answers = op == GRED_SUM || op == GRED_MEAN ? trial.answers : NULL;
            suite_finish(suite, &trial);
        }
    }
}

static void rank_is_zero_or_no_axis_is_reduced(struct suite *suite)
{
    struct tensor scalar = tensor_dense(GRED_F32, (struct shape){0});
    struct tensor matrix = tensor_dense(GRED_F64, SHAPE(2, 3));
    struct trial trial = constant_trial(suite, GRED_LOGSUMEXP, scalar, 0, 2.5);

    ANSWERS(&trial, 2.5);
    suite_finish(suite, &trial);
    trial = constant_trial(suite, GRED_SUM, matrix, 0, 1);
    ANSWERS(&trial, 1);
    suite_finish(suite, &trial);

    for (int i = 0; i < extent_of(suite, 0, 2 * BASIC_OPERATORS); i++) {
        trial = plain_trial(&suite->random, 1 + i / 2, i % 2 ? matrix : scalar, 0, BELL);
        suite_finish(suite, &trial);
    }
}

static void grid_is_limited_to_65535(struct suite *suite)
{
    struct tensor x = tensor_dense(GRED_F32, SHAPE(1, 2, 70000));
    struct trial trial = constant_trial(suite, GRED_SOFTMAX, x, 2, 0);

    ANSWERS(&trial, 0.5);
    suite_finish(suite, &trial);

    x = tensor_dense(GRED_F32, SHAPE(suite->size == SMALL ? 70000 : 600000, 1));
    trial = constant_trial(suite, GRED_SUM, x, 2, 1);
    trial.answers_suffice = true;
    ANSWERS(&trial, 1);
    suite_finish(suite, &trial);
}

static void bits_change_with_the_batch(struct suite *suite)
{
    static const gred_op ops[] = {GRED_SUM, GRED_VAR, GRED_SOFTMAX};
    int64_t rows = suite->size == SMALL ? 3 : 64;

    for (int i = 0; i < extent_of(suite, 1, COUNT(ops)); i++) {
        struct tensor x = tensor_dense(GRED_F32, SHAPE(1, 50001));
        struct trial alone = plain_trial(&suite->random, ops[i], x, 2, BELL);

        x = tensor_dense(GRED_F32, SHAPE(rows, 50001));

        struct trial batch = plain_trial(&suite->random, ops[i], x, 2, CONSTANT);

        tensor_copy(&batch.tensors[X], &alone.tensors[X]);
        batch.answers_suffice = true;
        suite_run(suite, &alone);
        suite_run(suite, &batch);
        if (!tensors_agree(trial_output(&batch), trial_output(&alone)))
            suite_fail(suite, &batch, "a row's bits are not those that it has alone");
        trial_free(&batch);
        trial_free(&alone);
    }
}

static void (*const kinds[])(struct suite *suite) = {
    sum_stalls_along_a_strided_axis,
    constant_data_gets_a_spread,
    overflow_meets_a_zero,
    count_is_kept_in_the_input_type,
    integer_accumulator_wraps,
    masked_chunk_poisons_the_row,
    masked_row_poisons_its_neighbour,
    nan_depends_on_its_place,
    ties_cross_lanes_or_blocks,
    identity_or_padding_is_wrong,
    strides_are_zero_or_negative,
    strides_are_ignored,
    beta_of_zero_reads_the_output,
    tensors_are_empty,
    rank_is_zero_or_no_axis_is_reduced,
    grid_is_limited_to_65535,
    bits_change_with_the_batch,
};

static void run(struct suite *suite, int number)
{
    kinds[number](suite);
}

const struct group numeric_group = {
    "numeric", {COUNT(kinds), COUNT(kinds), COUNT(kinds)}, .run = run};
