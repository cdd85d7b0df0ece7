#include "sheet_layout.h"

#include <inttypes.h>
#include <stdlib.h>

#include "failure.h"
#include "sheet_cell.h"
#include "text.h"

#define SAMPLE_ROWS 100
#define SEPARATOR_LINE "sep="
#define FIRST_YEAR 1900
#define LAST_YEAR 2100

/* ---- The separator ---- */

struct score {
    size_t values;
    char separator;
};

/* Spaces also stand inside cells, so they count only in a row of nothing but numbers. */
static int score_row(void *context, const struct row *row)
{
    struct score *score = context;
    size_t values = 0;

    for (size_t column = 0; column < row->count; column++) {
        const char *cell = row_cell(row, column);

        values += cell_kind(cell) & CELL_VALUE && !(score->separator == ' ' && strchr(cell, ','));
    }
    if (row->count > 1 && (score->separator != ' ' || values == row->count))
        score->values += values;
    return 0;
}

/* The one that yields most numbers. Ties go to the rarer character: 1,5;2,5 is two cells. */
static void guess_separator(struct sheet_text *text)
{
    struct score best = {0, ','};

    for (const char *each = "\t;|, "; *each; each++) {
        struct score score = {0, text->separator = *each};

        /* A wrong separator may trip over quotes. What it has found by then stands. */
        sheet_visit(text, SAMPLE_ROWS, score_row, &score);
        if (score.values > best.values)
            best = score;
    }
    text->separator = best.separator;
}

/* Excel's own way to say it: a first line such as sep=; */
static void take_separator_line(struct sheet_text *text)
{
    uint64_t left = text->contents->size - text->start;
    struct phrase start =
        phrase_of("%.*s", left < 16 ? (int)left : 16, text->contents->data + text->start);
    const char *at = start.text + (*start.text == '"');

    if (!starts_with(at, SEPARATOR_LINE) || strcspn(at, "\r\n") <= strlen(SEPARATOR_LINE))
        return;
    text->separator = at[strlen(SEPARATOR_LINE)];
    at += strcspn(at, "\r\n");
    at += starts_with(at, "\r\n") ? 2 : *at != '\0';
    text->start += (uint64_t)(at - start.text);
    text->start_line++;
}

static int take_separator_option(struct sheet_text *text, const char *option)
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

/* ---- The header ---- */

struct sighting {
    int64_t line; /* 0 if there is none */
    size_t count;
    bool has_numbers;
    char name[40]; /* the first text above numbers */
};

struct survey {
    struct sheet_layout *layout;
    bool separator_guessed;

    /* Of the rows that have values. */
    int *votes;                /* by column: its values less its texts */
    size_t first_used, extent; /* the columns that they span */
    unsigned kinds;

    struct sighting first, previous, heading;
    int64_t upper_line; /* of another heading right above that one, or 0 */
};

static int count_votes(void *context, const struct row *row)
{
    struct survey *survey = context;
    unsigned kinds = 0;

    for (size_t column = 0; column < row->extent; column++)
        kinds |= cell_kind(row_cell(row, column));
    if (!(kinds & CELL_VALUE))
        return 0;
    if (row->extent > survey->extent) {
        int *votes = reallocarray(survey->votes, row->extent, sizeof *votes);

        if (!votes)
            return fail_no_memory();
        memset(votes + survey->extent, 0, (row->extent - survey->extent) * sizeof *votes);
        survey->votes = votes;
        survey->extent = row->extent;
    }
    survey->kinds |= kinds;
    for (size_t column = 0; column < row->extent; column++) {
        enum cell_kind kind = cell_kind(row_cell(row, column));

        /* A tie is a column of numbers with a mistake in it. NA may be a label too. */
        survey->votes[column] += kind & CELL_NUMBER ? 3
                                 : kind & CELL_TEXT ? -2
                                                    : kind == CELL_MISSING;
        if (kind != CELL_EMPTY && column < survey->first_used)
            survey->first_used = column;
    }
    return 0;
}

/* Whether the cells from `column` on are two or more whole numbers that rise within a range. */
static bool rises(const struct row *row, size_t column, long least, long most)
{
    for (size_t i = column; i < row->extent; i++) {
        char *end;
        long number = strtol(row_cell(row, i), &end, 10);

        if (*end || end == row_cell(row, i) || number < least || number > most)
            return false;
        least = number + 1;
    }
    return row->extent >= column + 2;
}

/* As pandas numbers unnamed columns, with its index or without, or years after a label. */
static bool may_be_names(const struct survey *survey, const struct row *row)
{
    enum cell_kind corner = cell_kind(row_cell(row, 0));
    long last = (long)row->extent - 1;

    if (corner & CELL_VALUE)
        return rises(row, 0, 0, last) && survey->kinds & (CELL_POINT | CELL_COMMA | CELL_EITHER);
    return rises(row, 1, FIRST_YEAR, LAST_YEAR) ||
           (corner == CELL_EMPTY && rises(row, 1, 0, last - 1));
}

static int header_in_doubt(int64_t line, const char *why)
{
    return fail(EX_DATAERR,
                "line %" PRId64 " %s; pass --header %" PRId64
                " if it names the columns, or --header none if it is data",
                line, why, line);
}

/* R leaves out the name of its column of labels. */
static bool spans_table(const struct survey *survey, const struct sighting *heading)
{
    return heading->line && heading->count + (survey->votes[0] < 0) >= survey->extent;
}

static int begin_data(struct survey *survey, const struct row *row)
{
    const struct sighting *heading = &survey->heading, *previous = &survey->previous;
    struct sheet_layout *layout = survey->layout;
    bool adjoins = previous->line && !row->after_blank;

    /* A short row of numbers, or of names, right above is the table's, and will be refused. */
    layout->data_line = row->line;
    if (spans_table(survey, heading) || (adjoins && previous->line == heading->line))
        layout->header_line = heading->line;
    else if (adjoins && previous->has_numbers)
        layout->data_line = previous->line;

    if (layout->header_line && heading->has_numbers)
        return header_in_doubt(heading->line,
                               phrase_of("has numbers, but '%s' is not one", heading->name).text);
    if (layout->header_line && survey->upper_line)
        return fail(EX_DATAERR,
                    "lines %" PRId64 " and %" PRId64 " both have text above numbers; name the one "
                    "with the columns' names by --header LINE, and any below it by --skip LINE",
                    survey->upper_line, heading->line);
    if (!layout->header_line && may_be_names(survey, row))
        return header_in_doubt(row->line, "counts up, as the names of columns may");
    if (!layout->header_line && adjoins && previous->count == 1 && survey->separator_guessed &&
        layout->text.separator == ',' && survey->extent == 2 && survey->kinds == CELL_PLAIN)
        return fail(EX_DATAERR,
                    "'%.40s,%.40s' in line %" PRId64 " may be two numbers, or one with a decimal "
                    "comma; pass --separator comma for two, or --separator semicolon for one",
                    row_cell(row, 0), row_cell(row, 1), row->line);
    return STOP_READING;
}

/* A heading has text above numbers. A title has only the table's first cell. */
static int classify_row(void *context, const struct row *row)
{
    struct survey *survey = context;
    struct sighting sighting = {.line = row->line, .count = row->count};
    size_t names = 0, filled = 0;
    unsigned kinds = 0;

    for (size_t column = 0; column < row->extent; column++) {
        enum cell_kind kind = cell_kind(row_cell(row, column));

        kinds |= kind;
        filled += kind != CELL_EMPTY;
        if (kind & CELL_TEXT && column < survey->extent && survey->votes[column] > 0 && !names++)
            snprintf(sighting.name, sizeof sighting.name, "%s", row_cell(row, column));
    }
    sighting.has_numbers = kinds & CELL_NUMBER;
    if (!survey->first.line)
        survey->first = sighting;

    bool is_title = filled == 1 && row->extent <= survey->first_used + 1 &&
                    survey->extent > survey->first_used + 1;
    bool is_full = row->count >= survey->extent, has_values = kinds & CELL_VALUE;
    bool under_heading = spans_table(survey, &survey->heading) && !row->after_blank &&
                         survey->previous.line == survey->heading.line;

    /* Numbers under a heading are data, even beside a cell that will be refused. */
    if (sighting.has_numbers && (under_heading || (filled > 1 && !(kinds & CELL_TEXT))))
        return begin_data(survey, row);
    if (!names && has_values + is_full + under_heading >= 2)
        return begin_data(survey, row);
    if (names && !is_title) {
        survey->upper_line =
            under_heading && survey->heading.count >= row->extent ? survey->heading.line : 0;
        survey->heading = sighting;
    }
    survey->previous = sighting;
    return 0;
}

static int survey_rows(struct survey *survey, const char *path)
{
    struct sheet_layout *layout = survey->layout;

    TRY(sheet_visit(&layout->text, SAMPLE_ROWS, count_votes, survey));
    if (!survey->votes)
        return fail(EX_DATAERR,
                    "it is text, but its first rows hold no numbers; if it is a table, check "
                    "--separator and --header");
    TRY(sheet_visit(&layout->text, SAMPLE_ROWS, classify_row, survey));

    /* Then each row has a flaw, and the first will be named. */
    if (!layout->data_line)
        layout->data_line = survey->first.line;

    int64_t top = layout->header_line ? layout->header_line : layout->data_line;

    if (top > survey->first.line)
        notify("%s: the table begins in line %" PRId64 ", and the text above it is not read", path,
               top);
    return 0;
}

static int take_header_option(struct sheet_layout *layout, const char *option)
{
    if (strcmp(option, "none") != 0 &&
        parse_integer("header", option, 1, INT64_MAX - 1, &layout->header_line))
        return fail(EX_USAGE, "header is '%s', but must be the number of a line, or none", option);
    layout->data_line = layout->header_line + 1;
    return 0;
}

int sheet_layout_find(struct sheet_layout *layout, const struct tensor_file *file)
{
    const struct file_options *options = &file->options;
    struct sheet_text *text = &layout->text;

    *layout = (struct sheet_layout){.text = {.contents = &file->contents, .start_line = 1}};
    text->start = byte_order_mark_length(file->contents.data, file->contents.size);
    if (options->skip && strcmp(options->skip, "none") != 0)
        TRY(parse_ranges("skip", options->skip, &text->skipped));
    if (options->header)
        TRY(take_header_option(layout, options->header));

    /* What is above a given header need not even be CSV. */
    if (layout->header_line > 1)
        text->skipped.list[text->skipped.count++] = (struct range){1, layout->header_line - 1};
    take_separator_line(text);
    if (options->separator)
        TRY(take_separator_option(text, options->separator));

    struct survey survey = {
        .layout = layout, .first_used = SIZE_MAX, .separator_guessed = !text->separator};

    if (!text->separator)
        guess_separator(text);

    int code = options->header ? 0 : survey_rows(&survey, file->path);

    free(survey.votes);
    return code;
}
