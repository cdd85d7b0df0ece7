/*
 * Pairs and searches whose answers follow from the manual alone, so they test the reference too.
 * Each pair runs as one row, and then as many rows and as many columns, which other kernels take.
 */
#include <inttypes.h>
#include <math.h>

#include "generate.h"

#define INF INFINITY
#define DOT GRED_VECDOT
#define DISTANCE GRED_SQUARED_DISTANCE
#define COSINE GRED_COSINE

/* ---- Pairs ---- */

/* One pair of a row. It repeats to the row's end if `at` is ALL, and pairs not named are zeros. */
#define ALL (-1)

struct entry {
    int64_t at;
    double x, y;
};

/* clang-format off */
static const struct example {
    gred_op op;
    double answer;
    int64_t length;
    struct entry entries[4];
    struct type_pair types; /* f32, if they are 0 */
    gred_nan nan;
    gred_dtype accumulate;
    int64_t masked; /* the one position that a mask leaves out, unless this is 0 */
} examples[] = {
    {DOT,      32, 3, .entries = {{0, 1, 4}, {1, 2, 5}, {2, 3, 6}}},
    {DISTANCE, 25, 2, .entries = {{0, 4, 1}, {1, -2, 2}}},
    {COSINE,   24.0f / 25.0f, 2, .entries = {{0, 3, 4}, {1, 4, 3}}},

    /* 2^24 + 1 rounds to 2^24, so these show which terms meet first. In one chain, both 1s are lost. */
    {DOT, 0x1p24,     33,   .entries = {{0, 0x1p24, 1}, {16, 1, 1}, {32, 1, 1}}},
    {DOT, 0x1p24 + 2, 33,   .entries = {{0, 0x1p24, 1}, {8, 1, 1}, {24, 1, 1}}},
    /* The chains 2 and 3 meet before they meet 0. The chains 1 and 9 do not. */
    {DOT, 0x1p24 + 2, 16,   .entries = {{0, 0x1p24, 1}, {2, 1, 1}, {3, 1, 1}}},
    {DOT, 0x1p24,     16,   .entries = {{0, 0x1p24, 1}, {1, 1, 1}, {9, 1, 1}}},
    /* A chain ends with its block, and no sooner. Blocks meet as chains do. */
    {DOT, 0x1p24,     1041, .entries = {{0, 0x1p24, 1}, {992, 1, 1}, {1008, 1, 1}}},
    {DOT, 0x1p24 + 2, 1041, .entries = {{0, 0x1p24, 1}, {1024, 1, 1}, {1040, 1, 1}}},
    {DOT, 0x1p24 + 2, 3073, .entries = {{0, 0x1p24, 1}, {2048, 1, 1}, {3072, 1, 1}}},
    {DOT, 0x1p24,     3073, .entries = {{0, 0x1p24, 1}, {1024, 1, 1}, {3072, 1, 1}}},
    /* 4097^2 is 2^24 + 8193, which f32 lacks. Within a chain the product is not rounded. */
    {DOT, 8193,       17,   .entries = {{0, -0x1p24, 1}, {16, 4097, 4097}}},
    {DOT, 8192,       17,   .entries = {{0, -0x1p24, 1}, {1, 4097, 4097}}},
    /* Every chain underflows to -0, but the total is +0. */
    {DOT, 0,          32,   .entries = {{ALL, -1e-30, 1e-30}}},

    /* Norms and a product would cancel. */
    {DISTANCE, 2,   2, .entries = {{0, 10000001, 10000000}, {1, 9999999, 10000000}}},
    {DISTANCE, NAN, 1, .entries = {{0, INF, INF}}},
    {DOT,      NAN, 2, .entries = {{0, INF, 0}, {1, 1, 1}}},

    /* xx yy is beyond f32, at either end. */
    {COSINE, 1,   1, .entries = {{0, 0x1p60, 0x1p62}}},
    {COSINE, -1,  1, .entries = {{0, 0x1p-60, -0x1p-62}}},
    /* A zero vector, unless the product is NaN. */
    {COSINE, 0,   2, .entries = {{0, 0, 3}, {1, 0, -4}}},
    {COSINE, NAN, 2, .entries = {{0, 0, INF}, {1, 0, 1}}},
    {COSINE, 0,   0, .entries = {{0}}},
    /* xx is rounded down to the tiniest number, so the ratio is 1.15 before it is clamped. */
    {COSINE, 1,   1, .entries = {{0, 0x1.ap-75, 1}}},

    /* A pair goes as a whole, while "zero" keeps the other half. */
    {DISTANCE, 4,  2, {{0, 3, 1}, {1, NAN, 5}}, .nan = GRED_NAN_OMIT},
    {DISTANCE, 29, 2, {{0, 3, 1}, {1, NAN, 5}}, .nan = GRED_NAN_ZERO},
    {COSINE,   1,  2, {{0, 3, 1}, {1, INF, NAN}}, .nan = GRED_NAN_OMIT},
    {DOT,      3,  2, {{0, 3, 1}, {1, INF, NAN}}, .masked = 1},

    /* The sums of 8-bit integers pass 2^24 and 2^32, and a difference needs ten bits. */
    {DISTANCE, 383.0 * 383 * 30001,  30001, {{ALL, -128, 255}}, .types = {GRED_I8, GRED_U8}},
    {DOT,      -127.0 * 255 * 1025,  1025,  {{ALL, -127, 255}}, .types = {GRED_I8, GRED_U8}},

    /* The size SMALL leaves out the rest, each of which needs a kernel of its own. */
    {DOT,      255.0 * 255 * 1025,   1025,  {{ALL, 255, 255}},  {GRED_U8, GRED_U8}, .accumulate = GRED_F32},
    {DOT,      127.0 * 127 * 2049,   2049,  {{ALL, 127, 127}},  .types = {GRED_I8, GRED_I8}},
    {DISTANCE, 255.0 * 255 * 1025,   1025,  {{ALL, 127, -128}}, .types = {GRED_I8, GRED_I8}},
    {DISTANCE, 129.0 * 129 * 1025,   1025,  {{ALL, 1, -128}},   .types = {GRED_BOOL, GRED_I8}},
    {COSINE,   24.0 / 25, 2, {{0, 3, 4}, {1, 4, 3}}, .types = {GRED_I8, GRED_I8}},
    {DOT,      9e8,       1, {{0, 30000, 30000}},    .types = {GRED_F16, GRED_F16}},
    {COSINE,   1,  1, {{0, 0x1p500, 0x1p501}},       .types = {GRED_F64, GRED_F64}},
    {COSINE,   -1, 1, {{0, 0x1p-500, -0x1p-501}},    .types = {GRED_F64, GRED_F64}},
    {DOT,      0x1p24 + 1, 2, {{0, 0x1p24, 1}, {1, 1, 1}}, .accumulate = GRED_F64},
    {DOT,      0x1p24,     2, {{0, 0x1p24, 1}, {1, 1, 1}}, {GRED_F64, GRED_F64}, .accumulate = GRED_F32},
};
/* clang-format on */

#define LARGER_EXAMPLES 10

static void set_pairs(struct trial *trial, const struct example *example, int64_t first)
{
    for (const struct entry *entry = example->entries; entry->x != 0 || entry->y != 0; entry++) {
        int64_t end = entry->at == ALL ? example->length : entry->at + 1;

        for (int64_t at = larger(entry->at, 0); at < end; at++) {
            tensor_set(&trial->tensors[X], first + at, entry->x);
            tensor_set(&trial->tensors[Y], first + at, entry->y);
        }
    }
}

static void try_pairs(struct suite *suite, const struct example *example, int rows, const char *tag)
{
    struct type_pair pair =
        example->types.x ? example->types : (struct type_pair){GRED_F32, GRED_F32};
    struct shape shape = SHAPE(rows, example->length);
    struct trial trial = pair_trial(example->op, tensor_tagged(pair.x, shape, tag),
                                    tensor_tagged(pair.y, shape, tag), 1);

    tensor_allocate(&trial.tensors[X], 0);
    tensor_allocate(&trial.tensors[Y], 0);
    for (int row = 0; row < rows; row++)
        set_pairs(&trial, example, row * example->length);
    if (example->masked) {
        trial.tensors[WHERE] = tensor_dense(GRED_BOOL, SHAPE(example->length));
        tensor_allocate(&trial.tensors[WHERE], 1);
        tensor_set(&trial.tensors[WHERE], example->masked, 0);
    }
    trial.job.nan = example->nan;
    trial.job.accumulate = example->accumulate;
    trial.answers = &example->answer;
    trial.answer_count = 1;
    add_pair_outputs(&trial, 0);
    suite_finish(suite, &trial);
}

static void run_pairs(struct suite *suite, int number)
{
    try_pairs(suite, &examples[number], 1, "ab");
    if (suite->size == SMALL)
        return;
    try_pairs(suite, &examples[number], 5, "ab");
    try_pairs(suite, &examples[number], 17, "ba");
}

const struct group pair_examples_group = {
    "pair-examples",
    {COUNT(examples) - LARGER_EXAMPLES, COUNT(examples), COUNT(examples)},
    .run = run_pairs};

/* ---- Searches, for one query in a table of five rows ---- */

#define ROWS 5
#define DEPTH 2
#define MOST_K 6

/* clang-format off */
/* NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding): the columns are in reading order */
static const struct search {
    gred_metric metric;
    gred_dtype dtype;
    double table[ROWS * DEPTH], query[DEPTH];
    int k;
    double scores[MOST_K];
    int64_t indices[MOST_K];
    const char *mask;
    int64_t index_offset;
    gred_dtype out;
} searches[] = {
    /* The three metrics disagree, and equal scores go by index. */
    {GRED_METRIC_DOT,    GRED_F32, {0, 2,  6, 8,  3, 0,  -1, 0,  3, 0}, {2, 0}, 3, {12, 6, 6},   .indices = {1, 2, 4}},
    {GRED_METRIC_COSINE, GRED_F32, {0, 2,  6, 8,  3, 0,  -1, 0,  3, 0}, {2, 0}, 3, {1, 1, 0.6f}, .indices = {2, 4, 1}},
    {GRED_METRIC_L2,     GRED_F32, {0, 2,  6, 8,  3, 0,  -1, 0,  3, 0}, {2, 0}, 3, {1, 1, 8},    .indices = {2, 4, 0}},
    /* NaN comes after the worst infinity, and before the places that no row takes. */
    {GRED_METRIC_DOT, GRED_F32, {NAN, 0,  -INF, 0,  1, INF,  INF, 0,  2, 0}, {1, 0}, 6, {INF, 2, -INF, NAN, NAN, NAN}, .indices = {3, 4, 1, 0, 2, -1}},
    {GRED_METRIC_L2,  GRED_F32, {NAN, 0,  -INF, 0,  1, NAN,  INF, 0,  2, 0}, {1, 0}, 6, {1, INF, INF, NAN, NAN, NAN},  .indices = {4, 1, 3, 0, 2, -1}},
    /* A zero row scores 0, which ties with the -0 of a row whose squares overflow. */
    {GRED_METRIC_COSINE, GRED_F32, {-1, 0,  -1e30, 0,  0, 0,  -1e30, 0,  0, 1}, {1, 0}, 5, {0, 0, 0, 0, -1}, .indices = {1, 2, 3, 4, 0}},
    /* A row that is not chosen is never returned, and the offset spares -1. */
    {GRED_METRIC_DOT, GRED_F32, {9, 0,  NAN, 0,  -INF, 0,  NAN, 0,  2, 0}, {1, 0}, 4, {2, -INF, NAN, NAN}, {104, 102, 103, -1}, "00111", .index_offset = 100},
    /* Integers fill up with 0, which here is not the worst score. */
    {GRED_METRIC_DOT, GRED_I8, {-128, -128,  127, 127,  1, 0,  0, 1,  2, 2}, {-128, -128}, 6, {32768, -128, -128, -512, -32512, 0}, .indices = {0, 2, 3, 4, 1, -1}},
    /* Rows are ranked by their scores as reported. */
    {GRED_METRIC_DOT, GRED_F64, {0, 0,  1, 0,  1, 0x1p-30,  1, 0x1p-29,  0, 0}, {1, 1}, 2, {1 + 0x1p-29, 1 + 0x1p-30}, .indices = {3, 2}},
    {GRED_METRIC_DOT, GRED_F64, {0, 0,  1, 0,  1, 0x1p-30,  1, 0x1p-29,  0, 0}, {1, 1}, 2, {1, 1}, {1, 2}, .out = GRED_F32},
};
/* clang-format on */

static void set_values(struct tensor *tensor, const double *values)
{
    tensor_allocate(tensor, 0xff);
    for (int64_t i = shape_count(&tensor->shape, ALL_AXES) - 1; i >= 0; i--)
        tensor_set(tensor, i, values[i]);
}

static void run_search(struct suite *suite, int number)
{
    const struct search *search = &searches[number];
    struct trial trial =
        search_trial(search->metric, tensor_dense(search->dtype, SHAPE(ROWS, DEPTH)),
                     tensor_dense(search->dtype, SHAPE(DEPTH)), search->k);

    set_values(&trial.tensors[X], search->table);
    set_values(&trial.tensors[Y], search->query);
    if (search->mask) {
        trial.tensors[WHERE] = tensor_dense(GRED_BOOL, SHAPE(ROWS));
        tensor_allocate(&trial.tensors[WHERE], 1);
        for (int row = 0; row < ROWS; row++)
            tensor_set(&trial.tensors[WHERE], row, search->mask[row] == '1');
    }
    trial.job.index_offset = search->index_offset;
    trial.answers = search->scores;
    trial.answer_count = search->k;
    add_pair_outputs(&trial, search->out);
    suite_run(suite, &trial);
    for (int i = 0; i < search->k; i++) {
        int64_t index = (int64_t)tensor_result_bits(&trial.tensors[INDICES], i);

        if (index != search->indices[i])
            suite_fail(suite, &trial, "place %d has the index %" PRId64 ", not %" PRId64, i, index,
                       search->indices[i]);
    }
    trial_free(&trial);
}

const struct group search_examples_group = {
    "search-examples", {COUNT(searches), COUNT(searches), COUNT(searches)}, .run = run_search};
