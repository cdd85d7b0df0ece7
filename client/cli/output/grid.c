/* An aligned table is laid out twice: first to measure its columns. */
#include "client/cli/output/grid.h"

#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

#include "client/cli/output/bins.h"
#include "client/cli/output/fields.h"
#include "client/cli/output/screen.h"
#include "client/cli/output/walk.h"
#include "client/cli/util/failure.h"

#define GAP 2
#define WIDEST_CELL 100 /* longer ones are printed whole, but do not widen their column */

enum content { LABEL, HEADING, NUMBER };

struct grid {
    FILE *stream;
    enum format format;
    size_t column, owed; /* blanks, until text follows */
    uint8_t *widths;     /* of a table */
    bool measuring, out_of_memory;
    struct bars bars; /* all zeros unless there are any */
};

static void align_cell(struct grid *grid, const char *text, enum content content)
{
    char *plain = content == NUMBER ? NULL : plain_text(text);
    size_t filled = SIZE_MAX;
    uint8_t *width = &grid->widths[grid->column];

    if (content != NUMBER && !(text = plain)) {
        grid->out_of_memory = true;
        return;
    }
    plain_fit(text, &filled);
    if (grid->measuring) {
        *width = filled > *width && filled <= WIDEST_CELL ? (uint8_t)filled : *width;
    } else {
        size_t spare = filled < *width ? *width - filled : 0, before = content == LABEL ? 0 : spare;

        fprintf(grid->stream, "%*s%s", (int)(grid->owed + before), "", text);
        grid->owed = spare - before + GAP;
    }
    free(plain);
}

static void add_cell(struct grid *grid, const char *text, enum content content)
{
    if (grid->format == FORMAT_TABLE) {
        align_cell(grid, text, content);
    } else {
        if (grid->column)
            fputc(format_separator(grid->format), grid->stream);
        if (content == NUMBER)
            fputs(text, grid->stream);
        else
            format_put_cell(text, grid->stream);
    }
    grid->column++;
}

static void end_row(struct grid *grid)
{
    if (!grid->measuring)
        fputc('\n', grid->stream);
    grid->column = grid->owed = 0;
}

/* A negative number is no formula, so it needs no mark in front. */
static void add_name(struct grid *grid, const struct names *names, int64_t number,
                     enum content content)
{
    add_cell(grid, names_at(names, number),
             names->are_numbers && grid->format != FORMAT_TABLE ? NUMBER : content);
}

static void add_axis_heading(struct grid *grid, const struct result *result, int axis)
{
    const struct names *names = result->axis_names[axis];

    if (names && names->heading)
        add_cell(grid, names->heading, LABEL);
    else if (result->axis_kinds[axis])
        add_cell(grid, result->axis_kinds[axis], LABEL);
    else
        add_cell(grid, phrase_of("axis%d", axis).text, LABEL);
}

static void add_position(struct grid *grid, const struct walk *walk, int axis)
{
    if (walk->result->axis_names[axis])
        add_name(grid, walk->result->axis_names[axis], walk->index[axis], LABEL);
    else
        add_cell(grid, phrase_of("%" PRId64, walk->index[axis]).text, LABEL);
}

static bool is_worth_a_column(const struct walk *walk, int axis)
{
    return walk->tensor->shape[axis] != 1 || walk->result->axis_names[axis];
}

/* The rows of a plain matrix need no numbers, but groups and higher ranks do. */
static bool labels_lines(const struct walk *walk, int axis)
{
    const struct result *result = walk->result;

    if (!result->has_names)
        return false;
    return result->axis_names[axis] || result->axis_kinds[axis] == group_kind ||
           (walk->tensor->rank > TABLE_RANK && is_worth_a_column(walk, axis));
}

/* The last axis across, and all others down. A vector is a column. */
static void lay_out_matrix(struct grid *grid, const struct result *result)
{
    struct walk walk = walk_of(result);
    int last = walk.tensor->rank - 1;
    const struct names *columns = last > 0 ? result->axis_names[last] : NULL;

    for (int axis = 0; columns && axis < last; axis++)
        if (labels_lines(&walk, axis))
            add_axis_heading(grid, result, axis);
    for (int64_t i = 0; columns && i < columns->count; i++)
        add_name(grid, columns, i, HEADING);
    if (columns)
        end_row(grid);
    while (walk_goes_on(&walk, grid->stream)) {
        for (int axis = 0; axis < last && walk.index[last] == 0; axis++)
            if (labels_lines(&walk, axis))
                add_position(grid, &walk, axis);
        add_cell(grid, walk_text(walk.tensor, &walk, NOTATION_PLAIN).text, NUMBER);
        if (walk_advance(&walk) || last < 1)
            end_row(grid);
    }
}

/* These two cover the first `rank` axes. */
static void add_axis_headings(struct grid *grid, const struct walk *walk, int rank)
{
    for (int axis = 0; axis < rank; axis++)
        if (is_worth_a_column(walk, axis))
            add_axis_heading(grid, walk->result, axis);
}

static void add_positions(struct grid *grid, const struct walk *walk, int rank)
{
    for (int axis = 0; axis < rank; axis++)
        if (is_worth_a_column(walk, axis))
            add_position(grid, walk, axis);
}

static void add_name_at_index(struct grid *grid, const struct walk *walk)
{
    const struct result *result = walk->result;
    const gred_tensor *indices = result_indices(result);
    int64_t index = indices->dtype == GRED_I32 ? ((const int32_t *)indices->data)[walk->number]
                                               : ((const int64_t *)indices->data)[walk->number];

    add_cell(grid, names_at(result->index_names, index - result->problem->job.index_offset), LABEL);
}

static void add_record(struct grid *grid, const struct walk *walk)
{
    const struct result *result = walk->result;

    add_positions(grid, walk, walk->tensor->rank);
    if (result->values)
        add_cell(grid, walk_text(result->values, walk, NOTATION_PLAIN).text, NUMBER);
    if (result->indices)
        add_cell(grid, walk_text(result->indices, walk, NOTATION_PLAIN).text, NUMBER);
    if (result->index_names)
        add_name_at_index(grid, walk);
    end_row(grid);
}

/* A line for each element: where it is, its value, its index, and the name at that index. */
static void lay_out_records(struct grid *grid, const struct result *result)
{
    struct walk walk = walk_of(result);

    add_axis_headings(grid, &walk, walk.tensor->rank);
    if (result->values)
        add_cell(grid, gred_op_name(result->problem->job.op), HEADING);
    if (result->indices)
        add_cell(grid, "index", HEADING);
    if (result->index_names)
        add_cell(grid, "at", LABEL);
    end_row(grid);
    for (; walk_goes_on(&walk, grid->stream); walk_advance(&walk))
        add_record(grid, &walk);
}

/* A line for each match of a search. A single query without an axis of its own is number 0. */
static void lay_out_matches(struct grid *grid, const struct result *result)
{
    struct walk walk = walk_of(result);
    int last = walk.tensor->rank - 1;

    add_cell(grid, "query", LABEL);
    add_cell(grid, "rank", HEADING);
    add_cell(grid, "index", HEADING);
    if (result->values)
        add_cell(grid, "score", HEADING);
    if (result->index_names)
        add_cell(grid, "at", LABEL);
    end_row(grid);
    for (; walk_goes_on(&walk, grid->stream); walk_advance(&walk)) {
        if (last)
            add_position(grid, &walk, 0);
        else
            add_cell(grid, "0", LABEL);
        add_cell(grid, phrase_of("%" PRId64, walk.index[last]).text, NUMBER);
        add_cell(grid, walk_text(result->indices, &walk, NOTATION_PLAIN).text, NUMBER);
        if (result->values)
            add_cell(grid, walk_text(result->values, &walk, NOTATION_PLAIN).text, NUMBER);
        if (result->index_names)
            add_name_at_index(grid, &walk);
        end_row(grid);
    }
}

static void add_bar(struct grid *grid, int64_t count)
{
    size_t used = 0;

    if (grid->measuring) {
        grid->bars.tallest = count > grid->bars.tallest ? count : grid->bars.tallest;
        return;
    }
    for (size_t column = 0; column < grid->column; column++)
        used += grid->widths[column] + GAP;
    if (count)
        fprintf(grid->stream, "%*s", (int)grid->owed, "");
    bars_draw(&grid->bars, count, used, grid->stream);
}

/* A line for each bin of a histogram: its row, its edges and its count. */
static void lay_out_bins(struct grid *grid, const struct result *result)
{
    struct walk walk = walk_of(result);
    int last = walk.tensor->rank - 1;

    add_axis_headings(grid, &walk, last);
    add_cell(grid, "from", HEADING);
    add_cell(grid, "to", HEADING);
    add_cell(grid, "count", HEADING);
    end_row(grid);
    for (; walk_goes_on(&walk, grid->stream); walk_advance(&walk)) {
        struct bin bin = bin_at(result->edges, walk.index[last], grid->bars.digits);

        add_positions(grid, &walk, last);
        add_cell(grid, bin.from.text, NUMBER);
        add_cell(grid, bin.to.text, NUMBER);
        add_cell(grid, walk_text(walk.tensor, &walk, NOTATION_PLAIN).text, NUMBER);
        if (grid->bars.columns)
            add_bar(grid, ((const int64_t *)walk.tensor->data)[walk.number]);
        end_row(grid);
    }
}

/* A line for each comparison: where it is, and its fields. */
static void lay_out_comparisons(struct grid *grid, const struct result *result)
{
    struct walk walk = walk_of(result);

    add_axis_headings(grid, &walk, walk.tensor->rank);
    for (const struct field *field = comparison_fields; field->name; field++)
        add_cell(grid, field->name, HEADING);
    end_row(grid);
    for (; walk_goes_on(&walk, grid->stream); walk_advance(&walk)) {
        const gred_comparison *comparison = walk_comparison(walk.tensor, &walk);

        add_positions(grid, &walk, walk.tensor->rank);
        for (const struct field *field = comparison_fields; field->name; field++)
            add_cell(grid, field_text(field, comparison, NOTATION_PLAIN).text, NUMBER);
        end_row(grid);
    }
}

/* A line for each field of the only comparison, which would be too wide for a terminal. */
static void lay_out_fields(struct grid *grid, const struct result *result)
{
    for (const struct field *field = comparison_fields; field->name; field++) {
        add_cell(grid, field->name, LABEL);
        add_cell(grid, field_text(field, result->values->data, NOTATION_PLAIN).text, LABEL);
        end_row(grid);
    }
}

typedef void layout(struct grid *grid, const struct result *result);

static layout *choose_layout(const struct result *result, enum format format)
{
    if (result_has_comparisons(result))
        return format == FORMAT_TABLE && !result->values->rank ? lay_out_fields
                                                               : lay_out_comparisons;
    if (result_lists_matches(result))
        return lay_out_matches;
    if (result->values && result->edges)
        return lay_out_bins;
    if ((result->values && result->indices) || result->index_names ||
        (walk_of(result).tensor->rank == 1 && result->axis_names[0]))
        return lay_out_records;
    return lay_out_matrix;
}

int print_grid(const struct result *result, enum format format, FILE *stream)
{
    const gred_tensor *tensor = walk_of(result).tensor;
    layout *lay_out = choose_layout(result, format);
    struct grid grid = {stream, format, .measuring = format == FORMAT_TABLE};

    if (grid.measuring) {
        size_t across =
            lay_out == lay_out_matrix && tensor->rank ? (size_t)tensor->shape[tensor->rank - 1] : 0;

        if (lay_out == lay_out_bins && stream == stdout && isatty(STDOUT_FILENO))
            grid.bars = bars_for(result->edges, screen_size().columns);
        if (!(grid.widths = calloc(across + GRED_MAX_RANK + MOST_FIELDS, sizeof *grid.widths)))
            return fail_no_memory();
        lay_out(&grid, result);
        grid.measuring = false;
    }
    lay_out(&grid, result);
    free(grid.widths);
    return grid.out_of_memory ? fail_no_memory() : 0;
}
