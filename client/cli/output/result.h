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

    /* Only if the input is a table. The names are NULL where it has none. */
    const char *axis_kinds[TABLE_RANK];         /* by axis of the result: "row", "column", "rank" */
    const struct names *axis_names[TABLE_RANK]; /* likewise */
    const struct names *index_names;            /* of what indices count */
    const struct names *input_names;            /* by axis of the input */
};

/* Gives the result the names of the table that it was computed from. */
void result_inherit_names(struct result *result, const struct names names[TABLE_RANK]);

/* The input's names along ROWS or COLUMNS if the result bears them, else NULL. */
const struct names *result_names(const struct result *result, int input_axis);

/* The tensor that holds indices: the values of argmin and argmax too. NULL if there is none. */
const gred_tensor *result_indices(const struct result *result);

#endif
