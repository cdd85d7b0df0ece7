#include "client/cli/formats/csv.h"

#include <inttypes.h>
#include <stdlib.h>

#include "client/cli/formats/csv_cell.h"
#include "client/cli/formats/csv_table.h"
#include "client/cli/util/array.h"
#include "client/cli/util/failure.h"
#include "client/cli/util/progress.h"

#define SNIFFED_BYTES 1024

bool csv_recognise(const struct region *contents)
{
    for (uint64_t i = 0; i < contents->size && i < SNIFFED_BYTES; i++)
        if ((unsigned char)contents->data[i] < '\t')
            return false;
    return true;
}

struct phrase csv_column_phrase(const struct csv *csv, size_t column)
{
    const char *name = csv_column_name(csv, column);

    return *name ? phrase_of("column %zu (%.60s)", column + 1, name)
                 : phrase_of("column %zu", column + 1);
}

void csv_tell(struct csv *csv, const char *format, long long line)
{
    const char **told = csv->told;

    while (*told && *told != format)
        told++;
    if (!*told)
        notify("%s: %s", csv->file->path, phrase_of(*told = format, line).text);
}

bool csv_is_data(const struct csv *csv, const struct row *row)
{
    const struct csv_layout *layout = &csv->layout;

    if (row->line <= layout->header_line || row->is_comment)
        return false;
    return row->extent ? row->line >= layout->data_line : layout->keeps_empty_rows;
}

/* In a mask, yes and no are values too. */
static enum cell_kind kind_in(const struct csv *csv, const char *cell)
{
    enum cell_kind kind = cell_kind(cell);

    return kind == CELL_WORDS && csv->parts->request.dtype == GRED_BOOL && cell_truth(cell) >= 0
               ? CELL_BOOLEAN
               : kind;
}

static int gather_row(void *context, const struct row *row)
{
    struct csv *csv = context;
    bool is_header = row->line == csv->layout.header_line;

    if (!is_header && !csv_is_data(csv, row)) {
        if (row->is_comment)
            csv_tell(csv, "comments, such as line %lld, are not read", row->line);
        else if (row->extent)
            csv_tell(
                csv,
                "the table begins in line %lld, and the text above it is not read; see --header",
                csv->layout.data_line);
        else if (row->line > csv->layout.header_line)
            csv_tell(csv,
                     "empty rows, such as line %lld, are left out; --missing '' makes them NaN",
                     row->line);
        return 0;
    }
    if (row->extent > csv->width) {
        TRY(array_grow(&csv->columns, &csv->capacity, row->extent, sizeof *csv->columns));
        csv->width = row->extent;
        csv->widest_line = row->line;
    }
    for (size_t column = 0; column < row->extent; column++) {
        if (is_header)
            TRY(names_add(&csv->header, row_cell(row, column)));
        else
            csv->columns[column].kinds |= kind_in(csv, row_cell(row, column));
    }
    csv->header_count = is_header ? row->count : csv->header_count;
    csv->has_quoted_rows |= !is_header && row->opens_with_quote;
    csv->last_line = row->line;
    csv->rows += !is_header;
    return 0;
}

int csv_refuse_uneven(const struct csv *csv, int64_t line, size_t count)
{
    return fail(EX_DATAERR,
                "line %" PRId64 " has %zu cell%s, but line %" PRId64 " has %zu; check --separator "
                "and --header, or leave a line out with --skip",
                line, count, plural(count), csv->widest_line, csv->width);
}

static int check_header(struct csv *csv)
{
    int64_t line = csv->layout.header_line;

    TRY(names_seal(&csv->header));
    if (line && !csv->header.count)
        return fail(EX_DATAERR, "line %" PRId64 " has no names; check --header", line);
    if (!csv->rows || !csv->width)
        return fail(EX_DATAERR, "it has no rows of numbers");
    csv->shift = line && csv->header_count + 1 == csv->width &&
                 (csv->columns[0].kinds & CELL_TEXT || csv->has_quoted_rows ||
                  (csv->file->options.header && csv->layout.text.separator != ','));
    if (line && csv->header_count + csv->shift < csv->width)
        return csv_refuse_uneven(csv, line, csv->header_count);
    return 0;
}

static int list_parts(struct csv *csv)
{
    struct tensor_file *file = csv->file;
    const struct file_options *options = &file->options;
    struct table_request data = options->table;

    if (options->dtype && options->dtype != GRED_F64 && options->dtype != GRED_F32 &&
        options->dtype != GRED_I64)
        return fail(EX_USAGE, "a table is read as f64, f32 or i64; raw bytes need --shape too");
    data.columns = file->wanted ? file->wanted : options->columns;
    data.dtype = options->dtype ? options->dtype : data.dtype ? data.dtype : GRED_F64;
    TRY(tensor_file_reserve(file, 1));
    if (!(file->sides = calloc(options->side_count + 1, sizeof *file->sides)))
        return fail_no_memory();
    csv->parts[csv->part_count++] = (struct part){data, file->tensors, .numbers = &file->numbers};
    for (size_t i = 0; i < options->side_count; i++)
        csv->parts[csv->part_count++] = (struct part){options->sides[i], &file->sides[i].tensor,
                                                      .numbers = &file->sides[i].numbers};
    return 0;
}

static int read_csv(struct csv *csv)
{
    struct tensor_file *file = csv->file;

    TRY(list_parts(csv));
    TRY(csv_layout_find(&csv->layout, file));
    progress_begin("looking at the columns", file->contents.size);
    TRY(csv_visit(&csv->layout.text, INT64_MAX, gather_row, csv));
    TRY(check_header(csv));
    TRY(csv_choose_columns(csv));
    progress_begin("reading the numbers", file->contents.size);
    TRY(csv_read_values(csv));
    file->is_table = true;
    file->count = 1;
    return !file->wanted || (file->tensors->name = strdup(file->wanted)) ? 0 : fail_no_memory();
}

int csv_read(struct tensor_file *file)
{
    struct csv csv = {.file = file};
    int code = read_csv(&csv);

    progress_begin(NULL, 0);
    group_names_close(&csv.grouping.names);
    names_close(&csv.header);
    free(csv.columns);
    return code;
}
