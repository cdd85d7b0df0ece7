#include "client/cli/output/result.h"

const char group_kind[] = "group";

void result_inherit_names(struct result *result, const struct names *table,
                          const struct names *groups, const struct names *q)
{
    static const char *const kinds[] = {[ROWS] = "row", [COLUMNS] = "column"};
    const struct problem *problem = result->problem;
    gred_stage stage = gred_op_describe(problem->job.op)->last_stage;
    unsigned reduced = problem_reduced_axes(problem);
    bool lists_q = problem->tensors[GRED_ROLE_Q].rank;
    int rank = problem_elements(problem).rank, own = 0;
    bool none_dropped =
        problem->tensors[GRED_ROLE_OUT].rank == rank + (lists_q || stage == GRED_TALLY);

    result->input_names = table;
    for (int axis = 0; axis < rank; axis++) {
        bool in_table = table && axis < TABLE_RANK;
        const struct names *along = in_table && table[axis].count ? &table[axis] : NULL;

        if (reduced == 1U << axis && result_indices(result))
            result->index_names = along;
        if (!(reduced >> axis & 1) || stage == GRED_APPLY) {
            result->axis_names[own] = along;
            result->axis_kinds[own++] = in_table ? kinds[axis] : NULL;
        } else if (problem_has_groups(problem)) {
            result->axis_names[own] = result->group_names = groups;
            result->axis_kinds[own++] = group_kind;
        } else if (stage == GRED_SELECT && reduced >> axis == 1) {
            result->axis_kinds[own++] = table ? "rank" : NULL;
        } else {
            own += none_dropped;
        }
    }
    result->has_names =
        result_names(result, ROWS) || result_names(result, COLUMNS) || result->group_names;
    if (lists_q && result->has_names) {
        result->axis_names[own] = q;
        result->axis_kinds[own] = "q";
    }
}

void result_name_matches(struct result *result, const struct tensor_file *table,
                         const struct tensor_file *queries)
{
    result->input_names = table->is_table ? table->names : NULL;
    if (result->indices && table->names[ROWS].count)
        result->index_names = &table->names[ROWS];
    if (result->problem->tensors[GRED_ROLE_QUERIES].rank == TABLE_RANK &&
        queries->names[ROWS].count)
        result->axis_names[0] = result->query_names = &queries->names[ROWS];
    result->has_names = result->index_names || result->query_names;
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

bool result_lists_matches(const struct result *result)
{
    return op_searches(result->problem->job.op) && result->indices &&
           (result->values || result->has_names);
}

bool result_has_comparisons(const struct result *result)
{
    return result->values && result->values->dtype == GRED_COMPARISON;
}

const gred_tensor *result_indices(const struct result *result)
{
    return gred_op_describe(result->problem->job.op)->yields_indices ? result->values
                                                                     : result->indices;
}
