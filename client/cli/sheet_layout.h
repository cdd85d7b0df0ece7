/* How a table is laid out in its text: told from the first rows, unless the options say. */
#ifndef CLI_SHEET_LAYOUT_H
#define CLI_SHEET_LAYOUT_H

#include "sheet_rows.h"
#include "tensor_file.h"

struct sheet_layout {
    struct sheet_text text;
    int64_t header_line; /* 0 without names */
    int64_t data_line;   /* no row above it is data */
};

/* What could be read in two ways is refused, with the option that settles it. */
int sheet_layout_find(struct sheet_layout *layout, const struct tensor_file *file);

#endif
