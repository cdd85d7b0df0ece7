/* Like the tour: every step of a GPU's plans for groups, in as few jobs as will do. */
#include "generate.h"

static const struct stop {
    gred_op op;
    gred_dtype dtype;
    struct shape shape;
    unsigned extras;
    int64_t groups;
} stops[] = {
    /* Labels that are sorted in several parts, and by several digits. */
    {GRED_MEAN, GRED_F32, {1, {40000}}, WITH_LABELS | WITH_WEIGHTS, 1000},
    {GRED_ARGMAX, GRED_BF16, {2, {1000, 3}}, WITH_LABELS, 1500},
    {GRED_SOFTMAX, GRED_F16, {1, {50000}}, WITH_OFFSETS | WITH_MASK | WITH_TEMPERATURES, 2000},
    {GRED_STATS, GRED_F32, {2, {3000, 33}}, WITH_OFFSETS, 40},
    {GRED_MEDIAN, GRED_F32, {2, {3000, 9}}, WITH_OFFSETS, 40},
};

/* The middle group has half of the axis. The others are short, and some positions are in none. */
static struct tensor uneven_list(struct random *random, const struct stop *stop)
{
    int64_t length = stop->shape.extents[0], groups = stop->groups;
    bool labels = stop->extras & WITH_LABELS;
    struct tensor list = tensor_dense(GRED_I64, SHAPE(labels ? length : groups + 1));
    int64_t start = 3;

    tensor_allocate(&list, 0x7b);
    for (int64_t i = 0; labels && i < length; i++)
        tensor_set(
            &list, i,
            (double)(one_in(random, 2) ? groups / 2 : random_between(random, -1, groups - 1)));
    for (int64_t i = 0; !labels && i <= groups; i++) {
        tensor_set(&list, i, (double)smaller(start, length - 2));
        start += i == groups / 2 ? length / 2 : random_below(random, length / groups);
    }
    return list;
}

static void run(struct suite *suite, int number)
{
    const struct stop *stop = &stops[number];
    const char *tag = stop->shape.rank == 1 ? "a" : "ab";
    struct trial trial = trial_of(stop->op, tensor_tagged(stop->dtype, stop->shape, tag), 1);

    trial.tensors[stop->extras & WITH_LABELS ? LABELS : OFFSETS] =
        uneven_list(&suite->random, stop);
    trial.job.groups = stop->groups;
    trial.resident = true;
    finish_with_extras(suite, &trial, tag, stop->extras & ~IN_GROUPS);
}

static bool covers_all_steps(const struct coverage *coverage, gred_device device)
{
    return device != GRED_DEVICE_GPU ||
           !count_missing(coverage, "strategy ",
                          "clear download entries count scan scatter bounds cells "
                          "group-rows group-columns merge-pieces apply-pieces select-digits");
}

const struct group grouped_tour_group = {
    "grouped-tour", {0, COUNT(stops), 0}, .run = run, .covers = covers_all_steps};
