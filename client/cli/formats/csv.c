#include "client/cli/formats/csv.h"

#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "client/cli/formats/csv_cell.h"
#include "client/cli/formats/csv_layout.h"
#include "client/cli/util/array.h"
#include "client/cli/util/failure.h"
#include "client/cli/util/progress.h"
#include "client/cli/util/suggest.h"

#define SNIFFED_BYTES 1024
#define NO_COLUMN SIZE_MAX
#define TOTALS "total,totals,total:,grand total,all,sum,average,summe,gesamt,totale,totaal"

struct column_use {
    uint16_t kinds; /* of its cells */
    bool chosen;
};

struct csv {
    struct tensor_file *file;
    struct csv_layout layout;
    gred_dtype dtype;

    struct names header; /* as it stands */
    size_t header_count;
    size_t shift; /* 1 if the header has no cell for the labels */

    struct column_use *columns;
    size_t capacity, width, labels;
    int64_t shape[TABLE_RANK], widest_line, last_line;
    char decimal_mark; /* 0 while nothing tells */
    bool has_quoted_rows;
    const char *told[8]; /* the notices so far */
};

bool csv_recognise(const struct region *contents)
{
    for (uint64_t i = 0; i < contents->size && i < SNIFFED_BYTES; i++)
        if ((unsigned char)contents->data[i] < '\t')
            return false;
    return true;
}

static const char *name_of(const struct csv *csv, size_t column)
{
    return names_at(&csv->header, (int64_t)column - (int64_t)csv->shift);
}

static struct phrase column_phrase(const struct csv *csv, size_t column)
{
    const char *name = name_of(csv, column);

    return *name ? phrase_of("column %zu (%.60s)", column + 1, name)
                 : phrase_of("column %zu", column + 1);
}

/* Each kind of guess is told once. Its format takes the number of a line. */
static void tell(struct csv *csv, const char *format, long long line)
{
    const char **told = csv->told;

    while (*told && *told != format)
        told++;
    if (!*told)
        notify("%s: %s", csv->file->path, phrase_of(*told = format, line).text);
}

static bool is_data(const struct csv *csv, const struct row *row)
{
    const struct csv_layout *layout = &csv->layout;

    if (row->line <= layout->header_line || row->is_comment)
        return false;
    return row->extent ? row->line >= layout->data_line : cell_is_one_of("", layout->text.missing);
}

/* ---- The first reading ---- */

static int gather_row(void *context, const struct row *row)
{
    struct csv *csv = context;
    bool is_header = row->line == csv->layout.header_line;

    if (!is_header && !is_data(csv, row)) {
        if (row->is_comment)
            tell(csv, "comments, such as line %lld, are not read", row->line);
        else if (row->extent)
            tell(csv,
                 "the table begins in line %lld, and the text above it is not read; see --header",
                 csv->layout.data_line);
        else if (row->line > csv->layout.header_line)
            tell(csv, "empty rows, such as line %lld, are left out; --missing '' makes them NaN",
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
            csv->columns[column].kinds |= cell_kind(row_cell(row, column));
    }
    csv->header_count = is_header ? row->count : csv->header_count;
    csv->has_quoted_rows |= !is_header && row->opens_with_quote;
    csv->last_line = row->line;
    csv->shape[ROWS] += !is_header;
    return 0;
}

static int uneven(const struct csv *csv, int64_t line, size_t count)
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
    if (!csv->shape[ROWS] || !csv->width)
        return fail(EX_DATAERR, "it has no rows of numbers");
    csv->shift = line && csv->header_count + 1 == csv->width &&
                 (csv->columns[0].kinds & CELL_TEXT || csv->has_quoted_rows ||
                  (csv->file->options.header && csv->layout.text.separator != ','));
    if (line && csv->header_count + csv->shift < csv->width)
        return uneven(csv, line, csv->header_count);
    return 0;
}

/* ---- Choosing columns ---- */

static int choose_by_name(struct csv *csv, const char *name, bool *found)
{
    *found = false;
    for (size_t column = 0; *name && column < csv->width; column++) {
        if (strcmp(name_of(csv, column), name) != 0)
            continue;
        if (*found)
            return fail(EX_USAGE, "several columns are named '%s'; choose by number", name);
        *found = csv->columns[column].chosen = true;
    }
    return 0;
}

static int choose_item(struct csv *csv, const char *item)
{
    struct suggestion suggestion = {.typed = item};
    struct ranges numbers;
    bool found;

    TRY(choose_by_name(csv, item, &found));
    if (found)
        return 0;
    if (parse_ranges("columns", item, &numbers) == 0) {
        int64_t last = numbers.list->last == INT64_MAX ? numbers.list->first : numbers.list->last;

        if (last > (int64_t)csv->width)
            return fail(EX_USAGE, "it has only %zu columns, so no column %" PRId64, csv->width,
                        last);
        for (size_t column = 0; column < csv->width; column++)
            csv->columns[column].chosen |= ranges_hold(&numbers, (int64_t)column + 1);
        return 0;
    }
    for (size_t column = 0; column < csv->width; column++)
        suggestion_consider(&suggestion, name_of(csv, column));
    return fail(EX_USAGE, "it has no column '%s'%s", item,
                suggestion_phrase(&suggestion, "", "").text);
}

static int choose_listed(struct csv *csv, const char *list)
{
    bool found;

    /* A name may have a comma in it. */
    TRY(choose_by_name(csv, list, &found));
    for (char *rest = strdupa(list); rest && !found;)
        TRY(choose_item(csv, strsep(&rest, ",")));
    return 0;
}

/* Unnamed first columns under a header are an index, as pandas and R write it. */
static void choose_numeric(struct csv *csv, size_t first)
{
    struct phrase left_out = {""};
    bool is_index = csv->header_count;
    bool keeps_empty = cell_is_one_of("", csv->layout.text.missing);

    for (size_t column = first; column < csv->width; column++) {
        unsigned kinds = csv->columns[column].kinds;
        bool has_data = kinds & CELL_TEXT ? kinds & CELL_NUMBER : kinds & CELL_VALUE || keeps_empty;
        bool is_words = (kinds & ~(CELL_EMPTY | CELL_MISSING)) == CELL_WORDS && !csv->shift;

        is_index &= !*name_of(csv, column);
        csv->columns[column].chosen = !is_index && has_data;
        if (!csv->columns[column].chosen && (column != first || !is_words))
            phrase_append(&left_out, "%s%s", *left_out.text ? ", " : "",
                          column_phrase(csv, column).text);
    }
    if (*left_out.text)
        notify("%s: empty or taken for labels, and not computed on: %s; see --columns",
               csv->file->path, left_out.text);
}

static int choose_columns(struct csv *csv)
{
    const char *list = csv->file->wanted ? csv->file->wanted : csv->file->options.columns;
    size_t first = 0;

    while (first + 1 < csv->width && csv->columns[first].kinds <= CELL_EMPTY &&
           !*name_of(csv, first))
        first++;
    if (list)
        TRY(choose_listed(csv, list));
    else
        choose_numeric(csv, first);
    csv->labels = NO_COLUMN;
    for (size_t column = csv->width; column-- > first;) {
        const struct column_use *use = &csv->columns[column];

        csv->shape[COLUMNS] += use->chosen;
        if (!use->chosen && use->kinds & (column == first && !list ? ~CELL_EMPTY : CELL_TEXT))
            csv->labels = column;
    }
    return csv->shape[COLUMNS] ? 0 : fail(EX_DATAERR, "no column holds numbers; see --separator");
}

static int keep_names(struct csv *csv)
{
    struct names *names = csv->file->names;

    if (!csv->header_count)
        return 0;
    for (size_t column = 0; column < csv->width; column++)
        if (csv->columns[column].chosen)
            TRY(names_add(&names[COLUMNS], name_of(csv, column)));
    if (csv->labels != NO_COLUMN && *name_of(csv, csv->labels) &&
        !(names[ROWS].heading = strdup(name_of(csv, csv->labels))))
        return fail_no_memory();
    return names_seal(&names[COLUMNS]);
}

static int choose_decimal_mark(struct csv *csv)
{
    static const char *const words[] = {"point", "comma", ".", ",", NULL};
    const char *option = csv->file->options.decimal;
    unsigned kinds = 0;
    int word;

    if (option) {
        if (parse_word("decimal", option, words, &word))
            return fail(EX_USAGE, "decimal is '%s', but must be point or comma", option);
        csv->decimal_mark = ".,"[word % 2];
        return 0;
    }
    for (size_t column = 0; column < csv->width; column++)
        kinds |= csv->columns[column].chosen ? csv->columns[column].kinds : 0;
    csv->decimal_mark = kinds & CELL_POINT ? '.' : kinds & CELL_COMMA ? ',' : '\0';
    return 0;
}

/* ---- The second reading ---- */

static int spell(struct csv *csv, const char *cell, struct spelling *spelling)
{
    /* Only a cell such as 1.234 is left to tell. Those who write it so part cells by semicolons. */
    if (!csv->decimal_mark && cell_kind(cell) == CELL_EITHER) {
        if (strchr(cell, ',') || csv->layout.text.separator == ';')
            return fail(EX_DATAERR, "may have a decimal mark, or one between thousands; pass "
                                    "--decimal point or --decimal comma");
        if (csv->layout.text.separator == '\t')
            notify("%s: '%.40s' is read with a decimal point; for thousands, pass --decimal comma",
                   csv->file->path, cell);
        csv->decimal_mark = '.';
    }
    if (cell_spell(cell, csv->decimal_mark ? csv->decimal_mark : '.', spelling))
        return 0;

    enum cell_kind kind = cell_kind(cell);

    if (kind & CELL_TEXT)
        return fail(EX_DATAERR, "is not a number; make it NaN with --missing, leave out the line "
                                "with --skip or the column with --columns, or see --header");
    if (kind & CELL_NUMBER)
        return fail(EX_DATAERR, "is not a number with a decimal %s, as others are; see --decimal",
                    csv->decimal_mark == '.' ? "point" : "comma");
    strcpy(spelling->text, kind != CELL_BOOLEAN ? "nan" : strcasecmp(cell, "true") ? "0" : "1");
    return 0;
}

static int add_integer(struct csv *csv, const char *text)
{
    char *end;

    errno = 0;

    int64_t value = strtoll(text, &end, 10);

    if (*end == '.')
        end += 1 + strspn(end + 1, "0");
    if (errno || *end)
        return fail(EX_DATAERR, "is not a whole number that fits in i64");
    return region_append(&csv->file->numbers, &value, sizeof value);
}

static int add_number(struct csv *csv, int64_t line, const char *cell)
{
    struct spelling spelling;
    const char *text = spelling.text;

    TRY(spell(csv, cell, &spelling));
    if (csv->dtype == GRED_I64)
        return add_integer(csv, text);
    errno = 0;

    bool wide = csv->dtype == GRED_F64;
    double value = wide ? strtod(text, NULL) : strtof(text, NULL);

    if (errno == ERANGE && isinf(value))
        return fail(EX_DATAERR, "is beyond the range of %s", gred_dtype_name(csv->dtype));
    if (!wide)
        return region_append(&csv->file->numbers, &(float){(float)value}, sizeof(float));
    if (fabs(value) >= 0x1p53 && fabs(value) < 0x1p63 && !strpbrk(text, ".eE") &&
        strtoll(text, NULL, 10) != (int64_t)value)
        tell(csv, "line %lld is rounded to f64; --dtype i64 keeps it whole", line);
    return region_append(&csv->file->numbers, &value, sizeof value);
}

/* A sum over the rows would count a total twice. */
static int add_label(struct csv *csv, const struct row *row, bool is_odd)
{
    const char *label = row_cell(row, csv->labels), *skip = csv->file->options.skip;
    bool may_skip = csv->shape[ROWS] > 1 && !(skip && ends_with(skip, "none"));
    bool is_total = may_skip && cell_is_one_of(label, TOTALS);

    if (is_total && row->line == csv->last_line)
        return fail(EX_DATAERR,
                    "its last row is labelled '%s'; pass --skip %" PRId64
                    " to leave it out, or --skip none if it is data",
                    label, row->line);
    if (is_total || (may_skip && (starts_with(label, "# ") || is_odd)))
        tell(csv, "line %lld is read as data; --skip leaves out a total or a heading", row->line);
    return names_add(&csv->file->names[ROWS], label);
}

static int convert_row(void *context, const struct row *row)
{
    struct csv *csv = context;
    bool has_values = false, has_total = false;

    if (!is_data(csv, row))
        return 0;
    if (row->after_blank && csv->width == 1 && csv->file->numbers.size)
        tell(csv,
             "blank rows, such as the one above line %lld, are left out; write NaN "
             "for a missing value",
             row->line);
    if (row->extent && row->count < csv->width)
        return uneven(csv, row->line, row->count);
    for (size_t column = 0; column < csv->width; column++) {
        const char *cell = row_cell(row, column);
        int code = csv->columns[column].chosen ? add_number(csv, row->line, cell) : 0;

        has_values |= csv->columns[column].chosen && *cell;
        has_total |= !csv->columns[column].chosen && cell_is_one_of(cell, TOTALS);
        if (code == EX_DATAERR)
            failure_set("line %" PRId64 ", %s: '%.60s' %s", row->line,
                        column_phrase(csv, column).text, cell, failure_message());
        TRY(code);
    }
    return csv->labels == NO_COLUMN ? 0 : add_label(csv, row, !has_values || has_total);
}

static int make_tensor(struct csv *csv)
{
    struct tensor_file *file = csv->file;

    TRY(region_seal(&file->numbers));
    TRY(names_seal(&file->names[ROWS]));
    TRY(tensor_file_reserve(file, 1));

    struct stored_tensor *tensor = &file->tensors[file->count++];

    file->is_table = true;
    tensor->region = &file->numbers;
    if (file->wanted && !(tensor->name = strdup(file->wanted)))
        return fail_no_memory();
    TRY(stored_tensor_shape(tensor, csv->dtype, TABLE_RANK, csv->shape));
    return tensor->bytes == file->numbers.size ? 0 : fail(EX_IOERR, "it changed while it was read");
}

static int read_csv(struct csv *csv)
{
    if (csv->dtype != GRED_F64 && csv->dtype != GRED_F32 && csv->dtype != GRED_I64)
        return fail(EX_USAGE, "a table is read as f64, f32 or i64; raw bytes need --shape too");
    TRY(csv_layout_find(&csv->layout, csv->file));
    progress_begin("looking at the columns", csv->file->contents.size);
    TRY(csv_visit(&csv->layout.text, INT64_MAX, gather_row, csv));
    TRY(check_header(csv));
    TRY(choose_columns(csv));
    TRY(keep_names(csv));
    TRY(choose_decimal_mark(csv));
    progress_begin("reading the numbers", csv->file->contents.size);
    TRY(csv_visit(&csv->layout.text, INT64_MAX, convert_row, csv));
    return make_tensor(csv);
}

int csv_read(struct tensor_file *file)
{
    const struct file_options *options = &file->options;
    gred_dtype dtype = options->dtype ? options->dtype : options->table_dtype;
    struct csv csv = {.file = file, .dtype = dtype ? dtype : GRED_F64};
    int code = read_csv(&csv);

    progress_begin(NULL, 0);
    names_close(&csv.header);
    free(csv.columns);
    return code;
}
