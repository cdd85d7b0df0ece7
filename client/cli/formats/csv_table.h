/*
 * A table while it is being read. csv.c learns what each column holds, csv_columns.c gives the
 * columns to the parts, and csv_values.c turns the cells into their elements.
 */
#ifndef CLI_CSV_TABLE_H
#define CLI_CSV_TABLE_H

#include "client/cli/formats/csv_layout.h"
#include "client/cli/formats/group_names.h"
#include "client/cli/util/text.h"

#define NO_COLUMN SIZE_MAX

/* The first part is the table's data, and the others are its sides. */
#define DATA_PART 1U
#define MAX_PARTS (1 + MAX_TABLE_SIDES)

struct column_use {
    uint16_t kinds; /* of its cells */
    uint32_t parts; /* a bit for each that takes it */
};

/* Some of the columns, which become one tensor. */
struct part {
    struct table_request request;
    struct stored_tensor *tensor;
    struct region *numbers;
    int64_t width;
};

struct csv {
    struct tensor_file *file;
    struct csv_layout layout;

    struct names header; /* as it stands */
    size_t header_count;
    size_t shift; /* 1 if the header has no cell for the names of the rows */

    struct column_use *columns;
    size_t capacity, width;
    size_t row_names; /* the column that has them, or NO_COLUMN */
    int64_t rows, widest_line, last_line;
    char decimal_mark; /* 0 while nothing tells */
    bool has_quoted_rows;
    const char *told[16]; /* the notices so far */

    struct part parts[MAX_PARTS];
    int part_count;

    /* The part whose one column names groups, if there is one. */
    struct {
        const struct part *part;
        size_t column;
        char decimal_mark; /* 0 if the names are text */
        struct group_names names;
        int64_t nameless, first_nameless_line;
    } grouping;
};

static inline const char *csv_column_name(const struct csv *csv, size_t column)
{
    return names_at(&csv->header, (int64_t)column - (int64_t)csv->shift);
}

/* "column 2 (price)". */
struct phrase csv_column_phrase(const struct csv *csv, size_t column);

/* Each kind of guess is told once. Its format takes the number of a line. */
void csv_tell(struct csv *csv, const char *format, long long line);

bool csv_is_data(const struct csv *csv, const struct row *row);

/* Fails for a row that is narrower than the table. */
int csv_refuse_uneven(const struct csv *csv, int64_t line, size_t count);

/* Also keeps the names of the data's columns, and settles the decimal mark. */
int csv_choose_columns(struct csv *csv);

/* Goes through the text again, and finishes each part's tensor. */
int csv_read_values(struct csv *csv);

#endif
