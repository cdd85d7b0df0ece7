/* The reference for quantiles and histograms. Both sort the row, and both are exact. */
#include <math.h>

#include "reference.h"

/* -0 comes before +0. */
static int ascending(const void *one, const void *other)
{
    long double a = *(const long double *)one, b = *(const long double *)other;

    return a == b ? !signbit(a) - !signbit(b) : a < b ? -1 : 1;
}

/* Sorts the values that are not NaN to the front, and returns how many they are. */
static int64_t sort_numbers(const struct row *row)
{
    int64_t count = 0;

    for (int64_t i = 0; i < row->count; i++)
        if (!isnan(row->x[i]))
            row->x[count++] = row->x[i];
    qsort(row->x, count, sizeof *row->x, ascending);
    return count;
}

/* ---- Quantiles ---- */

static double interpolate(double a, double b, double t)
{
    if (a == b)
        return b; /* which is +0 between -0 and +0 */
    if (isinf(a) || isinf(b))
        return a + b;

    /* Values whose difference overflows are so large that halving them is exact. */
    if (isinf(b - a))
        return 2 * interpolate(a / 2, b / 2, t);
    return t < 0.5 ? a + (b - a) * t : b - (b - a) * (1 - t);
}

static struct expected quantile(const struct row *row, double q)
{
    gred_method method = row->job->method;
    double rank = (double)(row->count - 1) * q, t = rank - floor(rank);

    if (method != GRED_LINEAR && method != GRED_MIDPOINT) {
        rank = method == GRED_LOWER ? floor(rank) : method == GRED_HIGHER ? ceil(rank) : rint(rank);
        return (struct expected){
            .value = row->x[(int64_t)rank], .integer = is_integer(row->dtype), .signed_zero = true};
    }

    double a = (double)row->x[(int64_t)floor(rank)], b = (double)row->x[(int64_t)ceil(rank)];

    return (struct expected){.value = interpolate(a, b, method == GRED_MIDPOINT ? 0.5 : t),
                             .signed_zero = true};
}

void quantiles(const struct row *row, struct expected *results)
{
    bool is_nan = !row->count || sort_numbers(row) < row->count;

    for (int64_t i = 0; i < (row->levels ? row->level_count : 1); i++)
        results[i] = is_nan ? (struct expected){.value = NAN}
                            : quantile(row, row->levels ? (double)row->levels[i] : 0.5);
}

/* ---- Histograms ---- */

static struct expected tally(int64_t count)
{
    return (struct expected){.value = count, .integer = true};
}

void histogram(const struct row *row, struct expected *results)
{
    int64_t count = sort_numbers(row), bins = row->level_count - 1, passed = 0, below = 0;

    for (int64_t edge = 0; edge <= bins; edge++) {
        long double limit = row->levels[edge];
        int64_t before = passed;

        while (passed < count && (edge == bins ? row->x[passed] <= limit : row->x[passed] < limit))
            passed++;
        if (edge)
            results[edge - 1] = tally(passed - before);
        else
            below = passed;
    }
    if (row->job->outliers) {
        results[bins] = tally(below);
        results[bins + 1] = tally(count - passed);
        results[bins + 2] = tally(row->count - count);
    }
}
