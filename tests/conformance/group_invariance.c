/*
 * Over one axis a result's bits depend on neither the layout nor the other rows: a column gives
 * what the row of the transpose gives, and a row gives alone what it gives in a batch.
 */
#include "generate.h"

/* Runs the job of `model` on as many of its rows as `x` has. */
static struct trial run_again(struct suite *suite, const struct trial *model, struct tensor x)
{
    struct trial trial = plain_trial(&suite->random, model->job.op, x, model->reduced, CONSTANT);

    trial.job = model->job;
    for (enum role role = X; role <= DY && trial.tensors[role].dtype; role++)
        tensor_copy(&trial.tensors[role], &model->tensors[role]);
    suite_run(suite, &trial);
    return trial;
}

static void compare(struct suite *suite, const struct trial *model, struct tensor x)
{
    struct trial trial = run_again(suite, model, x);

    if (!tensors_agree(trial_output(&trial), trial_output(model)))
        suite_fail(suite, &trial, "its bits are not those of the same rows in a row-major batch");
    trial_free(&trial);
}

static void run_operator(struct suite *suite, gred_op op, int turn)
{
    static const int64_t budgets[SIZES] = {10000, 20000, 500000};
    struct random *random = &suite->random;
    gred_dtype dtype = one_in(random, 3) ? GRED_F64 : GRED_F32;
    int64_t length = random_extent(random, budgets[suite->size] / 2);
    int64_t rows = random_between(random, 2, smaller(budgets[suite->size] / length + 2, 80));
    struct trial batch = plain_trial(random, op, tensor_dense(dtype, SHAPE(rows, length)), 2,
                                     op == GRED_PROD ? NEAR_ONE : BELL);

    random_options(random, &batch.job, turn);
    suite_run(suite, &batch);
    compare(suite, &batch, tensor_tagged(dtype, SHAPE(rows, length), "ba"));
    if (suite->size != SMALL) {
        compare(suite, &batch, random_layout(random, dtype, SHAPE(rows, length), 2, false));
        compare(suite, &batch, tensor_dense(dtype, SHAPE(1, length)));
    }
    trial_free(&batch);
}

static void run(struct suite *suite, int number)
{
    static const gred_op rounding[] = {
        GRED_SUM,         GRED_SOFTMAX,   GRED_VAR,
        GRED_LOG_SOFTMAX, GRED_NORM,      GRED_SOFTMAX_BACKWARD,
        GRED_PROD,        GRED_LOGSUMEXP, GRED_MEAN,
        GRED_STD,         GRED_LOG_SUM,   GRED_LOG_SOFTMAX_BACKWARD,
    };

    run_operator(suite, rounding[number % COUNT(rounding)], number / COUNT(rounding));
}

/* The scores of topk have the bits of the softmax family; see group_agreement.c. */
static void run_answer(struct suite *suite, int number)
{
    static const gred_op rounding[] = {GRED_STATS, GRED_ENTROPY, GRED_LOGPROB};

    run_operator(suite, rounding[number % COUNT(rounding)], number);
}

const struct group answer_invariance_group = {
    "answer-invariance", {2, 36, 36}, .endless = true, .run = run_answer};

const struct group invariance_group = {"invariance", {4, 144, 96}, .endless = true, .run = run};
