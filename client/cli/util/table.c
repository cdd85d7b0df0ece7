#include "client/cli/util/table.h"

#include <stdarg.h>
#include <stdlib.h>

#include "client/cli/util/failure.h"
#include "client/cli/util/text.h"

#define GAP 2

struct table table_of(const struct column *columns, size_t column_count)
{
    struct table table = {.columns = columns, .column_count = column_count};

    for (size_t i = 0; i < column_count; i++)
        table_add(&table, "%s", columns[i].heading);
    return table;
}

static bool make_room(struct table *table)
{
    if (table->count < table->capacity)
        return true;

    size_t capacity = 2 * table->capacity + TABLE_MAX_COLUMNS;
    char **cells = reallocarray(table->cells, capacity, sizeof *cells);

    if (!cells)
        return false;
    table->cells = cells;
    table->capacity = capacity;
    return true;
}

void table_add(struct table *table, const char *format, ...)
{
    char text[1024];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);

    char *cell = make_room(table) ? plain_text(text) : NULL;

    if (cell)
        table->cells[table->count++] = cell;
    else
        table->out_of_memory = true;
}

static size_t width_of(const struct table *table, size_t number)
{
    const struct column *column = &table->columns[number];
    size_t widest = column->least;

    for (size_t i = number; i < table->count; i += table->column_count) {
        size_t width = column->most ? column->most : SIZE_MAX;

        plain_fit(table->cells[i], &width);
        widest = width > widest ? width : widest;
    }
    return widest;
}

/* Sets the width of a dropped column to 0. */
static void drop_columns(const struct table *table, size_t *widths, size_t room)
{
    for (;;) {
        size_t needed = 0, victim = 0;
        int highest = 0;

        for (size_t i = 0; i < table->column_count; i++) {
            if (!widths[i])
                continue;
            needed += (needed ? GAP : 0) + widths[i];
            if (table->columns[i].dispensable > highest)
                highest = table->columns[victim = i].dispensable;
        }
        if (needed <= room || !highest)
            return;
        widths[victim] = 0;
    }
}

/* Blanks are owed until text follows, so that no line ends with any. */
static void print_row(const struct table *table, char *const *cells, const size_t *widths,
                      FILE *stream)
{
    size_t owed = 0;

    for (size_t i = 0; i < table->column_count; i++) {
        if (!widths[i])
            continue;

        size_t filled = widths[i], bytes = plain_fit(cells[i], &filled);
        size_t spare = widths[i] - filled,
               before = table->columns[i].alignment == RIGHT ? spare : 0;

        owed += before;
        if (bytes) {
            fprintf(stream, "%*s%.*s", (int)owed, "", (int)bytes, cells[i]);
            owed = 0;
        }
        owed += spare - before + GAP;
    }
    fputc('\n', stream);
}

int table_finish(struct table *table, FILE *stream, size_t width)
{
    size_t widths[TABLE_MAX_COLUMNS] = {0};

    if (!table->out_of_memory) {
        for (size_t i = 0; i < table->column_count; i++)
            widths[i] = width_of(table, i);
        drop_columns(table, widths, width);
        for (size_t i = 0; i + table->column_count <= table->count; i += table->column_count)
            print_row(table, table->cells + i, widths, stream);
    }
    for (size_t i = 0; i < table->count; i++)
        free(table->cells[i]);
    free(table->cells);
    return table->out_of_memory ? fail_no_memory() : 0;
}
