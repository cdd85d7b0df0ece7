/* A fast wrong answer is no result: rows from first to last are done again, plainly, in f64. */
#include <inttypes.h>
#include <math.h>

#include "client/cli/bench/bench.h"
#include "client/cli/jobs/problem.h"
#include "client/cli/util/failure.h"

#define SAMPLED_ROWS 8
#define SAMPLED_POSITIONS 8
#define SAMPLED_RESULTS 4

/* Long rows are sampled more thinly: the first, the last, and as many as this covers. */
#define SAMPLED_ELEMENTS (1 << 20)

/* The error allowed to f32 arithmetic, as a share of the magnitudes that go into a result. */
#define TOLERANCE 4e-6

struct totals {
    double count, sum, magnitudes, squares, exps, gradients, products;
    double least, greatest, least_at, greatest_at;
    double below, within; /* the elements on either side of `low`, up to `high` */
};

/* Which part of a row to add up. */
struct question {
    int64_t first, group; /* the row's first element */
    double temperature;   /* 0 if no exponentials are needed */
    double low, high;
};

double bench_decode(gred_dtype dtype, uint64_t bits)
{
    uint32_t word = (uint32_t)(dtype == GRED_BF16 ? bits << 16 : bits);
    int exponent = (int)(bits >> 10 & 31);
    float value;

    if (dtype == GRED_I64)
        return (double)(int64_t)bits;
    if (dtype == GRED_F16)
        return (bits & 0x8000 ? -1 : 1) * ldexp((double)((bits & 1023) + (exponent ? 1024 : 0)),
                                                exponent ? exponent - 25 : -24);
    memcpy(&value, &word, sizeof value);
    return value;
}

static double input_at(const struct bench_trial *trial, const gred_tensor *input, int64_t index)
{
    return input ? bench_decode(input->dtype,
                                bench_input_bits(input->dtype, input == &trial->dy, index))
                 : 0;
}

int64_t bench_offset_of(const struct bench_trial *trial, bool reduced, int64_t number)
{
    int64_t offset = 0;

    for (int axis = trial->x.rank - 1; axis >= 0; axis--) {
        if (bench_reduces(trial->row, axis) == reduced) {
            offset += number % trial->x.shape[axis] * trial->x.strides[axis];
            number /= trial->x.shape[axis];
        }
    }
    return offset;
}

int64_t bench_offset_beside(const struct bench_trial *trial, const gred_tensor *operand,
                            int64_t index)
{
    int64_t own = 0;

    for (int axis = 0; axis < operand->rank; axis++)
        own += index / trial->x.strides[axis] % operand->shape[axis] * operand->strides[axis];
    return own;
}

/* What an operand that broadcasts has for an element of x; 1 if there is no such operand. */
static double beside(const struct bench_trial *trial, const gred_tensor *operand, int64_t index)
{
    return operand ? bench_operand_value(trial, operand, bench_offset_beside(trial, operand, index))
                   : 1;
}

static bool is_member(const struct bench_trial *trial, int64_t position, int64_t group)
{
    const gred_tensor *labels = trial->job.labels;

    return !labels || bench_operand_value(trial, labels, position) == (double)group;
}

static struct totals add_up(const struct bench_trial *trial, struct question asked)
{
    const gred_tensor *offsets = trial->job.offsets;
    int innermost = trial->job.axes[trial->job.axis_count - 1];
    int64_t start = offsets ? (int64_t)bench_operand_value(trial, offsets, asked.group) : 0;
    int64_t end = offsets ? (int64_t)bench_operand_value(trial, offsets, asked.group + 1)
                          : bench_row_length(trial->row);
    int64_t run = offsets ? end - start : trial->x.shape[innermost];
    struct totals t = {.least = INFINITY, .greatest = -INFINITY};

    for (int64_t position = start; position < end;) {
        int64_t index = asked.first + bench_offset_of(trial, true, position);

        for (int64_t i = 0; i < run; i++, position++, index += trial->x.strides[innermost]) {
            double x = input_at(trial, trial->job.x, index);
            double dy = input_at(trial, trial->job.dy, index);
            double weight = beside(trial, trial->job.weights, index);

            if (beside(trial, trial->job.where, index) == 0 ||
                !is_member(trial, position, asked.group))
                continue;
            t.least_at = x < t.least ? t.count : t.least_at;
            t.least = x < t.least ? x : t.least;
            t.greatest_at = x > t.greatest ? t.count : t.greatest_at;
            t.greatest = x > t.greatest ? x : t.greatest;
            t.count += weight;
            t.sum += weight * x;
            t.magnitudes += weight * fabs(x);
            t.squares += weight * x * x;
            t.exps += asked.temperature > 0 ? exp(x / asked.temperature) : 0;
            t.below += x < asked.low;
            t.within += x >= asked.low && x < asked.high;
            t.gradients += dy;
            t.products += x * dy;
        }
    }
    return t;
}

static struct bench_expectation expect(gred_op op, const struct totals *t, double x, double dy)
{
    double mean = t->sum / t->count;

    switch (op) {
    case GRED_SUM:
        return (struct bench_expectation){t->sum, t->magnitudes};
    case GRED_MEAN:
        return (struct bench_expectation){mean, t->magnitudes / t->count};
    case GRED_MAX:
        return (struct bench_expectation){t->greatest, 0};
    case GRED_ARGMAX:
        return (struct bench_expectation){t->greatest_at, 0};
    case GRED_ARGMIN:
        return (struct bench_expectation){t->least_at, 0};
    case GRED_NORM:
        return (struct bench_expectation){sqrt(t->squares), sqrt(t->squares)};
    case GRED_VAR:
        return (struct bench_expectation){t->squares / t->count - mean * mean,
                                          t->squares / t->count};
    case GRED_LOGSUMEXP:
        return (struct bench_expectation){log(t->exps), log(t->count) + 2};
    case GRED_SOFTMAX:
        return (struct bench_expectation){exp(x) / t->exps, exp(x) / t->exps};
    case GRED_LOG_SOFTMAX:
        return (struct bench_expectation){x - log(t->exps), log(t->count) + 2};
    case GRED_SOFTMAX_BACKWARD:
        return (struct bench_expectation){x * (dy - t->products), 4 * t->magnitudes};
    case GRED_LOG_SOFTMAX_BACKWARD:
        return (struct bench_expectation){dy - exp(x) * t->gradients, 2 * exp(x) * t->count};
    default:
        return (struct bench_expectation){NAN, 0};
    }
}

/* A unit in the last place of the output type. */
static double rounding_of(gred_dtype dtype, double value)
{
    return dtype == GRED_BF16  ? fabs(value) * 0x1p-7
           : dtype == GRED_F16 ? fmax(fabs(value) * 0x1p-10, 0x1p-24)
                               : 0;
}

int bench_read(const struct bench_trial *trial, const gred_tensor *output, int64_t index,
               double *found)
{
    uint64_t size = gred_dtype_size(output->dtype), bits = 0;

    TRY(check(
        trial->bench->client,
        gred_buffer_read(output->buffer, output->offset + (uint64_t)index * size, &bits, size)));
    *found = bench_decode(output->dtype, bits);
    return 0;
}

double bench_tolerance(struct bench_expectation expected)
{
    return TOLERANCE * expected.magnitude;
}

int bench_compare(const struct bench_trial *trial, int64_t index, struct bench_expectation expected)
{
    double found;

    TRY(bench_read(trial, &trial->out, index, &found));

    /* Where nothing is chosen, a mean or a softmax is 0 / 0, and so is its magnitude. */
    if ((isnan(found) && isnan(expected.magnitude)) ||
        fabs(found - expected.value) <=
            bench_tolerance(expected) + rounding_of(trial->out.dtype, expected.value))
        return 0;
    return fail(EX_SOFTWARE, "%s: result %" PRId64 " is %.9g, but should be %.9g", trial->row->name,
                index, found, expected.value);
}

/* Number `i` of `samples`, spread from the first of `count` to the last. */
static int64_t spread(int64_t i, int64_t samples, int64_t count)
{
    return (count - 1) * i / (samples - 1);
}

/* A quantile lies between the elements whose ranks are on either side of its own. */
static int check_quantile(const struct bench_trial *trial, struct question asked, double q,
                          int64_t index)
{
    TRY(bench_read(trial, &trial->out, index, &asked.low));
    asked.high = nextafter(asked.low, INFINITY);

    struct totals t = add_up(trial, asked);
    double rank = q * (t.count - 1);

    if (t.below <= ceil(rank) && t.below + t.within > floor(rank))
        return 0;
    return fail(EX_SOFTWARE,
                "%s: result %" PRId64 " is %.9g, which has %.0f elements below it, not %.0f",
                trial->row->name, index, asked.low, t.below, rank);
}

/* No input reaches the last edge, which alone belongs to the bin before it. */
static int check_bin(const struct bench_trial *trial, struct question asked, int64_t bin,
                     int64_t index)
{
    asked.low = bench_operand_value(trial, trial->job.edges, bin);
    asked.high = bench_operand_value(trial, trial->job.edges, bin + 1);
    return bench_compare(trial, index, (struct bench_expectation){add_up(trial, asked).within, 0});
}

/* Checks one of the `count` results that a row has: a group, a quantile or a bin. */
static int check_result(const struct bench_trial *trial, int64_t row, int64_t number, int64_t count)
{
    const gred_job *job = &trial->job;
    struct question asked = {bench_offset_of(trial, false, row), number,
                             .temperature = job->op == GRED_LOGSUMEXP};
    int64_t inner = job->labels || job->offsets ? trial->out.strides[job->axes[0]] : 1;
    int64_t index = (row / inner * count + number) * inner + row % inner;

    if (gred_op_describe(job->op)->last_stage == GRED_ORDER)
        return check_quantile(trial, asked,
                              job->q ? bench_operand_value(trial, job->q, number) : 0.5, index);
    if (job->edges)
        return check_bin(trial, asked, number, index);

    struct totals totals = add_up(trial, asked);

    return bench_compare(trial, index, expect(job->op, &totals, 0, 0));
}

static int check_elements(const struct bench_trial *trial, int64_t row)
{
    const gred_job *job = &trial->job;
    int64_t first = bench_offset_of(trial, false, row), length = bench_row_length(trial->row);
    double temperature = beside(trial, job->temperatures, first);
    struct totals totals = add_up(trial, (struct question){first, .temperature = temperature});

    for (int64_t i = 0; i < SAMPLED_POSITIONS; i++) {
        int64_t index = first + bench_offset_of(trial, true, spread(i, SAMPLED_POSITIONS, length));
        double x =
            beside(trial, job->where, index) != 0 ? input_at(trial, job->x, index) : -INFINITY;

        TRY(bench_compare(
            trial, index,
            expect(job->op, &totals, x / temperature, input_at(trial, job->dy, index))));
    }
    return 0;
}

static int check_row(const struct bench_trial *trial, int64_t row, int64_t rows)
{
    int64_t count = element_count(&trial->out) / rows;

    if (trial->job.y)
        return bench_check_pair(trial, row);
    if (gred_op_describe(trial->job.op)->last_stage == GRED_APPLY)
        return check_elements(trial, row);
    for (int64_t i = 0; i < SAMPLED_RESULTS && i < count; i++)
        TRY(check_result(trial, row,
                         count <= SAMPLED_RESULTS ? i : spread(i, SAMPLED_RESULTS, count), count));
    return 0;
}

int bench_check(const struct bench_trial *trial)
{
    int64_t length = bench_row_length(trial->row), rows = element_count(&trial->x) / length;
    int64_t samples = length * SAMPLED_ROWS > SAMPLED_ELEMENTS ? 2 : SAMPLED_ROWS;

    if (trial->job.queries) {
        TRY(bench_check_query(trial, 0));
        return trial->queries.shape[0] > 1 ? bench_check_query(trial, trial->queries.shape[0] - 1)
                                           : 0;
    }
    for (int64_t i = 0; i < samples && i < rows; i++)
        TRY(check_row(trial, rows <= samples ? i : spread(i, samples, rows), rows));
    return 0;
}
