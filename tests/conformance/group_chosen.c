/*
 * Seeded combinations of masks, weights, groups, temperatures for each row and order statistics,
 * with every operator, type, option, shape and layout that they allow.
 */
#include "generate.h"

static void run_wish(struct suite *suite, struct wish wish)
{
    wish.batched = one_in(&suite->random, 2);
    wish.boxed = has_trait(wish.op, SELECTS | SUMMARIZES | RANKS) && one_in(&suite->random, 6);

    struct trial trial = random_trial(suite, wish);

    suite_finish(suite, &trial);
}

static void run_masks(struct suite *suite, int number)
{
    struct wish wish = nth_wish(number, WITH_MASK);

    wish.extras |= random_extras(&suite->random, WITH_TEMPERATURES, 4);
    run_wish(suite, wish);
}

static void run_weights(struct suite *suite, int number)
{
    struct wish wish = nth_wish(number, WITH_WEIGHTS);

    wish.extras |= random_extras(&suite->random, WITH_MASK, 3);
    run_wish(suite, wish);
}

static void run_temperatures(struct suite *suite, int number)
{
    struct wish wish = nth_wish(number, WITH_TEMPERATURES);

    wish.extras |= random_extras(&suite->random, WITH_MASK, 3);
    run_wish(suite, wish);
}

static void run_groups(struct suite *suite, int number)
{
    struct wish wish = nth_wish(number, one_in(&suite->random, 2) ? WITH_OFFSETS : WITH_LABELS);

    wish.extras |= random_extras(&suite->random, WITH_MASK | WITH_WEIGHTS | WITH_TEMPERATURES, 3);
    run_wish(suite, wish);
}

static void run_rankings(struct suite *suite, int number)
{
    unsigned extras = random_extras(&suite->random, WITH_TEMPERATURES, 2);

    run_wish(suite, (struct wish){GRED_TOPK, number, extras | (number % 4 ? WITH_MASK : 0),
                                  .smallest = number % 2 == 0});
}

static void run_quantiles(struct suite *suite, int number)
{
    unsigned extras = random_extras(&suite->random, WITH_MASK | IN_GROUPS, 4);

    run_wish(suite, (struct wish){number % 5 == 4 ? GRED_MEDIAN : GRED_QUANTILE, number,
                                  .extras = extras});
}

static void run_histograms(struct suite *suite, int number)
{
    run_wish(suite, (struct wish){GRED_HISTOGRAM, number,
                                  .extras = random_extras(&suite->random, WITH_MASK, 3)});
}

/* ---- What the cases must reach ---- */

#define REDUCTIONS                                                                                \
    "sum mean log-sum prod prod-nonzero min max absmax argmin argmax any all count-nonzero norm " \
    "var std logsumexp stats "
#define FLOATS "f16 bf16 f32 f64 f8e4m3 f8e5m2 "
#define INTEGERS "i8 u8 i16 u16 i32 u32 i64 "
#define LAYOUTS "misaligned gaps negative permuted broadcast "
#define GROUPS \
    INTEGERS   \
    "gaps negative no-groups empty-group uneven outcasts where weights temperatures indices"

/* clang-format off */
DEMANDS(covers_masks,
    {"where ", REDUCTIONS "softmax log-softmax logprob entropy"},
    {"where ", LAYOUTS "empty indices temperatures"},
    {"input ", FLOATS INTEGERS LAYOUTS "bool padding"},
    {"axes ", "none one several inferred"},
    {"", "alpha beta nan-omit nan-zero masked-zero tie-last index-offset whole-shape"},
    {"special ", "left-out nan inf -inf"},
    {"in-place ", "x"})

DEMANDS(covers_weights,
    {"weights ", "sum mean var std where " FLOATS LAYOUTS},
    {"input ", FLOATS INTEGERS "bool padding"},
    {"", "alpha beta correction nan-omit nan-zero accumulate-f32 accumulate-f64"},
    {"special ", "left-out nan inf -inf"})

DEMANDS(covers_temperatures,
    {"temperatures ", "softmax log-softmax logprob entropy where negative broadcast " FLOATS})

DEMANDS(covers_groups,
    {"offsets ", REDUCTIONS "softmax log-softmax " GROUPS},
    {"labels ", REDUCTIONS "softmax log-softmax " GROUPS},
    {"input ", FLOATS INTEGERS LAYOUTS "bool empty"},
    {"", "alpha beta nan-omit nan-zero masked-zero tie-last index-offset whole-shape"},
    {"special ", "left-out nan inf -inf"},
    {"in-place ", "x"})

DEMANDS(covers_rankings,
    {"", "smallest probabilities log-probabilities nan-omit tie-last nan-index-last"},
    {"where ", "topk indices temperatures broadcast"})

DEMANDS(covers_quantiles,
    {"", "quantile median lower higher nearest midpoint alpha beta nan-omit nan-zero"},
    {"levels ", "where offsets labels negative"},
    {"input ", FLOATS INTEGERS LAYOUTS "bool empty padding"},
    {"axes ", "none one several"},
    {"special ", "left-out nan inf -inf -0 greatest least"})

DEMANDS(covers_histograms,
    {"", "outliers"},
    {"levels ", "where negative"},
    {"input ", FLOATS INTEGERS LAYOUTS "bool empty padding"},
    {"special ", "left-out nan inf -inf"})
/* clang-format on */

const struct group masks_group = {
    "masks", {22, 440, 2200}, .endless = true, run_masks, .covers_in_depth = covers_masks};
const struct group weights_group = {
    "weights", {8, 200, 800}, .endless = true, run_weights, .covers_in_depth = covers_weights};
const struct group temperatures_group = {"temperatures",
                                         {4, 80, 400},
                                         .endless = true,
                                         run_temperatures,
                                         .covers_in_depth = covers_temperatures};
const struct group groups_group = {
    "groups", {20, 400, 2000}, .endless = true, run_groups, .covers_in_depth = covers_groups};
const struct group rankings_group = {
    "rankings", {6, 90, 600}, .endless = true, run_rankings, .covers_in_depth = covers_rankings};
const struct group quantiles_group = {"quantiles",
                                      {10, 200, 900},
                                      .endless = true,
                                      run_quantiles,
                                      .covers_in_depth = covers_quantiles};
const struct group histograms_group = {"histograms",
                                       {5, 240, 500},
                                       .endless = true,
                                       run_histograms,
                                       .covers_in_depth = covers_histograms};
