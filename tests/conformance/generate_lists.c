/* Random offsets, labels, q and edges. All of them are valid. */
#include <math.h>

#include "generate.h"

static int64_t row_length(const struct trial *trial)
{
    return shape_count(&trial->tensors[X].shape, trial->reduced);
}

/* How many results a row or group can have before the output dwarfs the input. */
static int64_t room_for_results(const struct suite *suite, const struct trial *trial)
{
    static const int64_t budgets[SIZES] = {10000, 70000, 400000};
    int64_t rows = shape_count(&trial->tensors[X].shape, ~trial->reduced) * trial_groups(trial);

    return larger(budgets[suite->size] / larger(rows, 1), 2);
}

static struct tensor random_list(struct random *random, gred_dtype dtype, struct shape shape,
                                 bool tidy)
{
    bool repeats = one_in(random, 8);
    struct tensor list =
        tidy ? tensor_dense(dtype, shape) : random_layout(random, dtype, shape, 0, repeats);

    /* An entry that is read from beyond the list is then either far too large, or NaN. */
    tensor_allocate(&list, is_integer(dtype) ? 0x7b : 0xff);
    return list;
}

static int ascending(const void *one, const void *other)
{
    double a = *(const double *)one, b = *(const double *)other;

    return (a > b) - (a < b);
}

/* Takes over the values. */
static void set_ascending(struct tensor *list, double *values)
{
    qsort(values, list->shape.extents[0], sizeof *values, ascending);
    for (int64_t i = 0; i < list->shape.extents[0]; i++)
        tensor_set(list, i, values[i]);
    free(values);
}

/* ---- Groups ---- */

static gred_dtype random_integer_type(struct random *random, int64_t greatest, bool tidy)
{
    gred_dtype dtype =
        tidy || one_in(random, 2) ? GRED_I64 : random_between(random, GRED_I8, GRED_U32);

    return types[dtype].highest >= greatest ? dtype : GRED_I32;
}

static int64_t random_group_count(struct suite *suite, const struct trial *trial, bool tidy)
{
    struct random *random = &suite->random;
    int64_t most = smaller(2 * row_length(trial) + 4, room_for_results(suite, trial));

    if (!tidy && one_in(random, 40))
        return 0;
    return random_extent(random, one_in(random, 3) ? smaller(most, 8) : most);
}

enum cutting { ANYWHERE, EVENLY, ONE_HUGE, AT_POWERS, MANY_EMPTY, CUTTINGS };

static int64_t random_cut(struct random *random, enum cutting cutting, int64_t number,
                          int64_t groups, int64_t length)
{
    int64_t near_end = random_between(random, 0, smaller(groups, length / 4));

    switch (cutting) {
    case EVENLY:
        return number * (length / groups);
    case ONE_HUGE:
        return one_in(random, 2) ? near_end : length - near_end;
    case AT_POWERS:
        return smaller(random_extent(random, length + 1), length);
    case MANY_EMPTY:
        return (int64_t)(mix((uint64_t)random_below(random, groups / 8 + 1)) %
                         (uint64_t)(length + 1));
    default:
        return random_between(random, 0, length);
    }
}

void add_offsets(struct suite *suite, struct trial *trial, bool tidy)
{
    struct random *random = &suite->random;
    int64_t length = row_length(trial), groups = random_group_count(suite, trial, tidy);
    gred_dtype dtype = random_integer_type(random, length, tidy);
    enum cutting cutting = random_below(random, CUTTINGS);
    double *cuts = allocate((groups + 1) * (int64_t)sizeof *cuts);

    for (int64_t i = 0; i <= groups; i++)
        cuts[i] = (double)random_cut(random, cutting, i, larger(groups, 1), length);
    if (!one_in(random, 3)) {
        cuts[0] = 0;
        cuts[groups] = (double)length;
    }
    trial->tensors[OFFSETS] = random_list(random, dtype, SHAPE(groups + 1), tidy);
    set_ascending(&trial->tensors[OFFSETS], cuts);
    trial->job.groups = one_in(random, 2) ? groups : 0;
}

enum labelling { SHUFFLED, IN_TURN, SORTED, ONE_COMMON, SKEWED, LABELLINGS };

void add_labels(struct suite *suite, struct trial *trial, bool tidy)
{
    struct random *random = &suite->random;
    int64_t length = row_length(trial), groups = random_group_count(suite, trial, tidy);
    gred_dtype dtype = groups ? random_integer_type(random, groups - 1, tidy) : GRED_I8;
    struct tensor labels = random_list(random, dtype, SHAPE(length), tidy);
    enum labelling labelling = random_below(random, LABELLINGS);
    int64_t run = random_extent(random, 40), some = larger(groups, 1);
    int64_t common = random_below(random, some), outcasts = random_between(random, -8, 8);
    const int64_t negatives[] = {-1, -1, -100, types[dtype].lowest};

    for (int64_t i = 0; i < length; i++) {
        int64_t any = random_below(random, some), rarity = random_below(random, 16);
        const int64_t label[LABELLINGS] = {[SHUFFLED] = any,
                                           [IN_TURN] = i / run % some,
                                           [SORTED] = i * some / length,
                                           [ONE_COMMON] = rarity ? common : any,
                                           [SKEWED] = any >> rarity};
        bool is_outcast =
            !groups || (types[dtype].lowest && outcasts > 0 && one_in(random, outcasts + 1));

        tensor_set(&labels, i, (double)(is_outcast ? PICK(random, negatives) : label[labelling]));
    }
    trial->tensors[LABELS] = labels;
    trial->job.groups = groups;
}

/* ---- Order statistics ---- */

/* Data that ascends, that descends, or that is bunched within a few units in the last place. */
static void arrange_data(struct random *random, struct tensor *x)
{
    int64_t count = shape_count(&x->shape, ALL_AXES), *offsets = tensor_offsets(x, ALL_AXES);
    int64_t kind = random_below(random, 3), bunch = random_extent(random, 4096);
    uint64_t one = encode_real(x->dtype, 1, GRED_ROUND_NEAREST);

    for (int64_t i = 0; i < count; i++) {
        double ramp = (2 * (double)i / (double)count - 1) * (kind ? 100 : -100);
        uint64_t near_one =
            one + (uint64_t)random_below(random, types[x->dtype].bytes > 2 ? bunch : 4);

        if (kind < 2 || !one_in(random, 100))
            store_bits(x->dtype, x->before + x->origin + offsets[i],
                       kind < 2 ? encode_real(x->dtype, ramp, GRED_ROUND_NEAREST) : near_one);
    }
    free(offsets);
}

static void add_q(struct suite *suite, struct trial *trial, bool tidy)
{
    static const double usual[] = {0, 1, 0.5, 0.25, 0.75, 0.99, -0.0, 0x1p-1074, 1 - 0x1p-53};
    struct random *random = &suite->random;
    int64_t most = smaller(GRED_MAX_QUANTILES, room_for_results(suite, trial));
    int64_t count = smaller(random_extent(random, most), most),
            halves = 2 * larger(row_length(trial) - 1, 1);
    struct shape shape = one_in(random, 4) ? (struct shape){0} : SHAPE(count);

    shape.extents[0] *= tidy || !one_in(random, 50);

    struct tensor q = random_list(random, GRED_F64, shape, tidy);

    /* Some are at a rank of the whole row, or half-way between two. */
    for (int64_t i = shape_count(&shape, ALL_AXES) - 1; i >= 0; i--)
        tensor_set(&q, i,
                   one_in(random, 3)   ? PICK(random, usual)
                   : one_in(random, 2) ? (double)random_between(random, 0, halves) / (double)halves
                                       : random_uniform(random));
    trial->tensors[LEVELS] = q;
}

/* One of the input's finite values, if a few tries find one. */
static double random_sample(struct random *random, const struct tensor *x)
{
    int64_t count = shape_count(&x->shape, ALL_AXES);

    for (int tries = 0; tries < 4 && count; tries++) {
        double value = (double)tensor_get(x, random_below(random, count));

        if (isfinite(value))
            return value;
    }
    return random_bell(random);
}

/* The edges are equally spaced, or are values of the input, or are the next numbers to those. */
static void add_edges(struct suite *suite, struct trial *trial, bool tidy)
{
    struct random *random = &suite->random;
    const struct tensor *x = &trial->tensors[X];
    int64_t most = smaller(GRED_MAX_BINS, room_for_results(suite, trial));
    int64_t bins = one_in(random, 16) ? most : smaller(random_extent(random, most), most);
    double *edges = allocate((bins + 1) * (int64_t)sizeof *edges);
    double low = random_sample(random, x), high = random_sample(random, x);
    double step = (high - low) / (double)bins;
    bool equal = one_in(random, 2) && isfinite(step), nudged = one_in(random, 3);

    for (int64_t i = 0; i <= bins; i++) {
        edges[i] = !equal ? random_sample(random, x) : i < bins ? (double)i * step + low : high;
        if (nudged && one_in(random, 2))
            edges[i] = nextafter(edges[i], one_in(random, 2) ? INFINITY : -INFINITY);
    }
    if (one_in(random, 8))
        edges[0] = -INFINITY;
    if (one_in(random, 8))
        edges[bins] = INFINITY;
    trial->tensors[LEVELS] = random_list(random, GRED_F64, SHAPE(bins + 1), tidy);
    set_ascending(&trial->tensors[LEVELS], edges);
}

void add_levels(struct suite *suite, struct trial *trial, bool tidy)
{
    if (one_in(&suite->random, 4))
        arrange_data(&suite->random, &trial->tensors[X]);
    if (trial->job.op != GRED_MEDIAN)
        (has_trait(trial->job.op, TALLIES) ? add_edges : add_q)(suite, trial, tidy);
}
