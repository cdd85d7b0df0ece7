/*
 * A query has the same answer alone and in any batch, for any k and any layout of the table. Its
 * scores have the bits of the metric's own operator.
 */
#include <inttypes.h>

#include "generate.h"

#define WHOLE_K 100

/* A copy of some rows of a matrix. */
static struct tensor rows_of(const struct tensor *matrix, int64_t first, struct tensor copy)
{
    struct tensor rest = *matrix;

    rest.origin += tensor_offset(matrix, 1, first);
    rest.shape.extents[0] -= first;
    tensor_allocate(&copy, 0xff);
    tensor_copy(&copy, &rest);
    return copy;
}

/* Asks some of the queries again, for the best k. */
static void ask_again(struct suite *suite, const struct trial *whole, int64_t first,
                      struct shape asked, int k, const char *tag)
{
    const struct tensor *x = &whole->tensors[X], *y = &whole->tensors[Y];
    struct trial part =
        search_trial(whole->job.metric, rows_of(x, 0, tensor_tagged(x->dtype, x->shape, tag)),
                     rows_of(y, first, tensor_dense(y->dtype, asked)), k);

    add_pair_outputs(&part, 0);
    suite_run(suite, &part);
    for (enum role role = OUT; role <= INDICES; role++)
        for (int64_t i = shape_count(&part.tensors[role].shape, ALL_AXES) - 1; i >= 0; i--)
            if (tensor_result_bits(&part.tensors[role], i) !=
                tensor_result_bits(&whole->tensors[role], (first + i / k) * WHOLE_K + i % k))
                suite_fail(suite, &part, "query %" PRId64 " has other %s than in the whole batch",
                           first + i / k, role == OUT ? "scores" : "indices");
    trial_free(&part);
}

static void score_by_operator(struct suite *suite, const struct trial *whole, int64_t query)
{
    const struct tensor *x = &whole->tensors[X], *y = &whole->tensors[Y];
    struct tensor one = rows_of(y, query, tensor_dense(y->dtype, SHAPE(1, x->shape.extents[1])));
    struct trial pairs =
        pair_trial(operator_of(whole->job.metric), rows_of(x, 0, tensor_dense(x->dtype, x->shape)),
                   tensor_repeated(one, x->shape), 1);

    add_pair_outputs(&pairs, 0);
    suite_run(suite, &pairs);
    for (int64_t i = query * WHOLE_K; i < (query + 1) * WHOLE_K; i++) {
        uint64_t row = tensor_result_bits(&whole->tensors[INDICES], i);

        if (row >= (uint64_t)x->shape.extents[0] ||
            tensor_result_bits(&pairs.tensors[OUT], (int64_t)row) !=
                tensor_result_bits(&whole->tensors[OUT], i))
            suite_fail(suite, &pairs, "the search gave row %" PRIu64 " another score", row);
    }
    trial_free(&pairs);
}

static void run_alone(struct suite *suite, int number)
{
    struct random *random = &suite->random;
    struct type_pair pair = nth_type_pair(suite, suite->size == SMALL ? 0 : 2 * number);
    int64_t depth = 1 + random_depth(random, suite->size == LARGEST ? 2500 : 130);
    int64_t rows = random_between(random, WHOLE_K, 200), count = random_between(random, 8, 30);
    int64_t query = random_below(random, count), first = random_below(random, count - 5);
    struct trial whole = plain_search(suite, number % 3, pair, SHAPE(rows, depth), count, WHOLE_K);

    add_pair_outputs(&whole, 0);
    suite_run(suite, &whole);
    ask_again(suite, &whole, query, SHAPE(depth), 10, "ab");
    ask_again(suite, &whole, query, SHAPE(1, depth), 1, "ba");
    ask_again(suite, &whole, first, SHAPE(5, depth), WHOLE_K, "ab");
    score_by_operator(suite, &whole, query);
    trial_free(&whole);
}

const struct group search_alone_group = {
    "search-alone", {3, 13, 117}, .endless = true, .run = run_alone};
