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

const struct group masks_group = {"masks", {22, 660, 2200}, .endless = true, .run = run_masks};
const struct group weights_group = {"weights", {8, 240, 800}, .endless = true, .run = run_weights};
const struct group temperatures_group = {
    "temperatures", {4, 100, 400}, .endless = true, .run = run_temperatures};
const struct group groups_group = {"groups", {20, 600, 2000}, .endless = true, .run = run_groups};
const struct group rankings_group = {
    "rankings", {6, 120, 600}, .endless = true, .run = run_rankings};
const struct group quantiles_group = {
    "quantiles", {10, 240, 900}, .endless = true, .run = run_quantiles};
const struct group histograms_group = {
    "histograms", {5, 120, 500}, .endless = true, .run = run_histograms};
