/* vecdot, squared-distance and cosine: seeded combinations, and the shapes at which loops change.
 */
#include "generate.h"

/* ---- Random trials ---- */

static void run_random(struct suite *suite, int number)
{
    struct random *random = &suite->random;
    struct type_pair pair = nth_type_pair(suite, number);
    struct trial trial = random_pair_trial(suite, nth_pair_operator(number), pair);
    struct shape shape = trial.tensors[X].shape;
    int axis = trial.job.axes[0];

    if (axis == shape.rank - 1 && one_in(random, 2))
        trial.job.axis_count = GRED_AXES_DEFAULT;
    else if (one_in(random, 2))
        trial.job.axes[0] -= shape.rank;
    random_options(random, &trial.job, number);
    fill_pairs(suite, &trial);
    if (one_in(random, 3))
        add_pair_mask(suite, &trial, false);

    gred_dtype out = one_in(random, 4)   ? (gred_dtype)random_between(random, 1, LAST_OUTPUT_TYPE)
                     : one_in(random, 4) ? GRED_F64
                                         : trial_pair_output(&trial);
    int block_base = random_block_base(random);

    shape = trial_result_shape(&trial, one_in(random, 2));
    trial_set_output(&trial, OUT, random_layout(random, out, shape, block_base, false));
    random_scaling(random, &trial);
    suite_finish(suite, &trial);
}

#define TYPES "f16 bf16 f32 f64 f8e4m3 f8e5m2 i8 u8 i16 u16 i32 u32 i64 bool "
#define LAYOUTS "empty misaligned gaps negative permuted broadcast "

/* clang-format off */
DEMANDS(covers_pairs,
    {"where ", "vecdot squared-distance cosine broadcast negative"},
    {"input ", TYPES LAYOUTS},
    {"y ", TYPES LAYOUTS},
    {"output ", "f16 bf16 f32 f64 i8 i64 bool negative padding"},
    {"repeats ", "x y both"},
    {"drops ", "x y"},
    {"axes ", "default negative kept dropped"},
    {"", "alpha beta round-trunc nan-omit nan-zero accumulate-f32 accumulate-f64"},
    {"special ", "left-out nan inf -inf -0 greatest tiniest extremes underflow overflow"})
/* clang-format on */

/* Every other case has the next of all the pairs of types. */
#define ALL_TYPES (2 * LAST_INPUT_TYPE * LAST_INPUT_TYPE)

const struct group pairs_group = {"pairs",
                                  {12, ALL_TYPES, 6 * ALL_TYPES},
                                  .endless = true,
                                  run_random,
                                  .covers_in_depth = covers_pairs};

/* ---- Shapes ---- */

static const struct batch {
    int64_t rows, length;
    const char *tag;
    bool shares_y;
} batches[] = {
    /* The size SMALL has these. */
    {37, 17, "ab", false},
    {5, 1025, "ab", true},
    {1, 5 * 1024 + 1, "ab", false},
    {33, 1100, "ba", false},
    {70, 3, "ab", true},
    {1, 70001, "ab", false},
    /* Round a vector, the chains and a block. */
    {300, 1, "ab", false},
    {21, 15, "ab", false},
    {67, 16, "ab", true},
    {19, 63, "ab", true},
    {18, 65, "ab", false},
    {7, 255, "ab", false},
    {9, 257, "ab", true},
    {6, 1023, "ab", false},
    {4, 1024, "ab", true},
    /* Blocks that make uneven trees. */
    {6, 3 * 1024, "ab", false},
    {7, 4 * 1024 + 15, "ab", true},
    {2, 11 * 1024 - 1, "ab", false},
    {1, (1 << 18) + 1000, "ab", false},
    /* Columns. */
    {16, 1, "ba", false},
    {1030, 5, "ba", true},
    {47, 17, "ba", false},
    {17, 65, "ba", true},
    {15, 1025, "ba", false},
    {16, 3 * 1024 + 1, "ba", true},
};

#define SMALL_BATCHES 6

/* Each batch meets each operator. */
static void run_batch(struct suite *suite, int number)
{
    static const struct type_pair pairs[] = {{GRED_F32, GRED_F32},
                                             {GRED_F16, GRED_F16},
                                             {GRED_I8, GRED_U8},
                                             {GRED_F64, GRED_F64},
                                             {GRED_BF16, GRED_F32}};
    const struct batch *batch = &batches[number % COUNT(batches)];
    int turn = number / COUNT(batches);
    struct type_pair pair =
        pairs[suite->size == SMALL ? 0 : (number + turn / 3 + turn) % COUNT(pairs)];
    struct shape shape = SHAPE(batch->rows, batch->length);
    struct tensor y = batch->shares_y
                          ? tensor_repeated(tensor_dense(pair.y, SHAPE(1, batch->length)), shape)
                          : tensor_tagged(pair.y, shape, batch->tag);
    struct trial trial = pair_trial(nth_pair_operator(number % COUNT(batches) + turn),
                                    tensor_tagged(pair.x, shape, batch->tag), y, 1);

    fill_plain_pairs(&suite->random, &trial);
    add_pair_outputs(&trial, 0);
    suite_finish(suite, &trial);
}

const struct group pair_shapes_group = {
    "pair-shapes", {SMALL_BATCHES, 3 * COUNT(batches), 15 * COUNT(batches)}, .run = run_batch};
