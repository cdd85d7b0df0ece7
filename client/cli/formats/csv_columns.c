/* Which columns of a table are its data, which are its sides, and which name its rows. */
#include <inttypes.h>

#include "client/cli/formats/csv_cell.h"
#include "client/cli/formats/csv_table.h"
#include "client/cli/util/failure.h"
#include "client/cli/util/suggest.h"

/* ---- Columns that are named. `part` is a bit. ---- */

static int choose_by_name(struct csv *csv, unsigned part, const char *name, bool *found)
{
    *found = false;
    for (size_t column = 0; *name && column < csv->width; column++) {
        if (strcmp(csv_column_name(csv, column), name) != 0)
            continue;
        if (*found)
            return fail(EX_USAGE, "several columns are named '%s'; choose by number", name);
        csv->columns[column].parts |= part;
        *found = true;
    }
    return 0;
}

static int choose_item(struct csv *csv, unsigned part, const char *item)
{
    struct suggestion suggestion = {.typed = item};
    struct ranges numbers;
    bool found;

    TRY(choose_by_name(csv, part, item, &found));
    if (found)
        return 0;
    if (parse_ranges("columns", item, &numbers) == 0) {
        int64_t last = numbers.list->last == INT64_MAX ? numbers.list->first : numbers.list->last;

        if (last > (int64_t)csv->width)
            return fail(EX_USAGE, "it has only %zu columns, so no column %" PRId64, csv->width,
                        last);
        for (size_t column = 0; column < csv->width; column++)
            csv->columns[column].parts |= ranges_hold(&numbers, (int64_t)column + 1) ? part : 0;
        return 0;
    }
    for (size_t column = 0; column < csv->width; column++)
        suggestion_consider(&suggestion, csv_column_name(csv, column));
    return fail(
        EX_USAGE, "it has no column '%s'%s", item,
        suggestion_phrase(&suggestion, "",
                          csv->header_count ? "" : "; it has no header, so give a column's number")
            .text);
}

static int choose_listed(struct csv *csv, unsigned part, const char *list)
{
    bool found;

    /* A name may have a comma in it. */
    TRY(choose_by_name(csv, part, list, &found));
    for (char *rest = strdupa(list); rest && !found;)
        TRY(choose_item(csv, part, strsep(&rest, ",")));
    return 0;
}

static int choose_sides(struct csv *csv)
{
    for (int i = 1; i < csv->part_count; i++) {
        const struct table_request *side = &csv->parts[i].request;
        int code = choose_listed(csv, 1U << i, side->columns);

        if (code)
            return side->flag ? fail(code, "--%s: %s", side->flag, failure_message()) : code;
    }
    return 0;
}

/* ---- Columns that are not ---- */

/* Unnamed first columns under a header are an index, as pandas and R write it. */
static size_t end_of_index(const struct csv *csv, size_t column)
{
    while (csv->header_count && column < csv->width && !*csv_column_name(csv, column))
        column++;
    return column;
}

static bool has_data(const struct csv *csv, size_t column)
{
    unsigned kinds = csv->columns[column].kinds;

    if (kinds & CELL_TEXT)
        return kinds & CELL_NUMBER;
    return kinds & CELL_VALUE || cell_is_one_of("", csv->layout.text.missing);
}

static void choose_numeric(struct csv *csv, size_t first)
{
    struct phrase left_out = {""};
    size_t index_end = end_of_index(csv, first);

    for (size_t column = first; column < csv->width; column++) {
        struct column_use *use = &csv->columns[column];
        bool is_words = (use->kinds & ~(CELL_EMPTY | CELL_MISSING)) == CELL_WORDS && !csv->shift;

        if (use->parts)
            continue;
        if (column >= index_end && has_data(csv, column))
            use->parts = DATA_PART;
        else if ((column != first || !is_words) &&
                 (column >= index_end || !csv->parts->request.flag))
            phrase_append(&left_out, "%s%s", *left_out.text ? ", " : "",
                          csv_column_phrase(csv, column).text);
    }
    if (*left_out.text)
        notify("%s: empty or taken for labels, and not computed on: %s; see --columns",
               csv->file->path, left_out.text);
}

/* Labels may be words. And where no column has values, the first bad cell makes the best message.
 */
static void choose_operand(struct csv *csv, size_t first)
{
    size_t start = end_of_index(csv, first);

    for (size_t column = start; column < csv->width; column++) {
        if (csv->parts->request.grouping == NOT_GROUPS && has_data(csv, column)) {
            choose_numeric(csv, first);
            return;
        }
    }
    for (size_t column = start; column < csv->width; column++)
        if (csv->columns[column].kinds > CELL_EMPTY)
            csv->columns[column].parts = DATA_PART;
}

/* ---- Groups ---- */

/* The mark by which all the names are numbers, or 0 if they are text. */
static char mark_of_names(const struct csv *csv, unsigned kinds)
{
    if (!(kinds & CELL_NUMBER) || kinds & (CELL_TEXT | CELL_BOOLEAN) ||
        (kinds & CELL_POINT && kinds & CELL_COMMA))
        return '\0';
    if (kinds & (CELL_POINT | CELL_COMMA))
        return kinds & CELL_POINT ? '.' : ',';
    if (csv->decimal_mark)
        return csv->decimal_mark;
    return kinds & CELL_EITHER && csv->layout.text.separator != ',' ? '\0' : '.';
}

/* Labels are read as the numbers that they are, unless some are words. */
static int take_groups(struct csv *csv, int number)
{
    struct part *part = &csv->parts[number];
    size_t column = 0;
    unsigned kinds = 0;

    for (size_t each = 0; each < csv->width; each++)
        if (csv->columns[each].parts >> number & 1)
            kinds |= csv->columns[column = each].kinds;

    bool by_names = part->request.grouping == GROUPS_BY_NAME || kinds & (CELL_TEXT | CELL_BOOLEAN);

    if (part->width > 1 && number)
        return fail(EX_USAGE, "--%s takes one column, but got %" PRId64, part->request.flag,
                    part->width);
    if (part->width > 1 && csv->rows > 1)
        return fail(EX_USAGE,
                    "it has %" PRId64 " columns; name the one with the labels, as in "
                    "FILE:COLUMN",
                    part->width);
    if (part->width > 1 && by_names)
        return fail(EX_DATAERR, "labels that are text must each have a line of their own");
    if (!by_names || !part->width)
        return 0;
    if (kinds & CELL_TEXT && kinds & CELL_NUMBER && part->request.grouping == GROUPS_BY_LABEL)
        notify("%s: %s has text as well as numbers, so all its cells are read as names",
               csv->file->path, csv_column_phrase(csv, column).text);
    part->request.dtype = GRED_I32;
    csv->grouping.part = part;
    csv->grouping.column = column;

    /* As with pandas, a list of columns may have the one to group by among the data. */
    if (number && csv->columns[column].parts & DATA_PART && csv->parts->width > 1) {
        csv->columns[column].parts &= ~DATA_PART;
        csv->parts->width--;
    }
    return 0;
}

/* ---- What follows from the choice ---- */

/* The column that names the groups names the rows too, if no other does. */
static void choose_row_names(struct csv *csv, size_t first)
{
    bool is_listed = csv->parts->request.columns;

    csv->row_names =
        csv->grouping.part && csv->grouping.part != csv->parts ? csv->grouping.column : NO_COLUMN;
    for (size_t column = csv->width; column-- > first;) {
        const struct column_use *use = &csv->columns[column];

        if (!use->parts && use->kinds & (column == first && !is_listed ? ~CELL_EMPTY : CELL_TEXT))
            csv->row_names = column;
    }
}

static int keep_heading(const struct csv *csv, size_t column, struct names *names)
{
    if (column == NO_COLUMN || !*csv_column_name(csv, column))
        return 0;
    return (names->heading = strdup(csv_column_name(csv, column))) ? 0 : fail_no_memory();
}

static int keep_names(struct csv *csv)
{
    struct names *names = csv->file->names;

    if (!csv->header_count)
        return 0;
    for (size_t column = 0; column < csv->width; column++)
        if (csv->columns[column].parts & DATA_PART)
            TRY(names_add(&names[COLUMNS], csv_column_name(csv, column)));
    TRY(keep_heading(csv, csv->row_names, &names[ROWS]));
    if (csv->grouping.part)
        TRY(keep_heading(csv, csv->grouping.column, &csv->file->groups));
    return names_seal(&names[COLUMNS]);
}

static int choose_decimal_mark(struct csv *csv)
{
    static const char *const words[] = {"point", "comma", ".", ",", NULL};
    const char *option = csv->file->options.decimal;
    unsigned of_names = csv->grouping.part ? 1U << (csv->grouping.part - csv->parts) : 0;
    unsigned kinds = 0;
    int word;

    if (option) {
        if (parse_word("decimal", option, words, &word))
            return fail(EX_USAGE, "decimal is '%s', but must be point or comma", option);
        csv->decimal_mark = ".,"[word % 2];
        return 0;
    }
    for (size_t column = 0; column < csv->width; column++)
        kinds |= csv->columns[column].parts & ~of_names ? csv->columns[column].kinds : 0;
    csv->decimal_mark = kinds & CELL_POINT ? '.' : kinds & CELL_COMMA ? ',' : '\0';
    return 0;
}

int csv_choose_columns(struct csv *csv)
{
    const struct table_request *data = &csv->parts->request;
    size_t first = 0;

    while (first + 1 < csv->width && csv->columns[first].kinds <= CELL_EMPTY &&
           !*csv_column_name(csv, first))
        first++;
    TRY(choose_sides(csv));
    if (data->columns)
        TRY(choose_listed(csv, DATA_PART, data->columns));
    else
        (data->flag ? choose_operand : choose_numeric)(csv, first);
    for (int i = 0; i < csv->part_count; i++) {
        for (size_t column = 0; column < csv->width; column++)
            csv->parts[i].width += csv->columns[column].parts >> i & 1;
        if (csv->parts[i].request.grouping != NOT_GROUPS)
            TRY(take_groups(csv, i));
    }
    if (!csv->parts->width)
        return fail(EX_DATAERR, "no %scolumn holds numbers; see --separator",
                    csv->part_count > 1 ? "other " : "");
    choose_row_names(csv, first);
    TRY(keep_names(csv));
    TRY(choose_decimal_mark(csv));
    if (csv->grouping.part)
        csv->grouping.decimal_mark = mark_of_names(csv, csv->columns[csv->grouping.column].kinds);
    return 0;
}
