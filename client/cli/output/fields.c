#include "client/cli/output/fields.h"

#include <inttypes.h>
#include <math.h>

#define FIELD(record, member, type) \
    .name = #member, .offset = offsetof(record, member), .dtype = GRED_##type
#define SUMMARY(member, type) FIELD(gred_summary, member, type)
#define COMPARISON(member, type) FIELD(gred_comparison, member, type)

const struct field summary_fields[MOST_FIELDS + 1] = {
    {SUMMARY(count, I64)},
    {SUMMARY(min, F64), .heading = "MIN"},
    {SUMMARY(max, F64), .heading = "MAX"},
    {SUMMARY(mean, F64), .heading = "MEAN"},
    {SUMMARY(std, F64), .heading = "STD"},
    {SUMMARY(norm, F64), .heading = "NORM"},
    {SUMMARY(nans, I64), .heading = "NAN"},
    {SUMMARY(infinities, I64), .heading = "INF"},
    {SUMMARY(zeros, I64), .heading = "ZEROS"},
    {SUMMARY(argmin, I64)},
    {SUMMARY(argmax, I64)},
};

const struct field comparison_fields[MOST_FIELDS + 1] = {
    {COMPARISON(count, I64)},
    {COMPARISON(mismatches, I64)},
    {COMPARISON(first_mismatch, I64)},
    {COMPARISON(nonfinite_mismatches, I64)},
    {COMPARISON(max_abs, F64)},
    {COMPARISON(argmax_abs, I64)},
    {COMPARISON(max_rel, F64)},
    {COMPARISON(max_ulp, F64)},
    {COMPARISON(rms, F64)},
    {COMPARISON(relative_l2, F64)},
    {COMPARISON(cosine, F64)},
};

double field_value(const struct field *field, const void *record)
{
    const void *member = (const char *)record + field->offset;

    return field->dtype == GRED_I64 ? (double)*(const int64_t *)member : *(const double *)member;
}

struct number_text field_text(const struct field *field, const void *record, enum notation notation)
{
    return number_text(field->dtype, (const char *)record + field->offset, notation);
}

void fields_put_json(const struct field *fields, const void *record, FILE *stream)
{
    for (const struct field *field = fields; field->name; field++)
        fprintf(stream, "%s\"%s\": %s", field == fields ? "" : ", ", field->name,
                field_text(field, record, NOTATION_JSON).text);
}

void fields_put_names(const struct field *fields, char separator, FILE *stream)
{
    for (const struct field *field = fields; field->name; field++)
        fprintf(stream, "%c%s", separator, field->name);
}

void fields_put_cells(const struct field *fields, const void *record, char separator, FILE *stream)
{
    for (const struct field *field = fields; field->name; field++)
        fprintf(stream, "%c%s", separator,
                record ? field_text(field, record, NOTATION_PLAIN).text : "");
}

void table_add_figure(struct table *table, double value)
{
    table_add(table, fabs(value) < 1e9 && value == rint(value) ? "%.0f" : "%.5g", value);
}

struct phrase place_phrase(const gred_tensor *tensor, int64_t index)
{
    int64_t coordinates[GRED_MAX_RANK] = {0};
    struct phrase place = {"["};

    if (index < 0)
        return (struct phrase){""};
    for (int axis = tensor->rank - 1; axis >= 0; axis--) {
        coordinates[axis] = index % tensor->shape[axis];
        index /= tensor->shape[axis];
    }
    for (int axis = 0; axis < tensor->rank; axis++)
        phrase_append(&place, "%s%" PRId64, axis ? "," : "", coordinates[axis]);
    phrase_append(&place, "]");
    return place;
}

struct phrase place_json(const gred_tensor *tensor, int64_t index)
{
    return index < 0 ? (struct phrase){"null"} : place_phrase(tensor, index);
}
