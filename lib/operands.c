#include "lib/operands.h"

#include "lib/dtype.h"
#include "lib/lists.h"
#include "lib/search.h"

static struct gred_shape shape_for(const struct gred_problem *problem, gred_operand_reach reach,
                                   bool keepdims)
{
    const struct gred_view *x = &problem->views[GRED_X];
    bool is_result = reach == GRED_EACH_RESULT;
    bool like_x = reach == GRED_EACH_ELEMENT || (is_result && gred_problem_applies(problem));
    struct gred_shape shape = {0};

    if (gred_problem_searches(problem))
        return gred_shape_by_query(problem, is_result ? problem->k : x->shape[0]);
    for (int axis = 0; axis < x->rank; axis++)
        if (like_x || !gred_problem_reduces(problem, axis))
            shape.extents[shape.rank++] = x->shape[axis];
        else if (is_result && problem->is_grouped)
            shape.extents[shape.rank++] = problem->groups;
        else if (is_result && axis == gred_k_axis(problem))
            shape.extents[shape.rank++] = problem->k;
        else if (keepdims)
            shape.extents[shape.rank++] = 1;
    if (is_result && problem->adds_axis)
        shape.extents[shape.rank++] = problem->k;
    return shape;
}

gred_status gred_result_shape(const struct gred_problem *problem, bool keepdims,
                              struct gred_shape *shape, struct gred_error *error)
{
    *shape = shape_for(problem, GRED_EACH_RESULT, keepdims);
    if (shape->rank > GRED_MAX_RANK)
        return gred_fail(error, GRED_ERR_LIMIT, "the output would have rank %d; the limit is %d",
                         shape->rank, GRED_MAX_RANK);
    return GRED_OK;
}

static bool has_shape(const struct gred_view *view, const struct gred_shape *shape)
{
    return view->rank == shape->rank &&
           memcmp(view->shape, shape->extents, (size_t)view->rank * sizeof *view->shape) == 0;
}

static gred_status check_shape(const struct gred_problem *problem, int slot,
                               struct gred_error *error)
{
    const struct gred_view *view = &problem->views[slot];
    gred_operand_reach reach = problem->op->operands[slot]->reach;
    struct gred_shape kept = shape_for(problem, reach, true),
                      dropped = shape_for(problem, reach, false);
    bool two_forms = kept.rank != dropped.rank && kept.rank <= GRED_MAX_RANK;

    if (has_shape(view, &kept) || has_shape(view, &dropped))
        return GRED_OK;
    GRED_TRY(gred_result_shape(problem, false, &(struct gred_shape){0}, error));
    if (reach == GRED_EACH_RESULT && problem->views[GRED_LABELS].dtype && !problem->groups &&
        !gred_problem_applies(problem) && view->count)
        return gred_invalid(error,
                            "%s has the shape %s, but groups is 0; with labels, it must be "
                            "the number of groups",
                            gred_operand_label(problem, slot),
                            gred_shape_text(view->rank, view->shape).text);
    return gred_invalid(
        error, "%s has the shape %s, but must have %s%s%s", gred_operand_label(problem, slot),
        gred_shape_text(view->rank, view->shape).text,
        gred_shape_text(dropped.rank, dropped.extents).text, two_forms ? " or " : "",
        two_forms ? gred_shape_text(kept.rank, kept.extents).text : "");
}

static gred_status check_broadcast(const struct gred_problem *problem, int slot,
                                   struct gred_error *error)
{
    const struct gred_view *view = &problem->views[slot];
    struct gred_shape whole = shape_for(problem, GRED_EACH_ELEMENT, false);
    bool fits = view->rank <= whole.rank;

    for (int axis = 0; fits && axis < view->rank; axis++)
        fits = view->shape[axis] == 1 ||
               view->shape[axis] == whole.extents[whole.rank - view->rank + axis];
    if (fits)
        return GRED_OK;
    return gred_invalid(error, "%s has the shape %s, which does not broadcast to %s %s",
                        gred_operand_label(problem, slot),
                        gred_shape_text(view->rank, view->shape).text,
                        gred_problem_searches(problem) ? "that of all the scores," : "the input's",
                        gred_shape_text(whole.rank, whole.extents).text);
}

static gred_status check_type(const gred_role_info *role, gred_dtype dtype,
                              struct gred_error *error)
{
    const char *wanted = gred_dtype_name(role->usual_dtype);
    bool fits = dtype == role->usual_dtype || !role->usual_dtype;

    if (role->is_output && gred_dtype_info(dtype)->input_only)
        return gred_invalid(error, "%s is a type for inputs only", gred_dtype_name(dtype));
    if (role->usual_dtype == GRED_F32) {
        wanted = "a float type";
        fits = gred_is_float(dtype);
    } else if (role->usual_dtype == GRED_I64) {
        wanted = "an integer type";
        fits = gred_dtype_info(dtype)->integer && dtype != GRED_BOOL;
    }
    if (fits)
        return GRED_OK;
    return gred_invalid(error, "%s has the type %s, but must have %s", role->label,
                        gred_dtype_name(dtype), wanted);
}

/* Fails if the job lacks a tensor that its operator needs. */
static gred_status take_operand(struct gred_problem *problem, const gred_job *job, int slot,
                                struct gred_error *error)
{
    const gred_role_info *role = problem->op->operands[slot];
    const gred_tensor *tensor = *gred_role_member(role, job);
    struct gred_view *view = &problem->views[slot];

    if (!tensor && role->is_optional)
        return GRED_OK;
    if (!tensor)
        return role->is_output
                   ? gred_invalid(error, "the job has no output")
                   : gred_invalid(error, "%s needs %s", problem->op->info.name, role->name);
    GRED_TRY(gred_view_make(view, tensor, role->label, error));
    if (view->block_count && (role->broadcasts || role->reach == GRED_LIST))
        return gred_invalid(error, "%s cannot have a blocked layout", role->label);
    if (role->reach != GRED_LIST)
        GRED_TRY((role->broadcasts ? check_broadcast : check_shape)(problem, slot, error));
    return check_type(role, tensor->dtype, error);
}

gred_status gred_check_roles(const struct gred_problem *problem, const gred_job *job,
                             struct gred_error *error)
{
    const gred_role_info *role;

    for (gred_role number = 0; (role = gred_role_describe(number)); number++)
        if (*gred_role_member(role, job))
            GRED_TRY(gred_role_slot(job->op, role, &(int){0}, error));
    if (job->temperatures && !(problem->op->info.option_groups & GRED_TAKES_TEMPERATURE))
        return gred_invalid(error,
                            "%s takes no temperatures unless its scores are probabilities or "
                            "log-probabilities",
                            problem->op->info.name);
    return GRED_OK;
}

gred_status gred_check_limited_types(const struct gred_problem *problem, const gred_job *job,
                                     struct gred_error *error)
{
    for (int slot = problem->op->reads_any_type ? GRED_Y + 1 : GRED_X; slot < GRED_SLOTS; slot++) {
        const gred_tensor *tensor = gred_job_tensor(job, slot);
        gred_dtype dtype = slot == GRED_X && job->state_source ? job->state_source
                           : tensor                            ? tensor->dtype
                                                               : GRED_DTYPE_DEFAULT;

        if (gred_dtype_info(dtype) && gred_dtype_info(dtype)->limited)
            return gred_fail(
                error, GRED_ERR_UNSUPPORTED,
                "%s has the type %s, which is only for the data of stats, histogram and compare",
                gred_operand_label(problem, slot), gred_dtype_name(dtype));
    }
    return GRED_OK;
}

gred_status gred_take_other_inputs(struct gred_problem *problem, const gred_job *job,
                                   struct gred_error *error)
{
    for (int slot = (problem->op->pairs ? GRED_Y : GRED_X) + 1; slot < GRED_OUT; slot++)
        if (problem->op->operands[slot])
            GRED_TRY(take_operand(problem, job, slot, error));
    return gred_take_lists(problem, job, error);
}

gred_status gred_take_outputs(struct gred_problem *problem, const gred_job *job,
                              struct gred_error *error)
{
    for (int slot = GRED_OUT; slot < GRED_SLOTS; slot++)
        if (problem->op->operands[slot])
            GRED_TRY(take_operand(problem, job, slot, error));
    for (int slot = 0; problem->is_grouped && slot < GRED_SLOTS; slot++)
        if (problem->views[slot].block_count)
            return gred_invalid(error, "%s cannot have a blocked layout in a job with groups",
                                gred_operand_label(problem, slot));
    return GRED_OK;
}
