/*
 * Partial states: the first reduced axis is cut into pieces, each piece is reduced to states, and
 * the states are merged. The result must meet the reference, and if the pieces are equal powers of
 * two it must have the bits of the job in one piece. States are compared and hashed like any
 * output.
 */
#include "generate.h"

#define REDUCTIONS (BASIC_OPERATORS - 4) /* all but the softmax family */

struct cutting {
    struct suite *suite;
    const struct trial *whole;
    int axis;
    gred_dtype state;
    int64_t inner; /* reduced elements for each index along `axis` */
};

/* For pairs, it is the one type that would give the same arithmetic in both inputs. */
static gred_dtype source_of(const struct trial *whole)
{
    if (!trial_has(whole, Y) || whole->job.op == GRED_COMPARE)
        return whole->tensors[X].dtype;
    return trial_arithmetic(whole) == GRED_I64 ? GRED_I8 : trial_pair_output(whole);
}

static struct trial follower_of(const struct trial *whole, struct tensor x)
{
    struct trial trial = trial_of(whole->job.op, x, whole->reduced);

    trial.job = whole->job;
    if (is_state(x.dtype)) {
        trial.job.state_source = source_of(whole);
        trial.job.state_weights = whole->tensors[WEIGHTS].dtype;
        trial.source = whole;
    }
    return trial;
}

/* The part of a tensor from `first` along the axis, in a copy of all its memory. */
static struct tensor cut_out(const struct cutting *cutting, struct tensor tensor, int64_t first,
                             int64_t length)
{
    tensor.before = memcpy(allocate(tensor.bytes), tensor.before, tensor.bytes);
    tensor.after = NULL;
    tensor.layout[0] = 0; /* a tag would give the piece strides of its own */
    tensor.origin += first * tensor.strides[cutting->axis] * types[tensor.dtype].bytes;
    tensor.shape.extents[cutting->axis] = length;
    return tensor;
}

static struct trial piece_of(const struct cutting *cutting, int64_t first, int64_t length)
{
    const struct trial *whole = cutting->whole;
    struct trial trial = follower_of(whole, cut_out(cutting, whole->tensors[X], first, length));

    for (enum role role = WHERE; role <= WEIGHTS; role++)
        if (trial_has(whole, role))
            trial.tensors[role] = cut_out(cutting, trial_broadcast(whole, role), first, length);
    if (trial_has(whole, Y))
        trial.tensors[Y] = cut_out(cutting, whole->tensors[Y], first, length);
    if (has_trait(trial.job.op, SELECTS | SUMMARIZES))
        trial.job.index_offset = first * cutting->inner;
    return trial;
}

/* Runs a trial into states, and puts them at `place` along the axis of `states`. */
static void collect(const struct cutting *cutting, struct trial *trial, struct tensor *states,
                    int64_t place)
{
    const struct tensor *out = &trial->tensors[OUT];
    unsigned axis = 1u << cutting->axis;

    trial->job.alpha = 1;
    trial->job.beta = 0;
    trial_dense_output(trial, cutting->state);
    suite_run(cutting->suite, trial);
    for (int64_t row = shape_count(&out->shape, ALL_AXES) - 1; row >= 0; row--)
        memcpy(states->before + states->origin + tensor_offset(states, axis, place) +
                   tensor_offset(states, ~axis, row),
               out->after + out->origin + tensor_offset(out, ALL_AXES, row),
               types[cutting->state].bytes);
    trial_free(trial);
}

/*
 * The job that merges a range, with its states made. With `levels` above 1 each of those is itself
 * merged from quarters.
 */
static struct trial merger_of(const struct cutting *cutting, int64_t first, int64_t length,
                              int64_t piece, int levels)
{
    struct shape shape = trial_result_shape(cutting->whole, true);

    shape.extents[cutting->axis] = (length + piece - 1) / piece;

    struct tensor states = random_strides(&cutting->suite->random, cutting->state, shape, false);

    tensor_allocate(&states, 0xff);
    for (int64_t done = 0; done < length; done += piece) {
        int64_t part = smaller(piece, length - done);
        struct trial trial = levels > 1
                                 ? merger_of(cutting, first + done, part, piece / 4, levels - 1)
                                 : piece_of(cutting, first + done, part);

        collect(cutting, &trial, &states, done / piece);
    }
    return follower_of(cutting->whole, states);
}

static void copy_outputs(struct trial *to, const struct trial *from)
{
    for (enum role role = OUT; role <= INDICES && from->tensors[role].dtype; role++) {
        struct tensor *tensor = &to->tensors[role];

        *tensor = from->tensors[role];
        tensor->before = memcpy(allocate(tensor->bytes), tensor->before, tensor->bytes);
        tensor->after = NULL;
    }
}

static struct trial whole_trial(struct suite *suite, struct wish wish, struct tensor x,
                                unsigned reduced)
{
    struct random *random = &suite->random;
    gred_op op = wish.op;
    struct trial whole = trial_of(op, x, reduced);

    random_options(random, &whole.job, wish.turn);
    fill_inputs(suite, &whole);
    add_extras(suite, &whole, wish.extras);
    trial_dense_output(&whole, has_trait(op, GIVES_INDEX | SUMMARIZES) || one_in(random, 2)
                                   ? usual_output_type(op, x.dtype)
                                   : GRED_F64);
    random_scaling(random, &whole);
    if (has_trait(op, SELECTS) && !has_trait(op, GIVES_INDEX))
        trial_set_output(&whole, INDICES, tensor_dense(GRED_I64, whole.tensors[OUT].shape));
    return whole;
}

static gred_dtype state_type_of(gred_op op)
{
    return op == GRED_STATS     ? GRED_SUMMARY_STATE
           : op == GRED_COMPARE ? GRED_COMPARISON_STATE
                                : GRED_STATE;
}

/* Runs a trial whole, and in pieces along its axis 1. */
static void finish_in_pieces(struct suite *suite, struct trial *whole, int64_t piece, int levels,
                             bool even)
{
    const struct shape *shape = &whole->tensors[X].shape;
    struct cutting cutting = {suite, whole, 1, state_type_of(whole->job.op),
                              shape_count(shape, whole->reduced & ~2u)};

    suite_run(suite, whole);

    struct trial merger = merger_of(&cutting, 0, shape->extents[1], piece, levels);

    copy_outputs(&merger, whole);
    suite_run(suite, &merger);
    if (even && !tensors_agree(&merger.tensors[OUT], &whole->tensors[OUT]))
        suite_fail(suite, &merger, "pieces of %d in %d levels do not give the bits of one piece",
                   (int)(piece * cutting.inner), levels);
    trial_free(&merger);
    trial_free(whole);
}

static void run_operator(struct suite *suite, struct wish wish)
{
    gred_op op = wish.op;
    struct random *random = &suite->random;
    bool chunked = op == GRED_LOGSUMEXP;
    bool even = !one_in(random, 4), by_columns = one_in(random, 2);
    int levels = one_in(random, 4) ? 2 : 1;
    int64_t inner = one_in(random, 4) ? 8 : 1;
    int64_t least = chunked && even ? 4096 / inner
                                    : INT64_C(1) << random_below(random, op == GRED_STATS ? 11 : 7);
    int64_t piece = (even ? least : random_between(random, 1, 3 * least)) * (levels > 1 ? 4 : 1);
    int64_t length = random_between(random, 1, piece * (chunked ? 3 : 6));
    int64_t rows = random_extent(random, chunked ? 2 : least > 64 ? 5 : 40);
    gred_dtype dtype = random_input_type(random);
    struct tensor x = tensor_tagged(dtype, SHAPE(rows, length, inner), by_columns ? "bca" : "abc");
    struct trial whole = whole_trial(suite, wish, x, 6);

    finish_in_pieces(suite, &whole, piece, levels, even);
}

static void run(struct suite *suite, int number)
{
    run_operator(suite, (struct wish){nth_operator(number, false), .turn = number / REDUCTIONS});
}

static void run_stats(struct suite *suite, int number)
{
    run_operator(suite, (struct wish){GRED_STATS, .turn = number});
}

/* Every third case has weights. */
static void run_chosen(struct suite *suite, int number)
{
    int turn = number / 3, masked = number - turn - 1;
    struct wish wish = nth_wish(turn, WITH_WEIGHTS);

    wish.extras |= random_extras(&suite->random, WITH_MASK, 2);
    if (number % 3)
        wish = (struct wish){masked % (REDUCTIONS + 1) ? nth_operator(masked, false) : GRED_STATS,
                             masked / REDUCTIONS, .extras = WITH_MASK};
    run_operator(suite, wish);
}

/* Pieces that are not whole blocks give other bits, but keep to the bound. */
static void run_two_inputs(struct suite *suite, gred_op op, int number)
{
    struct random *random = &suite->random;
    struct type_pair pair = nth_type_pair(suite, number);
    bool even = !one_in(random, 4), shares_y = one_in(random, 3);
    int levels = one_in(random, 6) ? 2 : 1;
    int64_t least = even ? 1024 << random_below(random, 2) : random_between(random, 1, 2000);
    int64_t piece = least * (levels > 1 ? 4 : 1), length = random_between(random, piece, 4 * piece);
    struct shape shape = SHAPE(random_extent(random, 40000 / length), length);
    const char *tag = one_in(random, 3) ? "ba" : "ab";
    struct tensor y = shares_y ? tensor_repeated(tensor_dense(pair.y, SHAPE(1, length)), shape)
                               : tensor_tagged(pair.y, shape, tag);
    struct trial whole = pair_trial(op, tensor_tagged(pair.x, shape, tag), y, 1);

    random_options(random, &whole.job, number);
    fill_pairs(suite, &whole);
    if (one_in(random, 3))
        add_pair_mask(suite, &whole, true);
    add_pair_outputs(&whole, one_in(random, 4) && op != GRED_COMPARE ? GRED_F64 : 0);
    random_scaling(random, &whole);
    finish_in_pieces(suite, &whole, piece, levels, even);
}

static void run_pairs(struct suite *suite, int number)
{
    run_two_inputs(suite, nth_pair_operator(number), number);
}

static void run_compare(struct suite *suite, int number)
{
    run_two_inputs(suite, GRED_COMPARE, number);
}

const struct group comparison_states_group = {
    "comparison-states", {2, 30, 300}, .endless = true, .run = run_compare};

const struct group pair_states_group = {
    "pair-states", {3, 78, 780}, .endless = true, .run = run_pairs};

const struct group chosen_states_group = {
    "chosen-states", {4, 162, 1620}, .endless = true, .run = run_chosen};

const struct group summary_states_group = {
    "summary-states", {2, 80, 800}, .endless = true, .run = run_stats};

const struct group states_group = {
    "states", {REDUCTIONS, 20 * REDUCTIONS, 200 * REDUCTIONS}, .endless = true, .run = run};
