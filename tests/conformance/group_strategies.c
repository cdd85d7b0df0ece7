/* Shapes on which the devices change strategy, each with reductions and with the softmax family. */
#include "generate.h"

#define AXIS(number) (1u << (number))

static const struct problem {
    struct shape shape;
    unsigned reduced;
    const char *tag; /* of every tensor */
} problems[] = {
    {{2, {3, 50}}, AXIS(1), "ab"},      /* a small job */
    {{2, {700, 4}}, AXIS(1), "ab"},     /* a row for each thread */
    {{2, {90, 27}}, AXIS(1), "ab"},     /* for a few lanes */
    {{2, {20, 400}}, AXIS(1), "ab"},    /* for a warp */
    {{2, {17, 1500}}, AXIS(1), "ab"},   /* for a block */
    {{2, {2, 33001}}, AXIS(1), "ab"},   /* for several passes */
    {{2, {50, 64}}, AXIS(0), "ab"},     /* wide columns */
    {{2, {8200, 33}}, AXIS(0), "ab"},   /* long ones, with no whole vectors across */
    {{3, {9, 200, 3}}, AXIS(1), "abc"}, /* narrow columns */
    {{2, {9000, 2}}, AXIS(0), "ab"},    /* long ones */
    {{3, {12, 20, 50}}, AXIS(0) | AXIS(2), "abc"},
    {{4, {5, 20, 6, 7}}, AXIS(1), "nChw16c"},
    {{4, {5, 20, 6, 7}}, AXIS(2) | AXIS(3), "nChw16c"},
};

static void run_problem(struct suite *suite, const struct problem *problem, gred_op op, int round)
{
    struct random *random = &suite->random;

    /* The thresholds above are those of f32. Later rounds give the shapes to other types. */
    gred_dtype dtype = round ? random_input_type(random) : GRED_F32;
    struct tensor x = tensor_tagged(dtype, problem->shape, problem->tag);
    struct trial trial = trial_of(op, x, problem->reduced);

    random_k(random, &trial);
    random_options(random, &trial.job, round);
    finish_in_layout(suite, &trial, problem->tag);
}

static void run(struct suite *suite, int number)
{
    run_problem(suite, &problems[number / 2 % COUNT(problems)],
                nth_operator(number / 2, number % 2), number / 2 / COUNT(problems));
}

/* The counts have no common factor, so in time each operator meets each problem. */
static void run_answer(struct suite *suite, int number)
{
    run_problem(suite, &problems[number % COUNT(problems)], nth_answer(number),
                number / ANSWER_OPERATORS / COUNT(problems));
}

#define ANSWER_ROUND (ANSWER_OPERATORS * COUNT(problems))

const struct group answer_strategies_group = {"answer-strategies",
                                              {COUNT(problems), 2 * ANSWER_ROUND, 9 * ANSWER_ROUND},
                                              .endless = true,
                                              .run = run_answer};

#define ROUND (2 * COUNT(problems))

const struct group strategies_group = {
    "strategies", {ROUND, 6 * ROUND, 17 * ROUND}, .endless = true, run, covers_all_strategies};
