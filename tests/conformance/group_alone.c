/*
 * What a mask, groups or a temperature for each row choose has the bits of the plain operator on
 * those elements alone. Operators that never round are left to the reference, which is exact.
 */
#include "generate.h"
#include "grouping.h"

/* Some elements of one row. They are all of a group, or all that the mask chooses. */
struct excerpt {
    int64_t row, group;
    const int64_t *members;
    int64_t count;
    bool keeps_mask;
};

static struct tensor gather(const struct tensor *from, unsigned reduced,
                            const struct excerpt *excerpt)
{
    struct tensor to = tensor_dense(from->dtype, SHAPE(excerpt->count));
    int64_t item = types[from->dtype].bytes,
            start = from->origin + tensor_offset(from, ~reduced, excerpt->row);

    tensor_allocate(&to, 0xff);
    for (int64_t i = 0; i < excerpt->count; i++)
        memcpy(to.before + to.origin + i * item,
               from->before + start + tensor_offset(from, reduced, excerpt->members[i]), item);
    return to;
}

static struct trial trial_of_excerpt(const struct trial *whole, const struct excerpt *excerpt)
{
    struct trial alone =
        trial_of(whole->job.op, gather(&whole->tensors[X], whole->reduced, excerpt), 1);

    alone.job = whole->job;
    alone.job.axis_count = GRED_AXES_ALL;
    alone.job.groups = 0;
    for (enum role role = excerpt->keeps_mask ? WHERE : WEIGHTS; role <= WEIGHTS; role++) {
        struct tensor spread = trial_broadcast(whole, role);

        if (spread.dtype)
            alone.tensors[role] = gather(&spread, whole->reduced, excerpt);
    }
    if (trial_has(whole, DY)) {
        alone.tensors[DY] = tensor_dense(GRED_I64, (struct shape){0});
        tensor_allocate(&alone.tensors[DY], 0);
        tensor_set(&alone.tensors[DY], 0, (double)tensor_get(&whole->tensors[DY], excerpt->row));
    }
    if (trial_has(whole, TEMPERATURES))
        alone.job.temperature = (double)tensor_get(&whole->tensors[TEMPERATURES], excerpt->row);
    trial_dense_output(&alone, trial_output(whole)->dtype);
    return alone;
}

static bool agrees(const struct trial *whole, const struct excerpt *excerpt,
                   const struct tensor *alone)
{
    const struct tensor *out = trial_output(whole);
    unsigned podium = trial_podium(whole, out);
    int64_t count = shape_count(&alone->shape, ALL_AXES), item = types[out->dtype].bytes;

    /* A summary begins with counts and indices. */
    int64_t skipped = out->dtype == GRED_SUMMARY ? (int64_t)offsetof(gred_summary, min) : 0;

    for (int64_t i = 0; i < count; i++) {
        int64_t place =
            has_trait(whole->job.op, NORMALIZES) ? excerpt->members[i] : excerpt->group * count + i;
        int64_t offset =
            tensor_offset(out, ~podium, excerpt->row) + tensor_offset(out, podium, place);

        if (memcmp(out->after + out->origin + offset + skipped,
                   alone->after + alone->origin + i * item + skipped, item - skipped) != 0)
            return false;
    }
    return true;
}

/* The reference judges the rest: a row without a temperature, and places that are not chosen. */
static bool can_run_alone(const struct trial *whole, const struct excerpt *excerpt)
{
    long double temperature = trial_has(whole, TEMPERATURES)
                                  ? tensor_get(&whole->tensors[TEMPERATURES], excerpt->row)
                                  : 1;
    long double target = trial_has(whole, DY) ? tensor_get(&whole->tensors[DY], excerpt->row) : -1;

    return temperature >= 0x1p-126 && temperature <= 0x1p127 && target < excerpt->count &&
           whole->job.k <= excerpt->count;
}

static void compare_alone(struct suite *suite, const struct trial *whole, struct excerpt excerpt)
{
    if (!can_run_alone(whole, &excerpt))
        return;

    struct trial alone = trial_of_excerpt(whole, &excerpt);

    suite_run(suite, &alone);
    cover(&suite->coverage, "alone %s", operators[whole->job.op].name);
    if (!agrees(whole, &excerpt, &alone.tensors[OUT]))
        suite_fail(suite, whole, "the %d elements of row %d, group %d have other bits on their own",
                   (int)excerpt.count, (int)excerpt.row, (int)excerpt.group);
    trial_free(&alone);
}

/* ---- The rules ---- */

static const gred_op reductions[] = {
    GRED_SUM,  GRED_SOFTMAX,   GRED_VAR,  GRED_MEAN, GRED_LOG_SOFTMAX, GRED_STATS,
    GRED_NORM, GRED_LOGSUMEXP, GRED_PROD, GRED_STD,  GRED_LOG_SUM,     GRED_PROD_NONZERO};
static const gred_op of_logits[] = {GRED_SOFTMAX, GRED_LOGPROB, GRED_ENTROPY, GRED_LOG_SOFTMAX,
                                    GRED_TOPK};

static gred_op nth_rounding(int number)
{
    int place = number % (COUNT(reductions) + COUNT(of_logits));

    return place < COUNT(reductions) ? reductions[place] : of_logits[place - COUNT(reductions)];
}

/* A job over one axis, whose results do not depend on what the output held. */
static struct trial batch_of(struct suite *suite, gred_op op, int turn, unsigned extras)
{
    struct trial trial = random_trial(
        suite, (struct wish){op, op == GRED_TOPK ? 1 + turn % 2 : turn, extras, .batched = true});

    trial.job.beta = 0;

    /* Narrower outputs would hide a difference in the last bits. */
    if (trial.written == OUT && op != GRED_STATS) {
        tensor_free(&trial.tensors[OUT]);
        trial.tensors[OUT].dtype = GRED_F64;
        trial_set_output(&trial, OUT, trial.tensors[OUT]);
    }
    return trial;
}

static int64_t rows_of(const struct trial *trial)
{
    return shape_count(&trial->tensors[X].shape, ~trial->reduced);
}

static int samples(const struct suite *suite)
{
    return suite->size == SMALL ? 2 : 8;
}

/* Half of the samples go by position, which favours the long groups. */
static void compare_some_groups(struct suite *suite, struct trial *whole)
{
    struct grouping grouping = grouping_of(whole);

    suite_run(suite, whole);
    for (int i = 0; i < samples(suite) && grouping.groups && !whole->refused; i++) {
        int64_t row = random_below(&suite->random, rows_of(whole));
        int64_t group = i % 2 ? random_below(&suite->random, grouping.groups) : 0;
        int64_t rank =
            i % 2 ? 0 : random_between(&suite->random, 0, grouping.starts[grouping.groups]);

        while (grouping.starts[group + 1] < rank)
            group++;
        compare_alone(suite, whole,
                      (struct excerpt){row, group, group_members(&grouping, group),
                                       group_size(&grouping, group), .keeps_mask = true});
    }
    grouping_free(&grouping);
    trial_free(whole);
}

/* A group has the bits of the plain operator on its members, gathered in index order. */
static void run_group(struct suite *suite, int number)
{
    unsigned extras = one_in(&suite->random, 2) ? WITH_OFFSETS : WITH_LABELS;

    extras |= random_extras(&suite->random, WITH_MASK | WITH_WEIGHTS | WITH_TEMPERATURES, 3);

    struct trial whole =
        batch_of(suite, reductions[number % COUNT(reductions)], number / COUNT(reductions), extras);

    compare_some_groups(suite, &whole);
}

/* Each row has the bits that it has alone with its temperature. */
static void run_temperature(struct suite *suite, int number)
{
    unsigned extras = WITH_TEMPERATURES | random_extras(&suite->random, WITH_MASK, 3);
    struct trial whole = batch_of(suite, of_logits[number % COUNT(of_logits)], number, extras);

    compare_some_groups(suite, &whole);
}

/* Padding on the right changes no bit. */
static void run_padding(struct suite *suite, int number)
{
    struct random *random = &suite->random;
    struct trial whole =
        batch_of(suite, nth_rounding(number), number / 3, random_extras(random, WITH_WEIGHTS, 3));
    struct tensor *mask = &whole.tensors[WHERE];
    int64_t rows = rows_of(&whole), length = shape_count(&whole.tensors[X].shape, whole.reduced);
    int64_t *lengths = allocate(rows * (int64_t)sizeof *lengths);
    struct grouping all = grouping_of(&whole);

    *mask = random_layout(random, GRED_BOOL, whole.tensors[X].shape, 0, false);
    tensor_allocate(mask, 0);
    for (int64_t row = 0; row < rows; row++) {
        unsigned char *start =
            mask->before + mask->origin + tensor_offset(mask, ~whole.reduced, row);

        lengths[row] = one_in(random, 2) ? random_between(random, 0, length)
                                         : smaller(random_extent(random, length + 1), length);
        for (int64_t i = 0; i < lengths[row]; i++)
            start[tensor_offset(mask, whole.reduced, i)] = 1;
    }
    spoil_what_is_left_out(suite, &whole);
    whole.refused = whole.job.k > length;
    suite_run(suite, &whole);
    for (int i = 0; i < samples(suite) && i < rows && !whole.refused; i++) {
        int64_t row = random_below(random, rows);

        compare_alone(suite, &whole, (struct excerpt){row, 0, all.members, .count = lengths[row]});
    }
    grouping_free(&all);
    free(lengths);
    trial_free(&whole);
}

/* A mask that chooses everything changes no bit, over any axes and in any layout. */
static void run_full_mask(struct suite *suite, int number)
{
    struct random *random = &suite->random;
    struct trial trial =
        random_trial(suite, (struct wish){nth_rounding(number), number / 3,
                                          .extras = random_extras(random, WITH_WEIGHTS, 3)});
    struct tensor *mask = &trial.tensors[WHERE], *out = &trial.tensors[trial.written];

    suite_run(suite, &trial);

    unsigned char *plain = memcpy(allocate(out->bytes), out->after, out->bytes);

    *mask = random_layout(random, GRED_BOOL, trial.tensors[X].shape, 0, true);
    tensor_allocate(mask, 0);
    tensor_set_all(mask, 1);
    if (!trial.refused)
        suite_run(suite, &trial);
    if (memcmp(plain, out->after, out->bytes) != 0)
        suite_fail(suite, &trial, "it has other bits without the mask, which is all true");
    free(plain);
    trial_free(&trial);
}

/* A row that cannot run alone is passed over, which must not happen to all of an operator's. */
DEMANDS(covers_groups,
        {"alone ",
         "sum mean log-sum prod prod-nonzero norm var std stats logsumexp softmax log-softmax"})
DEMANDS(covers_logits, {"alone ", "softmax log-softmax logprob entropy topk"})

static bool covers_both(const struct coverage *coverage, gred_device device)
{
    return covers_groups(coverage, device) && covers_logits(coverage, device);
}

const struct group group_alone_group = {
    "group-alone", {6, 240, 960}, .endless = true, run_group, .covers_in_depth = covers_groups};
const struct group row_alone_group = {
    "row-alone", {2, 50, 200}, .endless = true, run_temperature, .covers_in_depth = covers_logits};
const struct group padding_group = {
    "padding", {6, 170, 680}, .endless = true, run_padding, .covers_in_depth = covers_both};
const struct group full_mask_group = {
    "full-mask", {3, 102, 680}, .endless = true, .run = run_full_mask};
