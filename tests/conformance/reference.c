#include "reference.h"

#include <float.h>
#include <math.h>

#include "precision.h"

typedef long double real;

bool accumulates_in_f64(const struct trial *trial)
{
    const struct tensor *data = (trial->source ? trial->source : trial)->tensors;
    gred_dtype x = data[X].dtype;
    gred_dtype second = data[has_trait(trial->job.op, BACKWARD) ? DY : WEIGHTS].dtype;

    if (is_integer(x) || (second && is_integer(second)))
        return true;
    if (trial->job.accumulate)
        return trial->job.accumulate == GRED_F64;
    return x == GRED_F64 || second == GRED_F64;
}

/* ---- The accumulator's arithmetic ---- */

static const struct precision *precision_of(const struct row *row)
{
    return precision_for(row->wide);
}

/* (log2 N + extra) * u */
static real roundings(const struct row *row, int extra)
{
    return (log2((double)larger(row->count, 1)) + extra) * precision_of(row)->unit;
}

static bool may_overflow(const struct row *row, real magnitude)
{
    return magnitude > precision_of(row)->greatest * 0.999L;
}

static struct expected exactly(real value)
{
    return (struct expected){.value = value};
}

static struct expected within(real value, real bound)
{
    return (struct expected){.value = value, .bound = isfinite(value) ? bound : 0};
}

static struct expected whole_number(real value)
{
    return (struct expected){.value = value, .integer = true};
}

static const struct expected unpromised = {.bound = INFINITY};

/* ---- Reductions. Omitted NaNs have been taken out, except for select_element(). ---- */

static struct expected add_up(const struct row *row)
{
    struct total total = {0};

    for (int64_t i = 0; i < row->count; i++)
        total_add(&total, row->x[i]);
    if (may_overflow(row, total.magnitude) && !isnan(total.special))
        return unpromised;
    return within(total_value(&total), roundings(row, 10) * total.magnitude);
}

static void sum(const struct row *row, struct expected *result)
{
    uint64_t wrapped = 0;

    for (int64_t i = 0; i < row->count && is_integer(row->dtype); i++)
        wrapped += (uint64_t)(int64_t)row->x[i];
    *result = is_integer(row->dtype) ? whole_number((int64_t)wrapped) : add_up(row);
    result->signed_zero = row->count == 0;
}

static void mean(const struct row *row, struct expected *result)
{
    struct expected total = add_up(row);
    real underflow = total.bound ? precision_of(row)->tiniest : 0;

    *result = within(total.value / row->count, total.bound / row->count + underflow);
}

static void log_sum(const struct row *row, struct expected *result)
{
    struct expected total = add_up(row);
    real value = logl(total.value);

    if (total.bound == 0)
        *result = exactly(value);
    else if (fabsl(total.value) <= total.bound)
        *result = unpromised;
    else
        *result = within(value, -log1pl(-total.bound / total.value) +
                                    4 * precision_of(row)->unit * fabsl(value));
}

static void product(const struct row *row, struct expected *result)
{
    real growth = 1, decay = 1; /* the extremes that a partial product can reach */
    bool zero = false, infinite = false, nan = false, negative = false;
    uint64_t wrapped = 1;

    for (int64_t i = 0; i < row->count; i++) {
        double size = fabs((double)row->x[i]);

        if (size == 0 && row->job->op == GRED_PROD_NONZERO)
            continue;
        wrapped *= is_integer(row->dtype) ? (uint64_t)(int64_t)row->x[i] : 1;
        negative ^= row->x[i] < 0;
        zero |= size == 0;
        infinite |= isinf(size) != 0;
        nan |= isnan(size) != 0;
        if (size > 1 && size <= DBL_MAX && growth <= DBL_MAX)
            growth *= size;
        if (size < 1 && size > 0 && decay >= DBL_MIN)
            decay *= size;
    }

    real value = (negative ? -1 : 1) * (infinite ? INFINITY : growth * decay);

    if (is_integer(row->dtype))
        *result = whole_number((int64_t)wrapped);
    else if (nan || zero)
        *result = exactly(nan || infinite ? NAN : 0);
    else if (growth > DBL_MAX / 2 || decay < DBL_MIN * 2)
        *result = unpromised;
    else
        *result = within(value, fabsl(value) * row->count * 0x1p-53L);
}

static real empty_extremum(const struct row *row, bool least)
{
    const struct type *type = &types[row->dtype];

    if (row->job->op == GRED_ABSMAX)
        return 0;
    if (is_integer(row->dtype))
        return least ? type->highest : type->lowest;
    return least ? INFINITY : -INFINITY;
}

/* What the job reports for element `number` of a row. */
static int64_t index_of(const struct row *row, int64_t number)
{
    const int64_t *whole = row->job->whole_shape;
    int64_t index = 0, weight = 1;

    number = number >= 0 && row->numbers ? row->numbers[number] : number;
    if (number < 0 || !whole[0])
        return number < 0 ? -1 : number + row->job->index_offset;
    for (int axis = row->shape->rank - 1; axis >= 0; axis--) {
        if (row->reduced >> axis & 1) {
            index += number % row->shape->extents[axis] * weight;
            number /= row->shape->extents[axis];
            weight *= whole[axis];
        }
    }
    return index + row->job->index_offset;
}

static void select_element(const struct row *row, struct expected *result)
{
    const gred_job *job = row->job;
    bool least = job->op == GRED_MIN || job->op == GRED_ARGMIN;
    real best = row->count ? NAN : empty_extremum(row, least);
    int64_t winner = -1, nan = -1;

    for (int64_t i = 0; i < row->count; i++) {
        real value = job->op == GRED_ABSMAX ? fabsl(row->x[i]) : row->x[i];

        if (isnan(value)) {
            nan = nan < 0 || job->nan_index == GRED_LAST ? i : nan;
        } else if (winner < 0 || (least ? value < best : value > best) ||
                   (value == best && job->tie == GRED_LAST)) {
            best = value;
            winner = i;
        }
    }
    if (nan >= 0 && job->nan == GRED_NAN_PROPAGATE) {
        best = NAN;
        winner = nan;
    }
    *result = (struct expected){.value = best,
                                .integer = is_integer(row->dtype),
                                .signed_zero = true,
                                .index = index_of(row, winner)};
}

static void count_nonzero(const struct row *row, struct expected *result)
{
    int64_t count = 0;

    for (int64_t i = 0; i < row->count; i++)
        count += row->x[i] != 0;
    if (row->job->op == GRED_COUNT_NONZERO)
        *result = whole_number(count);
    else
        *result = whole_number(row->job->op == GRED_ANY ? count > 0 : count == row->count);
}

/* NaN if there is one; -inf of nothing. */
static real maximum(const struct row *row)
{
    real greatest = -INFINITY;

    for (int64_t i = 0; i < row->count; i++) {
        if (isnan(row->x[i]))
            return NAN;
        greatest = row->x[i] > greatest ? row->x[i] : greatest;
    }
    return greatest;
}

static real power(real base, double p)
{
    if (p == 1 || p == 2)
        return p == 1 ? base : base * base;
    return expl(p * logl(base));
}

static void norm(const struct row *row, struct expected *result)
{
    const gred_job *job = row->job;
    struct total powers = {0};

    for (int64_t i = 0; i < row->count; i++)
        row->x[i] = fabsl(row->x[i]);

    real scale = row->count ? maximum(row) : 0;

    if (isinf(job->p) || !isfinite(scale)) {
        *result = exactly(scale);
        result->integer = is_integer(row->dtype);
        return;
    }
    for (int64_t i = 0; i < row->count && scale > 0; i++)
        total_add(&powers, power(row->x[i] / scale, job->p));

    /* S^(1/p) and eps^(1/p) are in range even for a p whose S is not. */
    real data = scale * powl(total_value(&powers), 1.0L / job->p);
    real floor = powl(job->eps, 1.0L / job->p);
    real value = fmaxl(data, floor);

    if (job->eps_mode == GRED_EPS_ADD && value > 0)
        value *= powl(1 + powl(fminl(data, floor) / value, job->p), 1.0L / job->p);
    if (job->no_root)
        value = powl(value, job->p);
    *result = within(value, value * (job->p == 1 || job->p == 2 ? roundings(row, 16) : 1e-5L));
}

static void variance(const struct row *row, struct expected *result)
{
    struct total shifted = {0}, squares = {0};

    if (!row->count) {
        *result = exactly(NAN);
        return;
    }
    /* Two passes. The shift by the first value makes constant data exact. */
    for (int64_t i = 0; i < row->count; i++)
        total_add(&shifted, row->x[i] - row->x[0]);

    real centre = total_value(&shifted) / row->count;

    for (int64_t i = 0; i < row->count && isfinite(centre); i++)
        total_add(&squares, power(row->x[i] - row->x[0] - centre, 2));

    real value = total_value(&squares) / fmax((double)row->count - row->job->correction, 0);

    value = row->job->op == GRED_VAR ? value : sqrtl(value);
    *result = isfinite(centre) ? within(value, value * 1e-5L) : exactly(NAN);
}

/* ---- Weights. Elements whose weight is 0 have been taken out. ---- */

static void weighted_sum(const struct row *row, struct expected *result)
{
    for (int64_t i = 0; i < row->count; i++) {
        double x = (double)row->x[i], weight = (double)row->weights[i];

        row->x[i] = row->wide ? x * weight : (float)x * (float)weight;
    }
    *result = add_up(row);
    result->signed_zero = row->count == 0;
}

static void weighted_mean(const struct row *row, struct expected *result)
{
    struct row of_weights = *row;
    struct expected total;

    of_weights.x = row->weights;
    weighted_sum(row, &total);

    struct expected weight = add_up(&of_weights);
    real value = total.value / weight.value, size = fabsl(value);
    real bound = (total.bound + size * weight.bound) / (fabsl(weight.value) - weight.bound) +
                 size * precision_of(row)->unit + precision_of(row)->tiniest;

    if (!row->count || isnan(total.value))
        *result = exactly(NAN);
    else if (isinf(total.bound) || (isfinite(weight.value) && fabsl(weight.value) <= weight.bound))
        *result = unpromised;
    else
        *result =
            isfinite(value) && may_overflow(row, size + bound) ? unpromised : within(value, bound);
}

static void weighted_variance(const struct row *row, struct expected *result)
{
    struct total weights = {0}, shifted = {0}, squares = {0};
    int64_t heaviest = 0;
    real reach = 0;

    *result = exactly(NAN);
    for (int64_t i = 0; i < row->count; i++) {
        if (!isfinite(row->x[i]) || !isfinite(row->weights[i]) || row->weights[i] < 0)
            return;
        heaviest = row->weights[i] > row->weights[heaviest] ? i : heaviest;
    }
    if (!row->count)
        return;
    for (int64_t i = 0; i < row->count; i++) {
        total_add(&weights, row->weights[i]);
        total_add(&shifted, row->weights[i] * (row->x[i] - row->x[heaviest]));
        reach = fmaxl(reach, fabsl(row->x[i] - row->x[heaviest]));
    }

    real weight = total_value(&weights), centre = total_value(&shifted) / weight;

    for (int64_t i = 0; i < row->count; i++)
        total_add(&squares, row->weights[i] * power(row->x[i] - row->x[heaviest] - centre, 2));

    real spread = total_value(&squares), divisor = fmaxl(weight - row->job->correction, 0);
    real variance = spread / divisor, value = row->job->op == GRED_VAR ? variance : sqrtl(variance);

    /* The bound needs all of these within the range of f64, and a divisor that has not cancelled.
     */
    bool overflows =
        fmaxl(fmaxl(weight, reach), fmaxl(spread, divisor ? variance : 0)) > DBL_MAX / 4;
    bool underflows = spread > 0 && fminl(spread, variance) < DBL_MIN;
    bool cancels =
        weight != row->job->correction && fabsl(weight - row->job->correction) < weight * 1e-9L;

    *result = overflows || underflows || cancels ? unpromised : within(value, value * 1e-5L);
}

/* ---- The softmax family ---- */

/* Against f32 arithmetic libm's double exp is exact enough, and it is ten times as quick. */
static real exponential(const struct row *row, real exponent)
{
    return row->wide ? expl(exponent) : exp((double)exponent);
}

/*
 * Turns each x into its exponent (x - m) / T, and returns D - 1, which keeps the winner's tiny
 * logarithm. If `terms` is given, it receives each exponential.
 */
static real exponentiate(const struct row *row, real m, struct expected *terms)
{
    real temperature = row->wide ? row->job->temperature : (float)row->job->temperature;
    struct total others = {0};
    bool passed_winner = false;

    for (int64_t i = 0; i < row->count; i++) {
        bool masked = row->x[i] < -LDBL_MAX, winner = row->x[i] == m && !passed_winner;
        real exponent = masked ? -INFINITY : (row->x[i] - m) / temperature;
        real term = masked ? 0 : exponential(row, exponent);

        total_add(&others, winner ? 0 : term);
        passed_winner |= winner;
        row->x[i] = exponent;
        if (terms)
            terms[i].value = term;
    }
    return total_value(&others);
}

static void logsumexp(const struct row *row, struct expected *result)
{
    real m = maximum(row);
    real value = isfinite(m) ? m + log1pl(exponentiate(row, m, NULL)) : m;

    *result = within(value, 4 * roundings(row, 4) + 2 * precision_of(row)->unit * fabsl(value));
}

/* Answers for a row whose maximum is not finite. */
static void fill_degenerate(const struct row *row, real m, real masked, struct expected *results)
{
    bool zeroed = m == -INFINITY && row->job->masked == GRED_MASKED_ZERO;

    for (int64_t i = 0; i < row->count; i++)
        results[i] = exactly(zeroed ? masked : NAN);
}

static void softmax(const struct row *row, struct expected *results)
{
    const struct precision *precision = precision_of(row);
    real m = maximum(row), base = roundings(row, 16);

    if (!isfinite(m)) {
        fill_degenerate(row, m, 0, results);
        return;
    }

    real reciprocal = 1 / (1 + exponentiate(row, m, results));

    for (int64_t i = 0; i < row->count; i++) {
        real value = results[i].value * reciprocal;
        real bound = value == 0 ? 0 : value * (base - 2 * row->x[i] * precision->unit);
        bool subnormal = value > 0 && value - bound < precision->least_normal;

        results[i] = (struct expected){.value = value,
                                       .bound = bound + (subnormal ? precision->tiniest : 0),
                                       .may_vanish = subnormal};
    }
}

static void log_softmax(const struct row *row, struct expected *results)
{
    real m = maximum(row), relative = row->wide ? 1e-12L : 1e-5L;
    real absolute = row->count * precision_of(row)->least_normal;

    if (!isfinite(m)) {
        fill_degenerate(row, m, -INFINITY, results);
        return;
    }

    real logarithm = log1pl(exponentiate(row, m, NULL));
    real stretch = fmax(row->job->temperature, 1); /* x - m must fit, as must (x - m) / T */

    for (int64_t i = 0; i < row->count; i++) {
        if (row->x[i] < -LDBL_MAX)
            results[i] = exactly(-INFINITY);
        else if (may_overflow(row, -row->x[i] * stretch))
            results[i] = unpromised;
        else
            results[i] =
                within(row->x[i] - logarithm, relative * (logarithm - row->x[i]) + absolute);
    }
}

static real finite_size(real value)
{
    return isfinite(value) ? fabsl(value) : 0;
}

static void softmax_backward(const struct row *row, struct expected *results)
{
    const struct precision *precision = precision_of(row);
    real relative = roundings(row, 16);
    struct total dot = {0};

    for (int64_t i = 0; i < row->count; i++)
        total_add(&dot, row->x[i] * row->dy[i]);
    for (int64_t i = 0; i < row->count; i++) {
        real y = row->x[i], size = dot.magnitude + finite_size(row->dy[i]);
        real error = relative * size + row->count * precision->tiniest;

        results[i] = within(y * (row->dy[i] - total_value(&dot)),
                            finite_size(y) * error + precision->tiniest);
        if (may_overflow(row, size * fmaxl(finite_size(y), 1)) && !isnan(dot.special))
            results[i] = unpromised;
    }
}

static void log_softmax_backward(const struct row *row, struct expected *results)
{
    const struct precision *precision = precision_of(row);
    real relative = roundings(row, 16);
    struct total total = {0};

    for (int64_t i = 0; i < row->count; i++)
        total_add(&total, row->dy[i]);
    for (int64_t i = 0; i < row->count; i++) {
        real p = exponential(row, row->x[i]);
        real size = finite_size(p) * total.magnitude + finite_size(row->dy[i]);
        real flushed = precision->least_normal * total.magnitude + precision->tiniest;
        bool overflows = may_overflow(row, p) || may_overflow(row, fmaxl(size, total.magnitude));
        bool zero_times_infinity = p < 2 * precision->least_normal && isinf(total.special);

        results[i] = within(row->dy[i] - p * total_value(&total), relative * size + flushed);
        if ((overflows || zero_times_infinity) && !isnan(total.special))
            results[i] = unpromised;
    }
}

/* ---- The answers ---- */

static struct expected extreme_of_finite(const struct row *row, gred_op op)
{
    gred_job job = *row->job;
    struct row masked = *row;
    struct expected extreme;

    job.op = op;
    job.nan = GRED_NAN_OMIT;
    masked.job = &job;
    select_element(&masked, &extreme);
    extreme.value = row->count ? extreme.value : NAN;
    extreme.integer = false;
    return extreme;
}

static void stats(const struct row *row, struct expected *results)
{
    int64_t nans = 0, infinities = 0, zeros = 0;
    struct total total = {0}, squares = {0};
    struct row finite = *row;
    struct expected spread;

    for (int64_t i = 0; i < row->count; i++) {
        nans += isnan(row->x[i]) != 0;
        infinities += isinf(row->x[i]) != 0;
        zeros += row->x[i] == 0;
        row->x[i] = isfinite(row->x[i]) ? row->x[i] : NAN;
    }

    struct expected least = extreme_of_finite(row, GRED_MIN);
    struct expected greatest = extreme_of_finite(row, GRED_MAX);

    finite.count = 0;
    finite.wide = true;
    for (int64_t i = 0; i < row->count; i++) {
        if (!isnan(row->x[i])) {
            total_add(&total, row->x[i]);
            total_add(&squares, row->x[i] * row->x[i]);
            finite.x[finite.count++] = row->x[i];
        }
    }
    variance(&finite, &spread);

    real size = fmaxl(fabsl(least.value), fabsl(greatest.value)),
         norm = sqrtl(total_value(&squares));
    real relative = fminl(4 * finite.count * roundings(&finite, 10), 1e-5L);
    const struct expected members[SUMMARY_MEMBERS] = {
        whole_number(row->count),
        whole_number(nans),
        whole_number(infinities),
        whole_number(zeros),
        whole_number(least.index),
        whole_number(greatest.index),
        least,
        greatest,
        within(total_value(&total) / finite.count,
               least.value == greatest.value ? 0 : 2 * roundings(&finite, 10) * size),
        within(spread.value, spread.value * relative),
        within(norm, norm * relative),
    };

    memcpy(results, members, sizeof members);
}

struct contestant {
    int tier; /* 1 for a NaN that wins, -1 for one that loses or is omitted */
    real value;
    int64_t precedence, number;
};

static int best_first(const void *one, const void *other)
{
    const struct contestant *a = one, *b = other;

    if (a->tier != b->tier)
        return b->tier - a->tier;
    if (a->tier == 0 && a->value != b->value)
        return a->value > b->value ? -1 : 1;
    return a->precedence > b->precedence ? -1 : 1;
}

static void topk(const struct row *row, struct expected *results)
{
    const gred_job *job = row->job;
    struct contestant *all = allocate(row->count * (int64_t)sizeof *all);
    struct expected *scores = allocate(row->count * (int64_t)sizeof *scores);

    for (int64_t i = 0; i < row->count; i++) {
        real value = row->x[i];
        int tier = !isnan(value) ? 0 : job->nan == GRED_NAN_OMIT || job->smallest ? -1 : 1;
        gred_pick rule = tier ? job->nan_index : job->tie;

        all[i] = (struct contestant){tier, job->smallest ? -value : value,
                                     rule == GRED_LAST ? i : -i, i};
        scores[i] = (struct expected){
            .value = value, .integer = is_integer(row->dtype), .signed_zero = true};
        row->x[i] = tier && job->nan == GRED_NAN_OMIT ? -INFINITY : value;
    }
    qsort(all, row->count, sizeof *all, best_first);
    if (job->scores)
        (job->scores == GRED_PROBABILITIES ? softmax : log_softmax)(row, scores);
    for (int i = 0; i < job->k && i < row->count; i++) {
        bool omitted = all[i].tier && job->nan == GRED_NAN_OMIT;

        results[i] = scores[all[i].number];
        results[i].index = index_of(row, omitted ? -1 : all[i].number);
    }
    for (int64_t i = row->count; i < job->k; i++) {
        results[i] = is_integer(row->dtype) && !job->scores ? whole_number(0) : exactly(NAN);
        results[i].index = -1;
    }
    free(scores);
    free(all);
}

static void logprob(const struct row *row, struct expected *result)
{
    struct expected *all = allocate(row->count * (int64_t)sizeof *all);

    log_softmax(row, all);
    *result = row->target >= 0 && row->target < row->count ? all[row->target] : exactly(NAN);
    free(all);
}

static void entropy(const struct row *row, struct expected *result)
{
    real m = maximum(row);
    struct total total = {0};

    if (!isfinite(m)) {
        bool zeroed = m == -INFINITY && row->job->masked == GRED_MASKED_ZERO;

        *result = exactly(zeroed || !row->count ? 0 : NAN);
        return;
    }

    real logarithm = log1pl(exponentiate(row, m, NULL));

    /* -sum p ln p, as the definition has it. */
    for (int64_t i = 0; i < row->count; i++)
        if (isfinite(row->x[i]))
            total_add(&total, exponential(row, row->x[i] - logarithm) * (logarithm - row->x[i]));
    *result = within(total_value(&total), total_value(&total) * (row->wide ? 1e-12L : 1e-5L) +
                                              1024 * row->count * precision_of(row)->least_normal);
}

/* Whether some x - m overflows, although the temperature would have brought it back into range. */
static bool loses_a_term(const struct row *row)
{
    real m = maximum(row);

    for (int64_t i = 0; i < row->count && isfinite(m); i++)
        if (may_overflow(row, m - row->x[i]) && (m - row->x[i]) / row->job->temperature < 1000)
            return true;
    return false;
}

/* ---- Reading the input ---- */

/* Applies the NaN mode, and rounds to the type that the operator works in. Returns the count. */
static int64_t read_values(const struct row *row, real *values)
{
    const gred_job *job = row->job;
    bool exact = has_trait(job->op, SELECTS | COUNTS | MULTIPLIES | ORDERS) || isinf(job->p) ||
                 (job->op == GRED_SUM && is_integer(row->dtype) && !row->weights) ||
                 (job->k && !job->scores);
    bool narrows = has_trait(job->op, ACCUMULATES | RANKS) && !row->wide;
    bool omits = job->nan == GRED_NAN_OMIT && !has_trait(job->op, SELECTS | RANKS);
    int64_t count = 0;

    for (int64_t i = 0; i < row->count; i++) {
        real value = values[i];

        if (isnan(value) && job->nan == GRED_NAN_ZERO)
            value = 0;
        else if (isnan(value) && omits && has_trait(job->op, NORMALIZES | TEMPERED))
            value = -INFINITY;
        else if (isnan(value) && omits)
            continue;
        if (row->weights) {
            row->weights[count] = narrows ? (float)row->weights[i] : row->weights[i];
            if (row->weights[count] == 0)
                continue;
        }
        values[count++] = exact ? value : narrows ? (float)value : (double)value;
    }
    return count;
}

void plain_reference(const struct row *row, struct expected *results)
{
    static void (*const definitions[])(const struct row *, struct expected *) = {
        [GRED_SUM] = sum,
        [GRED_MEAN] = mean,
        [GRED_LOG_SUM] = log_sum,
        [GRED_PROD] = product,
        [GRED_PROD_NONZERO] = product,
        [GRED_MIN] = select_element,
        [GRED_MAX] = select_element,
        [GRED_ABSMAX] = select_element,
        [GRED_ARGMIN] = select_element,
        [GRED_ARGMAX] = select_element,
        [GRED_ANY] = count_nonzero,
        [GRED_ALL] = count_nonzero,
        [GRED_COUNT_NONZERO] = count_nonzero,
        [GRED_NORM] = norm,
        [GRED_VAR] = variance,
        [GRED_STD] = variance,
        [GRED_LOGSUMEXP] = logsumexp,
        [GRED_SOFTMAX] = softmax,
        [GRED_LOG_SOFTMAX] = log_softmax,
        [GRED_SOFTMAX_BACKWARD] = softmax_backward,
        [GRED_LOG_SOFTMAX_BACKWARD] = log_softmax_backward,
        [GRED_STATS] = stats,
        [GRED_TOPK] = topk,
        [GRED_LOGPROB] = logprob,
        [GRED_ENTROPY] = entropy,
        [GRED_QUANTILE] = quantiles,
        [GRED_MEDIAN] = quantiles,
        [GRED_HISTOGRAM] = histogram,
    };
    static void (*const with_weights[])(const struct row *, struct expected *) = {
        [GRED_SUM] = weighted_sum,
        [GRED_MEAN] = weighted_mean,
        [GRED_VAR] = weighted_variance,
        [GRED_STD] = weighted_variance,
    };
    struct row counted = *row;

    counted.count = read_values(row, row->x);
    if (row->dy)
        read_values(row, row->dy);

    bool is_lossy = row->temperature && loses_a_term(&counted);
    int64_t count = has_trait(row->job->op, NORMALIZES) ? row->count : larger(row->job->k, 1);

    (row->weights ? with_weights : definitions)[row->job->op](&counted, results);
    for (int64_t i = 0; is_lossy && i < count; i++)
        results[i].bound = INFINITY;
}
