/* The check of the rows with two inputs: plain sums in f64, as in check.c. */
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "client/cli/bench/bench.h"
#include "client/cli/util/failure.h"

struct sums {
    double xy, magnitudes, xx, yy, distance;
};

static void add_pair(struct sums *sums, double x, double y)
{
    sums->xy += x * y;
    sums->magnitudes += fabs(x * y);
    sums->xx += x * x;
    sums->yy += y * y;
    sums->distance += (x - y) * (x - y);
}

static struct bench_expectation expect(const gred_job *job, const struct sums *sums)
{
    if (job->op == GRED_SQUARED_DISTANCE || job->metric == GRED_METRIC_L2)
        return (struct bench_expectation){sums->distance, sums->distance};
    if (job->op == GRED_COSINE || job->metric == GRED_METRIC_COSINE)
        return (struct bench_expectation){sums->xy / sqrt(sums->xx * sums->yy), 1};
    return (struct bench_expectation){sums->xy, sums->magnitudes};
}

static double input_at(gred_dtype dtype, bool second, int64_t index)
{
    return bench_decode(dtype, bench_input_bits(dtype, second, index));
}

int bench_check_pair(const struct bench_trial *trial, int64_t row)
{
    const gred_tensor *y = trial->job.y;
    int64_t first = bench_offset_of(trial, false, row), length = bench_row_length(trial->row);
    struct sums sums = {0};

    for (int64_t i = 0; i < length; i++) {
        int64_t index = first + bench_offset_of(trial, true, i);

        add_pair(&sums, input_at(trial->x.dtype, false, index),
                 input_at(y->dtype, true, bench_offset_beside(trial, y, index)));
    }
    return bench_compare(trial, row, expect(&trial->job, &sums));
}

/* ---- Search. The whole table is scored, so its elements are decoded only once. ---- */

struct seeking {
    const struct bench_trial *trial;
    int64_t number;
    int64_t found[GRED_MAX_K];
    double table[BENCH_PERIOD];
    double query[];
};

static struct bench_expectation score(const struct seeking *seeking, int64_t row)
{
    int64_t depth = seeking->trial->x.shape[1], at = row * depth % BENCH_PERIOD;
    struct sums sums = {0};

    for (int64_t i = 0; i < depth; i++, at = at + 1 < BENCH_PERIOD ? at + 1 : 0)
        add_pair(&sums, seeking->table[at], seeking->query[i]);
    return expect(&seeking->trial->job, &sums);
}

static bool is_among(const int64_t *rows, int count, int64_t row)
{
    while (count > 0 && rows[count - 1] != row)
        count--;
    return count > 0;
}

static int refuse(const struct seeking *seeking, int64_t row, const char *fault)
{
    return fail(EX_SOFTWARE, "%s: row %" PRId64 " %s the answer to query %" PRId64,
                seeking->trial->row->name, row, fault, seeking->number);
}

static int check_answer(struct seeking *seeking)
{
    const struct bench_trial *trial = seeking->trial;
    double sign = trial->job.metric == GRED_METRIC_L2 ? -1 : 1, worst = INFINITY;
    int64_t rows = trial->x.shape[0];
    int k = trial->job.k;

    for (int rank = 0; rank < k; rank++) {
        int64_t place = seeking->number * k + rank;
        double index, reported;

        TRY(bench_read(trial, &trial->indices, place, &index));
        TRY(bench_read(trial, &trial->out, place, &reported));

        int64_t row = seeking->found[rank] = (int64_t)index;

        if (row < 0 || row >= rows || is_among(seeking->found, rank, row) ||
            sign * reported > worst)
            return refuse(seeking, row, "is out of place in");
        TRY(bench_compare(trial, place, score(seeking, row)));
        worst = sign * reported;
    }
    for (int64_t row = 0; row < rows; row++) {
        struct bench_expectation expected = score(seeking, row);

        if (sign * expected.value - bench_tolerance(expected) > worst &&
            !is_among(seeking->found, k, row))
            return refuse(seeking, row, "is missing from");
    }
    return 0;
}

int bench_check_query(const struct bench_trial *trial, int64_t query)
{
    int64_t depth = trial->x.shape[1];
    struct seeking *seeking = calloc(1, sizeof *seeking + (size_t)depth * sizeof(double));

    if (!seeking)
        return fail_no_memory();
    seeking->trial = trial;
    seeking->number = query;
    for (int64_t i = 0; i < BENCH_PERIOD; i++)
        seeking->table[i] = input_at(trial->x.dtype, false, i);
    for (int64_t i = 0; i < depth; i++)
        seeking->query[i] = bench_operand_value(trial, &trial->queries, query * depth + i);

    int code = check_answer(seeking);

    free(seeking);
    return code;
}
