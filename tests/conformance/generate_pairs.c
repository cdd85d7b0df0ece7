/* Types, shapes and data for vecdot, squared-distance, cosine and search. */
#include <math.h>

#include "generate.h"

struct type_pair nth_type_pair(const struct suite *suite, int number)
{
    /* A GPU compiles a kernel for each pair of types, so the size SMALL has only the first four. */
    static const struct type_pair common[] = {
        {GRED_F32, GRED_F32}, {GRED_F16, GRED_F32},   {GRED_I8, GRED_U8},    {GRED_F64, GRED_F32},
        {GRED_F32, GRED_F32}, {GRED_BF16, GRED_BF16}, {GRED_I8, GRED_I8},    {GRED_F64, GRED_F64},
        {GRED_F16, GRED_F16}, {GRED_U8, GRED_U8},     {GRED_BF16, GRED_F32}, {GRED_I8, GRED_F32},
        {GRED_U8, GRED_F16},
    };
    int turn = number / 2;

    if (suite->size == SMALL)
        return common[number % 4];
    if (number % 2 == 0)
        return common[turn % COUNT(common)];
    return (struct type_pair){1 + turn % LAST_INPUT_TYPE,
                              1 + (turn + turn / LAST_INPUT_TYPE) % LAST_INPUT_TYPE};
}

int64_t random_depth(struct random *random, int64_t most)
{
    static const int64_t edges[] = {16, 32, 64, 128, 256, 384, 1024, 2048, 3072, 4096, 5120};
    int64_t edge = PICK(random, edges);

    if (edge < most && one_in(random, 2))
        return edge + random_between(random, -1, 1);
    return one_in(random, 30) ? 0 : random_extent(random, most);
}

/* ---- Trials ---- */

struct trial pair_trial(gred_op op, struct tensor x, struct tensor y, int axis)
{
    struct trial trial = trial_of(op, x, 1u << axis);

    trial.tensors[Y] = y;
    return trial;
}

static struct shape random_joint_shape(struct suite *suite, int *axis)
{
    static const int64_t budgets[SIZES] = {6000, 16000, 300000};
    static const int ranks[] = {1, 2, 2, 2, 2, 3, 3, 4};
    struct random *random = &suite->random;
    struct shape shape = {.rank = PICK(random, ranks)};
    int64_t budget = budgets[suite->size];
    int64_t length = random_depth(random, one_in(random, 2) ? budget : budget / 16);

    *axis = one_in(random, 2) ? shape.rank - 1 : (int)random_below(random, shape.rank);
    budget /= larger(length, 16);
    for (int i = shape.rank - 1; i >= 0; i--) {
        int64_t most = larger(budget, 3);

        shape.extents[i] = i == *axis           ? length
                           : one_in(random, 3)  ? most
                           : one_in(random, 40) ? 0
                                                : random_extent(random, most);
        budget /= i == *axis ? 1 : larger(shape.extents[i], 1);
    }
    return shape;
}

/* An input that the job gets with the extent 1 along the axes of `repeats`, or without them. */
static struct tensor random_input(struct random *random, gred_dtype dtype, struct shape joint,
                                  unsigned repeats, bool may_drop)
{
    struct shape own = joint;

    for (int axis = 0; axis < own.rank; axis++)
        own.extents[axis] = repeats >> axis & 1 ? 1 : own.extents[axis];

    struct tensor tensor = tensor_repeated(random_layout(random, dtype, own, 0, true), joint);

    /* An empty tensor has no memory, so the job must get it as empty too. */
    for (int axis = 0; axis < own.rank; axis++) {
        if (!joint.extents[axis]) {
            own.extents[axis] = 0;
            tensor.repeats &= ~(1u << axis);
        }
    }
    while (may_drop && tensor.dropped < own.rank && own.extents[tensor.dropped] == 1)
        tensor.dropped++;
    return tensor;
}

struct trial random_pair_trial(struct suite *suite, gred_op op, struct type_pair pair)
{
    struct random *random = &suite->random;
    int axis;
    struct shape shape = random_joint_shape(suite, &axis);
    unsigned repeated = one_in(random, 2) ? (unsigned)random_bits(random) : 0;
    unsigned in_x = one_in(random, 2) ? (unsigned)random_bits(random) : 0;
    int64_t drops = random_below(random, 3);

    repeated &= one_in(random, 4) ? ALL_AXES : ~(1u << axis);

    struct tensor x = random_input(random, pair.x, shape, repeated & in_x, drops == 0);
    struct tensor y = random_input(random, pair.y, shape, repeated & ~in_x, drops == 1);

    if (x.repeats || y.repeats)
        cover(&suite->coverage, "repeats %s", !x.repeats ? "y" : y.repeats ? "both" : "x");
    if (x.dropped || y.dropped)
        cover(&suite->coverage, "drops %s", x.dropped ? "x" : "y");
    return pair_trial(op, x, y, axis);
}

struct trial search_trial(gred_metric metric, struct tensor table, struct tensor queries, int k)
{
    struct trial trial = pair_trial(GRED_SEARCH, table, queries, 1);

    trial.job.axis_count = GRED_AXES_DEFAULT;
    trial.job.metric = metric;
    trial.job.k = k;
    return trial;
}

struct trial plain_search(struct suite *suite, gred_metric metric, struct type_pair pair,
                          struct shape table, int64_t queries, int k)
{
    struct trial trial = search_trial(metric, tensor_dense(pair.x, table),
                                      tensor_dense(pair.y, SHAPE(queries, table.extents[1])), k);

    fill_plain_pairs(&suite->random, &trial);
    return trial;
}

void add_pair_outputs(struct trial *trial, gred_dtype dtype)
{
    trial_dense_output(trial, dtype ? dtype : trial_pair_output(trial));
    if (has_trait(trial->job.op, QUERIED))
        trial_set_output(trial, INDICES, tensor_dense(GRED_I64, trial->tensors[OUT].shape));
}

void add_pair_mask(struct suite *suite, struct trial *trial, bool tidy)
{
    struct tensor *tensors = trial->tensors;

    if (has_trait(trial->job.op, QUERIED)) {
        struct shape shape = trial_element_shape(trial);
        struct trial scores =
            trial_of(GRED_TOPK, tensor_dense(GRED_F32, shape), 1u << (shape.rank - 1));

        add_mask(&suite->random, &scores, tidy);
        tensors[WHERE] = scores.tensors[WHERE];
        return;
    }
    add_extras(suite, trial, WITH_MASK | (tidy ? TIDY : 0));
    if (!repeats_elements(&tensors[Y]) && one_in(&suite->random, 2)) {
        struct trial swapped = *trial;

        swapped.tensors[X] = tensors[Y];
        spoil_what_is_left_out(suite, &swapped);
    }
}

/* ---- Data ---- */

/* Integers at one end of their range, or at both, make the greatest terms. */
static void fill_with_extremes(struct random *random, struct tensor *tensor)
{
    const struct type *type = &types[tensor->dtype];
    int64_t ends = random_below(random, 3);

    for (int64_t i = shape_count(&tensor->shape, ALL_AXES) - 1; i >= 0; i--) {
        bool is_low = ends == 2 ? one_in(random, 2) : ends;

        /* A few odd terms show a sum that has been rounded. */
        tensor_set(tensor, i, (double)(is_low ? type->lowest + one_in(random, 9) : type->highest));
    }
}

/* Floats whose products are about to leave the range of their type, at one end or the other. */
static void fill_near_limits(struct random *random, struct tensor *tensor, bool tiny)
{
    const struct type *type = &types[tensor->dtype];
    int half = 1 << (type->exponent_bits - 2);
    int64_t exponent =
        tiny ? -half - random_below(random, type->fraction_bits) : half - random_below(random, 8);

    for (int64_t i = shape_count(&tensor->shape, ALL_AXES) - 1; i >= 0; i--)
        tensor_set(tensor, i, ldexp(random_bell(random), (int)exponent));
}

void fill_plain_pairs(struct random *random, struct trial *trial)
{
    for (enum role role = X; role <= Y; role += Y - X)
        fill(random, &trial->tensors[role],
             is_integer(trial->tensors[role].dtype) || is_limited(trial->tensors[role].dtype)
                 ? ANY_BITS
                 : BELL);
}

void fill_pairs(struct suite *suite, struct trial *trial)
{
    struct random *random = &suite->random;
    bool at_limits = one_in(random, 5), tiny = one_in(random, 2);
    bool searches = has_trait(trial->job.op, QUERIED);

    for (enum role role = X; role <= Y; role += Y - X) {
        struct tensor *tensor = &trial->tensors[role];

        fill(random, tensor, one_in(random, 2) ? BELL : random_below(random, FLAVOURS));
        if (is_integer(tensor->dtype) && (at_limits || one_in(random, 4))) {
            fill_with_extremes(random, tensor);
            cover(&suite->coverage, "special extremes");
        } else if (at_limits) {
            fill_near_limits(random, tensor, tiny);
            cover(&suite->coverage, "special %s", tiny ? "underflow" : "overflow");
        }
        if (one_in(random, trial->job.nan ? 2 : 6))
            sprinkle(suite, tensor, searches ? 1u << (tensor->shape.rank - 1) : trial->reduced);
    }
}

void make_alike(struct random *random, struct trial *trial)
{
    struct tensor *x = &trial->tensors[X], *y = &trial->tensors[Y];
    int64_t count = shape_count(&x->shape, ALL_AXES),
            odds = random_between(random, 1, 2 * count + 1);

    if (is_limited(y->dtype) && x->dtype != y->dtype)
        return;
    for (int64_t i = 0; i < count; i++) {
        uint64_t bits = load_bits(x->dtype, x->before + x->origin + tensor_offset(x, ALL_AXES, i));

        if (x->dtype != y->dtype &&
            !(is_integer(x->dtype) && types[y->dtype].bytes == 8 && is_integer(y->dtype)))
            bits = encode_real(y->dtype, (double)decode(x->dtype, bits), GRED_ROUND_NEAREST);
        store_bits(y->dtype, y->before + y->origin + tensor_offset(y, ALL_AXES, i),
                   bits ^ one_in(random, odds));
    }
}
