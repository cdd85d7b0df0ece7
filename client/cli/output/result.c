#include "client/cli/output/result.h"

void result_inherit_names(struct result *result, const struct names names[TABLE_RANK])
{
    static const char *const kinds[] = {[ROWS] = "row", [COLUMNS] = "column"};
    const struct problem *problem = result->problem;
    gred_stage stage = gred_op_describe(problem->job.op)->last_stage;
    unsigned reduced = problem_reduced_axes(problem);
    bool none_dropped = problem->tensors[GRED_ROLE_OUT].rank == TABLE_RANK;
    int own = 0;

    result->input_names = names;
    for (int axis = 0; axis < TABLE_RANK; axis++) {
        const struct names *along = names[axis].count ? &names[axis] : NULL;

        if (reduced == 1U << axis && result_indices(result))
            result->index_names = along;
        if (!(reduced >> axis & 1) || stage == GRED_APPLY) {
            result->axis_names[own] = along;
            result->axis_kinds[own++] = kinds[axis];
        } else if (stage == GRED_SELECT && reduced >> axis == 1) {
            result->axis_kinds[own++] = "rank";
        } else {
            own += none_dropped;
        }
    }
}

const struct names *result_names(const struct result *result, int input_axis)
{
    if (!result->input_names)
        return NULL;

    const struct names *names = &result->input_names[input_axis];

    return names == result->axis_names[0] || names == result->axis_names[1] ||
                   names == result->index_names
               ? names
               : NULL;
}

const gred_tensor *result_indices(const struct result *result)
{
    return gred_op_describe(result->problem->job.op)->yields_indices ? result->values
                                                                     : result->indices;
}
