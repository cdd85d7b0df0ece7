/* Aligned columns for people. Cells may hold anyone's text: it is made plain as it is added. */
#ifndef CLI_TABLE_H
#define CLI_TABLE_H

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

#define TABLE_MAX_COLUMNS 16
#define TABLE_ANY_WIDTH SIZE_MAX

enum alignment { LEFT, RIGHT };

struct column {
    const char *heading;
    enum alignment alignment;
    int dispensable; /* where room is short, the highest goes first; 0 never */
    size_t least;    /* a width that keeps a live table from shifting about */
    size_t most;     /* longer cells are cut; 0 for no limit */
};

struct table {
    const struct column *columns;
    size_t column_count;
    char **cells; /* row by row, the headings first */
    size_t count, capacity;
    bool out_of_memory;
};

struct table table_of(const struct column *columns, size_t column_count);

/* Adds the next cell. A row ends when it is full. */
void table_add(struct table *table, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* Prints as many columns as fit in `width`, and frees the table. */
int table_finish(struct table *table, FILE *stream, size_t width);

#endif
