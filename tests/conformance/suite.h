/*
 * The suite is groups of numbered cases, and a case is one or more trials. A case depends on
 * nothing but the seed, the size, its group and its number, so any one can be run alone.
 */
#ifndef CONFORMANCE_SUITE_H
#define CONFORMANCE_SUITE_H

#include "backend.h"
#include "coverage.h"

enum size { SMALL, NORMAL, LARGEST, SIZES };

struct suite {
    enum size size;
    struct backend *backend;
    struct backend *twin; /* whose bits the back end must give; NULL when only hashing */
    bool verbose;
    int64_t jobs, slices, results, unpromised;

    /* Of the group in hand. */
    uint64_t hash;
    struct coverage coverage;

    /* Of the case in hand. */
    struct random random;  /* for its shapes, options and data */
    struct random manners; /* for the back end, which must not disturb the other */
    const char *reproduction;
    bool failed;
};

struct group {
    const char *name;
    int cases[SIZES];
    bool endless; /* any number makes a case, so --cases applies */
    void (*run)(struct suite *suite, int number);
    bool (*covers)(const struct coverage *coverage, gred_device device);

    /* The same for what only the sizes above SMALL have enough cases to reach. */
    bool (*covers_in_depth)(const struct coverage *coverage, gred_device device);
};

extern const struct group random_group, strategies_group, order_group, invariance_group,
    states_group, examples_group, numeric_group, widths_group, accuracy_group, huge_group,
    tilings_group, conversions_group, tour_group, grouped_tour_group;
extern const struct group random_answers_group, answer_strategies_group, answer_invariance_group,
    summary_states_group, agreement_group, answer_numeric_group, answer_accuracy_group;
extern const struct group masks_group, weights_group, temperatures_group, rankings_group,
    mask_strategies_group, padding_group, full_mask_group, row_alone_group, chosen_states_group,
    groups_group, group_strategies_group, group_alone_group, quantiles_group, histograms_group,
    quantile_strategies_group, bad_lists_group, sparse_groups_group, chosen_examples_group,
    weighted_accuracy_group;
extern const struct group pairs_group, pair_shapes_group, pair_examples_group, pair_states_group,
    pair_accuracy_group, searches_group, search_shapes_group, search_examples_group,
    search_tables_group, search_alone_group;
extern const struct group contrasts_group, contrast_shapes_group, comparison_states_group,
    limited_types_group;

/* Runs a trial and checks all that holds for every job. Its tensors then have their `after`. */
void suite_run(struct suite *suite, struct trial *trial);

/* The same, and then frees the trial. */
void suite_finish(struct suite *suite, struct trial *trial);

/* Fails the case in hand. Only its first failure is printed. */
__attribute__((format(printf, 3, 4))) void
suite_fail(struct suite *suite, const struct trial *trial, const char *format, ...);

#endif
