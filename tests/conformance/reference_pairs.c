#include "reference_pairs.h"

#include "precision.h"

#define BLOCK 1024
#define CHAINS 16

/* ---- Reading the inputs ---- */

static double *read_matrix(const struct tensor *tensor, unsigned along, gred_dtype arithmetic)
{
    int64_t length = shape_count(&tensor->shape, along), rows = shape_count(&tensor->shape, ~along);
    int64_t *offsets = tensor_offsets(tensor, along);
    double *values = allocate(rows * length * (int64_t)sizeof *values);

    for (int64_t row = 0; row < rows && length; row++) {
        const unsigned char *start =
            tensor->before + tensor->origin + tensor_offset(tensor, ~along, row);

        for (int64_t i = 0; i < length; i++) {
            long double value = decode(tensor->dtype, load_bits(tensor->dtype, start + offsets[i]));

            values[row * length + i] = arithmetic == GRED_F32 ? (float)value : (double)value;
        }
    }
    free(offsets);
    return values;
}

struct pairing pairing_of(const struct trial *trial)
{
    const struct tensor *x = &trial->tensors[X], *y = &trial->tensors[Y];
    struct tensor mask = trial_broadcast(trial, WHERE);
    unsigned along = has_trait(trial->job.op, QUERIED) ? 1u << (y->shape.rank - 1) : trial->reduced;
    gred_dtype arithmetic = trial_arithmetic(trial);

    return (struct pairing){trial,
                            arithmetic,
                            shape_count(&x->shape, trial->reduced),
                            read_matrix(x, trial->reduced, arithmetic),
                            read_matrix(y, along, arithmetic),
                            mask.dtype ? read_matrix(&mask, along, GRED_F64) : NULL};
}

void pairing_free(struct pairing *pairing)
{
    free(pairing->x);
    free(pairing->y);
    free(pairing->where);
}

/* The pairs of one result. */
struct pairs {
    const struct pairing *pairing;
    const double *x, *y, *where;
};

static struct pairs pairs_of_row(const struct pairing *pairing, int64_t row)
{
    int64_t first = row * pairing->length;

    return (struct pairs){pairing, pairing->x + first, pairing->y + first,
                          pairing->where ? pairing->where + first : NULL};
}

enum term { XY, XX, YY, SQUARED_DIFFERENCE };

/* Gives the two numbers that a term is made from. Returns false if the pair is skipped. */
static inline bool read_pair(const struct pairs *pairs, int64_t at, enum term term, double *a,
                             double *b)
{
    gred_nan nan = pairs->pairing->trial->job.nan;
    double x = pairs->x[at], y = pairs->y[at];

    if ((pairs->where && pairs->where[at] == 0) || (nan == GRED_NAN_OMIT && (isnan(x) || isnan(y))))
        return false;
    x = nan == GRED_NAN_ZERO && isnan(x) ? 0 : x;
    y = nan == GRED_NAN_ZERO && isnan(y) ? 0 : y;
    *a = term == YY ? y : x;
    *b = term == XX ? x : y;
    return true;
}

/* ---- The order of additions ---- */

static double add_in(gred_dtype arithmetic, double a, double b)
{
    return arithmetic == GRED_F32 ? (float)a + (float)b : a + b;
}

/* Adds neighbours, then neighbouring sums, and so on. One without a neighbour moves up as it is. */
static double add_pairwise(gred_dtype arithmetic, double *sums, int64_t count)
{
    for (int64_t gap = 1; gap < count; gap *= 2)
        for (int64_t i = 0; i + gap < count; i += 2 * gap)
            sums[i] = add_in(arithmetic, sums[i], sums[i + gap]);
    return count ? sums[0] : 0;
}

static double sum_of_block(const struct pairs *pairs, enum term term, int64_t first)
{
    gred_dtype arithmetic = pairs->pairing->arithmetic;
    double chains[CHAINS] = {0}, a, b;

    for (int64_t at = first; at < smaller(first + BLOCK, pairs->pairing->length); at++) {
        double *chain = &chains[at % CHAINS];

        if (!read_pair(pairs, at, term, &a, &b))
            continue;
        if (term == SQUARED_DIFFERENCE)
            a = b = add_in(arithmetic, a, -b);
        *chain =
            arithmetic == GRED_F32 ? fmaf((float)a, (float)b, (float)*chain) : fma(a, b, *chain);
    }
    return add_pairwise(arithmetic, chains, CHAINS);
}

static int64_t exact_sum(const struct pairs *pairs, enum term term)
{
    int64_t sum = 0;
    double a, b;

    for (int64_t at = 0; at < pairs->pairing->length; at++)
        if (read_pair(pairs, at, term, &a, &b))
            sum += (int64_t)(term == SQUARED_DIFFERENCE ? (a - b) * (a - b) : a * b);
    return sum;
}

/* The sums of 8-bit integers in this suite are all below 2^53. */
static double ordered_sum_of(const struct pairs *pairs, enum term term)
{
    if (pairs->pairing->arithmetic == GRED_I64)
        return (double)exact_sum(pairs, term);

    int64_t count = (pairs->pairing->length + BLOCK - 1) / BLOCK;
    double only = 0, *blocks = count > 1 ? allocate(count * (int64_t)sizeof *blocks) : &only;

    for (int64_t i = 0; i < count; i++)
        blocks[i] = sum_of_block(pairs, term, i * BLOCK);

    double total = add_pairwise(pairs->pairing->arithmetic, blocks, count) + 0.0;

    if (count > 1)
        free(blocks);
    return total;
}

/* xy / sqrt(xx yy) in f64, as if the product's exponent had no limits. */
static double cosine_from(double xy, double xx, double yy)
{
    int of_xy, of_xx, of_yy;

    if (xx == 0 || yy == 0)
        return isnan(xy) ? NAN : 0;
    if (!isfinite(xy) || !isfinite(xx) || !isfinite(yy))
        return xy / (isfinite(xx) && isfinite(yy) ? 1 : xx + yy);

    double top = frexp(xy, &of_xy), product = frexp(xx, &of_xx) * frexp(yy, &of_yy);
    int odd = (of_xx + of_yy) & 1;

    return ldexp(top / sqrt(ldexp(product, odd)), of_xy - (of_xx + of_yy - odd) / 2);
}

static double ordered_score(const struct pairs *pairs)
{
    gred_metric metric = trial_metric(pairs->pairing->trial);

    if (metric != GRED_METRIC_COSINE)
        return ordered_sum_of(pairs, metric == GRED_METRIC_L2 ? SQUARED_DIFFERENCE : XY);

    double cosine = cosine_from(ordered_sum_of(pairs, XY), ordered_sum_of(pairs, XX),
                                ordered_sum_of(pairs, YY));

    cosine = fabs(cosine) > 1 ? copysign(1, cosine) : cosine;
    return pairs->pairing->arithmetic == GRED_F32 ? (float)cosine : cosine;
}

static struct expected precisely(const struct pairing *pairing, double score)
{
    return (struct expected){.value = score,
                             .integer = trial_pair_output(pairing->trial) == GRED_I64,
                             .signed_zero = true};
}

struct expected ordered_pairs(const struct pairing *pairing, int64_t row)
{
    struct pairs pairs = pairs_of_row(pairing, row);

    return precisely(pairing, ordered_score(&pairs));
}

/* ---- The definitions, and their bounds ---- */

static struct total total_of(const struct pairs *pairs, enum term term)
{
    struct total total = {0};
    double a, b;

    for (int64_t at = 0; at < pairs->pairing->length; at++) {
        if (!read_pair(pairs, at, term, &a, &b))
            continue;
        if (!isfinite(a) || !isfinite(b))
            total_add(&total, term == SQUARED_DIFFERENCE ? (a - b) * (a - b) : a * b);
        else if (term == SQUARED_DIFFERENCE)
            total_add(&total, ((long double)a - b) * ((long double)a - b));
        else
            total_add(&total, (long double)a * b);
    }
    return total;
}

struct expected bounded_pairs(const struct pairing *pairing, int64_t row)
{
    static const struct expected unpromised = {.bound = INFINITY};
    const struct precision *precision = precision_for(pairing->arithmetic != GRED_F32);
    struct pairs pairs = pairs_of_row(pairing, row);
    gred_metric metric = trial_metric(pairing->trial);
    long double length = (long double)larger(pairing->length, 1);
    long double relative = (log2l(length) + 64) * precision->unit;
    struct total sum = total_of(&pairs, metric == GRED_METRIC_L2 ? SQUARED_DIFFERENCE : XY);
    long double value = total_value(&sum), most = precision->greatest * 0.999L;

    if (isnan(value))
        return (struct expected){.value = NAN};
    if (sum.magnitude > most)
        return unpromised;
    if (metric != GRED_METRIC_COSINE && pairing->arithmetic == GRED_I64)
        return (struct expected){.value = value, .integer = true};
    if (metric != GRED_METRIC_COSINE)
        return (struct expected){
            .value = value,
            .bound = isinf(value) ? 0 : relative * sum.magnitude + length * precision->tiniest};

    struct total of_x = total_of(&pairs, XX), of_y = total_of(&pairs, YY);
    long double xx = total_value(&of_x), yy = total_value(&of_y);

    if (xx == 0 || yy == 0)
        return (struct expected){.value = 0};
    if (fmaxl(xx, yy) > most || fminl(xx, yy) < length * precision->least_normal)
        return unpromised;
    return (struct expected){.value = value / sqrtl(xx * yy), .bound = 2 * relative};
}

/* ---- Search ---- */

struct match {
    double merit, score; /* the greater merit is the better one */
    int64_t row;
};

static int best_first(const void *one, const void *other)
{
    const struct match *a = one, *b = other;

    if (!isnan(a->merit) != !isnan(b->merit))
        return isnan(a->merit) ? 1 : -1;
    if (a->merit > b->merit || a->merit < b->merit)
        return a->merit > b->merit ? -1 : 1;
    return a->row < b->row ? -1 : 1;
}

void best_rows(const struct pairing *pairing, int64_t query, struct expected *results)
{
    const struct trial *trial = pairing->trial;
    int64_t rows = trial->tensors[X].shape.extents[0], count = 0;
    struct match *all = allocate(rows * (int64_t)sizeof *all);

    for (int64_t row = 0; row < rows; row++) {
        if (pairing->where && pairing->where[query * rows + row] == 0)
            continue;

        double score = ordered_score(&(struct pairs){pairing, pairing->x + row * pairing->length,
                                                     pairing->y + query * pairing->length, NULL});

        score = trial->tensors[OUT].dtype == GRED_F32 ? (float)score : score;
        all[count++] =
            (struct match){trial->job.metric == GRED_METRIC_L2 ? -score : score, score, row};
    }
    qsort(all, count, sizeof *all, best_first);
    for (int i = 0; i < trial->job.k; i++) {
        double filler = trial->tensors[OUT].dtype == GRED_I64 ? 0 : NAN;

        results[i] = precisely(pairing, i < count ? all[i].score : filler);
        results[i].index = i < count ? all[i].row + trial->job.index_offset : -1;
    }
    free(all);
}
