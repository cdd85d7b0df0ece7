#include "client/cli/output/summaries.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "client/cli/util/array.h"
#include "client/cli/util/failure.h"
#include "client/cli/util/number_text.h"
#include "client/cli/util/table.h"

#define AT(member) offsetof(gred_summary, member)

static const struct field {
    const char *name;
    size_t offset;
    gred_dtype dtype;
    bool in_table;
} fields[] = {
    {"count", AT(count), GRED_I64, false},   {"min", AT(min), GRED_F64, true},
    {"max", AT(max), GRED_F64, true},        {"mean", AT(mean), GRED_F64, true},
    {"std", AT(std), GRED_F64, true},        {"norm", AT(norm), GRED_F64, true},
    {"nans", AT(nans), GRED_I64, true},      {"infinities", AT(infinities), GRED_I64, true},
    {"zeros", AT(zeros), GRED_I64, true},    {"argmin", AT(argmin), GRED_I64, false},
    {"argmax", AT(argmax), GRED_I64, false},
};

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

static const void *field_of(const struct summary_line *line, const struct field *field)
{
    return (const char *)&line->summary + field->offset;
}

/* ---- For programs: every field, with all its digits ---- */

static int print_as_json(const struct summaries *summaries, FILE *stream)
{
    fputs("{\"tensors\": [", stream);
    for (size_t i = 0; i < summaries->count; i++) {
        const struct summary_line *line = &summaries->lines[i];
        gred_tensor view = view_of(line);

        fputs(i ? ",\n  {" : "\n  {", stream);
        TRY(put_json_members(json_pack("{s:o, s:o, s:o*, s:s, s:o}", "file", name_json(line->file),
                                       "name", name_json(line->name), "group",
                                       name_json(line->group), "dtype",
                                       gred_dtype_name(line->dtype), "shape", shape_json(&view)),
                             stream));
        for (const struct field *field = fields; field < fields + COUNT(fields); field++)
            fprintf(stream, ", \"%s\": %s", field->name,
                    number_text(field->dtype, field_of(line, field), NOTATION_JSON).text);
        fputc('}', stream);
    }
    fprintf(stream, "\n], \"non_finite\": %zu, \"errors\": ", summaries->non_finite);
    TRY(put_json(summaries->errors ? json_incref(summaries->errors) : json_array(), stream));
    fputs("}\n", stream);
    return 0;
}

static void print_separated(const struct summaries *summaries, char separator, FILE *stream)
{
    fprintf(stream, "file%cname", separator);
    if (summaries->lines->group)
        fprintf(stream, "%cgroup", separator);
    fprintf(stream, "%cdtype%cshape", separator, separator);
    for (const struct field *field = fields; field < fields + COUNT(fields); field++)
        fprintf(stream, "%c%s", separator, field->name);
    fputc('\n', stream);
    for (size_t i = 0; i < summaries->count; i++) {
        const struct summary_line *line = &summaries->lines[i];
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
        for (const struct field *field = fields; field < fields + COUNT(fields); field++)
            fprintf(stream, "%c%s", separator,
                    number_text(field->dtype, field_of(line, field), NOTATION_PLAIN).text);
        fputc('\n', stream);
    }
}

/* ---- For people ---- */

static const char *trouble_of(const gred_summary *summary)
{
    if (summary->nans)
        return summary->infinities ? "<- NaN, infinity" : "<- NaN";
    if (summary->infinities)
        return "<- infinity";
    return summary->count > 1 && summary->zeros == summary->count ? "<- all zeros" : "";
}

static void add_figure(struct table *table, const struct summary_line *line,
                       const struct field *field)
{
    if (field->dtype == GRED_I64) {
        table_add(table, "%" PRId64, *(const int64_t *)field_of(line, field));
        return;
    }

    double value = *(const double *)field_of(line, field);

    table_add(table, fabs(value) < 1e9 && value == rint(value) ? "%.0f" : "%.5g", value);
}

static int print_as_table(const struct summaries *summaries, FILE *stream)
{
    static const struct column columns[] = {
        {.heading = "GROUP"},
        {.heading = "NAME"},
        {.heading = "TYPE"},
        {.heading = "SHAPE"},
        {"MIN", .alignment = RIGHT},
        {"MAX", .alignment = RIGHT},
        {"MEAN", .alignment = RIGHT},
        {"STD", .alignment = RIGHT},
        {"NORM", .alignment = RIGHT},
        {"NAN", .alignment = RIGHT},
        {"INF", .alignment = RIGHT},
        {"ZEROS", .alignment = RIGHT},
        {.heading = ""},
    };
    const struct summary_line *lines = summaries->lines, *end = lines + summaries->count;
    struct table table = table_of(columns + !lines->group, COUNT(columns) - !lines->group);
    int64_t elements = 0;

    for (const struct summary_line *line = lines; line < end; line++) {
        bool with_file = summaries_need_file(summaries, line);
        gred_tensor view = view_of(line);

        if (line->group)
            table_add(&table, "%s", line->group);
        table_add(&table, "%s%s%s", with_file ? line->file : "", with_file ? ":" : "", line->name);
        table_add(&table, "%s", gred_dtype_name(line->dtype));
        table_add(&table, "%s", shape_phrase(&view).text);
        for (const struct field *field = fields; field < fields + COUNT(fields); field++)
            if (field->in_table)
                add_figure(&table, line, field);
        table_add(&table, "%s", trouble_of(&line->summary));
        elements += line->summary.count;
    }
    TRY(table_finish(&table, stream, TABLE_ANY_WIDTH));
    if (summaries->count > 1)
        fprintf(stream, "\n%" PRId64 " elements; NaN or infinity in %zu of %zu\n", elements,
                summaries->non_finite, summaries->count);
    return 0;
}

int summaries_print(const struct summaries *summaries, enum format format, FILE *stream)
{
    if (format == FORMAT_JSON)
        return print_as_json(summaries, stream);
    if (!summaries->count)
        return 0;
    if (format == FORMAT_TABLE)
        return print_as_table(summaries, stream);
    print_separated(summaries, format_separator(format), stream);
    return 0;
}

void summaries_free(struct summaries *summaries)
{
    for (size_t i = 0; i < summaries->count; i++) {
        free(summaries->lines[i].name);
        free(summaries->lines[i].group);
    }
    free(summaries->lines);
    json_decref(summaries->errors);
    json_decref(summaries->paths);
}
