/* kl and compare: seeded combinations, the shapes at which loops change, and the limited types. */
#include "generate.h"

static gred_op nth_contrast(int number)
{
    return number % 2 ? GRED_COMPARE : GRED_KL;
}

/* ---- Random trials ---- */

/* Half of the trials reduce any axes instead of one. */
static void choose_axes(struct random *random, struct trial *trial)
{
    struct trial other = trial_of(trial->job.op, trial->tensors[X], (unsigned)random_bits(random));
    unsigned all = (1u << other.tensors[X].shape.rank) - 1;

    if (one_in(random, 2)) {
        other.tensors[Y] = trial->tensors[Y];
        *trial = other;
    }
    if (trial->reduced == (trial->job.op == GRED_KL ? all ^ all >> 1 : all) && one_in(random, 2))
        trial->job.axis_count = GRED_AXES_DEFAULT;
}

static void run_random(struct suite *suite, int number)
{
    struct random *random = &suite->random;
    struct trial trial =
        random_pair_trial(suite, nth_contrast(number), nth_type_pair(suite, number / 2));
    bool compares = trial.job.op == GRED_COMPARE;

    choose_axes(random, &trial);
    random_options(random, &trial.job, number);
    fill_pairs(suite, &trial);
    if (one_in(random, 2))
        make_alike(random, &trial);
    if (one_in(random, 3))
        add_pair_mask(suite, &trial, false);
    if (compares && one_in(random, 3))
        trial.job.index_offset = INT64_C(1) << 50;
    if (!compares && one_in(random, 4))
        add_extras(suite, &trial, WITH_TEMPERATURES);

    gred_dtype out = compares || one_in(random, 2) ? trial_pair_output(&trial) : GRED_F64;
    struct shape shape = trial_result_shape(&trial, one_in(random, 2));

    trial_set_output(&trial, OUT, random_layout(random, out, shape, 0, false));
    random_scaling(random, &trial);
    suite_finish(suite, &trial);
}

/* clang-format off */
DEMANDS(covers_contrasts,
    {"where ", "kl compare broadcast negative"},
    {"temperatures ", "kl"},
    {"input ", "f16 bf16 f32 f64 f8e4m3 i8 u32 i64 bool empty gaps negative permuted broadcast"},
    {"y ", "f16 bf16 f32 f64 f8e5m2 u8 i32 i64 bool gaps negative permuted broadcast"},
    {"repeats ", "x y both"},
    {"axes ", "default one several kept dropped"},
    {"", "alpha beta nan-omit nan-zero temperature rtol atol tie-last index-offset"},
    {"special ", "left-out nan inf -inf -0 greatest tiniest extremes underflow overflow"})
/* clang-format on */

const struct group contrasts_group = {
    "contrasts", {12, 400, 4000}, .endless = true, run_random, .covers_in_depth = covers_contrasts};

/* ---- Shapes ---- */

static const struct batch {
    int64_t rows, length;
    const char *tag;
} batches[] = {
    /* The size SMALL has these. */
    {5, 1025, "ab"},
    {9, 9 * 1024 + 1, "ba"},
    /* Round a vector, the chains, a block, and the blocks that merge together. */
    {300, 1, "ab"},
    {70, 15, "ab"},
    {7, 15, "ab"},
    {21, 16, "ab"},
    {67, 32, "ab"},
    {19, 33, "ab"},
    {9, 1023, "ab"},
    {4, 1024, "ab"},
    {3, 3 * 1024, "ab"},
    {2, 8 * 1024 + 32, "ab"},
    {1, 70001, "ab"},
    /* Columns. */
    {7, 100, "ba"},
    {8, 1, "ba"},
    {130, 31, "ba"},
    {65, 1100, "ba"},
};

static void run_batch(struct suite *suite, int number)
{
    const struct batch *batch = &batches[number / 2 % COUNT(batches)];
    struct shape shape = SHAPE(batch->rows, batch->length);
    struct trial trial =
        pair_trial(nth_contrast(number), tensor_tagged(GRED_F32, shape, batch->tag),
                   tensor_tagged(GRED_BF16, shape, batch->tag), 1);

    fill_plain_pairs(&suite->random, &trial);
    if (number < 2 * COUNT(batches))
        make_alike(&suite->random, &trial);
    add_pair_outputs(&trial, trial.job.op == GRED_KL ? GRED_F64 : 0);
    suite_finish(suite, &trial);
}

const struct group contrast_shapes_group = {
    "contrast-shapes", {4, 4 * COUNT(batches), 4 * COUNT(batches)}, .run = run_batch};

/* ---- The limited types ---- */

enum { LIMITED_TYPES = GRED_F4E2M1 - GRED_U64 + 1 };

/* A type of one byte has each of its values in a row of its own, and then rows of any. */
static void run_limited(struct suite *suite, int number)
{
    static const gred_op ops[] = {GRED_COMPARE, GRED_STATS, GRED_HISTOGRAM, GRED_COMPARE,
                                  GRED_COMPARE};
    struct random *random = &suite->random;
    int turn = number / LIMITED_TYPES;
    gred_dtype dtype = GRED_U64 + number % LIMITED_TYPES;
    gred_dtype other = turn % COUNT(ops) < 4 ? dtype : dtype == GRED_U64 ? GRED_I64 : GRED_BF16;
    struct shape shape = SHAPE(256, turn < 2 ? 1 : random_between(random, 2, 100));
    struct trial trial = trial_of(ops[turn % COUNT(ops)], tensor_dense(dtype, shape), 2);
    struct tensor *x = &trial.tensors[X];

    fill(random, x, ANY_BITS);
    for (int row = 0; row < 256 && types[dtype].bytes == 1; row++)
        x->before[x->origin + row * shape.extents[1]] = (unsigned char)row;
    if (trial.job.op == GRED_COMPARE) {
        trial.tensors[Y] = tensor_dense(other, shape);
        fill(random, &trial.tensors[Y], ANY_BITS);
        if (turn)
            make_alike(random, &trial);
        add_pair_outputs(&trial, 0);
    } else {
        if (trial.job.op == GRED_HISTOGRAM) {
            trial.tensors[LEVELS] = tensor_dense(GRED_F64, SHAPE(4));
            tensor_allocate(&trial.tensors[LEVELS], 0xff);
            for (int i = 0; i < 4; i++)
                tensor_set(&trial.tensors[LEVELS], i, (double[]){-3, 0.25, 6, 0x1.8p63}[i]);
        }
        trial_dense_output(&trial, usual_output_type(trial.job.op, dtype));
    }
    suite_finish(suite, &trial);
}

const struct group limited_types_group = {
    "limited-types",
    {3 * LIMITED_TYPES, 10 * LIMITED_TYPES, 10 * LIMITED_TYPES},
    .run = run_limited};
