/* A list with bad entries fails its job, writes nothing, and the message names the first of them.
 */
#include <inttypes.h>
#include <math.h>

#include "generate.h"

/* A value that is wrong at a position of the list. */
static double random_fault(struct random *random, const struct trial *trial, enum role role,
                           int64_t position)
{
    const struct tensor *list = &trial->tensors[role];
    double length = (double)shape_count(&trial->tensors[X].shape, trial->reduced);
    double groups = (double)trial->job.groups, highest = (double)types[list->dtype].highest;
    double previous = position ? (double)tensor_get(list, position - 1) : -INFINITY;
    const double offsets[] = {-1, length + 1, previous - 1, highest, 0x1p32};
    const double labels[] = {groups, groups + 1, highest, 0x1p32};
    const double q[] = {-0x1p-1074, 1 + 0x1p-52, NAN, INFINITY, 50};

    if (role != LEVELS)
        return role == OFFSETS ? PICK(random, offsets) : PICK(random, labels);
    if (has_trait(trial->job.op, ORDERS))
        return PICK(random, q);
    return previous > -INFINITY && one_in(random, 2) ? nextafter(previous, -INFINITY) : NAN;
}

static void run(struct suite *suite, int number)
{
    static const struct kind {
        const char *name;
        enum role role;
        gred_op op;
        unsigned extras;
    } kinds[] = {
        {"offsets", OFFSETS, GRED_SUM, WITH_OFFSETS},
        {"labels", LABELS, GRED_MAX, WITH_LABELS},
        {"q", LEVELS, GRED_QUANTILE, 0},
        {"edges", LEVELS, GRED_HISTOGRAM, 0},
        {"labels", LABELS, GRED_SOFTMAX, WITH_LABELS},
        {"offsets", OFFSETS, GRED_MEDIAN, WITH_OFFSETS},
        {"labels", LABELS, GRED_QUANTILE, WITH_LABELS},
        {"offsets", OFFSETS, GRED_LOG_SOFTMAX, WITH_OFFSETS},
    };
    const struct kind *kind = &kinds[number % COUNT(kinds)];
    struct random *random = &suite->random;
    int64_t length = random_extent(random, suite->size == SMALL ? 5000 : 100000);
    struct trial trial = trial_of(kind->op, tensor_dense(GRED_F32, SHAPE(2, length)), 2);
    struct tensor *list = &trial.tensors[kind->role];
    char cause[32];

    fill(random, &trial.tensors[X], BELL);
    add_extras(suite, &trial, kind->extras | TIDY);
    trial_dense_output(&trial, usual_output_type(kind->op, GRED_F32));

    int64_t entries = shape_count(&list->shape, ALL_AXES);
    int64_t first =
        one_in(random, 4) ? entries - 1 : smaller(random_extent(random, entries), entries) - 1;

    for (int64_t position = first; position < entries; position += random_extent(random, entries))
        tensor_set(list, position, random_fault(random, &trial, kind->role, position));
    snprintf(cause, sizeof cause, "%s[%" PRId64 "]", kind->name, first);
    trial.refused = true;
    trial.cause = cause;
    suite_finish(suite, &trial);
}

const struct group bad_lists_group = {"bad-lists", {8, 96, 400}, .endless = true, .run = run};
