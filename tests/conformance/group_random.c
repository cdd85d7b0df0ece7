/* Seeded combinations of every operator, type, option, shape and layout. */
#include "generate.h"

static void run_operator(struct suite *suite, gred_op op, int turn, bool boxed)
{
    struct trial trial = random_trial(suite, (struct wish){op, turn, .boxed = boxed});

    suite_finish(suite, &trial);
}

static void run(struct suite *suite, int number)
{
    run_operator(suite, 1 + number % BASIC_OPERATORS, number / BASIC_OPERATORS, false);
}

/* The extrema are here too, for whole-shape. */
static void run_answer(struct suite *suite, int number)
{
    static const gred_op ops[] = {GRED_STATS,   GRED_TOPK,    GRED_LOGPROB, GRED_ENTROPY,
                                  GRED_TOPK,    GRED_ARGMAX,  GRED_STATS,   GRED_TOPK,
                                  GRED_LOGPROB, GRED_ENTROPY, GRED_MIN};
    gred_op op = ops[number % COUNT(ops)];
    bool boxed =
        has_trait(op, SELECTS) || (has_trait(op, SUMMARIZES | RANKS) && one_in(&suite->random, 3));

    run_operator(suite, op, number / 3, boxed);
}

const struct group random_answers_group = {
    "random-answers", {11, 330, 1100}, .endless = true, run_answer, covers_all_answers};

const struct group random_group = {
    "random", {6 * BASIC_OPERATORS, 1500, 2100}, .endless = true, run, covers_all_jobs};
