/* A job's outputs, or those of them that go to one place, with the names that they inherit. */
#ifndef CLI_RESULT_H
#define CLI_RESULT_H

#include "client/cli/formats/tensor_file.h"
#include "client/cli/jobs/problem.h"

struct result {
    const struct problem *problem;
    const gred_report *report;
    const char *name;              /* of the input tensor, or NULL */
    gred_tensor *values, *indices; /* row-major; either may be NULL */
    const struct region *region;   /* where they lie */
    const gred_tensor *q, *edges;  /* dense f64 that is known beforehand, or NULL */

    /* Only if the input is a table, or the groups have names. NULL where there are none. */
    const char *axis_kinds[GRED_MAX_RANK];         /* by axis of the result: "row", "rank", "q" */
    const struct names *axis_names[GRED_MAX_RANK]; /* likewise */
    const struct names *index_names;               /* of what indices count */
    const struct names *input_names;               /* by axis of the input */
    const struct names *group_names, *query_names;
    bool has_names;
};

/* The kind of the axis that has a result for each group. */
extern const char group_kind[];

/*
 * Gives the result the names of the table that it was computed from, and of its groups. Either may
 * be NULL. The names of q are used only beside others.
 */
void result_inherit_names(struct result *result, const struct names *table,
                          const struct names *groups, const struct names *q);

/* The same for a search, whose two files need not be tables, or open. */
void result_name_matches(struct result *result, const struct tensor_file *table,
                         const struct tensor_file *queries);

/* The input's names along ROWS or COLUMNS if the result bears them, else NULL. */
const struct names *result_names(const struct result *result, int input_axis);

/* Whether it is printed with a line for each match of a search, rather than as one matrix. */
bool result_lists_matches(const struct result *result);

bool result_has_comparisons(const struct result *result);

/* The tensor that holds indices: the values of argmin and argmax too. NULL if there is none. */
const gred_tensor *result_indices(const struct result *result);

#endif
