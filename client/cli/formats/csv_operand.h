/*
 * The layout of a table that holds a mask, weights or labels. Its first row often looks like the
 * others: pandas writes the header 0 above a column, and labels may be words. But the job says how
 * many rows it needs, and that tells.
 */
#ifndef CLI_CSV_OPERAND_H
#define CLI_CSV_OPERAND_H

#include "client/cli/formats/csv_layout.h"

/* The separator is known. Sets `*is_settled` if the header and the first row now are too. */
int csv_fit_operand(struct csv_layout *layout, const struct tensor_file *file, bool *is_settled);

#endif
