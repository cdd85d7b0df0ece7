/* A fast wrong answer is no result: rows from first to last are done again, plainly, in f64. */
#include <inttypes.h>
#include <math.h>

#include "client/cli/bench/bench.h"
#include "client/cli/jobs/problem.h"
#include "client/cli/util/failure.h"

#define SAMPLED_ROWS 8
#define SAMPLED_POSITIONS 8

/* Long rows are sampled more thinly: the first, the last, and as many as this covers. */
#define SAMPLED_ELEMENTS (1 << 20)

/* The error allowed to f32 arithmetic, as a share of the magnitudes that go into a result. */
#define TOLERANCE 4e-6

struct totals {
    double count, sum, magnitudes, squares, exps, gradients, products;
    double least, greatest, least_at, greatest_at;
};

struct expectation {
    double value, magnitude;
};

static double decode(gred_dtype dtype, uint64_t bits)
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
    return input ? decode(input->dtype, bench_input_bits(input->dtype, input == &trial->dy, index))
                 : 0;
}

/* The element that `number` names among the reduced axes, or among the others. */
static int64_t offset_of(const struct bench_trial *trial, bool reduced, int64_t number)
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

static struct totals add_up(const struct bench_trial *trial, int64_t first, bool with_exps)
{
    int innermost = trial->job.axes[trial->job.axis_count - 1];
    int64_t length = bench_row_length(trial->row), run = trial->x.shape[innermost];
    struct totals t = {.least = INFINITY, .greatest = -INFINITY};

    for (int64_t position = 0; position < length;) {
        int64_t index = first + offset_of(trial, true, position);

        for (int64_t i = 0; i < run; i++, position++, index += trial->x.strides[innermost]) {
            double x = input_at(trial, trial->job.x, index);
            double dy = input_at(trial, trial->job.dy, index);

            t.least_at = x < t.least ? t.count : t.least_at;
            t.least = x < t.least ? x : t.least;
            t.greatest_at = x > t.greatest ? t.count : t.greatest_at;
            t.greatest = x > t.greatest ? x : t.greatest;
            t.count++;
            t.sum += x;
            t.magnitudes += fabs(x);
            t.squares += x * x;
            t.exps += with_exps ? exp(x) : 0;
            t.gradients += dy;
            t.products += x * dy;
        }
    }
    return t;
}

static struct expectation expect(gred_op op, const struct totals *t, double x, double dy)
{
    double mean = t->sum / t->count;

    switch (op) {
    case GRED_SUM:
        return (struct expectation){t->sum, t->magnitudes};
    case GRED_MEAN:
        return (struct expectation){mean, t->magnitudes / t->count};
    case GRED_MAX:
        return (struct expectation){t->greatest, 0};
    case GRED_ARGMAX:
        return (struct expectation){t->greatest_at, 0};
    case GRED_ARGMIN:
        return (struct expectation){t->least_at, 0};
    case GRED_NORM:
        return (struct expectation){sqrt(t->squares), sqrt(t->squares)};
    case GRED_VAR:
        return (struct expectation){t->squares / t->count - mean * mean, t->squares / t->count};
    case GRED_LOGSUMEXP:
        return (struct expectation){log(t->exps), log(t->count) + 2};
    case GRED_SOFTMAX:
        return (struct expectation){exp(x) / t->exps, exp(x) / t->exps};
    case GRED_LOG_SOFTMAX:
        return (struct expectation){x - log(t->exps), log(t->count) + 2};
    case GRED_SOFTMAX_BACKWARD:
        return (struct expectation){x * (dy - t->products), 4 * t->magnitudes};
    case GRED_LOG_SOFTMAX_BACKWARD:
        return (struct expectation){dy - exp(x) * t->gradients, 2 * exp(x) * t->count};
    default:
        return (struct expectation){NAN, 0};
    }
}

/* A unit in the last place of the output type. */
static double rounding_of(gred_dtype dtype, double value)
{
    return dtype == GRED_BF16  ? fabs(value) * 0x1p-7
           : dtype == GRED_F16 ? fmax(fabs(value) * 0x1p-10, 0x1p-24)
                               : 0;
}

static int compare(const struct bench_trial *trial, int64_t index, struct expectation expected)
{
    gred_dtype dtype = trial->out.dtype;
    uint64_t size = gred_dtype_size(dtype), bits = 0;

    TRY(check(trial->bench->client,
              gred_buffer_read(trial->out.buffer, (uint64_t)index * size, &bits, size)));

    double found = decode(dtype, bits);

    if (fabs(found - expected.value) <=
        TOLERANCE * expected.magnitude + rounding_of(dtype, expected.value))
        return 0;
    return fail(EX_SOFTWARE, "%s: result %" PRId64 " is %.9g, but should be %.9g", trial->row->name,
                index, found, expected.value);
}

/* Number `i` of `samples`, spread from the first of `count` to the last. */
static int64_t spread(int64_t i, int64_t samples, int64_t count)
{
    return (count - 1) * i / (samples - 1);
}

static int check_row(const struct bench_trial *trial, int64_t row)
{
    gred_op op = trial->job.op;
    int64_t first = offset_of(trial, false, row), length = bench_row_length(trial->row);
    bool normalizes = element_count(&trial->out) == element_count(&trial->x);
    struct totals totals = add_up(trial, first, normalizes || op == GRED_LOGSUMEXP);

    if (!normalizes)
        return compare(trial, row, expect(op, &totals, 0, 0));
    for (int64_t i = 0; i < SAMPLED_POSITIONS; i++) {
        int64_t index = first + offset_of(trial, true, spread(i, SAMPLED_POSITIONS, length));

        TRY(compare(trial, index,
                    expect(op, &totals, input_at(trial, trial->job.x, index),
                           input_at(trial, trial->job.dy, index))));
    }
    return 0;
}

int bench_check(const struct bench_trial *trial)
{
    int64_t length = bench_row_length(trial->row), rows = element_count(&trial->x) / length;
    int64_t samples = length * SAMPLED_ROWS > SAMPLED_ELEMENTS ? 2 : SAMPLED_ROWS;

    for (int64_t i = 0; i < samples && i < rows; i++)
        TRY(check_row(trial, rows <= samples ? i : spread(i, samples, rows)));
    return 0;
}
