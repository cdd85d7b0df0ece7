/* Searches: seeded combinations, and the shapes at which loops change. */
#include "generate.h"

/* ---- Random trials ---- */

static void add_random_outputs(struct random *random, struct trial *trial)
{
    struct shape shape = trial_result_shape(trial, false);
    gred_dtype scores = trial_pair_output(trial), indices = one_in(random, 3) ? GRED_I32 : GRED_I64;

    if (scores != GRED_I64 && one_in(random, 4))
        scores = scores == GRED_F32 ? GRED_F64 : GRED_F32;
    trial_set_output(trial, OUT, random_layout(random, scores, shape, 0, false));
    if (one_in(random, 8))
        return;
    trial_set_output(trial, INDICES, random_layout(random, indices, shape, 0, false));
    if (one_in(random, 4))
        trial->job.index_offset =
            random_below(random, INT64_C(1) << (indices == GRED_I64 ? 60 : 30));
}

static void run_random(struct suite *suite, int number)
{
    static const int64_t budgets[SIZES] = {8000, 24000, 300000};
    static const gred_dtype accumulators[] = {0, 0, 0, 0, GRED_F32, GRED_F64};
    struct random *random = &suite->random;
    struct type_pair pair = nth_type_pair(suite, number);
    int64_t budget = budgets[suite->size];
    int64_t depth = random_depth(random, one_in(random, 4) ? budget / 8 : 200);
    int64_t most = budget / larger(depth, 16);
    int64_t rows =
        one_in(random, 4) ? random_extent(random, most) : random_between(random, 1, most);

    rows = one_in(random, 30) ? 0 : rows;

    int64_t count = random_extent(random, smaller(4 * most / larger(rows, 1) + 4, 70));
    int64_t k = one_in(random, 2) ? random_between(random, 1, 10) : random_extent(random, 1000);
    struct shape asked = count == 1 && one_in(random, 2) ? SHAPE(depth) : SHAPE(count, depth);

    asked.extents[0] = asked.rank == 2 && one_in(random, 40) ? 0 : asked.extents[0];

    struct tensor table = random_layout(random, pair.x, SHAPE(rows, depth), 0, true);
    struct tensor queries = random_layout(random, pair.y, asked, 0, true);
    struct trial trial = search_trial(number % 3, table, queries, (int)k);

    trial.job.accumulate = suite->size == SMALL ? 0 : PICK(random, accumulators);
    fill_pairs(suite, &trial);
    if (one_in(random, 3))
        add_pair_mask(suite, &trial, false);
    add_random_outputs(random, &trial);
    cover(&suite->coverage, "rows %s", !rows ? "none" : rows < k ? "too-few" : "enough");
    cover(&suite->coverage, "depth %s", !depth ? "none" : depth > 1024 ? "blocks" : "one-block");
    cover(&suite->coverage, "query-rank %d", asked.rank);
    if (trial_has(&trial, WHERE))
        cover(&suite->coverage, "mask-rank %d", trial.tensors[WHERE].shape.rank);
    suite_finish(suite, &trial);
}

#define TYPES "f16 bf16 f32 f64 f8e4m3 f8e5m2 i8 u8 i16 u16 i32 u32 i64 bool "
#define LAYOUTS "empty misaligned gaps negative permuted broadcast "

/* clang-format off */
DEMANDS(covers_searches,
    {"input ", TYPES LAYOUTS},
    {"y ", TYPES LAYOUTS},
    {"where ", "broadcast negative gaps"},
    {"output ", "f32 f64 i64 negative permuted"},
    {"indices ", "i32 i64"},
    {"rows ", "none too-few enough"},
    {"depth ", "none one-block blocks"},
    {"query-rank ", "1 2"},
    {"mask-rank ", "1 2"},
    {"", "metric-cosine metric-l2 index-offset accumulate-f32 accumulate-f64"},
    {"special ", "nan inf -inf -0 extremes underflow overflow"})
/* clang-format on */

const struct group searches_group = {
    "searches", {12, 196, 1176}, .endless = true, run_random, .covers_in_depth = covers_searches};

/* ---- Shapes ---- */

#define OF(table, queries) .types = {GRED_##table, GRED_##queries}

static const struct batch {
    int64_t rows, depth, queries;
    int k;
    struct type_pair types;
    bool masked;
} batches[] = {
    /* The size SMALL has these. */
    {3000, 24, 1, 1024, OF(F32, F32)},
    {150, 384, 7, 10, OF(F32, F32)},
    {21, 2050, 3, 5, OF(F32, F32)},
    {90, 17, 70, 3, OF(F32, F32), true},
    {0, 8, 2, 3, OF(F32, F32)},
    {50, 0, 2, 3, OF(F32, F32)},
    /* Each number of queries that a kernel takes at once, and more than a slice does. */
    {133, 100, 2, 10, OF(F16, F32)},
    {133, 100, 11, 10, OF(BF16, F32)},
    {133, 40, 13, 10, OF(F16, F16), true},
    {133, 40, 25, 40, OF(I8, F32)},
    {70, 33, 49, 1, OF(F64, F64)},
    {70, 5, 259, 2, OF(F32, F32), true},
    /* Exact sums that need several blocks. */
    {35, 1100, 5, 4, OF(U8, U8)},
    {35, 300, 14, 4, OF(I8, U8)},
    {19, 3100, 2, 4, OF(I8, I8)},
    /* Long rows, and a long table. */
    {5, 20001, 2, 4, OF(F16, F32)},
    {40000, 3, 1, 100, OF(F32, F32)},
    /* Shortlists that must serve several passes. This one is tried with one metric. */
    {2100, 1, 520, 1024, OF(F32, F32)},
};

#define SMALL_BATCHES 6
#define USUAL_BATCHES (COUNT(batches) - 1)

static void run_batch(struct suite *suite, int number)
{
    int turn = number / USUAL_BATCHES, place = turn < 3 ? number % USUAL_BATCHES : USUAL_BATCHES;
    const struct batch *batch = &batches[place];
    struct trial trial = plain_search(suite, (place + turn) % 3, batch->types,
                                      SHAPE(batch->rows, batch->depth), batch->queries, batch->k);

    if (batch->masked)
        add_pair_mask(suite, &trial, true);
    add_pair_outputs(&trial, 0);
    suite_finish(suite, &trial);
}

const struct group search_shapes_group = {
    "search-shapes",
    {SMALL_BATCHES, 3 * USUAL_BATCHES + 1, 3 * USUAL_BATCHES + 1},
    .run = run_batch};
