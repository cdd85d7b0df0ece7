#include "sheet.h"

#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "failure.h"
#include "progress.h"
#include "sheet_cell.h"
#include "sheet_layout.h"
#include "suggest.h"

#define SNIFFED_BYTES 1024
#define NO_COLUMN SIZE_MAX

struct column_use {
    uint8_t kinds; /* of its cells */
    bool chosen;
};

struct sheet {
    struct tensor_file *file;
    struct sheet_layout layout;
    gred_dtype dtype;

    struct names header; /* as it stands */
    size_t header_count;
    size_t shift; /* 1 if the header has no cell for the labels */

    struct column_use *columns;
    size_t width, labels;
    int64_t shape[TABLE_RANK], widest_line, last_line, blank_line;
    char decimal_mark; /* 0 while nothing tells */
    bool rounding_told;
};

bool sheet_recognise(const struct region *contents)
{
    for (uint64_t i = 0; i < contents->size && i < SNIFFED_BYTES; i++)
        if ((unsigned char)contents->data[i] < '\t')
            return false;
    return true;
}

static const char *name_of(const struct sheet *sheet, size_t column)
{
    return names_at(&sheet->header, (int64_t)column - (int64_t)sheet->shift);
}

static struct phrase column_phrase(const struct sheet *sheet, size_t column)
{
    const char *name = name_of(sheet, column);

    return *name ? phrase_of("column %zu (%.60s)", column + 1, name)
                 : phrase_of("column %zu", column + 1);
}

/* ---- The first reading ---- */

static int widen(struct sheet *sheet, size_t width, int64_t line)
{
    if (width <= sheet->width)
        return 0;

    struct column_use *columns = reallocarray(sheet->columns, width, sizeof *columns);

    if (!columns)
        return fail_no_memory();
    memset(columns + sheet->width, 0, (width - sheet->width) * sizeof *columns);
    sheet->columns = columns;
    sheet->width = width;
    sheet->widest_line = line;
    return 0;
}

static int gather_row(void *context, const struct row *row)
{
    struct sheet *sheet = context;

    if (row->line == sheet->layout.header_line) {
        sheet->header_count = row->count;
        for (size_t column = 0; column < row->extent; column++)
            TRY(names_add(&sheet->header, row_cell(row, column)));
        return widen(sheet, row->extent, row->line);
    }
    if (row->line < sheet->layout.data_line)
        return 0;
    TRY(widen(sheet, row->extent, row->line));
    for (size_t column = 0; column < row->extent; column++)
        sheet->columns[column].kinds |= cell_kind(row_cell(row, column));
    if (row->after_blank && sheet->shape[ROWS] && !sheet->blank_line)
        sheet->blank_line = row->line;
    sheet->last_line = row->line;
    sheet->shape[ROWS]++;
    return 0;
}

static int uneven(const struct sheet *sheet, int64_t line, size_t count)
{
    return fail(EX_DATAERR,
                "line %" PRId64 " has %zu cell%s, but line %" PRId64 " has %zu; check --separator "
                "and --header, or leave a line out with --skip",
                line, count, plural(count), sheet->widest_line, sheet->width);
}

static int check_header(struct sheet *sheet)
{
    int64_t line = sheet->layout.header_line;

    TRY(names_seal(&sheet->header));
    if (line && !sheet->header_count)
        return fail(EX_DATAERR, "line %" PRId64 " has no names; check --header", line);
    if (!sheet->shape[ROWS])
        return fail(EX_DATAERR, "it has no rows of numbers");
    sheet->shift =
        line && sheet->header_count + 1 == sheet->width && sheet->columns[0].kinds & CELL_WORDS;
    if (line && sheet->header_count + sheet->shift < sheet->width)
        return uneven(sheet, line, sheet->header_count);
    return 0;
}

/* ---- Choosing columns ---- */

static int choose_by_name(struct sheet *sheet, const char *name, bool *found)
{
    *found = false;
    for (size_t column = 0; *name && column < sheet->width; column++) {
        if (strcmp(name_of(sheet, column), name) != 0)
            continue;
        if (*found)
            return fail(EX_USAGE, "several columns are named '%s'; choose by number", name);
        *found = sheet->columns[column].chosen = true;
    }
    return 0;
}

static int choose_item(struct sheet *sheet, const char *item)
{
    struct suggestion suggestion = {.typed = item};
    struct ranges numbers;
    bool found;

    TRY(choose_by_name(sheet, item, &found));
    if (found)
        return 0;
    if (parse_ranges("columns", item, &numbers) == 0) {
        int64_t last = numbers.list->last == INT64_MAX ? numbers.list->first : numbers.list->last;

        if (last > (int64_t)sheet->width)
            return fail(EX_USAGE, "it has only %zu columns, so no column %" PRId64, sheet->width,
                        last);
        for (size_t column = 0; column < sheet->width; column++)
            sheet->columns[column].chosen |= ranges_hold(&numbers, (int64_t)column + 1);
        return 0;
    }
    for (size_t column = 0; column < sheet->width; column++)
        suggestion_consider(&suggestion, name_of(sheet, column));
    return fail(EX_USAGE, "it has no column '%s'%s", item,
                suggestion_phrase(&suggestion, "", "").text);
}

static int choose_listed(struct sheet *sheet, const char *list)
{
    bool found;

    /* A name may have a comma in it. */
    TRY(choose_by_name(sheet, list, &found));
    if (found)
        return 0;

    char *copy = strdup(list), *rest = copy;
    int code = copy ? 0 : fail_no_memory();

    while (rest && !code)
        code = choose_item(sheet, strsep(&rest, ","));
    free(copy);
    return code;
}

static bool is_margin(const struct sheet *sheet, size_t column)
{
    return !(sheet->columns[column].kinds & ~CELL_EMPTY) && !*name_of(sheet, column);
}

/*
 * Text that begins like a number is kept, and so refused, unless it stands where labels do. An
 * unnamed first column under a header is an index, as pandas writes it.
 */
static void choose_numeric(struct sheet *sheet, size_t first)
{
    struct phrase left_out = {""};

    for (size_t column = first; column < sheet->width; column++) {
        unsigned kinds = sheet->columns[column].kinds;
        bool is_text = kinds & CELL_TEXT && !(kinds & CELL_NUMBER);
        bool is_index = sheet->header_count && !*name_of(sheet, column);
        bool is_label = column == first ? is_text || is_index : is_text && kinds & CELL_WORDS;

        sheet->columns[column].chosen = !is_label;
        if (is_label && (column != first || !(kinds & CELL_WORDS)))
            phrase_append(&left_out, "%s%s", *left_out.text ? ", " : "",
                          column_phrase(sheet, column).text);
    }
    if (*left_out.text)
        notify("%s: taken for labels, and not computed on: %s", sheet->file->path, left_out.text);
}

static int choose_columns(struct sheet *sheet)
{
    const char *list = sheet->file->wanted ? sheet->file->wanted : sheet->file->options.columns;
    size_t first = 0;

    while (is_margin(sheet, first))
        first++;
    if (list)
        TRY(choose_listed(sheet, list));
    else
        choose_numeric(sheet, first);
    sheet->labels = NO_COLUMN;
    for (size_t column = sheet->width; column-- > first;) {
        const struct column_use *use = &sheet->columns[column];

        sheet->shape[COLUMNS] += use->chosen;
        if (!use->chosen && (use->kinds & CELL_TEXT || (column == first && !list)))
            sheet->labels = column;
    }
    return sheet->shape[COLUMNS] ? 0 : fail(EX_DATAERR, "none of its columns holds numbers");
}

static int keep_names(struct sheet *sheet)
{
    struct names *names = sheet->file->names;

    if (!sheet->header_count)
        return 0;
    for (size_t column = 0; column < sheet->width; column++)
        if (sheet->columns[column].chosen)
            TRY(names_add(&names[COLUMNS], name_of(sheet, column)));
    if (sheet->labels != NO_COLUMN && *name_of(sheet, sheet->labels) &&
        !(names[ROWS].heading = strdup(name_of(sheet, sheet->labels))))
        return fail_no_memory();
    return names_seal(&names[COLUMNS]);
}

static int choose_decimal_mark(struct sheet *sheet)
{
    static const char *const words[] = {"point", "comma", ".", ",", NULL};
    const char *option = sheet->file->options.decimal;
    unsigned kinds = 0;
    int word;

    if (option) {
        if (parse_word("decimal", option, words, &word))
            return fail(EX_USAGE, "decimal is '%s', but must be point or comma", option);
        sheet->decimal_mark = ".,"[word % 2];
        return 0;
    }
    for (size_t column = 0; column < sheet->width; column++)
        kinds |= sheet->columns[column].chosen ? sheet->columns[column].kinds : 0;
    sheet->decimal_mark = kinds & CELL_POINT ? '.' : kinds & CELL_COMMA ? ',' : '\0';
    return 0;
}

/* ---- The second reading ---- */

/* Only a cell such as 1.234 is left to tell. Those who write it so part cells by semicolons. */
static int settle_decimal_mark(struct sheet *sheet, const char *cell)
{
    char separator = sheet->layout.text.separator;

    if (strchr(cell, ',') || separator == ';')
        return fail(EX_DATAERR, "may have a decimal mark, or one between thousands; pass "
                                "--decimal point or --decimal comma");
    if (separator == '\t')
        notify("%s: '%.40s' is read with a decimal point; for thousands, pass --decimal comma",
               sheet->file->path, cell);
    sheet->decimal_mark = '.';
    return 0;
}

static int spell(struct sheet *sheet, const char *cell, struct spelling *spelling)
{
    if (!sheet->decimal_mark && cell_kind(cell) == CELL_EITHER)
        TRY(settle_decimal_mark(sheet, cell));
    if (cell_spell(cell, sheet->decimal_mark ? sheet->decimal_mark : '.', spelling))
        return 0;

    enum cell_kind kind = cell_kind(cell);

    if (kind & CELL_TEXT)
        return fail(EX_DATAERR, "is not a number; correct it, leave out the line with --skip or "
                                "the column with --columns, or see --header");
    if (kind & CELL_NUMBER)
        return fail(EX_DATAERR, "is not a number with a decimal %s, as others are; see --decimal",
                    sheet->decimal_mark == '.' ? "point" : "comma");
    strcpy(spelling->text, "nan");
    return 0;
}

static int add_integer(struct sheet *sheet, const char *text)
{
    char *end;

    errno = 0;

    int64_t value = strtoll(text, &end, 10);

    if (*end == '.')
        end += 1 + strspn(end + 1, "0");
    if (errno || *end)
        return fail(EX_DATAERR, "is not a whole number that fits in i64");
    return region_append(&sheet->file->numbers, &value, sizeof value);
}

static int add_number(struct sheet *sheet, const char *cell)
{
    struct spelling spelling;
    const char *text = spelling.text;

    TRY(spell(sheet, cell, &spelling));
    if (sheet->dtype == GRED_I64)
        return add_integer(sheet, text);
    errno = 0;

    bool wide = sheet->dtype == GRED_F64;
    double value = wide ? strtod(text, NULL) : strtof(text, NULL);

    if (errno == ERANGE && isinf(value))
        return fail(EX_DATAERR, "is beyond the range of %s", gred_dtype_name(sheet->dtype));
    if (!wide)
        return region_append(&sheet->file->numbers, &(float){(float)value}, sizeof(float));
    if (fabs(value) >= 0x1p53 && fabs(value) < 0x1p63 && !strpbrk(text, ".eE") &&
        strtoll(text, NULL, 10) != (int64_t)value && !sheet->rounding_told) {
        notify("%s: %s is rounded to f64; --dtype i64 keeps it whole", sheet->file->path, text);
        sheet->rounding_told = true;
    }
    return region_append(&sheet->file->numbers, &value, sizeof value);
}

/* A sum over the rows would count everything twice. */
static int check_for_total(const struct sheet *sheet, int64_t line, const char *label)
{
    static const char *const totals[] = {"total",  "totals", "grand total", "sum",    "summe",
                                         "gesamt", "totale", "totaal",      "total:", "average"};
    const char *skip = sheet->file->options.skip;

    for (size_t i = 0; i < COUNT(totals) && !(skip && ends_with(skip, "none")); i++)
        if (strcasecmp(label, totals[i]) == 0)
            return fail(EX_DATAERR,
                        "its last row is labelled '%s'; pass --skip %" PRId64
                        " to leave it out, or --skip none if it is data",
                        label, line);
    return 0;
}

static int convert_row(void *context, const struct row *row)
{
    struct sheet *sheet = context;

    if (row->line < sheet->layout.data_line)
        return 0;
    if (row->count < sheet->width)
        return uneven(sheet, row->line, row->count);
    for (size_t column = 0; column < sheet->width; column++) {
        const char *cell = row_cell(row, column);
        int code = sheet->columns[column].chosen ? add_number(sheet, cell) : 0;

        if (code == EX_DATAERR)
            failure_set("line %" PRId64 ", %s: '%.60s' %s", row->line,
                        column_phrase(sheet, column).text, cell, failure_message());
        TRY(code);
    }
    if (sheet->labels == NO_COLUMN)
        return 0;
    if (row->line == sheet->last_line && sheet->shape[ROWS] > 1)
        TRY(check_for_total(sheet, row->line, row_cell(row, sheet->labels)));
    return names_add(&sheet->file->names[ROWS], row_cell(row, sheet->labels));
}

static int read_rows(struct sheet *sheet, const char *label, row_visitor *visit)
{
    progress_begin(label, sheet->file->contents.size);

    int code = sheet_visit(&sheet->layout.text, INT64_MAX, visit, sheet);

    progress_begin(NULL, 0);
    return code;
}

static int make_tensor(struct sheet *sheet)
{
    struct tensor_file *file = sheet->file;

    TRY(region_seal(&file->numbers));
    TRY(names_seal(&file->names[ROWS]));
    TRY(tensor_file_reserve(file, 1));

    struct stored_tensor *tensor = &file->tensors[file->count++];

    file->is_table = true;
    tensor->region = &file->numbers;
    if (file->wanted && !(tensor->name = strdup(file->wanted)))
        return fail_no_memory();
    TRY(stored_tensor_shape(tensor, sheet->dtype, TABLE_RANK, sheet->shape));
    return tensor->bytes == file->numbers.size ? 0 : fail(EX_IOERR, "it changed while it was read");
}

static int read_sheet(struct sheet *sheet)
{
    if (sheet->dtype != GRED_F64 && sheet->dtype != GRED_F32 && sheet->dtype != GRED_I64)
        return fail(EX_USAGE, "a table is read as f64, f32 or i64; raw bytes need --shape too");
    TRY(sheet_layout_find(&sheet->layout, sheet->file));
    TRY(read_rows(sheet, "looking at the columns", gather_row));
    TRY(check_header(sheet));
    TRY(choose_columns(sheet));
    TRY(keep_names(sheet));
    TRY(choose_decimal_mark(sheet));
    TRY(read_rows(sheet, "reading the numbers", convert_row));
    if (sheet->blank_line && sheet->width == 1)
        notify("%s: blank rows, such as the one above line %" PRId64 ", are left out; write NaN "
               "for a missing value",
               sheet->file->path, sheet->blank_line);
    return make_tensor(sheet);
}

int sheet_read(struct tensor_file *file)
{
    const struct file_options *options = &file->options;
    gred_dtype dtype = options->dtype ? options->dtype : options->table_dtype;
    struct sheet sheet = {.file = file, .dtype = dtype ? dtype : GRED_F64};
    int code = read_sheet(&sheet);

    names_close(&sheet.header);
    free(sheet.columns);
    return code;
}
