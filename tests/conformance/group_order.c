/*
 * Sums whose bits show the order of additions. Every sum of floats in the suite is held to the
 * model in order.c; these have several axes, and data on which any other order rounds differently.
 */
#include "generate.h"

static void run(struct suite *suite, int number)
{
    static const int64_t budgets[SIZES] = {6000, 12000, 300000};
    struct random *random = &suite->random;
    struct shape shape = {.rank = 1 + number / 2 % 5};
    int64_t budget = budgets[suite->size];
    int order[GRED_MAX_RANK] = {0};

    random_order(random, shape.rank, order);
    for (int i = 0; i < shape.rank; i++) {
        shape.extents[order[i]] =
            random_extent(random, larger(budget >> 2 * (shape.rank - 1 - i), 3));
        budget /= shape.extents[order[i]];
    }

    int block_base = random_block_base(random);
    struct tensor x =
        random_layout(random, number % 2 ? GRED_F64 : GRED_F32, shape, block_base, true);
    unsigned kept = shape.rank > 1 ? 1u << random_below(random, shape.rank + 1) : 0;
    struct trial trial = plain_trial(random, GRED_SUM, x, ~kept, BELL);

    /* Full significands: the bell's own have too few bits for f64 additions to round. */
    for (int64_t i = shape_count(&shape, ALL_AXES) - 1; i >= 0; i--) {
        double scale = random_bell(random);

        tensor_set(&trial.tensors[X], i, scale * random_uniform(random));
    }
    suite_finish(suite, &trial);
}

const struct group order_group = {"order", {20, 500, 500}, .endless = true, .run = run};
