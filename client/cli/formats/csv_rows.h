/* The rows of a table's text, one at a time, in memory that is bounded by the longest. */
#ifndef CLI_CSV_ROWS_H
#define CLI_CSV_ROWS_H

#include <stddef.h>

#include "client/cli/util/parse.h"
#include "client/cli/util/region.h"

#define STOP_READING (-1)

struct csv_text {
    const struct region *contents;
    struct ranges skipped; /* lines */
    uint64_t start;        /* after any byte-order mark */
    const char *missing;   /* a list of further spellings of NaN, or NULL */
    char separator;        /* a space stands for any run of blanks */
};

/* Not a blank line, though all its cells may be empty. They have no quotes or spaces round them. */
struct row {
    int64_t line;
    size_t count, filled; /* of cells, and of those that are not empty */
    size_t extent;        /* the count without empty cells at the end */
    bool after_blank, is_comment, opens_with_quote;
    const char *text;
    const uint32_t *offsets;
};

/* "" past the end of the row. */
static inline const char *row_cell(const struct row *row, size_t column)
{
    return column < row->count ? row->text + row->offsets[column] : "";
}

/* The kinds of all its cells together. */
unsigned row_kinds(const struct row *row);

/* Whether the cells from `column` on are whole numbers that rise within a range. */
bool row_rises(const struct row *row, size_t column, long least, long most);

/* Returns 0, an exit code, or STOP_READING. */
typedef int row_visitor(void *context, const struct row *row);

/* Visits up to `most` rows with data, and shows how far it is on any progress bar. */
int csv_visit(const struct csv_text *text, int64_t most, row_visitor *visit, void *context);

#endif
