/* The second reading of a table, in which its cells become elements. */
#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "client/cli/formats/csv_cell.h"
#include "client/cli/formats/csv_table.h"
#include "client/cli/util/failure.h"

#define TOTALS "total,totals,total:,grand total,all,sum,average,summe,gesamt,totale,totaal"

/* ---- Cells. A failure's sentence follows the cell's place and its text. ---- */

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

/* np.savetxt() writes integers with an exponent. */
static bool read_integer(const char *text, int64_t *value)
{
    char *end;

    if (strpbrk(text, "eE")) {
        double real = strtod(text, NULL);

        *value = fabs(real) < 0x1p53 ? (int64_t)real : 0;
        return (double)*value == real;
    }
    errno = 0;
    *value = strtoll(text, &end, 10);
    if (*end == '.')
        end += 1 + strspn(end + 1, "0");
    return !errno && !*end;
}

static int add_integer(const struct part *part, const char *text)
{
    bool is_label = part->request.grouping != NOT_GROUPS;
    int64_t value = -1;

    if (!(is_label && strcmp(text, "nan") == 0) && !read_integer(text, &value))
        return fail(EX_DATAERR, "is not a whole number that fits in i64");
    return region_append(part->numbers, &value, sizeof value);
}

static int add_real(struct csv *csv, const struct part *part, int64_t line, const char *text)
{
    errno = 0;

    bool wide = part->request.dtype == GRED_F64;
    double value = wide ? strtod(text, NULL) : strtof(text, NULL);

    if (errno == ERANGE && isinf(value))
        return fail(EX_DATAERR, "is beyond the range of %s", gred_dtype_name(part->request.dtype));
    if (isnan(value) && part->request.flag)
        csv_tell(csv, "line %lld lacks a number that an option needs, so a result may be NaN",
                 line);
    if (!wide)
        return region_append(part->numbers, &(float){(float)value}, sizeof(float));
    if (fabs(value) >= 0x1p53 && fabs(value) < 0x1p63 && !strpbrk(text, ".eE") &&
        strtoll(text, NULL, 10) != (int64_t)value)
        csv_tell(csv, "line %lld is rounded to f64; --dtype i64 keeps it whole", line);
    return region_append(part->numbers, &value, sizeof value);
}

static int add_truth(const struct part *part, const char *cell)
{
    int truth = cell_truth(cell);

    if (truth < 0)
        return fail(EX_DATAERR,
                    "is not true, false, yes, no, 1 or 0, as the cells of a mask must be");
    return region_append(part->numbers, &(uint8_t){(uint8_t)truth}, 1);
}

/* Among words, NA may be Namibia and None an answer. --missing has made its own cells "nan". */
static int add_member(struct csv *csv, int64_t line, const char *cell)
{
    char mark = csv->grouping.decimal_mark;
    const char *name = *cell && strcmp(cell, "nan") != 0 ? cell : NULL;
    struct spelling spelling;

    if (mark)
        name = cell_spell(cell, mark, &spelling) ? spelling.text : NULL;
    if (!name && csv->grouping.nameless++ == 0)
        csv->grouping.first_nameless_line = line;
    return group_names_label(&csv->grouping.names, name, csv->grouping.part->numbers);
}

static int add_cell(struct csv *csv, const struct part *part, int64_t line, const char *cell)
{
    struct spelling spelling;

    if (part == csv->grouping.part)
        return add_member(csv, line, cell);
    if (part->request.dtype == GRED_BOOL)
        return add_truth(part, cell);
    TRY(spell(csv, cell, &spelling));
    return part->request.dtype == GRED_I64 ? add_integer(part, spelling.text)
                                           : add_real(csv, part, line, spelling.text);
}

/* ---- Rows ---- */

/* A sum over the rows would count a total twice. */
static int add_row_name(struct csv *csv, const struct row *row, bool is_odd)
{
    const char *label = row_cell(row, csv->row_names), *skip = csv->file->options.skip;
    bool may_skip = csv->rows > 1 && !(skip && ends_with(skip, "none"));
    bool is_total = may_skip && cell_is_one_of(label, TOTALS);

    if (is_total && row->line == csv->last_line)
        return fail(EX_DATAERR,
                    "its last row is labelled '%s'; pass --skip %" PRId64
                    " to leave it out, or --skip none if it is data",
                    label, row->line);
    if (is_total || (may_skip && (starts_with(label, "# ") || is_odd)))
        csv_tell(csv, "line %lld is read as data; --skip leaves out a total or a heading",
                 row->line);
    return names_add(&csv->file->names[ROWS], label);
}

static int convert_row(void *context, const struct row *row)
{
    struct csv *csv = context;
    bool has_values = false, has_total = false;

    if (!csv_is_data(csv, row))
        return 0;
    if (row->after_blank && csv->width == 1 && csv->file->numbers.size)
        csv_tell(csv,
                 "blank rows, such as the one above line %lld, are left out; write NaN "
                 "for a missing value",
                 row->line);
    if (row->extent && row->count < csv->width)
        return csv_refuse_uneven(csv, row->line, row->count);
    for (size_t column = 0; column < csv->width; column++) {
        const char *cell = row_cell(row, column);
        unsigned parts = csv->columns[column].parts;
        int code = 0;

        has_values |= parts & DATA_PART && *cell;
        has_total |= !(parts & DATA_PART) && cell_is_one_of(cell, TOTALS);
        for (; parts && !code; parts &= parts - 1)
            code = add_cell(csv, &csv->parts[__builtin_ctz(parts)], row->line, cell);
        if (code == EX_DATAERR)
            failure_set("line %" PRId64 ", %s: '%.60s' %s", row->line,
                        csv_column_phrase(csv, column).text, cell, failure_message());
        TRY(code);
    }
    return csv->row_names == NO_COLUMN ? 0 : add_row_name(csv, row, !has_values || has_total);
}

static int finish_part(const struct csv *csv, const struct part *part)
{
    TRY(region_seal(part->numbers));
    part->tensor->region = part->numbers;
    TRY(stored_tensor_shape(part->tensor, part->request.dtype, TABLE_RANK,
                            (int64_t[]){csv->rows, part->width}));
    return part->tensor->bytes == part->numbers->size
               ? 0
               : fail(EX_IOERR, "it changed while it was read");
}

static int finish_groups(struct csv *csv)
{
    struct tensor_file *file = csv->file;
    int64_t nameless = csv->grouping.nameless;

    if (nameless)
        notify("%s: %" PRId64 " row%s in no group, for want of a value in %s; the first is line "
               "%" PRId64,
               file->path, nameless, nameless == 1 ? " is" : "s are",
               csv_column_phrase(csv, csv->grouping.column).text,
               csv->grouping.first_nameless_line);
    file->names_groups = true;
    file->groups.are_numbers = csv->grouping.decimal_mark;
    return group_names_sort(&csv->grouping.names, csv->grouping.part->numbers, &file->groups);
}

int csv_read_values(struct csv *csv)
{
    TRY(csv_visit(&csv->layout.text, INT64_MAX, convert_row, csv));
    TRY(names_seal(&csv->file->names[ROWS]));
    for (int i = 0; i < csv->part_count; i++)
        TRY(finish_part(csv, &csv->parts[i]));
    return csv->grouping.part ? finish_groups(csv) : 0;
}
