#include "lib/problem.h"

#include <inttypes.h>

#include "lib/dtype.h"
#include "lib/operands.h"
#include "lib/overlap.h"
#include "lib/pairs.h"
#include "lib/search.h"
#include "lib/util.h"

static bool holds_states(const gred_tensor *tensor)
{
    return gred_dtype_info(tensor->dtype)->state;
}

/* Whether it has an operator's own type of result. */
static bool holds_results(const gred_tensor *tensor)
{
    return gred_dtype_info(tensor->dtype)->record && !holds_states(tensor);
}

/* The operator that has such a type. */
static const char *maker_of(gred_dtype record)
{
    gred_op op = GRED_SUM;

    while (gred_operator(op)->record != record)
        op++;
    return gred_op_name(op);
}

static gred_status infer_axes(const gred_job *job, unsigned *reduced, struct gred_error *error)
{
    if (gred_op_describe(job->op)->last_stage != GRED_FINISH || job->y || !job->out ||
        job->out->rank != job->x->rank)
        return gred_invalid(error, "axes can be inferred only for a reduction, from an output of "
                                   "the input's rank");
    for (int axis = 0; axis < job->x->rank; axis++)
        *reduced |= (unsigned)(job->out->shape[axis] != job->x->shape[axis]) << axis;
    return GRED_OK;
}

/* Sets a bit for each reduced axis. The operator must be known, and the inputs' ranks valid. */
static gred_status take_axes(const gred_job *job, unsigned *reduced, struct gred_error *error)
{
    int rank = (int)gred_max(job->x->rank, job->y ? job->y->rank : 0);
    unsigned all = (1u << rank) - 1;

    /* An axis on which a box has the extent 1 may be kept or reduced, and the indices differ. */
    if (job->axis_count == GRED_AXES_INFER && gred_has_whole_shape(job))
        return gred_invalid(error, "with whole-shape the axes must be named, not inferred");
    if (job->axis_count == GRED_AXES_INFER)
        return infer_axes(job, reduced, error);
    if (job->axis_count == GRED_AXES_DEFAULT || job->axis_count == GRED_AXES_ALL) {
        bool last_only =
            job->axis_count == GRED_AXES_DEFAULT && gred_op_describe(job->op)->last_axis;

        *reduced = last_only ? all ^ all >> 1 : all;
        return GRED_OK;
    }
    if (job->axis_count < 0 || job->axis_count > GRED_MAX_RANK)
        return gred_invalid(error, "the job lists %d axes; the limit is %d", job->axis_count,
                            GRED_MAX_RANK);
    for (int i = 0; i < job->axis_count; i++) {
        int axis = job->axes[i];

        if (axis < -rank || axis >= rank)
            return gred_invalid(error, "axis %d is out of range for an input of rank %d", axis,
                                rank);
        axis += axis < 0 ? rank : 0;
        if (*reduced >> axis & 1)
            return gred_invalid(error, "axis %d is repeated", axis);
        *reduced |= 1u << axis;
    }
    return GRED_OK;
}

uint32_t gred_job_reduced_axes(const gred_job *job)
{
    struct gred_error unused;
    unsigned reduced = 0;

    if (!gred_operator(job->op) || !job->x || (unsigned)job->x->rank > GRED_MAX_RANK ||
        (job->y && (unsigned)job->y->rank > GRED_MAX_RANK))
        return 0;
    return take_axes(job, &reduced, &unused) ? 0 : reduced;
}

int gred_axis_in(const struct gred_problem *problem, int slot, int axis)
{
    const gred_role_info *role = problem->op->operands[slot];
    bool is_result = role->reach == GRED_EACH_RESULT;
    int rank = problem->views[slot].rank - (is_result && problem->adds_axis);
    int lacking = problem->views[GRED_X].rank - rank, k_axis = gred_k_axis(problem);
    unsigned dropped = problem->reduced & ~(is_result && k_axis >= 0 ? 1u << k_axis : 0);

    if (role->reach == GRED_LIST)
        return -1;
    if (role->reach == GRED_EACH_ELEMENT || (is_result && gred_problem_applies(problem)))
        return (int)gred_max(axis - lacking, -1);
    if (gred_problem_reduces(problem, axis))
        return -1;
    return lacking ? axis - __builtin_popcount(dropped & ((1u << axis) - 1)) : axis;
}

/* The type of the data: that of x, or what x's states were made from. Pairs have a joint one. */
static gred_dtype source_type(const struct gred_problem *problem, const gred_job *job)
{
    gred_dtype x = holds_states(job->x) ? job->state_source : job->x->dtype;
    gred_dtype y = problem->views[GRED_Y].dtype;

    return problem->op->pairs ? gred_joint_dtype(x, y ? y : x) : x;
}

static gred_status take_input(struct gred_problem *problem, const gred_job *job,
                              struct gred_error *error)
{
    GRED_TRY(gred_op_check(job->op, error));
    GRED_TRY(gred_options_check(job, error));
    *problem = (struct gred_problem){.op = gred_operator_of(job), .k = job->k};
    if (!job->x)
        return gred_invalid(error, "the job has no input");
    GRED_TRY(gred_view_make(&problem->views[GRED_X], job->x, gred_operand_label(problem, GRED_X),
                            error));

    bool merges = holds_states(job->x);

    if (holds_results(job->x))
        return gred_invalid(error, "%s is a type for outputs only; %s merges %s-state",
                            gred_dtype_name(job->x->dtype), maker_of(job->x->dtype),
                            gred_dtype_name(job->x->dtype));
    if (merges != (job->state_source != 0) ||
        (merges && gred_dtype_info(job->state_source)->record))
        return gred_invalid(error, "state-source must name a type of data when, and only when, "
                                   "the input holds states");
    if (merges && (job->index_offset || gred_has_whole_shape(job)))
        return gred_invalid(error,
                            "%s belongs to the jobs that make states, not to the "
                            "one that merges them",
                            job->index_offset ? "index-offset" : "whole-shape");
    if (job->state_weights && (!merges || !gred_is_float(job->state_weights)))
        return gred_invalid(error, "state-weights must name a float type, and is only for an "
                                   "input that holds states");
    GRED_TRY(gred_check_roles(problem, job, error));
    GRED_TRY(gred_check_limited_types(problem, job, error));
    if (problem->op->pairs)
        GRED_TRY(gred_take_pair(problem, job, error));
    GRED_TRY(take_axes(job, &problem->reduced, error));
    if (gred_problem_searches(problem))
        GRED_TRY(gred_check_search(problem, error));
    else if (job->y && gred_sums_pairs(problem->op) && __builtin_popcount(problem->reduced) != 1)
        return gred_invalid(error, "%s works along exactly one axis", problem->op->info.name);
    return gred_take_other_inputs(problem, job, error);
}

gred_status gred_default_output(const gred_job *job, gred_dtype dtype, bool keepdims,
                                gred_tensor *out, struct gred_error *error)
{
    struct gred_problem problem;
    struct gred_shape shape;

    GRED_TRY(take_input(&problem, job, error));
    GRED_TRY(gred_result_shape(&problem, keepdims, &shape, error));
    *out =
        gred_dense(dtype ? dtype : gred_default_out_dtype(problem.op, source_type(&problem, job)),
                   shape.rank, shape.extents, NULL);
    return GRED_OK;
}

static gred_status check_records(const struct gred_problem *problem, const gred_job *job,
                                 struct gred_error *error)
{
    const struct gred_operator *op = problem->op;
    gred_dtype own = gred_state_dtype(op);

    for (int slot = 0; slot < GRED_SLOTS; slot++) {
        const gred_tensor *tensor = gred_job_tensor(job, slot);

        if (tensor && holds_states(tensor) && !own)
            return gred_invalid(error, "%s has no partial states", op->info.name);
        if (tensor && holds_states(tensor) && tensor->dtype != own)
            return gred_invalid(error, "the states of %s have the type %s, not %s", op->info.name,
                                gred_dtype_name(own), gred_dtype_name(tensor->dtype));
        if (tensor && holds_results(tensor) && tensor->dtype != op->record)
            return gred_invalid(error, "the type %s is for the output of %s",
                                gred_dtype_name(tensor->dtype), maker_of(tensor->dtype));
    }
    if (problem->is_grouped && (holds_states(job->x) || holds_states(job->out)))
        return gred_invalid(error, "a job with groups has no partial states");
    if (holds_states(job->x) && (job->where || job->weights))
        return gred_invalid(error,
                            "%s to the jobs that make states, not to the one that merges them",
                            job->where ? "a mask belongs" : "weights belong");
    if (op->info.last_stage == GRED_TALLY && job->out->dtype != GRED_I64)
        return gred_invalid(error, "the counts of %s are i64, not %s", op->info.name,
                            gred_dtype_name(job->out->dtype));
    if (op->record && !gred_dtype_info(job->out->dtype)->record)
        return gred_invalid(error, "the output of %s has the type %s, not %s", op->info.name,
                            gred_dtype_name(op->record), gred_dtype_name(job->out->dtype));
    if (holds_states(job->out) && (job->indices || job->alpha != 1 || job->beta != 0))
        return gred_invalid(error, "indices, alpha and beta belong to the job that turns states "
                                   "into a result");
    return GRED_OK;
}

/* Sets the weights, and finds the greatest index. */
static gred_status weigh_axes(struct gred_problem *problem, const gred_job *job,
                              int64_t *last_index, struct gred_error *error)
{
    const struct gred_view *x = &problem->views[GRED_X];
    bool is_box = gred_has_whole_shape(job);
    const int64_t *whole = is_box ? job->whole_shape : x->shape;
    int64_t weight = 1;

    for (int axis = 0; is_box && axis < GRED_MAX_RANK; axis++)
        if (axis < x->rank ? whole[axis] < x->shape[axis] : whole[axis] != 0)
            return gred_invalid(error,
                                "whole-shape must have the rank of the input, and be no "
                                "smaller than its shape %s",
                                gred_shape_text(x->rank, x->shape).text);
    *last_index = job->index_offset;
    for (int axis = x->rank - 1; axis >= 0; axis--) {
        if (!gred_problem_reduces(problem, axis))
            continue;
        if (is_box && weight && whole[axis] > GRED_MAX_ELEMENTS / weight)
            return gred_fail(error, GRED_ERR_LIMIT,
                             "the reduced axes of whole-shape have more than 2^40 elements");
        problem->weights[axis] = weight;
        *last_index += weight * (x->shape[axis] - 1);
        weight *= whole[axis];
    }
    return GRED_OK;
}

static gred_status check_index_type(const gred_tensor *tensor, const char *name,
                                    struct gred_error *error)
{
    if (tensor->dtype == GRED_I64 || tensor->dtype == GRED_I32)
        return GRED_OK;
    return gred_invalid(error, "%s are i64 or i32, not %s", name, gred_dtype_name(tensor->dtype));
}

static gred_status check_indices(const struct gred_problem *problem, const gred_job *job,
                                 int64_t count, int64_t last_index, struct gred_error *error)
{
    const gred_tensor *indices = problem->op->info.yields_indices ? job->out : job->indices;

    for (int slot = 0; slot < GRED_OUT; slot++)
        if (gred_job_tensor(job, slot) && gred_job_role(job, slot)->holds_indices)
            GRED_TRY(check_index_type(gred_job_tensor(job, slot), gred_job_role(job, slot)->name,
                                      error));
    if (job->k > count && !gred_problem_searches(problem))
        return gred_invalid(error, "k is %d, but a row has only %" PRId64 " element%s", job->k,
                            count, count == 1 ? "" : "s");
    if (!indices || holds_states(job->out))
        return GRED_OK;
    GRED_TRY(check_index_type(indices, "indices", error));
    if (indices->dtype == GRED_I32 && holds_states(job->x))
        return gred_invalid(error, "indices from states must be i64, as their range is not known");
    if (indices->dtype == GRED_I32 && last_index > INT32_MAX)
        return gred_invalid(error, "indices up to %" PRId64 " do not fit i32", last_index);
    if (count == 0 && problem->views[GRED_OUT].count && !job->where && !problem->is_grouped &&
        !gred_problem_searches(problem))
        return gred_invalid(error, "%s has no index to give, as a reduced axis is empty",
                            problem->op->info.name);
    return GRED_OK;
}

static bool needs_indices(const struct gred_problem *problem)
{
    const gred_role_info *per_row = problem->op->operands[GRED_PER_ROW];
    enum gred_fold fold = problem->recipe.fold;

    if (problem->op->info.last_stage >= GRED_ORDER)
        return false;

    /* The norm for an infinite p is an extremum too. */
    return problem->op->info.option_groups & GRED_TAKES_TIES ||
           (per_row && per_row->holds_indices) || gred_folds[fold].traits & GRED_TRACKS_INDEX;
}

gred_status gred_problem_make(struct gred_problem *problem, const gred_job *job,
                              struct gred_error *error)
{
    const struct gred_view *x = &problem->views[GRED_X];
    int64_t count = 1, last_index = 0;

    GRED_TRY(take_input(problem, job, error));
    GRED_TRY(gred_take_outputs(problem, job, error));
    for (int axis = 0; axis < x->rank; axis++)
        count *= gred_problem_reduces(problem, axis) ? x->shape[axis] : 1;
    GRED_TRY(check_records(problem, job, error));
    GRED_TRY(weigh_axes(problem, job, &last_index, error));
    if (gred_problem_searches(problem)) {
        last_index = job->index_offset + x->shape[0] - 1;
        GRED_TRY(gred_check_search_outputs(problem, error));
    }
    GRED_TRY(check_indices(problem, job, count, last_index, error));

    bool partial = holds_states(job->x) || holds_states(job->out);
    struct gred_recipe *recipe = &problem->recipe;

    *recipe = gred_recipe_for(job, source_type(problem, job), count, last_index, partial);
    problem->indexed = needs_indices(problem);

    /* A state of cosine keeps the sums of x and y apart, so pieces must agree which is which. */
    problem->swaps_inputs &= !partial || recipe->fold != GRED_FOLD_cosine;

    gred_dtype second = job->state_weights ? job->state_weights : problem->views[GRED_Y].dtype;

    if (second && !problem->op->pairs) {
        /* The arithmetic must do for both inputs. */
        struct gred_recipe other = gred_recipe_for(job, second, count, last_index, partial);

        recipe->word = other.word > recipe->word ? other.word : recipe->word;
        recipe->params.replace_nan |= job->dy && other.params.replace_nan;
    }
    return GRED_OK;
}

static gred_status refuse_overlap(enum gred_overlap overlap, const char *name, const char *other,
                                  struct gred_error *error)
{
    if (overlap == GRED_DISJOINT)
        return GRED_OK;
    return gred_invalid(error,
                        overlap == GRED_OVERLAPS
                            ? "%s overlaps %s"
                            : "the strides of %s are too tangled to rule out that it overlaps %s",
                        name, other);
}

gred_status gred_problem_check_memory(const struct gred_problem *problem,
                                      const struct gred_location where[GRED_SLOTS],
                                      struct gred_error *error)
{
    for (int slot = 0; slot < GRED_SLOTS; slot++) {
        const struct gred_view *view = &problem->views[slot];

        if (!view->count)
            continue;
        if (!where[slot].copied && where[slot].offset % gred_dtype_info(view->dtype)->alignment)
            return gred_invalid(error, "%s is not aligned to %d bytes, as %s must be",
                                gred_operand_label(problem, slot),
                                gred_dtype_info(view->dtype)->alignment,
                                gred_dtype_name(view->dtype));
        if (!gred_slot_is_output(slot))
            continue;
        GRED_TRY(refuse_overlap(gred_view_overlaps_itself(view), gred_operand_label(problem, slot),
                                "itself", error));

        for (int other = 0; other < slot; other++) {
            const struct gred_view *earlier = &problem->views[other];

            if (!earlier->count || where[other].space != where[slot].space)
                continue;

            int64_t distance = where[slot].offset - where[other].offset;

            if (gred_problem_applies(problem) && other <= GRED_Y && distance == 0 &&
                gred_views_coincide(earlier, view))
                continue;
            GRED_TRY(refuse_overlap(gred_views_overlap(earlier, view, distance),
                                    gred_operand_label(problem, slot),
                                    gred_operand_label(problem, other), error));
        }
    }
    return GRED_OK;
}
