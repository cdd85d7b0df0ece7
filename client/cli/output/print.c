#include "client/cli/output/print.h"

#include <limits.h>

#include "client/cli/output/fields.h"
#include "client/cli/output/grid.h"
#include "client/cli/output/walk.h"
#include "client/cli/util/failure.h"

/* ---- Bare numbers ---- */

static void print_bare(const struct result *result, FILE *stream)
{
    const gred_tensor *beside = result->values ? result->indices : NULL;
    bool selects = gred_op_describe(result->problem->job.op)->last_stage == GRED_SELECT;
    int ends_paragraph = !beside ? 2 : selects ? 1 : INT_MAX;

    for (struct walk walk = walk_of(result); walk_goes_on(&walk, stream);) {
        fputs(walk_text(walk.tensor, &walk, NOTATION_PLAIN).text, stream);
        if (beside)
            fprintf(stream, " %s", walk_text(beside, &walk, NOTATION_PLAIN).text);

        int ended = walk_advance(&walk);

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

static void print_element(const gred_tensor *tensor, const struct walk *walk, FILE *stream)
{
    const gred_comparison *comparison = walk_comparison(tensor, walk);

    if (comparison) {
        fputc('{', stream);
        fields_put_json(comparison_fields, comparison, stream);
        fputc('}', stream);
    } else {
        fputs(walk_text(tensor, walk, NOTATION_JSON).text, stream);
    }
}

static void print_array(const struct result *result, const char *key, const gred_tensor *tensor,
                        FILE *stream)
{
    if (!tensor)
        return;

    struct walk walk = {result, tensor, .count = element_count(tensor)};

    fprintf(stream, ", \"%s\": %s", key, walk.count ? "" : "[]");
    for (int depth = tensor->rank; walk_goes_on(&walk, stream);) {
        repeat('[', depth, stream);
        print_element(tensor, &walk, stream);
        depth = walk_advance(&walk);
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
    TRY(put_json_members(
        with_version(json_pack("{s:s, s:o*, s:s, s:o, s:s, s:I, s:I}", "op",
                               gred_op_name(result->problem->job.op), "tensor",
                               name_json(result->name), "dtype", gred_dtype_name(out->dtype),
                               "shape", shape_json(out), "device", device_name(report->device),
                               "queued_ns", (json_int_t)report->queued_ns, "run_ns",
                               (json_int_t)report->run_ns),
                     report->version, report->series),
        stream));
    TRY(print_names("rows", result_names(result, ROWS), stream));
    TRY(print_names("columns", result_names(result, COLUMNS), stream));
    TRY(print_names("groups", result->group_names, stream));
    TRY(print_names("queries", result->query_names, stream));
    print_array(result, "q", result->q, stream);
    print_array(result, "edges", result->edges, stream);
    print_array(result, "values", result->values, stream);
    print_array(result, "indices", result->indices, stream);
    fputs("}\n", stream);
    return 0;
}

int print_result(const struct result *result, enum format format, FILE *stream)
{
    if (format == FORMAT_JSON)
        return print_as_json(result, stream);
    if (!result->values && !result->indices && !result->edges)
        return 0;
    if (format != FORMAT_TABLE || result->has_names || (result->values && result->edges) ||
        result_lists_matches(result) || result_has_comparisons(result))
        return print_grid(result, format, stream);
    print_bare(result, stream);
    return 0;
}
