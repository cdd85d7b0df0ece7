/* The fields of a record, such as a gred_summary, as text. Also the coordinates of an element. */
#ifndef CLI_FIELDS_H
#define CLI_FIELDS_H

#include "client/cli/util/number_text.h"
#include "client/cli/util/table.h"
#include "client/cli/util/text.h"

/* A list of these ends with one that has no name. */
struct field {
    const char *name;
    size_t offset;
    gred_dtype dtype;    /* i64 or f64 */
    const char *heading; /* in the table of stats; NULL if it is not there */
};

#define MOST_FIELDS 11

extern const struct field summary_fields[], comparison_fields[];

double field_value(const struct field *field, const void *record);
struct number_text field_text(const struct field *field, const void *record,
                              enum notation notation);

/* The members of a JSON object, without its braces. */
void fields_put_json(const struct field *fields, const void *record, FILE *stream);

/* Cells of CSV or TSV, each after a separator. Without a record they are empty. */
void fields_put_names(const struct field *fields, char separator, FILE *stream);
void fields_put_cells(const struct field *fields, const void *record, char separator, FILE *stream);

/* Adds a cell for people: a whole number, or five significant digits. */
void table_add_figure(struct table *table, double value);

/* Of the element with a row-major index: "[3,14]". For a negative index, "" and JSON's null. */
struct phrase place_phrase(const gred_tensor *tensor, int64_t index);
struct phrase place_json(const gred_tensor *tensor, int64_t index);

#endif
