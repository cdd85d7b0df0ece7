#include "client/cli/output/bins.h"

#include <float.h>
#include <langinfo.h>
#include <locale.h>
#include <math.h>
#include <stdlib.h>

#define LEAST_DIGITS 6
#define LEAST_ROOM 10
#define EIGHTHS 8

/* What is left of a sum that should have been 0 is shown as 0. */
static double rounded_edge(const gred_tensor *tensor, int64_t number, int digits)
{
    const double *edges = tensor->data;
    double edge = edges[number];

    if (!digits)
        return edge;
    if (number > 0 && number + 1 < tensor->shape[0] && isfinite(edges[number - 1]) &&
        isfinite(edges[number + 1]) &&
        fabs(edge) < 1e-11 * fmin(-edges[number - 1], edges[number + 1]))
        return 0;
    return strtod(phrase_of("%.*g", digits, edge).text, NULL);
}

struct bin bin_at(const gred_tensor *edges, int64_t number, int digits)
{
    int64_t bins = edges->shape[0] - 1;
    double from = NAN, to = NAN;

    if (number <= bins + 1) {
        from =
            number == bins ? -INFINITY : rounded_edge(edges, number < bins ? number : bins, digits);
        to = number > bins ? INFINITY : rounded_edge(edges, number < bins ? number + 1 : 0, digits);
    }
    return (struct bin){number_text(GRED_F64, &from, NOTATION_PLAIN),
                        number_text(GRED_F64, &to, NOTATION_PLAIN)};
}

/* No edge moves by more than a hundredth of the bins beside it. */
static int digits_for(const gred_tensor *tensor)
{
    const double *edges = tensor->data;
    int digits = LEAST_DIGITS;

    for (int64_t i = 1; i < tensor->shape[0]; i++) {
        double slack = (edges[i] - edges[i - 1]) / 100;

        while (digits < DBL_DECIMAL_DIG &&
               (fabs(rounded_edge(tensor, i, digits) - edges[i]) > slack ||
                fabs(rounded_edge(tensor, i - 1, digits) - edges[i - 1]) > slack))
            digits++;
    }
    return digits;
}

bool bars_may_use_unicode(void)
{
    locale_t own = newlocale(LC_CTYPE_MASK, "", (locale_t)0);
    bool in_unicode = own && strcmp(nl_langinfo_l(CODESET, own), "UTF-8") == 0;

    if (own)
        freelocale(own);
    return in_unicode;
}

struct bars bars_for(const gred_tensor *edges, size_t columns)
{
    return (struct bars){columns, digits_for(edges), bars_may_use_unicode(), 0};
}

/* The last column stays free, since some terminals wrap when it is written. */
void bars_draw(const struct bars *bars, int64_t count, size_t used, FILE *stream)
{
    static const char *const blocks[EIGHTHS + 1] = {
        "", "\u258f", "\u258e", "\u258d", "\u258c", "\u258b", "\u258a", "\u2589", "\u2588"};
    size_t room = bars->columns > used + LEAST_ROOM ? bars->columns - used - 1 : LEAST_ROOM;
    long steps = bars->in_unicode ? EIGHTHS : 1;

    if (!count)
        return;

    long length =
        lround(fmax(1, (double)count / (double)bars->tallest * (double)room * (double)steps));

    for (; length >= steps; length -= steps)
        fputs(bars->in_unicode ? blocks[EIGHTHS] : "#", stream);
    fputs(blocks[length], stream);
}

struct phrase bars_in_a_line(const int64_t *counts, int bins, bool in_unicode)
{
    static const char *const blocks[EIGHTHS + 1] = {
        " ", "\u2581", "\u2582", "\u2583", "\u2584", "\u2585", "\u2586", "\u2587", "\u2588"};
    static const char shades[] = " .:-=+*%#";
    struct phrase line = {"|"};
    int64_t tallest = 1;

    for (int bin = 0; bin < bins; bin++)
        tallest = counts[bin] > tallest ? counts[bin] : tallest;
    for (int bin = 0; bin < bins; bin++) {
        int64_t height = (counts[bin] * EIGHTHS + tallest - 1) / tallest;

        phrase_append(&line, "%s", in_unicode ? blocks[height] : (char[]){shades[height], '\0'});
    }
    phrase_append(&line, "|");
    return line;
}
