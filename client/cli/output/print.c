#include "client/cli/output/print.h"

#include <inttypes.h>
#include <limits.h>
#include <stdlib.h>

#include "client/cli/util/failure.h"
#include "client/cli/util/number_text.h"

#define ELEMENTS_PER_RELEASE (1 << 18)
#define GAP 2
#define WIDEST_CELL 100 /* longer ones are printed whole, but do not widen their column */

/* ---- Walking a result in row-major order ---- */

struct walk {
    const struct result *result;
    const gred_tensor *tensor; /* the values, or else the indices */
    int64_t number, count, index[GRED_MAX_RANK];
};

static struct walk walk_of(const struct result *result)
{
    const gred_tensor *tensor = result->values ? result->values : result->indices;

    return (struct walk){result, tensor, .count = element_count(tensor)};
}

static bool walk_goes_on(const struct walk *walk, FILE *stream)
{
    return walk->number < walk->count && !ferror(stream);
}

static struct number_text text_at(const gred_tensor *tensor, const struct walk *walk,
                                  enum notation notation)
{
    size_t offset = (size_t)walk->number * gred_dtype_size(tensor->dtype);

    return number_text(tensor->dtype, (const char *)tensor->data + offset, notation);
}

/* Steps to the next element, and returns how many axes came to their end. */
static int advance(struct walk *walk)
{
    const struct result *result = walk->result;
    int last = walk->tensor->rank - 1, axis = last;

    if (++walk->number % ELEMENTS_PER_RELEASE == 0) {
        region_release(result->region);
        if (result->input_names)
            names_release(&result->input_names[ROWS]);
    }
    for (; axis >= 0 && ++walk->index[axis] == walk->tensor->shape[axis]; axis--)
        walk->index[axis] = 0;
    return last - axis;
}

/* ---- Bare numbers ---- */

static void print_bare(const struct result *result, FILE *stream)
{
    const gred_tensor *beside = result->values ? result->indices : NULL;
    bool selects = gred_op_describe(result->problem->job.op)->last_stage == GRED_SELECT;
    int ends_paragraph = !beside ? 2 : selects ? 1 : INT_MAX;

    for (struct walk walk = walk_of(result); walk_goes_on(&walk, stream);) {
        fputs(text_at(walk.tensor, &walk, NOTATION_PLAIN).text, stream);
        if (beside)
            fprintf(stream, " %s", text_at(beside, &walk, NOTATION_PLAIN).text);

        int ended = advance(&walk);

        fputc(beside || ended || walk.tensor->rank < 2 ? '\n' : ' ', stream);
        if (ended >= ends_paragraph && walk.number < walk.count)
            fputc('\n', stream);
    }
}

/* ---- JSON. The numbers bypass jansson, which would hold them all and print 17 digits. ---- */

static void repeat(char c, int times, FILE *stream)
{
    while (times-- > 0)
        fputc(c, stream);
}

static void print_array(const struct result *result, const char *key, const gred_tensor *tensor,
                        FILE *stream)
{
    if (!tensor)
        return;

    struct walk walk = walk_of(result);

    fprintf(stream, ", \"%s\": %s", key, walk.count ? "" : "[]");
    for (int depth = tensor->rank; walk_goes_on(&walk, stream);) {
        repeat('[', depth, stream);
        fputs(text_at(tensor, &walk, NOTATION_JSON).text, stream);
        depth = advance(&walk);
        repeat(']', depth, stream);
        if (walk.number < walk.count)
            fputs(", ", stream);
    }
}

static int print_names(const char *key, const struct names *names, FILE *stream)
{
    if (!names)
        return 0;
    fprintf(stream, ", \"%s\": [", key);
    for (int64_t i = 0; i < names->count; i++) {
        fputs(i ? ", " : "", stream);
        TRY(put_json(name_json(names_at(names, i)), stream));
        if ((i + 1) % ELEMENTS_PER_RELEASE == 0)
            names_release(names);
    }
    fputc(']', stream);
    return 0;
}

static int print_as_json(const struct result *result, FILE *stream)
{
    const gred_tensor *out = &result->problem->tensors[GRED_ROLE_OUT];
    const gred_report *report = result->report;

    fputc('{', stream);
    TRY(put_json_members(json_pack("{s:s, s:o*, s:s, s:o, s:s, s:I, s:I}", "op",
                                   gred_op_name(result->problem->job.op), "tensor",
                                   name_json(result->name), "dtype", gred_dtype_name(out->dtype),
                                   "shape", shape_json(out), "device", device_name(report->device),
                                   "queued_ns", (json_int_t)report->queued_ns, "run_ns",
                                   (json_int_t)report->run_ns),
                         stream));
    TRY(print_names("rows", result_names(result, ROWS), stream));
    TRY(print_names("columns", result_names(result, COLUMNS), stream));
    print_array(result, "values", result->values, stream);
    print_array(result, "indices", result->indices, stream);
    fputs("}\n", stream);
    return 0;
}

/* ---- Grids: CSV, TSV, and tables with names, which are gone through once more to measure ---- */

enum content { LABEL, HEADING, NUMBER };

struct grid {
    FILE *stream;
    enum format format;
    size_t column, owed; /* blanks, until text follows */
    uint8_t *widths;     /* of a table */
    bool measuring, out_of_memory;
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

static const struct names *names_along(const struct result *result, int axis)
{
    return axis < TABLE_RANK ? result->axis_names[axis] : NULL;
}

static void add_axis_heading(struct grid *grid, const struct result *result, int axis)
{
    const struct names *names = names_along(result, axis);

    if (names && names->heading)
        add_cell(grid, names->heading, LABEL);
    else if (axis < TABLE_RANK && result->axis_kinds[axis])
        add_cell(grid, result->axis_kinds[axis], LABEL);
    else
        add_cell(grid, phrase_of("axis%d", axis).text, LABEL);
}

/* The last axis across, and all others down. A vector is a column. */
static void lay_out_matrix(struct grid *grid, const struct result *result)
{
    const struct names *rows = result->axis_names[ROWS], *columns = result->axis_names[COLUMNS];

    if (columns && rows)
        add_axis_heading(grid, result, ROWS);
    for (int64_t i = 0; columns && i < columns->count; i++)
        add_cell(grid, names_at(columns, i), HEADING);
    if (columns)
        end_row(grid);
    for (struct walk walk = walk_of(result); walk_goes_on(&walk, grid->stream);) {
        if (rows && !grid->column)
            add_cell(grid, names_at(rows, walk.index[ROWS]), LABEL);
        add_cell(grid, text_at(walk.tensor, &walk, NOTATION_PLAIN).text, NUMBER);
        if (advance(&walk) || walk.tensor->rank < 2)
            end_row(grid);
    }
}

static bool is_worth_a_column(const struct walk *walk, int axis)
{
    return walk->tensor->shape[axis] != 1 || names_along(walk->result, axis);
}

static void add_record(struct grid *grid, const struct walk *walk)
{
    const struct result *result = walk->result;
    const gred_tensor *indices = result_indices(result);

    for (int axis = 0; axis < walk->tensor->rank; axis++) {
        const struct names *names = names_along(result, axis);

        if (names)
            add_cell(grid, names_at(names, walk->index[axis]), LABEL);
        else if (is_worth_a_column(walk, axis))
            add_cell(grid, phrase_of("%" PRId64, walk->index[axis]).text, LABEL);
    }
    if (result->values)
        add_cell(grid, text_at(result->values, walk, NOTATION_PLAIN).text, NUMBER);
    if (result->indices)
        add_cell(grid, text_at(result->indices, walk, NOTATION_PLAIN).text, NUMBER);
    if (result->index_names) {
        int64_t index = indices->dtype == GRED_I32 ? ((const int32_t *)indices->data)[walk->number]
                                                   : ((const int64_t *)indices->data)[walk->number];

        add_cell(grid, names_at(result->index_names, index), LABEL);
    }
    end_row(grid);
}

/* A line for each element: where it is, its value, its index, and the name at that index. */
static void lay_out_records(struct grid *grid, const struct result *result)
{
    struct walk walk = walk_of(result);

    for (int axis = 0; axis < walk.tensor->rank; axis++)
        if (is_worth_a_column(&walk, axis))
            add_axis_heading(grid, result, axis);
    if (result->values)
        add_cell(grid, gred_op_name(result->problem->job.op), HEADING);
    if (result->indices)
        add_cell(grid, "index", HEADING);
    if (result->index_names)
        add_cell(grid, "at", LABEL);
    end_row(grid);
    for (; walk_goes_on(&walk, grid->stream); advance(&walk))
        add_record(grid, &walk);
}

static int print_grid(const struct result *result, enum format format, FILE *stream)
{
    const gred_tensor *tensor = walk_of(result).tensor;
    bool as_records = (result->values && result->indices) || result->index_names ||
                      (tensor->rank == 1 && result->axis_names[0]);
    void (*lay_out)(struct grid *, const struct result *) =
        as_records ? lay_out_records : lay_out_matrix;
    struct grid grid = {stream, format, .measuring = format == FORMAT_TABLE};

    if (grid.measuring) {
        size_t across = as_records ? 0 : (size_t)tensor->shape[COLUMNS];

        if (!(grid.widths = calloc(across + TABLE_RANK + 3, sizeof *grid.widths)))
            return fail_no_memory();
        lay_out(&grid, result);
        grid.measuring = false;
    }
    lay_out(&grid, result);
    free(grid.widths);
    return grid.out_of_memory ? fail_no_memory() : 0;
}

int print_result(const struct result *result, enum format format, FILE *stream)
{
    if (format == FORMAT_JSON)
        return print_as_json(result, stream);
    if (!result->values && !result->indices)
        return 0;
    if (format != FORMAT_TABLE || result_names(result, ROWS) || result_names(result, COLUMNS))
        return print_grid(result, format, stream);
    print_bare(result, stream);
    return 0;
}
