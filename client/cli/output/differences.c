#include "client/cli/output/differences.h"

#include <inttypes.h>
#include <stdlib.h>

#include "client/cli/output/fields.h"
#include "client/cli/util/failure.h"

static const char *const verdict_names[VERDICTS] = {
    [DIFFERENT] = "different", [SAME] = "same",           [OTHER_SHAPE] = "other_shape",
    [ONLY_IN_A] = "only_in_a", [ONLY_IN_B] = "only_in_b", [UNREAD] = "unread"};

static int descending(double a, double b)
{
    return (a < b) - (a > b);
}

/* The relative error is the one figure that tensors of any size and scale have in common. */
static int worst_first(const void *left, const void *right)
{
    const struct pair *a = left, *b = right;
    const gred_comparison *x = &a->comparison, *y = &b->comparison;
    const int orders[] = {
        (int)a->verdict - (int)b->verdict,
        descending((double)x->nonfinite_mismatches, (double)y->nonfinite_mismatches),
        descending(x->relative_l2, y->relative_l2),
        descending(x->max_abs, y->max_abs),
    };

    for (size_t i = 0; i < COUNT(orders); i++)
        if (orders[i])
            return orders[i];
    return strverscmp(a->name, b->name);
}

struct differences differences_of(struct pairing *pairing, const struct arguments *arguments)
{
    struct differences differences = {arguments, pairing->pairs, .count = pairing->count};

    if (pairing->count)
        qsort(pairing->pairs, pairing->count, sizeof *pairing->pairs, worst_first);
    for (size_t i = 0; i < pairing->count; i++)
        differences.by_verdict[pairing->pairs[i].verdict]++;
    return differences;
}

bool differences_are_none(const struct differences *differences)
{
    return differences->count && differences->by_verdict[SAME] == differences->count &&
           !differences->errors;
}

static size_t compared(const struct differences *differences)
{
    return differences->by_verdict[DIFFERENT] + differences->by_verdict[SAME];
}

/* The pairs that were not read come last, and are only among the errors. */
static size_t judged(const struct differences *differences)
{
    return differences->count - differences->by_verdict[UNREAD];
}

/* Where all differences are 0, none is the largest. */
static int64_t index_of_largest(const struct pair *pair)
{
    return pair->comparison.max_abs > 0 ? pair->comparison.argmax_abs : -1;
}

/* ---- For programs ---- */

static json_t *item_json(const struct item *item)
{
    if (!item)
        return json_null();
    return json_pack("{s:o, s:o?, s:s, s:o}", "file", name_json(item->path), "name",
                     name_json(item->own_name), "dtype", gred_dtype_name(item->view.dtype), "shape",
                     shape_json(&item->view));
}

static int put_objects(const char *key, const struct pair *pairs, size_t count, FILE *stream)
{
    fprintf(stream, ", \"%s\": [", key);
    for (const struct pair *pair = pairs; pair < pairs + count; pair++) {
        fputs(pair > pairs ? ",\n  {" : "\n  {", stream);
        TRY(put_json_members(json_pack("{s:o, s:s, s:o, s:o}", "name", name_json(pair->name),
                                       "verdict", verdict_names[pair->verdict], "a",
                                       item_json(pair->items[SIDE_A]), "b",
                                       item_json(pair->items[SIDE_B])),
                             stream));
        if (pair->verdict <= SAME) {
            fputs(", ", stream);
            fields_put_json(comparison_fields, &pair->comparison, stream);
            fprintf(stream, ", \"max_abs_at\": %s, \"first_mismatch_at\": %s",
                    place_json(&pair->whole, index_of_largest(pair)).text,
                    place_json(&pair->whole, pair->comparison.first_mismatch).text);
        }
        fputc('}', stream);
    }
    fputs(count ? "\n]" : "]", stream);
    return 0;
}

static json_t *list_json(json_t *list)
{
    return list ? json_incref(list) : json_array();
}

static int print_as_json(const struct differences *differences, FILE *stream)
{
    size_t paired = compared(differences);

    fprintf(stream, "{\"same\": %s, \"different\": %zu",
            differences_are_none(differences) ? "true" : "false",
            differences->by_verdict[DIFFERENT]);
    TRY(put_objects("tensors", differences->pairs, paired, stream));
    TRY(put_objects("unpaired", differences->pairs + paired, judged(differences) - paired, stream));
    fputs(", ", stream);
    TRY(put_json_members(json_pack("{s:o, s:o}", "passed_over", list_json(differences->passed_over),
                                   "errors", list_json(differences->errors)),
                         stream));
    fputs("}\n", stream);
    return 0;
}

static void put_row(const struct pair *pair, char separator, FILE *stream)
{
    bool has_figures = pair->verdict <= SAME;
    const int64_t places[] = {index_of_largest(pair), pair->comparison.first_mismatch};

    format_put_cell(pair->name, stream);
    fprintf(stream, "%c%s", separator, verdict_names[pair->verdict]);
    for (int side = 0; side < SIDES; side++) {
        const struct item *item = pair->items[side];

        fprintf(stream, "%c%s%c%s", separator, item ? gred_dtype_name(item->view.dtype) : "",
                separator, item ? shape_phrase(&item->view).text : "");
    }
    fields_put_cells(comparison_fields, has_figures ? &pair->comparison : NULL, separator, stream);
    for (size_t i = 0; i < COUNT(places); i++) {
        fputc(separator, stream);
        format_put_cell(place_phrase(&pair->whole, has_figures ? places[i] : -1).text, stream);
    }
    fputc('\n', stream);
}

static void print_separated(const struct differences *differences, char separator, FILE *stream)
{
    fprintf(stream, "name%cverdict", separator);
    for (const char *side = "ab"; *side; side++)
        fprintf(stream, "%c%c_dtype%c%c_shape", separator, *side, separator, *side);
    fields_put_names(comparison_fields, separator, stream);
    fprintf(stream, "%cmax_abs_at%cfirst_mismatch_at\n", separator, separator);
    for (size_t i = 0; i < judged(differences); i++)
        put_row(&differences->pairs[i], separator, stream);
}

/* ---- For people ---- */

static bool types_differ(const struct pair *pair)
{
    return pair->items[SIDE_A]->view.dtype != pair->items[SIDE_B]->view.dtype;
}

static void add_row(struct table *table, const struct pair *pair)
{
    const gred_comparison *found = &pair->comparison;

    table_add(table, "%s", pair->name);
    table_add(table, "%s%s%s", gred_dtype_name(pair->items[SIDE_A]->view.dtype),
              types_differ(pair) ? "/" : "",
              types_differ(pair) ? gred_dtype_name(pair->items[SIDE_B]->view.dtype) : "");
    table_add(table, "%s", shape_phrase(&pair->whole).text);
    table_add(table, "%" PRId64, found->mismatches);
    table_add_figure(table, found->max_abs);
    table_add(table, "%s", place_phrase(&pair->whole, index_of_largest(pair)).text);
    table_add_figure(table, found->max_rel);
    table_add_figure(table, found->max_ulp);
    table_add_figure(table, found->relative_l2);
    table_add(table, "%.8g", found->cosine);

    /* The first mismatch is known to be such a one only if all of them are. */
    if (!found->nonfinite_mismatches)
        table_add(table, "%s", "");
    else if (found->nonfinite_mismatches < found->mismatches)
        table_add(table, "<- NaN or infinity in %" PRId64, found->nonfinite_mismatches);
    else
        table_add(table, "<- NaN or infinity in %" PRId64 ", first at %s",
                  found->nonfinite_mismatches,
                  place_phrase(&pair->whole, found->first_mismatch).text);
}

static int print_compared(const struct pair *pairs, size_t count, FILE *stream)
{
    static const struct column columns[] = {
        {.heading = "NAME"},
        {.heading = "TYPE"},
        {.heading = "SHAPE"},
        {"DIFFER", .alignment = RIGHT},
        {"MAX-ABS", .alignment = RIGHT},
        {.heading = "AT"},
        {"MAX-REL", .alignment = RIGHT},
        {"MAX-ULP", .alignment = RIGHT},
        {"REL-L2", .alignment = RIGHT},
        {"COSINE", .alignment = RIGHT},
        {.heading = ""},
    };
    struct table table = table_of(columns, COUNT(columns));

    for (size_t i = 0; i < count; i++)
        add_row(&table, &pairs[i]);
    TRY(table_finish(&table, stream, TABLE_ANY_WIDTH));
    fputc('\n', stream);
    return 0;
}

static int print_unpaired(const struct pair *pairs, size_t count, FILE *stream)
{
    static const struct column columns[] = {
        {.heading = "NOT PAIRED"}, {.heading = "IN A"}, {.heading = "IN B"}};
    struct table table = table_of(columns, COUNT(columns));

    for (const struct pair *pair = pairs; pair < pairs + count; pair++) {
        table_add(&table, "%s", pair->name);
        for (int side = 0; side < SIDES; side++) {
            const struct item *item = pair->items[side];

            if (item)
                table_add(&table, "%s %s", gred_dtype_name(item->view.dtype),
                          shape_phrase(&item->view).text);
            else
                table_add(&table, "absent");
        }
    }
    TRY(table_finish(&table, stream, TABLE_ANY_WIDTH));
    fputc('\n', stream);
    return 0;
}

static void print_totals(const struct differences *differences, FILE *stream)
{
    const size_t *by_verdict = differences->by_verdict;
    const gred_job *job = &differences->arguments->job;
    int64_t elements = 0, mismatches = 0;
    size_t retyped = 0;

    for (size_t i = 0; i < compared(differences); i++) {
        elements += differences->pairs[i].comparison.count;
        mismatches += differences->pairs[i].comparison.mismatches;
        retyped += types_differ(&differences->pairs[i]);
    }

    const struct {
        size_t count;
        const char *what;
    } others[] = {
        {retyped, "with another type"},
        {by_verdict[OTHER_SHAPE], "with another shape"},
        {by_verdict[ONLY_IN_A], "only in A"},
        {by_verdict[ONLY_IN_B], "only in B"},
        {json_array_size(differences->passed_over), "passed over"},
        {json_array_size(differences->errors), "not read"},
    };

    if (!compared(differences))
        fputs("nothing was compared", stream);
    else
        fprintf(stream,
                "differences%s in %zu of %zu tensor%s, %" PRId64 " of %" PRId64 " element%s",
                job->rtol > 0 || job->atol > 0 ? " beyond the tolerance" : "",
                by_verdict[DIFFERENT], compared(differences), plural(compared(differences)),
                mismatches, elements, plural((uint64_t)elements));
    for (size_t i = 0; i < COUNT(others); i++)
        if (others[i].count)
            fprintf(stream, "; %zu %s", others[i].count, others[i].what);
    fputc('\n', stream);
}

static int print_as_table(const struct differences *differences, FILE *stream)
{
    size_t paired = compared(differences);
    size_t shown = differences->arguments->all ? paired : differences->by_verdict[DIFFERENT];

    if (shown)
        TRY(print_compared(differences->pairs, shown, stream));
    if (judged(differences) > paired)
        TRY(print_unpaired(differences->pairs + paired, judged(differences) - paired, stream));
    print_totals(differences, stream);
    return 0;
}

int differences_print(const struct differences *differences, enum format format, FILE *stream)
{
    if (format == FORMAT_JSON)
        return print_as_json(differences, stream);
    if (format == FORMAT_TABLE)
        return print_as_table(differences, stream);
    print_separated(differences, format_separator(format), stream);
    return 0;
}
