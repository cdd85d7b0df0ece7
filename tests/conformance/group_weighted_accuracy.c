/*
 * Weights that are hard on a variance, which must be within a relative 1e-5 for any of them. With
 * --verbose, each case prints its worst error.
 */
#include <math.h>

#include "generate.h"

enum hardship {
    LIGHT_FIRST,    /* the first value is 1e9, and its weight is 1e-30 */
    LIGHT_ANYWHERE, /* so are a few, anywhere */
    HEAVY_OUTLIER,  /* one value of 1e9 outweighs all the rest together */
    EVER_HEAVIER,   /* each weight is far above the one before */
    FAR_APART,      /* one weight is so much greater than the others that the ratio is no f64 */
    FAR_MEAN,       /* the values are 1e15, give or take a few */
    HARDSHIPS
};

static void set_row(struct random *random, struct trial *trial, int64_t row, enum hardship hardship)
{
    int64_t length = trial->tensors[X].shape.extents[1], odd_one = random_below(random, length);

    for (int64_t i = 0; i < length; i++) {
        double x = (hardship == FAR_MEAN ? 1e15 : 10000) + random_bell(random);
        double weight = 0.5 + random_uniform(random);
        bool is_odd = hardship == LIGHT_FIRST
                          ? i == 0
                          : i == odd_one || (hardship == LIGHT_ANYWHERE && one_in(random, 50));

        if (hardship == EVER_HEAVIER)
            weight = ldexp(weight, (int)(160 * i / length) - 80);
        else if (hardship == FAR_APART)
            weight *= is_odd ? 1e200 : 1e-200;
        else if (is_odd)
            weight = hardship == HEAVY_OUTLIER ? 1e20 : 1e-30;
        tensor_set(&trial->tensors[X], row * length + i,
                   is_odd && hardship < EVER_HEAVIER ? 1e9 : x);
        tensor_set(&trial->tensors[WEIGHTS], row * length + i, weight);
    }
}

static void run(struct suite *suite, int number)
{
    static const int64_t longest[SIZES] = {5000, 40000, 1 << 21};
    static const gred_op ops[] = {GRED_VAR, GRED_STD, GRED_MEAN};
    struct random *random = &suite->random;
    enum hardship hardship = number % HARDSHIPS;
    gred_op op = ops[number / HARDSHIPS % COUNT(ops)];
    gred_dtype dtype = hardship >= FAR_APART || one_in(random, 3) ? GRED_F64 : GRED_F32;
    int64_t length = 1 + random_extent(random, longest[suite->size]);
    struct shape shape = SHAPE(smaller(1 + longest[suite->size] / length, 40), length);
    struct tensor x = tensor_tagged(dtype, shape, one_in(random, 2) ? "ab" : "ba");
    struct trial trial = trial_of(op, x, 2);

    trial.tensors[WEIGHTS] = x;
    tensor_allocate(&trial.tensors[X], 0xff);
    tensor_allocate(&trial.tensors[WEIGHTS], 0xff);
    for (int64_t row = 0; row < shape.extents[0]; row++)
        set_row(random, &trial, row, hardship);
    trial_dense_output(&trial, GRED_F64);

    /* This variance is too small for an f64. Over a divisor of 0 it is infinite, and not 0 / 0. */
    if (hardship == FAR_APART && op != GRED_MEAN)
        trial.job.correction = 1e201;

    int64_t unpromised = suite->unpromised;

    suite_run(suite, &trial);
    if (suite->unpromised != unpromised)
        suite_fail(suite, &trial, "the reference sets no bound on it");
    if (suite->verbose)
        printf("    worst error: %.2g of the bound\n", trial.worst_share);
    trial_free(&trial);
}

const struct group weighted_accuracy_group = {
    "weighted-accuracy", {HARDSHIPS, 12 * HARDSHIPS, 24 * HARDSHIPS}, .endless = true, .run = run};
