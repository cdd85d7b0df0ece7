#include "lib/pairs.h"

#include "lib/dtype.h"
#include "lib/util.h"

static gred_status check_numbers(const struct gred_problem *problem, int slot,
                                 struct gred_error *error)
{
    const struct gred_view *view = &problem->views[slot];

    if (gred_dtype_info(view->dtype)->record)
        return gred_invalid(error, "%s has the type %s, but must hold numbers",
                            gred_operand_label(problem, slot), gred_dtype_name(view->dtype));
    if (view->block_count)
        return gred_invalid(error, "%s cannot have a blocked layout in %s",
                            gred_operand_label(problem, slot), problem->op->info.name);
    return GRED_OK;
}

/* Gives x the shape of both, with the stride 0 wherever it repeats. */
static gred_status broadcast_x(struct gred_problem *problem, struct gred_error *error)
{
    struct gred_view *x = &problem->views[GRED_X];
    const struct gred_view *y = &problem->views[GRED_Y];
    gred_tensor both = {
        .size = sizeof both, .dtype = x->dtype, .rank = (int)gred_max(x->rank, y->rank)};

    for (int back = 1; back <= both.rank; back++) {
        int64_t of_x = back <= x->rank ? x->shape[x->rank - back] : 1;
        int64_t of_y = back <= y->rank ? y->shape[y->rank - back] : 1;

        if (of_x != of_y && of_x != 1 && of_y != 1)
            return gred_invalid(
                error, "x has the shape %s and y %s, which do not broadcast together",
                gred_shape_text(x->rank, x->shape).text, gred_shape_text(y->rank, y->shape).text);
        both.shape[both.rank - back] = of_x == 1 ? of_y : of_x;
        both.strides[both.rank - back] = of_x == 1 ? 0 : x->strides[x->rank - back] / x->item;
    }
    problem->swaps_inputs = gred_sums_pairs(problem->op) && y->high - y->low > x->high - x->low;
    return gred_view_make(x, &both, "x and y together", error);
}

gred_status gred_take_pair(struct gred_problem *problem, const gred_job *job,
                           struct gred_error *error)
{
    const gred_role_info *role = problem->op->operands[GRED_Y];
    const gred_tensor *second = gred_job_tensor(job, GRED_Y);

    if (job->state_source && gred_state_dtype(problem->op))
        return second ? gred_invalid(error, "y belongs to the jobs that make states, not to the "
                                            "one that merges them")
                      : GRED_OK;
    if (!second)
        return gred_invalid(error, "%s needs %s", problem->op->info.name, role->name);
    GRED_TRY(gred_view_make(&problem->views[GRED_Y], second, role->label, error));
    GRED_TRY(check_numbers(problem, GRED_X, error));
    GRED_TRY(check_numbers(problem, GRED_Y, error));
    return role->broadcasts ? broadcast_x(problem, error) : GRED_OK;
}
