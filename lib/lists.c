#include "lib/lists.h"

#include <inttypes.h>
#include <math.h>

static gred_status check_length(const struct gred_problem *problem, int slot, int64_t least,
                                int64_t most, struct gred_error *error)
{
    const struct gred_view *list = &problem->views[slot];
    const char *label = gred_operand_label(problem, slot);

    if (list->rank != 1)
        return gred_invalid(error, "%s has the shape %s, but must have one axis", label,
                            gred_shape_text(list->rank, list->shape).text);
    if (list->count < least)
        return gred_invalid(error, "%s has the length %" PRId64 ", but needs at least %" PRId64,
                            label, list->count, least);
    if (list->count > most)
        return gred_fail(error, GRED_ERR_LIMIT,
                         "%s has the length %" PRId64 "; the limit is %" PRId64, label, list->count,
                         most);
    return GRED_OK;
}

static int64_t grouped_length(const struct gred_problem *problem)
{
    return problem->views[GRED_X].shape[__builtin_ctz(problem->reduced)];
}

/* Each row walks all the groups, even where no output has a place for each. */
static gred_status check_group_count(const struct gred_problem *problem, struct gred_error *error)
{
    int64_t elements = problem->views[GRED_X].count;
    int64_t rows = elements ? elements / grouped_length(problem) : 0;

    if (rows && problem->groups > GRED_MAX_ELEMENTS / rows)
        return gred_fail(error, GRED_ERR_LIMIT,
                         "%" PRId64 " rows of %" PRId64 " groups make more than 2^40 groups in all",
                         rows, problem->groups);
    return GRED_OK;
}

static gred_status take_groups(struct gred_problem *problem, const gred_job *job,
                               struct gred_error *error)
{
    int axes = __builtin_popcount(problem->reduced);

    if (job->offsets && job->labels)
        return gred_invalid(error, "a job takes offsets or labels, not both");
    if (axes != 1 || job->axis_count == GRED_AXES_INFER)
        return gred_invalid(error, "a job with groups must name exactly one axis");
    problem->is_grouped = true;
    problem->groups = job->groups;
    if (job->labels) {
        GRED_TRY(check_length(problem, GRED_LABELS, 0, GRED_MAX_LABELS, error));
        if (problem->views[GRED_LABELS].count != grouped_length(problem))
            return gred_invalid(error,
                                "there are %" PRId64 " labels for an axis of length %" PRId64,
                                problem->views[GRED_LABELS].count, grouped_length(problem));
        return GRED_OK;
    }
    GRED_TRY(check_length(problem, GRED_OFFSETS, 1, GRED_MAX_GROUPS + INT64_C(1), error));
    problem->groups = problem->views[GRED_OFFSETS].count - 1;
    if (job->groups && job->groups != problem->groups)
        return gred_invalid(error, "groups is %" PRId64 ", but the offsets make %" PRId64,
                            job->groups, problem->groups);
    return GRED_OK;
}

gred_status gred_take_lists(struct gred_problem *problem, const gred_job *job,
                            struct gred_error *error)
{
    const struct gred_view *levels = &problem->views[GRED_LEVELS];
    gred_stage stage = problem->op->info.last_stage;

    if (stage == GRED_ORDER && levels->rank) {
        GRED_TRY(check_length(problem, GRED_LEVELS, 0, GRED_MAX_QUANTILES, error));
        problem->k = (int)levels->count;
        problem->adds_axis = true;
    } else if (stage == GRED_ORDER) {
        problem->k = 1;
    } else if (stage == GRED_TALLY) {
        GRED_TRY(check_length(problem, GRED_LEVELS, 2, GRED_MAX_BINS + 1, error));
        problem->k = (int)levels->count - 1 + (job->outliers ? GRED_OUTLIERS : 0);
        problem->adds_axis = true;
    }
    if (job->offsets || job->labels) {
        GRED_TRY(take_groups(problem, job, error));
        return check_group_count(problem, error);
    }
    return job->groups ? gred_invalid(error, "groups is the number of groups that labels name, "
                                             "but the job has no labels")
                       : GRED_OK;
}

enum gred_list_rule gred_rule_for(const struct gred_problem *problem, int slot, int64_t *limit)
{
    *limit = slot == GRED_OFFSETS ? grouped_length(problem) : problem->groups;
    if (slot == GRED_LEVELS)
        return problem->op->info.last_stage == GRED_ORDER ? GRED_RULE_Q : GRED_RULE_EDGES;
    return slot == GRED_OFFSETS ? GRED_RULE_OFFSETS : GRED_RULE_LABELS;
}

gred_status gred_refuse_entry(enum gred_list_rule rule, int64_t position, int64_t limit,
                              struct gred_error *error)
{
    switch (rule) {
    case GRED_RULE_OFFSETS:
        return gred_invalid(error,
                            "offsets[%" PRId64 "] descends or leaves the axis; offsets must "
                            "ascend, and lie between 0 and %" PRId64,
                            position, limit);
    case GRED_RULE_LABELS:
        return gred_invalid(error, "labels[%" PRId64 "] is not below groups, which is %" PRId64,
                            position, limit);
    case GRED_RULE_Q:
        return gred_invalid(error, "q[%" PRId64 "] is not from 0 to 1", position);
    default:
        return gred_invalid(error, "edges[%" PRId64 "] descends or is NaN", position);
    }
}

void gred_equal_bins(double *edges, int32_t bins, double low, double high)
{
    double width = high - low, step = width / bins;

    /* Halving ends that are so far apart is exact. */
    if (isinf(width) && isfinite(low) && isfinite(high)) {
        gred_equal_bins(edges, bins, low / 2, high / 2);
        for (int32_t i = 0; i <= bins; i++)
            edges[i] *= 2;
        return;
    }

    /* A step too small for an f64 must not make all the edges alike. */
    for (int32_t i = 0; i < bins; i++)
        edges[i] = (step == 0 ? (double)i / bins * width : i * step) + low;
    edges[bins] = high;
}
