#include "client/cli/output/summaries.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "client/cli/jobs/closer_look.h"
#include "client/cli/output/bins.h"
#include "client/cli/output/fields.h"
#include "client/cli/util/array.h"
#include "client/cli/util/failure.h"

/* The lines that are shown, in their order. */
struct shown {
    const struct summary_line **lines;
    size_t count;
};

int summaries_begin(struct summaries *summaries, const struct arguments *arguments)
{
    const char *column = arguments->sort;
    struct phrase known = {"name"};

    summaries->only_trouble = arguments->trouble;
    summaries->with_histograms = arguments->histogram;
    summaries->by_name = column && strcasecmp(column, "name") == 0;
    if (!column || summaries->by_name)
        return 0;
    for (const struct field *field = summary_fields; field->name; field++) {
        if (strcasecmp(column, field->name) == 0 ||
            (field->heading && strcasecmp(column, field->heading) == 0))
            summaries->by_field = field;
        phrase_append(&known, "%s%s", field[1].name ? ", " : " or ", field->name);
    }
    return summaries->by_field ? 0
                               : fail(EX_USAGE, "sort is '%s', but must be %s", column, known.text);
}

static const char *trouble_of(const gred_summary *summary)
{
    if (summary->nans)
        return summary->infinities ? "<- NaN, infinity" : "<- NaN";
    if (summary->infinities)
        return "<- infinity";
    return summary->count > 1 && summary->zeros == summary->count ? "<- all zeros" : "";
}

bool summaries_show(const struct summaries *summaries, const struct summary_line *line)
{
    return !summaries->only_trouble || *trouble_of(&line->summary);
}

const char *summaries_keep_path(struct summaries *summaries, const char *path)
{
    if (!summaries->paths)
        summaries->paths = json_object();
    if (!json_object_get(summaries->paths, path))
        json_object_set_new_nocheck(summaries->paths, path, json_string_nocheck(path));
    return json_string_value(json_object_get(summaries->paths, path));
}

bool summaries_need_file(const struct summaries *summaries, const struct summary_line *line)
{
    return summaries->several_files && strcmp(line->file, line->name) != 0;
}

int summaries_add(struct summaries *summaries, const char *file, char *name,
                  const gred_tensor *folded, const gred_summary *summary)
{
    if (!name || array_grow(&summaries->lines, &summaries->capacity, summaries->count + 1,
                            sizeof *summaries->lines)) {
        free(name);
        return fail_no_memory();
    }

    struct summary_line *line = &summaries->lines[summaries->count++];

    *line = (struct summary_line){file, name, .summary = *summary, .dtype = folded->dtype,
                                  .rank = folded->rank};
    memcpy(line->shape, folded->shape, sizeof line->shape);
    summaries->several_files |= file != summaries->lines->file;
    summaries->non_finite += summary->nans || summary->infinities;
    return 0;
}

int summaries_set_group(struct summaries *summaries, const char *group, bool is_number)
{
    struct summary_line *line = &summaries->lines[summaries->count - 1];

    line->group_is_number = is_number;
    return (line->group = strdup(group)) ? 0 : fail_no_memory();
}

static gred_tensor view_of(const struct summary_line *line)
{
    return gred_dense(line->dtype, line->rank, line->shape, NULL);
}

/* The extreme comes first: the least minimum, and the greatest of all else. NaN comes last. */
static double rank_of(const struct field *field, const struct summary_line *line)
{
    double value = field_value(field, &line->summary);

    return isnan(value) ? INFINITY : field->offset == offsetof(gred_summary, min) ? value : -value;
}

static int in_order(const void *left, const void *right, void *context)
{
    const struct summaries *summaries = context;
    const struct summary_line *a = *(const struct summary_line *const *)left,
                              *b = *(const struct summary_line *const *)right;
    int order = summaries->by_name ? strverscmp(a->name, b->name) : 0;

    if (summaries->by_field) {
        double first = rank_of(summaries->by_field, a), second = rank_of(summaries->by_field, b);

        order = (first > second) - (first < second);
    }
    return order ? order : (a > b) - (a < b);
}

/* ---- For programs: every field, with all its digits ---- */

static void put_counts(const int64_t *counts, const char *between, FILE *stream)
{
    for (int bin = 0; counts && bin < SMALL_HISTOGRAM_BINS; bin++)
        fprintf(stream, "%s%" PRId64, bin ? between : "", counts[bin]);
}

static int put_object(const struct summary_line *line, FILE *stream)
{
    gred_tensor view = view_of(line);

    TRY(put_json_members(json_pack("{s:o, s:o, s:o*, s:s, s:o}", "file", name_json(line->file),
                                   "name", name_json(line->name), "group", name_json(line->group),
                                   "dtype", gred_dtype_name(line->dtype), "shape",
                                   shape_json(&view)),
                         stream));
    fputs(", ", stream);
    fields_put_json(summary_fields, &line->summary, stream);
    fprintf(stream, ", \"first_non_finite\": %s, \"shard\": ",
            line->first_fault ? line->first_fault : "null");
    TRY(put_json(line->shard ? name_json(line->shard) : json_null(), stream));
    if (line->histogram) {
        fputs(", \"histogram\": [", stream);
        put_counts(line->histogram, ", ", stream);
        fputc(']', stream);
    }
    return 0;
}

static int print_as_json(const struct summaries *summaries, const struct shown *shown,
                         json_t *errors, FILE *stream)
{
    fputs("{\"tensors\": [", stream);
    for (size_t i = 0; i < shown->count; i++) {
        fputs(i ? ",\n  {" : "\n  {", stream);
        TRY(put_object(shown->lines[i], stream));
        fputc('}', stream);
    }
    fprintf(stream, "\n], \"non_finite\": %zu, \"errors\": ", summaries->non_finite);
    TRY(put_json(errors ? json_incref(errors) : json_array(), stream));
    fputs("}\n", stream);
    return 0;
}

static void put_row(const struct summary_line *line, bool with_places, char separator, FILE *stream)
{
    gred_tensor view = view_of(line);

    format_put_cell(line->file, stream);
    fputc(separator, stream);
    format_put_cell(line->name, stream);
    if (line->group) {
        fputc(separator, stream);
        if (line->group_is_number)
            fputs(line->group, stream);
        else
            format_put_cell(line->group, stream);
    }
    fprintf(stream, "%c%s%c%s", separator, gred_dtype_name(line->dtype), separator,
            shape_phrase(&view).text);
    fields_put_cells(summary_fields, &line->summary, separator, stream);
    if (with_places) {
        fputc(separator, stream);
        format_put_cell(line->first_fault ? line->first_fault : "", stream);
        fputc(separator, stream);
        format_put_cell(line->shard ? line->shard : "", stream);
    }
    if (line->histogram) {
        fputc(separator, stream);
        put_counts(line->histogram, (char[]){separator, '\0'}, stream);
    }
    fputc('\n', stream);
}

static void print_separated(const struct summaries *summaries, const struct shown *shown,
                            char separator, FILE *stream)
{
    fprintf(stream, "file%cname", separator);
    if (summaries->lines->group)
        fprintf(stream, "%cgroup", separator);
    fprintf(stream, "%cdtype%cshape", separator, separator);
    fields_put_names(summary_fields, separator, stream);
    if (summaries->only_trouble) /* programs count on the columns that they get without it */
        fprintf(stream, "%cfirst_non_finite%cshard", separator, separator);
    for (int bin = 0; summaries->with_histograms && bin < SMALL_HISTOGRAM_BINS; bin++)
        fprintf(stream, "%cbin%d", separator, bin);
    fputc('\n', stream);
    for (size_t i = 0; i < shown->count; i++)
        put_row(shown->lines[i], summaries->only_trouble, separator, stream);
}

/* ---- For people ---- */

static size_t list_columns(const struct summaries *summaries, struct column *columns)
{
    struct column *next = columns;

    if (summaries->lines->group)
        *next++ = (struct column){.heading = "GROUP"};
    *next++ = (struct column){.heading = "NAME"};
    *next++ = (struct column){.heading = "TYPE"};
    *next++ = (struct column){.heading = "SHAPE"};
    for (const struct field *field = summary_fields; field->name; field++)
        if (field->heading)
            *next++ = (struct column){field->heading, .alignment = RIGHT};
    if (summaries->with_histograms)
        *next++ = (struct column){.heading = "HISTOGRAM"};
    *next++ = (struct column){.heading = ""};
    return (size_t)(next - columns);
}

/* The mark names a shard, unless the line does. */
static void add_mark(struct table *table, const struct summary_line *line)
{
    const char *trouble = trouble_of(&line->summary);
    bool with_shard = line->shard && line->shard != line->file;

    if (line->first_fault)
        table_add(table, "%s, first at %s%s%s", trouble, line->first_fault,
                  with_shard ? " in " : "", with_shard ? basename(line->shard) : "");
    else
        table_add(table, "%s", trouble);
}

static void add_row(struct table *table, const struct summaries *summaries,
                    const struct summary_line *line, bool in_unicode)
{
    bool with_file = summaries_need_file(summaries, line);
    gred_tensor view = view_of(line);

    if (line->group)
        table_add(table, "%s", line->group);
    table_add(table, "%s%s%s", with_file ? line->file : "", with_file ? ":" : "", line->name);
    table_add(table, "%s", gred_dtype_name(line->dtype));
    table_add(table, "%s", shape_phrase(&view).text);
    for (const struct field *field = summary_fields; field->name; field++) {
        if (field->heading && field->dtype == GRED_I64)
            table_add(table, "%s", field_text(field, &line->summary, NOTATION_PLAIN).text);
        else if (field->heading)
            table_add_figure(table, field_value(field, &line->summary));
    }
    if (summaries->with_histograms)
        table_add(table, "%s",
                  line->histogram
                      ? bars_in_a_line(line->histogram, SMALL_HISTOGRAM_BINS, in_unicode).text
                      : "");
    add_mark(table, line);
}

static int print_as_table(const struct summaries *summaries, const struct shown *shown,
                          FILE *stream)
{
    struct column columns[TABLE_MAX_COLUMNS];
    int64_t elements = 0;

    if (shown->count) {
        struct table table = table_of(columns, list_columns(summaries, columns));
        bool in_unicode = bars_may_use_unicode();

        for (size_t i = 0; i < shown->count; i++)
            add_row(&table, summaries, shown->lines[i], in_unicode);
        TRY(table_finish(&table, stream, TABLE_ANY_WIDTH));
    }
    for (size_t i = 0; i < summaries->count; i++)
        elements += summaries->lines[i].summary.count;
    if (summaries->count > 1 || !shown->count)
        fprintf(stream, "%s%" PRId64 " elements; NaN or infinity in %zu of %zu\n",
                shown->count ? "\n" : "", elements, summaries->non_finite, summaries->count);
    return 0;
}

int summaries_print(const struct summaries *summaries, json_t *errors, enum format format,
                    FILE *stream)
{
    struct shown shown = {calloc(summaries->count + 1, sizeof(struct summary_line *)), 0};
    int code = 0;

    if (!shown.lines)
        return fail_no_memory();
    for (size_t i = 0; i < summaries->count; i++)
        if (summaries_show(summaries, &summaries->lines[i]))
            shown.lines[shown.count++] = &summaries->lines[i];
    qsort_r(shown.lines, shown.count, sizeof(struct summary_line *), in_order, (void *)summaries);
    if (format == FORMAT_JSON)
        code = print_as_json(summaries, &shown, errors, stream);
    else if (summaries->count && format == FORMAT_TABLE)
        code = print_as_table(summaries, &shown, stream);
    else if (summaries->count)
        print_separated(summaries, &shown, format_separator(format), stream);
    free(shown.lines);
    return code;
}

void summaries_free(struct summaries *summaries)
{
    for (size_t i = 0; i < summaries->count; i++) {
        free(summaries->lines[i].name);
        free(summaries->lines[i].group);
        free(summaries->lines[i].first_fault);
        free(summaries->lines[i].histogram);
    }
    free(summaries->lines);
    json_decref(summaries->paths);
}
