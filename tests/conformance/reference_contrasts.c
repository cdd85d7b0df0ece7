/* What kl and compare should give, from their definitions. */
#include <float.h>
#include <math.h>

#include "reference.h"

static bool is_chosen(const struct row *row, int64_t i)
{
    bool has_nan = isnan(row->x[i]) || isnan(row->y[i]);

    return (!row->where || row->where[i] != 0) && !(has_nan && row->job->nan == GRED_NAN_OMIT);
}

/* ---- kl ---- */

/* Turns logits into log-probabilities. Returns the widest finite gap, or NaN if there is no
 * softmax. */
static long double normalize(long double *logits, int64_t count, long double temperature)
{
    long double top = -INFINITY, sum = 0, widest = 0;

    for (int64_t i = 0; i < count; i++) {
        if (isnan(logits[i]) || logits[i] == INFINITY)
            return NAN;
        top = fmaxl(top, logits[i]);
    }
    for (int64_t i = 0; i < count && top > -INFINITY; i++) {
        if (logits[i] > -INFINITY)
            widest = fmaxl(widest, (top - logits[i]) / fminl(temperature, 1));
        logits[i] = (logits[i] - top) / temperature;
        sum += expl(logits[i]);
    }

    long double log_sum = top > -INFINITY ? logl(sum) : 0;

    for (int64_t i = 0; i < count; i++)
        logits[i] -= log_sum;
    return widest;
}

static struct expected divergence(const struct row *row)
{
    long double temperature = row->temperature ? *row->temperature : row->job->temperature, sum = 0;
    long double *x = row->x, *y = row->y;
    bool zeroes = row->job->nan == GRED_NAN_ZERO, are_equal = true;

    for (int64_t i = 0; i < row->count; i++) {
        bool chosen = is_chosen(row, i);

        x[i] = !chosen ? -INFINITY : zeroes && isnan(x[i]) ? 0 : (double)x[i];
        y[i] = !chosen ? -INFINITY : zeroes && isnan(y[i]) ? 0 : (double)y[i];
        are_equal &= x[i] == y[i];
    }

    long double x_gap = normalize(x, row->count, temperature),
                y_gap = normalize(y, row->count, temperature);

    if (isnan(x_gap + y_gap) || !(temperature > 0) || isinf(temperature))
        return (struct expected){.value = NAN};
    for (int64_t i = 0; i < row->count; i++) {
        if (x[i] > -INFINITY && y[i] == -INFINITY)
            return (struct expected){.value = INFINITY};
        if (x[i] > -INFINITY)
            sum += expl(x[i]) * (x[i] - y[i]);
    }
    if (are_equal)
        return (struct expected){.signed_zero = true};
    return (struct expected){
        .value = sum, .bound = fmaxl(x_gap, y_gap) > 1e290L ? INFINITY : 0x1p-38L * (1 + sum)};
}

/* ---- compare ---- */

/* The type whose steps are counted; an integer one only if both are. */
static gred_dtype yardstick(gred_dtype a, gred_dtype b)
{
    if (is_integer(a) || is_integer(b))
        return is_integer(a) ? b : a;
    if (types[a].fraction_bits != types[b].fraction_bits)
        return types[a].fraction_bits < types[b].fraction_bits ? a : b;
    return least_exponent(a) > least_exponent(b) ? a : b;
}

/* The place of a value among the numbers of a float type, which goes on past its greatest. */
static long double ordinal(gred_dtype dtype, double value)
{
    int least = least_exponent(dtype), exponent = value ? (int)larger(ilogb(value), least) : least;

    return copysignl(
        ldexpl(ldexpl(fabs(value), -exponent) + (exponent - least), types[dtype].fraction_bits),
        value);
}

static struct expected whole(int64_t value)
{
    return (struct expected){.value = value, .integer = true};
}

/* A sum of squares is within a few roundings for each step of a chain and each merge. */
static struct expected nearly(long double value)
{
    return (struct expected){.value = value,
                             .bound = isinf(value) || !value ? 0 : value * 0x1p-46L + DBL_TRUE_MIN};
}

static void comparison(const struct row *row, struct expected *members)
{
    const gred_job *job = row->job;
    gred_dtype steps = yardstick(row->dtype, row->y_dtype);
    int64_t count = 0, finite = 0, mismatches = 0, odd = 0, first = -1, worst = -1;
    long double dd = 0, xx = 0, yy = 0, xy = 0, ulps = 0;
    double max_abs = 0, max_rel = 0;

    for (int64_t i = 0; i < row->count; i++) {
        double x = (double)row->x[i], y = (double)row->y[i];
        double size = fabs(is_integer(steps) ? (double)(row->x[i] - row->y[i]) : x - y);
        bool are_finite = isfinite(x) && isfinite(y);
        bool matches =
            are_finite ? size <= job->atol + job->rtol * fabs(y) : x == y || (isnan(x) && isnan(y));

        if (!is_chosen(row, i))
            continue;
        count++;
        mismatches += !matches;
        odd += !matches && !are_finite;
        first = !matches && first < 0 ? i + job->index_offset : first;
        if (!are_finite)
            continue;
        if (!finite++ || size > max_abs || (size == max_abs && job->tie == GRED_LAST))
            worst = i + job->index_offset;
        max_abs = fmax(max_abs, size);
        max_rel = y ? fmax(max_rel, size / fabs(y)) : max_rel;
        ulps = fmaxl(ulps, is_integer(steps) ? size : fabsl(ordinal(steps, x) - ordinal(steps, y)));
        dd += (long double)size * size;
        xx += (long double)x * x;
        yy += (long double)y * y;
        xy += (long double)x * y;
    }

    const struct expected record[SUMMARY_MEMBERS] = {
        whole(count),
        whole(mismatches),
        whole(first),
        whole(odd),
        {.value = max_abs},
        whole(worst),
        {.value = max_rel},
        {.value = ulps,
         .bound = ldexpl(ulps + (steps == GRED_F64 ? 0 : 1 << types[steps].fraction_bits), -51)},
        nearly(dd ? sqrtl(dd / finite) : 0),
        nearly(dd ? sqrtl(dd / yy) : 0),
        {.value = xx && yy ? xy / sqrtl(xx * yy) : 0, .bound = 0x1p-46L},
    };

    memcpy(members, record, sizeof record);
}

void contrast_reference(const struct row *row, struct expected *results)
{
    if (row->job->op == GRED_KL)
        results[0] = divergence(row);
    else
        comparison(row, results);
}
