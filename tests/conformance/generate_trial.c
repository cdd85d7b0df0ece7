/* A trial whose shape, axes, types, layouts and options are all left to chance. */
#include "generate.h"

static struct shape random_shape(struct suite *suite)
{
    static const int ranks[] = {0, 1, 1, 2, 2, 2, 2, 2, 3, 3, 3, 3, 4, 4, 4, 5, 5, 6, 7, 8};
    static const int64_t budgets[SIZES][4] = {
        [SMALL] = {300, 2000, 4000, 12000},
        [NORMAL] = {100, 1000, 8000, 60000},
        [LARGEST] = {100, 2000, 30000, 400000},
    };
    struct random *random = &suite->random;
    struct shape shape = {.rank = PICK(random, ranks)};
    int64_t budget = PICK(random, budgets[suite->size]);
    int order[GRED_MAX_RANK] = {0};

    random_order(random, shape.rank, order);
    for (int i = 0; i < shape.rank; i++) {
        int to_come = shape.rank - 1 - i;
        int64_t most = larger(budget >> to_come, 2);
        int64_t extent = random_extent(random, to_come > 2 ? smaller(most, 5) : most);

        if (to_come == 0 && !one_in(random, 4))
            extent = larger(extent, most - random_below(random, most / 2));
        shape.extents[order[i]] = extent;
        budget /= extent;
    }
    if (shape.rank && one_in(random, 20))
        shape.extents[order[0]] = 0;
    return shape;
}

/* Rows or columns, or something between. Returns the axis that is to be reduced, as a bit. */
static unsigned random_batch(struct suite *suite, struct shape *shape)
{
    static const int64_t budgets[SIZES] = {10000, 40000, 400000};
    struct random *random = &suite->random;
    int64_t budget = budgets[suite->size], length = random_extent(random, budget / 4);

    if (one_in(random, 5)) {
        length = 4096 * random_between(random, 1, budget / 8192);
        length += random_between(random, -1, 1);
    }
    length = one_in(random, 40) ? 0 : length;

    int64_t most = budget / larger(length, 16) + 1, rows = random_extent(random, most);
    int64_t inner = random_extent(random, rows);

    switch (random_below(random, 8)) {
    case 0:
        *shape = SHAPE(length);
        return 1;
    case 1:
    case 2:
        *shape = SHAPE(length, rows);
        return 1;
    case 3:
    case 4:
        *shape = SHAPE(larger(rows / inner, 1), length, inner);
        return 2;
    default:
        *shape = SHAPE(rows, length);
        return 2;
    }
}

static unsigned random_axes(struct random *random, int rank)
{
    if (rank && one_in(random, 3))
        return 1u << (one_in(random, 2) ? rank - 1 : random_below(random, rank));
    return (unsigned)random_below(random, 1 << rank);
}

/* Says the same axes in another way. Returns whether the output must keep the input's rank. */
static bool respell_axes(struct random *random, struct trial *trial, bool may_infer)
{
    const struct shape *shape = &trial->tensors[X].shape;
    unsigned all = (1u << shape->rank) - 1,
             usual = has_trait(trial->job.op, LAST_AXIS) ? all & ~(all >> 1) : all;
    gred_job *job = &trial->job, listed = *job;
    int order[GRED_MAX_RANK] = {0};

    if (trial->reduced == usual && one_in(random, 2)) {
        job->axis_count = GRED_AXES_DEFAULT;
    } else if (trial->reduced == all && one_in(random, 2)) {
        job->axis_count = GRED_AXES_ALL;
    } else if (may_infer && one_in(random, 6)) {
        job->axis_count = GRED_AXES_INFER;
    } else {
        random_order(random, job->axis_count, order);
        for (int i = 0; i < job->axis_count; i++)
            job->axes[i] = listed.axes[order[i]] - (one_in(random, 3) ? shape->rank : 0);
    }
    return job->axis_count == GRED_AXES_INFER;
}

static void add_indices(struct random *random, struct trial *trial, int block_base)
{
    bool gives_index = has_trait(trial->job.op, GIVES_INDEX);

    if (!gives_index && (one_in(random, 2) || (trial->job.k && one_in(random, 2)))) {
        gred_dtype dtype = one_in(random, 2) ? GRED_I64 : GRED_I32;
        struct shape shape = trial_result_shape(trial, one_in(random, 2));

        if (trial->job.axis_count == GRED_AXES_INFER)
            shape = trial->tensors[OUT].shape;
        trial_set_output(trial, INDICES, random_layout(random, dtype, shape, block_base, false));
    }

    gred_dtype dtype = trial->tensors[gives_index ? OUT : INDICES].dtype;
    const struct shape *shape = &trial->tensors[X].shape;

    if (dtype && one_in(random, 4))
        trial->job.index_offset = random_below(random, INT64_C(1) << (dtype == GRED_I64 ? 40 : 30));
    trial->refused = dtype && !trial_has(trial, WHERE) && !trial_is_grouped(trial) &&
                     !shape_count(shape, trial->reduced) && shape_count(shape, ~trial->reduced);
}

/* Makes x a box out of a larger tensor, by so little that indices still fit i32. */
static void place_in_whole(struct random *random, struct trial *trial)
{
    const struct shape *shape = &trial->tensors[X].shape;

    for (int axis = 0; axis < shape->rank; axis++)
        trial->job.whole_shape[axis] = larger(shape->extents[axis], 1) + random_below(random, 2);
    trial->refused |= shape->rank && trial->job.axis_count == GRED_AXES_INFER;
}

struct trial random_trial(struct suite *suite, struct wish wish)
{
    struct random *random = &suite->random;
    gred_op op = wish.op;
    bool grouped = wish.extras & IN_GROUPS & possible_extras(&(gred_job){.op = op});
    bool adds_axis = has_trait(op, ORDERS | TALLIES);
    struct shape shape;
    unsigned reduced = wish.batched ? random_batch(suite, &shape) : 0;

    while (!wish.batched) {
        shape = random_shape(suite);
        if ((shape.rank || !grouped) && (shape.rank < GRED_MAX_RANK || !adds_axis))
            break;
    }

    gred_dtype dtype = random_input_type(random);
    int block_base = grouped ? 0 : random_block_base(random);
    bool in_place = has_trait(op, NORMALIZES) && dtype <= LAST_OUTPUT_TYPE && one_in(random, 3);
    struct tensor x = wish.batched && one_in(random, 2)
                          ? tensor_dense(dtype, shape)
                          : random_layout(random, dtype, shape, block_base, !in_place);

    if (!wish.batched)
        reduced =
            grouped ? 1u << random_below(random, shape.rank) : random_axes(random, shape.rank);

    struct trial trial = trial_of(op, x, reduced);
    bool may_infer = !grouped && !adds_axis && !has_trait(op, NORMALIZES | RANKS);
    bool keepdims = respell_axes(random, &trial, may_infer) || one_in(random, 2);

    trial.job.smallest = wish.smallest;
    random_options(random, &trial.job, wish.turn);
    random_k(random, &trial);
    if (has_trait(op, TARGETED)) {
        gred_dtype type = one_in(random, 2) ? GRED_I64 : GRED_I32;
        bool keeps = one_in(random, 2) || trial.job.axis_count == GRED_AXES_INFER;
        struct shape each = trial_result_shape(&trial, keeps);

        trial.tensors[DY] = random_layout(random, type, each, block_base, true);
    }
    if (has_trait(op, BACKWARD)) {
        gred_dtype gradient = in_place || !one_in(random, 3) ? dtype : random_input_type(random);

        trial.tensors[DY] = random_layout(random, gradient, shape, block_base, !in_place);
    }
    fill_inputs(suite, &trial);
    add_extras(suite, &trial, wish.extras);

    if (in_place) {
        trial.written = has_trait(op, BACKWARD) && !one_in(random, 3) ? DY : X;
    } else {
        gred_dtype out = random_output_type(random, &trial);

        shape = trial_result_shape(&trial, keepdims);
        trial_set_output(&trial, OUT, random_layout(random, out, shape, block_base, false));
    }
    random_scaling(random, &trial);
    if (has_trait(op, SELECTS | RANKS))
        add_indices(random, &trial, block_base);
    if (has_trait(op, SUMMARIZES) && one_in(random, 4))
        trial.job.index_offset = random_below(random, INT64_C(1) << 40);
    if (wish.boxed)
        place_in_whole(random, &trial);
    trial.refused |= trial.job.k > shape_count(&x.shape, trial.reduced);
    return trial;
}

struct wish nth_wish(int number, unsigned extras)
{
    gred_op ops[LAST_ANSWER];
    int count = 0;

    for (gred_op op = 1; op <= LAST_ANSWER; op++)
        if (op != GRED_TOPK && !(extras & ~possible_extras(&(gred_job){.op = op})))
            ops[count++] = op;
    return (struct wish){ops[number % count], number / count, .extras = extras};
}
