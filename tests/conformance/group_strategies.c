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

/* ---- The same with masks, weights, groups and order statistics ---- */

/* One row for several threads, short rows in bands, and columns too long for one slice. */
static const struct problem longer_problems[] = {
    {{2, {1, 300000}}, AXIS(1), "ab"},
    {{2, {600, 130}}, AXIS(1), "ab"},
    {{2, {5000, 70}}, AXIS(0), "ab"},
};

#define CHOSEN_ROUND (COUNT(problems) + COUNT(longer_problems) + 1)

static void run_wish(struct suite *suite, int number, struct wish wish)
{
    struct random *random = &suite->random;
    int place = number % CHOSEN_ROUND - COUNT(problems);
    struct problem problem = place < 0 ? problems[place + COUNT(problems)]
                                       : longer_problems[place % COUNT(longer_problems)];

    /* Groups need one axis and no blocks. */
    if (wish.extras & IN_GROUPS) {
        problem.reduced &= -problem.reduced;
        problem.tag = problem.shape.rank == 4 ? "nhwc" : problem.tag;
    }

    gred_dtype dtype = one_in(random, 2) ? GRED_F32 : random_input_type(random);
    struct trial trial =
        trial_of(wish.op, tensor_tagged(dtype, problem.shape, problem.tag), problem.reduced);

    random_k(random, &trial);
    random_options(random, &trial.job, wish.turn);
    finish_with_extras(suite, &trial, problem.tag, wish.extras);
}

/* Odd rounds swap the reductions and the softmaxes, since a round has an odd length. */
static struct wish nth_pairing(int number, unsigned extras)
{
    if (number % 2)
        return nth_wish(number / 2, extras);
    return (struct wish){number % 4 ? GRED_LOG_SOFTMAX : GRED_SOFTMAX, number, .extras = extras};
}

static void run_masked(struct suite *suite, int number)
{
    struct wish wish = number % 3 ? nth_pairing(number - number / 3, WITH_MASK)
                                  : nth_wish(number / 3, WITH_WEIGHTS);

    wish.extras |= random_extras(&suite->random, WITH_MASK | WITH_TEMPERATURES, 3);
    run_wish(suite, number, wish);
}

static void run_grouped(struct suite *suite, int number)
{
    struct wish wish =
        nth_pairing(number, number / 2 % 2 ^ number / 4 % 2 ? WITH_LABELS : WITH_OFFSETS);

    wish.extras |= random_extras(&suite->random, WITH_MASK | WITH_WEIGHTS, 4);
    run_wish(suite, number, wish);
}

static void run_ordered(struct suite *suite, int number)
{
    static const gred_op ops[] = {GRED_QUANTILE, GRED_HISTOGRAM, GRED_MEDIAN};
    gred_op op = ops[number % COUNT(ops)];
    unsigned extras = random_extras(&suite->random, WITH_MASK, 3);

    /* Every problem must meet quantile and histogram without groups, which would shorten its rows.
     */
    if (op == GRED_MEDIAN)
        extras |= random_extras(&suite->random, IN_GROUPS, 2);

    run_wish(suite, number, (struct wish){op, number / COUNT(ops), .extras = extras});
}

/* A few long groups among hundreds that are empty, so that a row has more groups than elements. */
static void run_sparse(struct suite *suite, int number)
{
    static const gred_op ops[] = {GRED_SUM, GRED_VAR, GRED_SOFTMAX, GRED_ARGMAX, GRED_MEDIAN};
    struct random *random = &suite->random;
    int64_t groups = random_between(random, 100, 1100), length = 1 + random_extent(random, 600);
    int64_t cuts = random_between(random, 1, 4), end = 0;
    gred_op op = ops[number % COUNT(ops)];
    struct trial trial = trial_of(op, tensor_dense(GRED_F32, SHAPE(2, length)), 2);
    struct tensor *offsets = &trial.tensors[OFFSETS];

    fill(random, &trial.tensors[X], BELL);
    *offsets = tensor_dense(GRED_I32, SHAPE(groups + 1));
    tensor_allocate(offsets, 0);
    for (int64_t group = 1; group <= groups; group++) {
        end = one_in(random, groups / cuts) ? random_between(random, end, length) : end;
        tensor_set(offsets, group, (double)(group < groups ? end : length));
    }
    trial_dense_output(&trial, usual_output_type(op, GRED_F32));
    suite_finish(suite, &trial);
}

/* On a GPU, the tour demands every strategy. */
static bool covers_group_strategies(const struct coverage *coverage, gred_device device)
{
    static const struct demand demands[] = {
        {"group ", "bands segments merge-pieces apply-pieces buckets"},
        {"sort ", "count scan scatter"},
    };

    return device != GRED_DEVICE_CPU || meets_demands(coverage, demands, COUNT(demands));
}

/* Not the search that threads share, which a host with one core never plans. */
static bool covers_order_strategies(const struct coverage *coverage, gred_device device)
{
    static const struct demand demands[] = {{"order ", "rows columns"},
                                            {"tally ", "rows columns clear"}};

    return device != GRED_DEVICE_CPU || meets_demands(coverage, demands, COUNT(demands));
}

const struct group mask_strategies_group = {"mask-strategies",
                                            {COUNT(problems), 4 * CHOSEN_ROUND, 24 * CHOSEN_ROUND},
                                            .endless = true,
                                            run_masked,
                                            .covers_in_depth = covers_all_strategies};
const struct group group_strategies_group = {"group-strategies",
                                             {COUNT(problems), 4 * CHOSEN_ROUND, 24 * CHOSEN_ROUND},
                                             .endless = true,
                                             run_grouped,
                                             .covers_in_depth = covers_group_strategies};
const struct group quantile_strategies_group = {
    "quantile-strategies",
    {COUNT(problems), 3 * CHOSEN_ROUND, 12 * CHOSEN_ROUND},
    .endless = true,
    run_ordered,
    .covers_in_depth = covers_order_strategies};
const struct group sparse_groups_group = {
    "sparse-groups", {5, 100, 1000}, .endless = true, .run = run_sparse};
