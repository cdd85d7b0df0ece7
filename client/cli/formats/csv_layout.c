#include "client/cli/formats/csv_layout.h"

#include <ctype.h>
#include <inttypes.h>
#include <limits.h>
#include <stdlib.h>
#include <sys/param.h>

#include "client/cli/formats/csv_cell.h"
#include "client/cli/formats/csv_operand.h"
#include "client/cli/util/array.h"
#include "client/cli/util/failure.h"
#include "client/cli/util/text.h"

#define SAMPLE_ROWS 100
#define FIRST_YEAR 1900
#define LAST_YEAR 2100

/* ---- The separator ---- */

struct score {
    int64_t points;
    char separator;
    bool may_be_words;
};

/* Spaces also stand inside cells, so those beside text decide only where nothing else does. */
static int score_row(void *context, const struct row *row)
{
    struct score *score = context;
    bool by_spaces = score->separator == ' ';
    size_t values = 0;

    for (size_t column = 0; column < row->count && !row->is_comment; column++) {
        const char *cell = row_cell(row, column);

        values += cell_kind(cell) & CELL_VALUE && !(by_spaces && strchr(cell, ','));
    }
    if (by_spaces && score->may_be_words && values < row->count)
        return 0;
    if (!by_spaces && score->may_be_words)
        score->points += row->count > 1 ? 1 : -1;
    if (row->count > 1)
        score->points += (int64_t)values * (by_spaces && values < row->count ? 1 : INT32_MAX);
    else if (by_spaces)
        score->points -= (int64_t)values;
    return 0;
}

/* The one that yields most numbers. Ties go to the rarer character: 1,5;2,5 is two cells. */
static void guess_separator(struct csv_text *text, bool may_be_words)
{
    struct score best = {0, ',', may_be_words};

    for (const char *each = "\t;|, "; *each; each++) {
        struct score score = {0, text->separator = *each, may_be_words};

        /* A wrong separator may trip over quotes. What it has found by then stands. */
        csv_visit(text, SAMPLE_ROWS, score_row, &score);
        if (score.points > best.points)
            best = score;
    }
    text->separator = best.separator;
}

/* Excel's own way to say it: a first line such as sep=; */
static char declared_separator(const struct csv_text *text)
{
    struct phrase start = phrase_of("%.*s", (int)MIN(text->contents->size - text->start, 16),
                                    text->contents->data + text->start);
    char separator = '\0';

    sscanf(start.text + (*start.text == '"'), "sep=%c", &separator);
    return strchr("\r\n", separator) ? '\0' : separator;
}

static int take_separator_option(struct csv_text *text, const char *option)
{
    static const char *const words[] = {"comma", "semicolon", "tab", "\\t", "space"};

    for (size_t i = 0; i < COUNT(words); i++)
        if (strcmp(option, words[i]) == 0)
            option = (const char *[]){",", ";", "\t", "\t", " "}[i];
    if (strlen(option) != 1 || strchr("\"\r\n", *option))
        return fail(EX_USAGE,
                    "separator is '%s', but must be one character, comma, semicolon, tab or space",
                    option);
    text->separator = *option;
    return 0;
}

/* ---- The table's first row ---- */

/* What the rows with values hold, below some line. */
struct tally {
    int64_t below, cells;
    size_t first_used, extent, capacity; /* the first two are the columns that they span */
    unsigned kinds, *columns;
    bool is_real; /* the cells do not just count 1, 2, 3 and so on, as in an example */
};

struct survey {
    struct csv_layout *layout;
    const char *path;
    bool separator_guessed;
    struct tally all, body; /* the latter is without the first row */
    struct row above;       /* the latest that was passed over; its cells are gone */
    unsigned above_kinds;
};

static int tally_row(void *context, const struct row *row)
{
    struct tally *tally = context;

    if (row->line <= tally->below || row->is_comment || !(row_kinds(row) & CELL_VALUE))
        return 0;
    TRY(array_grow(&tally->columns, &tally->capacity, row->extent, sizeof *tally->columns));
    tally->extent = MAX(tally->extent, row->extent);
    tally->is_real |= !row_rises(row, 0, tally->cells + 1, tally->cells + 1 + (long)row->extent);
    tally->cells += (long)row->extent;
    for (size_t column = 0; column < row->extent; column++) {
        tally->kinds |= tally->columns[column] |= cell_kind(row_cell(row, column));
        if (*row_cell(row, column))
            tally->first_used = MIN(tally->first_used, column);
    }
    return 0;
}

/* It is the first that is as wide as the rows of numbers. What is above it is a title. */
static int find_first_row(void *context, const struct row *row)
{
    struct survey *survey = context;
    const struct row *above = &survey->above;
    int64_t *first = &survey->layout->data_line;
    char separator = survey->layout->text.separator;
    unsigned kinds = row_kinds(row);
    bool has_values = kinds & CELL_VALUE, adjoins = above->line && !row->after_blank;
    bool fits = (has_values ? row->count : row->extent) >= survey->all.extent ||
                (row->filled > 1 && !(kinds & CELL_TEXT));

    /* np.savetxt() writes its header as a comment. */
    if (row->is_comment && row->extent == survey->all.extent && !*first)
        survey->layout->header_line = row->line;
    if (row->is_comment || !row->extent)
        return 0;
    if (*first && (has_values || !(survey->above_kinds & CELL_TEXT)))
        return STOP_READING;

    /* Text is a title too if a blank row and a row of names follow it. */
    if (*first ? row->after_blank && (fits || row->filled > 1) : fits)
        *first = row->line;

    /* A short row right above numbers is the table's: a header as R writes it, or a flaw. */
    if (fits && has_values && adjoins) {
        if (above->filled > 1 || survey->above_kinds & CELL_NUMBER ||
            (above->opens_with_quote && row->opens_with_quote && isblank(separator)))
            *first = above->line;
        else if (above->count == 1 && survey->separator_guessed && separator == ',' &&
                 survey->all.extent == 2 && survey->all.kinds == CELL_PLAIN)
            return fail(EX_DATAERR,
                        "'%.40s,%.40s' in line %" PRId64 " may be two numbers, or one with a "
                        "decimal comma; pass --separator comma for two, or --separator semicolon "
                        "for one",
                        row_cell(row, 0), row_cell(row, 1), row->line);
    }
    survey->above = *row;
    survey->above_kinds = kinds;
    return 0;
}

/* ---- Whether that row is a header ---- */

/* The first cell that is text above values, or NULL. A column of labels may hold a number or NA. */
static const char *find_name(const struct tally *body, const struct row *row)
{
    bool has_values = row_kinds(row) & CELL_VALUE;

    for (size_t column = 0; column < MIN(row->extent, body->extent); column++) {
        unsigned below = body->columns[column];
        unsigned text = CELL_TEXT | (below & CELL_NUMBER ? CELL_BOOLEAN : 0);

        if (cell_kind(row_cell(row, column)) & text &&
            (has_values ? below & (CELL_NUMBER | CELL_BOOLEAN) && !(below & CELL_TEXT)
                        : below & CELL_VALUE))
            return row_cell(row, column);
    }
    return NULL;
}

static struct phrase doubt(const struct row *row, const char *why)
{
    return phrase_of("line %" PRId64 " %s; pass --header %" PRId64 " if it names the columns, or "
                     "--header none if it is data",
                     row->line, why, row->line);
}

/* Names may be numbers too, so a row of numbers is in doubt as far as it is unlike the others. */
static int judge_first_row(void *context, const struct row *row)
{
    struct survey *survey = context;
    const struct tally *body = &survey->body;
    int64_t *header = &survey->layout->header_line;

    if (row->line < body->below || !body->extent)
        return 0;

    const char *name = find_name(body, row), *corner = row_cell(row, body->first_used);
    unsigned kinds = row_kinds(row), index = body->columns[body->first_used];
    bool has_label = cell_kind(corner) & CELL_TEXT,
         from_zero = row_rises(row, 0, 0, (long)row->extent);
    bool unlike = kinds & CELL_NUMBER && !(kinds & CELL_FRACTION) != !(body->kinds & CELL_FRACTION);
    bool only_rises =
        row->extent > 1 && row_rises(row, 0, LONG_MIN, LONG_MAX) && survey->all.is_real;
    bool counts_up = has_label ? row_rises(row, 1, FIRST_YEAR, LAST_YEAR + 1) ||
                                     (row_rises(row, 1, 0, LONG_MAX) && !(body->kinds & CELL_PLAIN))
                               : from_zero && unlike;

    /* pandas leaves the name of its index empty, and R leaves it out. */
    bool over_index =
        *corner ? !has_label && row->opens_with_quote && row->count < body->extent
                : !(index & CELL_EMPTY) && !(index & CELL_FRACTION && kinds & CELL_FRACTION);
    bool is_odd =
        kinds & CELL_TEXT || (!*header && (!*corner || unlike || from_zero || only_rises));

    *header = name || over_index ? row->line : *header;
    if (name && kinds & CELL_NUMBER && !over_index)
        return fail(EX_DATAERR, "%s; see also --missing",
                    doubt(row, phrase_of("has numbers, but '%.40s' is not one", name).text).text);
    if (!*header && counts_up && row->extent > 1U + has_label)
        return fail(EX_DATAERR, "%s", doubt(row, "counts up, as the names of columns may").text);
    if (!name && (over_index || is_odd))
        notify("%s: %s", survey->path,
               doubt(row, over_index ? "is read as names" : "is read as data").text);
    return STOP_READING;
}

static int survey_rows(struct survey *survey)
{
    const struct csv_text *text = &survey->layout->text;

    survey->all = survey->body = (struct tally){.first_used = SIZE_MAX};
    TRY(csv_visit(text, SAMPLE_ROWS, tally_row, &survey->all));
    if (!survey->all.extent)
        return fail(EX_DATAERR,
                    "it is text, but its first rows hold no numbers; if it is a table, check "
                    "--separator and --header");
    TRY(csv_visit(text, SAMPLE_ROWS, find_first_row, survey));
    survey->body.below = survey->layout->data_line;
    TRY(csv_visit(text, SAMPLE_ROWS, tally_row, &survey->body));
    return csv_visit(text, SAMPLE_ROWS, judge_first_row, survey);
}

int csv_layout_find(struct csv_layout *layout, const struct tensor_file *file)
{
    const struct file_options *options = &file->options;
    struct csv_text *text = &layout->text;

    *layout = (struct csv_layout){.text = {&file->contents, .missing = options->missing}};
    text->start = byte_order_mark_length(file->contents.data, file->contents.size);
    if (options->skip && strcmp(options->skip, "none") != 0)
        TRY(parse_ranges("skip", options->skip, &text->skipped));
    if (options->header && strcmp(options->header, "none") != 0 &&
        parse_integer("header", options->header, 1, INT64_MAX - 1, &layout->header_line))
        return fail(EX_USAGE, "header is '%s', but must be the number of a line, or none",
                    options->header);
    text->separator = declared_separator(text);

    /* What is above a given header need not even be CSV. */
    text->skipped.list[text->skipped.count++] =
        (struct range){1, MAX(layout->header_line - 1, !!text->separator)};
    if (options->separator)
        TRY(take_separator_option(text, options->separator));

    struct survey survey = {layout, file->path, .separator_guessed = !text->separator};

    if (!text->separator)
        guess_separator(text,
                        options->table.grouping != NOT_GROUPS || options->table.dtype == GRED_BOOL);
    layout->keeps_empty_rows = cell_is_one_of("", text->missing);

    bool is_settled = options->header;

    if (options->table.flag)
        TRY(csv_fit_operand(layout, file, &is_settled));

    int code = is_settled ? 0 : survey_rows(&survey);

    free(survey.all.columns);
    free(survey.body.columns);
    return code;
}
