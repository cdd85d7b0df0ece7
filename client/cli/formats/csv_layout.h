/* How a table is laid out in its text: told from the first rows, unless the options say. */
#ifndef CLI_CSV_LAYOUT_H
#define CLI_CSV_LAYOUT_H

#include "client/cli/formats/csv_rows.h"
#include "client/cli/formats/tensor_file.h"

struct csv_layout {
    struct csv_text text;
    int64_t header_line; /* 0 without names */
    int64_t data_line;   /* no row above it is data */
    bool keeps_empty_rows;
};

/* What could be read in two ways is refused, with the option that settles it. */
int csv_layout_find(struct csv_layout *layout, const struct tensor_file *file);

#endif
