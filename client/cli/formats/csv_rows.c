#include "client/cli/formats/csv_rows.h"

#include <csv.h>
#include <inttypes.h>
#include <stdlib.h>

#include "client/cli/formats/csv_cell.h"
#include "client/cli/util/array.h"
#include "client/cli/util/failure.h"
#include "client/cli/util/progress.h"

#define PIECE_BYTES 65536
#define MAX_CELL_BYTES (1 << 20)
#define MAX_ROW_BYTES (UINT64_C(32) << 20)

struct reading {
    const struct csv_text *text;
    row_visitor *visit;
    void *context;
    int64_t rows_left, line;
    uint64_t row_bytes;
    int code;
    bool in_row;

    struct row row;
    char *cells;
    uint32_t *offsets;
    size_t used, capacity, most_cells;
};

unsigned row_kinds(const struct row *row)
{
    unsigned kinds = 0;

    for (size_t column = 0; column < row->extent; column++)
        kinds |= cell_kind(row_cell(row, column));
    return kinds;
}

bool row_rises(const struct row *row, size_t column, long least, long most)
{
    for (size_t i = column; i < row->extent; i++) {
        char *end;
        long number = strtol(row_cell(row, i), &end, 10);

        if (*end || end == row_cell(row, i) || number < least || number >= most)
            return false;
        least = number + 1;
    }
    return true;
}

static int add_cell(struct reading *reading, const char *cell, size_t length)
{
    struct row *row = &reading->row;

    if (memchr(cell, '\0', length))
        return fail(EX_DATAERR, "line %" PRId64 " has a NUL byte", reading->line);
    TRY(array_grow(&reading->cells, &reading->capacity, reading->used + length + sizeof "nan", 1));
    TRY(array_grow(&reading->offsets, &reading->most_cells, row->count + 1, sizeof(uint32_t)));

    char *copy = reading->cells + reading->used;

    *(char *)mempcpy(copy, cell, length) = '\0';
    if (length && cell_is_one_of(copy, reading->text->missing))
        strcpy(copy, "nan");
    reading->offsets[row->count++] = (uint32_t)reading->used;
    reading->used += strlen(copy) + 1;
    row->extent = length ? row->count : row->extent;
    row->filled += !!length;
    return 0;
}

static void end_cell(void *data, size_t length, void *context)
{
    struct reading *reading = context;
    const char *cell = length ? data : "";
    bool by_spaces = reading->text->separator == ' ';
    bool has_mark = by_spaces && reading->row.is_comment && !reading->row.count;

    for (; length && (*cell == ' ' || (has_mark && *cell == '#')); length--)
        cell++;
    while (length && cell[length - 1] == ' ')
        length--;
    /* libcsv passes NULL for an empty cell without quotes. */
    if (!reading->code && (length || !by_spaces || (data && !has_mark)))
        reading->code = add_cell(reading, cell, length);
}

static void end_row(int terminator, void *context)
{
    struct reading *reading = context;
    struct row *row = &reading->row;

    /* libcsv ends a row at each half of a CRLF. */
    if (!reading->in_row && terminator == '\n')
        return;
    row->text = reading->cells;
    row->offsets = reading->offsets;

    /* A comment loses its mark. But "# of users,10" is a label and its number. */
    if (row->is_comment && row->count && reading->text->separator != ' ') {
        size_t mark = strspn(row->text, "# ");

        row->is_comment =
            !(cell_kind(row->text + mark) & CELL_TEXT && row_kinds(row) & CELL_NUMBER);
        *reading->offsets = row->is_comment ? (uint32_t)mark : 0;
    }
    if (row->count && !reading->code)
        reading->code = reading->visit(reading->context, row);
    if (!reading->code && row->extent && !row->is_comment && --reading->rows_left == 0)
        reading->code = STOP_READING;
    *row = (struct row){.after_blank = row->is_comment ? row->after_blank : !row->extent};
    reading->used = reading->row_bytes = 0;
    reading->in_row = false;
}

/* Up to and with the end of a line, unless that is far off. */
static size_t piece_length(const char *at, uint64_t left, bool *ends_line)
{
    size_t length = 0;

    while (length < left && length < PIECE_BYTES && at[length] != '\n' && at[length] != '\r')
        length++;
    *ends_line = length < left && length < PIECE_BYTES;
    if (*ends_line && at[length] == '\r' && length + 1 < left && at[length + 1] == '\n')
        length++;
    return length + *ends_line;
}

static int feed(struct reading *reading, struct csv_parser *parser, const char *piece,
                size_t length)
{
    if (!reading->in_row) {
        size_t marks = 0;

        while (marks < length && piece[marks] == '#')
            marks++;
        reading->row.line = reading->line;
        reading->row.opens_with_quote = *piece == '"';
        reading->row.is_comment = marks && (marks == length || strchr(" \r\n", piece[marks]));
        csv_set_quote(parser, reading->row.is_comment ? '\0' : '"');
    }
    reading->in_row = true;
    reading->row_bytes += length;
    if (reading->row_bytes > MAX_ROW_BYTES || csv_get_buffer_size(parser) > MAX_CELL_BYTES)
        return fail(EX_DATAERR,
                    "the row of line %" PRId64 " is past the limit of 32 MiB, or 1 MiB in a cell; "
                    "is a quote left open?",
                    reading->row.line);
    if (csv_parse(parser, piece, length, end_cell, end_row, reading) == length || reading->code)
        return reading->code;
    if (csv_error(parser) != CSV_EPARSE)
        return fail_no_memory();
    return fail(EX_DATAERR,
                "line %" PRId64 " has a stray quote; check --separator, or leave the line out with "
                "--skip %" PRId64,
                reading->line, reading->line);
}

static int read_lines(struct reading *reading, struct csv_parser *parser)
{
    const struct region *contents = reading->text->contents;
    uint64_t released = 0;

    for (uint64_t at = reading->text->start; at < contents->size;) {
        bool ends_line;
        size_t length = piece_length(contents->data + at, contents->size - at, &ends_line);

        if (!ranges_hold(&reading->text->skipped, reading->line))
            TRY(feed(reading, parser, contents->data + at, length));
        at += length;
        reading->line += ends_line;
        if (at - released >= REGION_STEP_BYTES) {
            region_release(contents);
            progress_show(released = at);
        }
    }
    if (csv_fini(parser, end_cell, end_row, reading) != 0)
        return fail(EX_DATAERR, "a quote in line %" PRId64 " is never closed", reading->row.line);
    return reading->code;
}

int csv_visit(const struct csv_text *text, int64_t most, row_visitor *visit, void *context)
{
    struct reading reading = {text, visit, context, most, .line = 1};
    struct csv_parser parser;

    csv_init(&parser, CSV_STRICT | CSV_STRICT_FINI | CSV_REPALL_NL | CSV_EMPTY_IS_NULL);
    csv_set_blk_size(&parser, PIECE_BYTES);
    csv_set_delim(&parser, (unsigned char)text->separator);

    int code = read_lines(&reading, &parser);

    csv_free(&parser);
    free(reading.cells);
    free(reading.offsets);
    return code == STOP_READING ? 0 : code;
}
