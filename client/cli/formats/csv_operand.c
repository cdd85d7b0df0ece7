#include "client/cli/formats/csv_operand.h"

#include <ctype.h>
#include <inttypes.h>

#include "client/cli/formats/csv_cell.h"
#include "client/cli/util/failure.h"
#include "client/cli/util/text.h"

struct census {
    const struct tensor_file *file;
    int64_t filled, empty;       /* rows */
    unsigned kinds, lower_kinds; /* the latter are without the first row */

    /* Of the first row that is filled. */
    int64_t line;
    size_t width;
    bool may_be_data, may_be_names, is_text, recurs;
    struct phrase last_cell;
};

static bool suits(const struct table_request *request, const char *cell)
{
    if (request->dtype == GRED_BOOL)
        return cell_truth(cell) >= 0;
    return request->grouping != NOT_GROUPS ? *cell != '\0' : (cell_kind(cell) & CELL_VALUE) != 0;
}

static void take_first_row(struct census *census, const struct row *row)
{
    const struct tensor_file *file = census->file;
    const char *columns = file->wanted ? file->wanted : file->options.columns;
    bool all_suit = true;

    for (size_t column = 0; column < row->extent; column++)
        all_suit &= suits(&file->options.table, row_cell(row, column));
    census->line = row->line;
    census->width = row->extent;
    census->last_cell = phrase_of("%s", row_cell(row, row->extent - 1));
    census->is_text = row_kinds(row) & CELL_TEXT;
    census->may_be_data = all_suit && (!columns || isdigit((unsigned char)*columns));
    census->may_be_names =
        census->is_text || row_rises(row, !*row_cell(row, 0), 0, (long)row->extent);
}

static int count_row(void *context, const struct row *row)
{
    struct census *census = context;

    if (row->is_comment)
        return 0;
    if (!row->extent) {
        census->empty++;
        return 0;
    }

    unsigned kinds = row_kinds(row);

    census->kinds |= kinds;
    census->lower_kinds |= census->filled ? kinds : 0;
    if (census->filled++ == 0)
        take_first_row(census, row);
    else if (row->extent > census->width)
        census->may_be_data = census->may_be_names = false;
    else if (census->is_text)
        census->recurs |= strcmp(row_cell(row, census->width - 1), census->last_cell.text) == 0;
    return 0;
}

/* pandas writes a list with its index as two columns, of which the first has no name. */
static bool is_expected(const struct census *census, int64_t rows)
{
    const struct file_options *options = &census->file->options;
    bool may_be_list = census->width == 1 || (census->width == 2 && !census->may_be_data);

    return rows > 0 &&
           (rows == options->matrix_rows || (may_be_list && rows == options->list_rows) ||
            (rows == 1 && census->width > 1));
}

static bool settle(struct csv_layout *layout, const struct census *census, int64_t rows)
{
    const char *path = census->file->path, *cell = census->last_cell.text;
    bool is_label = census->file->options.table.grouping != NOT_GROUPS;

    if (census->may_be_data && is_expected(census, rows)) {
        if (is_label && census->is_text && !census->recurs && rows > 1)
            notify("%s: '%.60s' in line %" PRId64 " is read as a label, and not as a header", path,
                   cell, census->line);
        return true;
    }
    if (!census->may_be_names || (census->may_be_data && census->recurs) ||
        !is_expected(census, rows - 1))
        return false;
    if (census->may_be_data && !census->is_text)
        notify("%s: line %" PRId64 " is read as the header that pandas writes, since there is one "
               "row too many",
               path, census->line);
    layout->header_line = census->line;
    return true;
}

int csv_fit_operand(struct csv_layout *layout, const struct tensor_file *file, bool *is_settled)
{
    const struct file_options *options = &file->options;
    struct census census = {.file = file};

    TRY(csv_visit(&layout->text, INT64_MAX, count_row, &census));
    if (*is_settled || !census.filled)
        return 0;
    if (options->table.grouping != NOT_GROUPS && census.is_text &&
        census.lower_kinds & CELL_NUMBER && !(census.lower_kinds & CELL_TEXT))
        census.may_be_data = false;
    if (!options->matrix_rows) {
        *is_settled = census.may_be_data;
        return 0;
    }

    /* pandas writes a missing value in one column as "". Empty rows of several cells are padding.
     */
    if (census.empty && census.width == 1 && settle(layout, &census, census.filled + census.empty))
        *is_settled = layout->keeps_empty_rows = true;
    else
        *is_settled = settle(layout, &census, census.filled);
    if (*is_settled || census.kinds & CELL_VALUE)
        return 0;
    return fail(EX_DATAERR,
                "it has %" PRId64 " row%s of text, where the job needs %" PRId64
                " of values, perhaps below a header",
                census.filled, plural((uint64_t)census.filled),
                census.width == 1 ? options->list_rows : options->matrix_rows);
}
