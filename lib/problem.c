#include "lib/problem.h"

#include <inttypes.h>

#include "lib/dtype.h"
#include "lib/overlap.h"

const char *const gred_role_names[GRED_SLOTS] = {"the input", "dy", "the targets input",
                                                 "the output", "the indices output"};

static bool is_reduced(const struct gred_problem *problem, int axis)
{
    return problem->reduced >> axis & 1;
}

static bool holds_states(const gred_tensor *tensor)
{
    return gred_dtype_info(tensor->dtype)->state;
}

static gred_status infer_axes(struct gred_problem *problem, const gred_tensor *out,
                              struct gred_error *error)
{
    const struct gred_view *x = &problem->views[GRED_X];

    if (problem->op->normalizes || problem->k || !out || out->rank != x->rank)
        return gred_invalid(error, "axes can be inferred only for a reduction, from an output of "
                                   "the input's rank");
    for (int axis = 0; axis < x->rank; axis++)
        problem->reduced |= (unsigned)(out->shape[axis] != x->shape[axis]) << axis;
    return GRED_OK;
}

static gred_status take_axes(struct gred_problem *problem, const gred_job *job,
                             struct gred_error *error)
{
    int rank = problem->views[GRED_X].rank;
    unsigned all = (1u << rank) - 1;

    /* An axis on which a box has the extent 1 may be kept or reduced, and the indices differ. */
    if (job->axis_count == GRED_AXES_INFER && gred_has_whole_shape(job))
        return gred_invalid(error, "with whole-shape the axes must be named, not inferred");
    if (job->axis_count == GRED_AXES_INFER)
        return infer_axes(problem, job->out, error);
    if (job->axis_count == GRED_AXES_DEFAULT || job->axis_count == GRED_AXES_ALL) {
        bool last_only = job->axis_count == GRED_AXES_DEFAULT && problem->op->whole_rows;

        problem->reduced = last_only ? all ^ all >> 1 : all;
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
        if (is_reduced(problem, axis))
            return gred_invalid(error, "axis %d is repeated", axis);
        problem->reduced |= 1u << axis;
    }
    return GRED_OK;
}

/* The type of the data: that of x, or what x's states were made from. */
static gred_dtype source_type(const gred_job *job)
{
    return holds_states(job->x) ? job->state_source : job->x->dtype;
}

static gred_status take_input(struct gred_problem *problem, const gred_job *job,
                              struct gred_error *error)
{
    GRED_TRY(gred_options_check(job, error));
    *problem = (struct gred_problem){.op = gred_operator_of(job), .k = job->k};
    if (!job->x)
        return gred_invalid(error, "the job has no input");
    GRED_TRY(gred_view_make(&problem->views[GRED_X], job->x, gred_role_names[GRED_X], error));

    bool merges = holds_states(job->x);

    if (job->x->dtype == GRED_SUMMARY)
        return gred_invalid(error,
                            "summary is a type for outputs only; stats merges summary-state");
    if (merges != (job->state_source != 0) ||
        (merges && gred_dtype_info(job->state_source)->record))
        return gred_invalid(error, "state-source must name a type of data when, and only when, "
                                   "the input holds states");
    if (merges && (job->index_offset || gred_has_whole_shape(job)))
        return gred_invalid(error,
                            "%s belongs to the jobs that make states, not to the "
                            "one that merges them",
                            job->index_offset ? "index-offset" : "whole-shape");
    return take_axes(problem, job, error);
}

static int result_shape(const struct gred_problem *problem, bool keepdims, int64_t *shape)
{
    const struct gred_view *x = &problem->views[GRED_X];
    int rank = 0;

    for (int axis = 0; axis < x->rank; axis++)
        if (problem->op->normalizes || !is_reduced(problem, axis))
            shape[rank++] = x->shape[axis];
        else if (axis == gred_podium_axis(problem))
            shape[rank++] = problem->k;
        else if (keepdims)
            shape[rank++] = 1;
    return rank;
}

gred_status gred_default_output(const gred_job *job, gred_dtype dtype, bool keepdims,
                                gred_tensor *out, struct gred_error *error)
{
    struct gred_problem problem;
    int64_t shape[GRED_MAX_RANK];

    GRED_TRY(take_input(&problem, job, error));

    int rank = result_shape(&problem, keepdims, shape);

    *out = gred_dense(dtype ? dtype : gred_default_out_dtype(problem.op, source_type(job)), rank,
                      shape, NULL);
    return GRED_OK;
}

static bool has_shape(const struct gred_view *view, int rank, const int64_t *shape)
{
    return view->rank == rank && memcmp(view->shape, shape, (size_t)rank * sizeof *shape) == 0;
}

static gred_status check_shape(const struct gred_problem *problem, int role,
                               struct gred_error *error)
{
    const struct gred_view *view = &problem->views[role];
    int64_t kept[GRED_MAX_RANK], dropped[GRED_MAX_RANK];
    int kept_rank = result_shape(problem, true, kept);
    int dropped_rank = result_shape(problem, false, dropped);
    bool two_forms = kept_rank != dropped_rank;

    if (has_shape(view, kept_rank, kept) || has_shape(view, dropped_rank, dropped))
        return GRED_OK;
    return gred_invalid(error, "%s has the shape %s, but must have %s%s%s", gred_role_names[role],
                        gred_shape_text(view->rank, view->shape).text,
                        gred_shape_text(dropped_rank, dropped).text, two_forms ? " or " : "",
                        two_forms ? gred_shape_text(kept_rank, kept).text : "");
}

static gred_status take_others(struct gred_problem *problem, const gred_job *job,
                               struct gred_error *error)
{
    const struct gred_operator *op = problem->op;

    if ((job->dy != NULL) != (gred_row_operators[op->row].inputs == 2))
        return gred_invalid(error, job->dy ? "%s takes no dy" : "%s needs dy", op->name);
    if ((job->targets != NULL) != ((op->takes & GRED_TAKES_TARGETS) != 0))
        return gred_invalid(error, job->targets ? "%s takes no targets" : "%s needs targets",
                            op->name);
    if (!job->out)
        return gred_invalid(error, "the job has no output");
    if (job->indices && (!(op->takes & GRED_TAKES_TIES) || op->yields == GRED_YIELDS_INDEX ||
                         op->yields == GRED_YIELDS_SUMMARY))
        return gred_invalid(error, "%s has no separate indices output", op->name);

    for (int role = GRED_Y; role < GRED_SLOTS; role++) {
        const gred_tensor *tensor = gred_job_tensor(job, role);

        if (!tensor)
            continue;
        GRED_TRY(gred_view_make(&problem->views[role], tensor, gred_role_names[role], error));
        GRED_TRY(check_shape(problem, role, error));
        if (gred_role_is_output(role) && gred_dtype_info(tensor->dtype)->input_only)
            return gred_invalid(error, "%s is a type for inputs only",
                                gred_dtype_name(tensor->dtype));
    }
    return GRED_OK;
}

static gred_status check_records(const struct gred_problem *problem, const gred_job *job,
                                 struct gred_error *error)
{
    const struct gred_operator *op = problem->op;
    gred_dtype own = gred_state_dtype(job->op);

    for (int role = 0; role < GRED_SLOTS; role++) {
        const gred_tensor *tensor = gred_job_tensor(job, role);

        if (tensor && holds_states(tensor) && !own)
            return gred_invalid(error, "%s has no partial states", op->name);
        if (tensor && holds_states(tensor) && tensor->dtype != own)
            return gred_invalid(error, "the states of %s have the type %s, not %s", op->name,
                                gred_dtype_name(own), gred_dtype_name(tensor->dtype));
        if (tensor && tensor->dtype == GRED_SUMMARY && op->yields != GRED_YIELDS_SUMMARY)
            return gred_invalid(error, "the type summary is for the output of stats");
    }
    if (op->yields == GRED_YIELDS_SUMMARY && !gred_dtype_info(job->out->dtype)->record)
        return gred_invalid(error, "the output of stats has the type summary, not %s",
                            gred_dtype_name(job->out->dtype));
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
        if (!is_reduced(problem, axis))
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
    if (!tensor || tensor->dtype == GRED_I64 || tensor->dtype == GRED_I32)
        return GRED_OK;
    return gred_invalid(error, "%s are i64 or i32, not %s", name, gred_dtype_name(tensor->dtype));
}

static gred_status check_indices(const struct gred_problem *problem, const gred_job *job,
                                 int64_t count, int64_t last_index, struct gred_error *error)
{
    const gred_tensor *indices = problem->op->yields == GRED_YIELDS_INDEX ? job->out : job->indices;

    GRED_TRY(check_index_type(job->targets, "targets", error));
    if (problem->k > count)
        return gred_invalid(error, "k is %d, but a row has only %" PRId64 " element%s", problem->k,
                            count, count == 1 ? "" : "s");
    if (!indices || holds_states(job->out))
        return GRED_OK;
    GRED_TRY(check_index_type(indices, "indices", error));
    if (indices->dtype == GRED_I32 && holds_states(job->x))
        return gred_invalid(error, "indices from states must be i64, as their range is not known");
    if (indices->dtype == GRED_I32 && last_index > INT32_MAX)
        return gred_invalid(error, "indices up to %" PRId64 " do not fit i32", last_index);
    if (count == 0 && problem->views[GRED_OUT].count)
        return gred_invalid(error, "%s has no index to give, as a reduced axis is empty",
                            problem->op->name);
    return GRED_OK;
}

gred_status gred_problem_make(struct gred_problem *problem, const gred_job *job,
                              struct gred_error *error)
{
    const struct gred_view *x = &problem->views[GRED_X];
    int64_t count = 1, last_index = 0;

    GRED_TRY(take_input(problem, job, error));
    GRED_TRY(take_others(problem, job, error));
    for (int axis = 0; axis < x->rank; axis++)
        count *= is_reduced(problem, axis) ? x->shape[axis] : 1;
    GRED_TRY(check_records(problem, job, error));
    GRED_TRY(weigh_axes(problem, job, &last_index, error));
    GRED_TRY(check_indices(problem, job, count, last_index, error));

    bool partial = holds_states(job->x) || holds_states(job->out);
    struct gred_recipe *recipe = &problem->recipe;

    *recipe = gred_recipe_for(job, source_type(job), count, last_index, partial);
    if (job->dy) {
        /* The arithmetic must do for both inputs. */
        struct gred_recipe other = gred_recipe_for(job, job->dy->dtype, count, last_index, partial);

        recipe->word = other.word > recipe->word ? other.word : recipe->word;
        recipe->params.replace_nan |= other.params.replace_nan;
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
                                      const struct gred_whereabouts where[GRED_SLOTS],
                                      struct gred_error *error)
{
    for (int role = 0; role < GRED_SLOTS; role++) {
        const struct gred_view *view = &problem->views[role];

        if (!view->count)
            continue;
        if (!where[role].copied && where[role].offset % gred_dtype_info(view->dtype)->alignment)
            return gred_invalid(error, "%s is not aligned to %d bytes, as %s must be",
                                gred_role_names[role], gred_dtype_info(view->dtype)->alignment,
                                gred_dtype_name(view->dtype));
        if (!gred_role_is_output(role))
            continue;
        GRED_TRY(refuse_overlap(gred_view_overlaps_itself(view), gred_role_names[role], "itself",
                                error));

        for (int other = 0; other < role; other++) {
            const struct gred_view *earlier = &problem->views[other];

            if (!earlier->count || where[other].space != where[role].space)
                continue;

            int64_t distance = where[role].offset - where[other].offset;

            if (problem->op->normalizes && distance == 0 && gred_views_coincide(earlier, view))
                continue;
            GRED_TRY(refuse_overlap(gred_views_overlap(earlier, view, distance),
                                    gred_role_names[role], gred_role_names[other], error));
        }
    }
    return GRED_OK;
}
