/* The formats that a result can be written in. */
#ifndef CLI_FORMAT_H
#define CLI_FORMAT_H

#include <stdio.h>

#include "client/cli/arguments/arguments.h"

enum format {
    FORMAT_TABLE,
    FORMAT_JSON,
    FORMAT_CSV,
    FORMAT_TSV,
    FORMAT_NPY,
    FORMAT_SAFETENSORS,
};

static inline bool format_is_binary(enum format format)
{
    return format >= FORMAT_NPY;
}

/* The one that a name promises. `*format` stays if it promises none. */
int format_of_path(const char *path, enum format *format);

/* By --format, else by the name of -o or else `usual`; without -o, by --json. */
int format_of_output(const struct arguments *arguments, enum format usual, enum format *format);

/* What stands between the cells of CSV or TSV. */
static inline char format_separator(enum format format)
{
    return format == FORMAT_TSV ? '\t' : ',';
}

/* Anyone's text as a cell of CSV or TSV: plain, and never a formula to a spreadsheet. */
void format_put_cell(const char *text, FILE *stream);

#endif
