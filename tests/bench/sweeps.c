/* What a table of fixed shapes cannot show: cliffs between lengths, scaling, and a small job. */
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "client/cli/util/clock.h"
#include "parts.h"

static int time_row(struct bench *bench, const struct bench_row *row, int repeats, double *seconds)
{
    struct bench_trial trial;

    TRY(bench_prepare(bench, row, &trial));
    return bench_time(&trial, bench->repeats ? bench->repeats : repeats, seconds);
}

/* ---- Cliffs ---- */

#define CLIFF_BYTES (4 << 20)
#define EVERY_LENGTH_TO 4100
#define MOST_LENGTHS (EVERY_LENGTH_TO + 3 * 64)
#define CLIFFS_COUNT_ABOVE 16

/* A step this high may be a neighbour's doing on the host. It is timed so many times more. */
#define SUSPECT_STEP 1.3
#define SECOND_LOOKS 9

struct point {
    int64_t length;
    double per_element; /* seconds */
    double step; /* how many times dearer an element is than at the length before, or the reverse */
};

/* One operator for each family of kernels. */
static const struct bench_row cliff_rows[] = {
    {"sum", GRED_SUM, GRED_F32, {0}, NULL},         {"sum", GRED_SUM, GRED_BF16, {0}, NULL},
    {"argmax", GRED_ARGMAX, GRED_F32, {0}, NULL},   {"var", GRED_VAR, GRED_F32, {0}, NULL},
    {"softmax", GRED_SOFTMAX, GRED_F32, {0}, NULL},
};

static int list_lengths(struct point *points, int64_t longest)
{
    int count = 0;

    for (int64_t length = 1; length <= EVERY_LENGTH_TO && length <= longest; length++)
        points[count++] = (struct point){.length = length, .step = 1};
    for (int64_t power = 8192; power <= longest; power *= 2)
        for (int64_t length = power - 1; length <= power + 1; length++)
            points[count++] = (struct point){.length = length, .step = 1};
    return count;
}

/* Neighbouring lengths get as many rows as each other, or nearly. */
static int time_point(struct bench *bench, struct bench_row row, int64_t elements,
                      struct point *point)
{
    int axis = row.axes[0] - '0';
    int64_t rows = (elements + point->length / 2) / point->length;
    double seconds = INFINITY;

    row.shape[axis] = point->length;
    row.shape[1 - axis] = rows;
    TRY(time_row(bench, &row, 1, &seconds));
    point->per_element = seconds / (double)(rows * point->length);
    return 0;
}

/* The two lengths are timed in turn, so that each pair of times meets the host in one mood. */
static int measure_step(struct bench *bench, const struct bench_row *row, int64_t elements,
                        struct point *point)
{
    double ratio = point[0].per_element / point[-1].per_element, ratios[SECOND_LOOKS];
    struct point pair[2] = {point[-1], point[0]};

    if (fmax(ratio, 1 / ratio) > SUSPECT_STEP) {
        for (int look = 0; look < SECOND_LOOKS; look++) {
            for (int i = 0; i < 2; i++) {
                TRY(time_point(bench, *row, elements, &pair[i]));
                point[i - 1].per_element = fmin(point[i - 1].per_element, pair[i].per_element);
            }
            ratios[look] = pair[1].per_element / pair[0].per_element;
        }
        ratio = bench_median(ratios, SECOND_LOOKS);
    }
    point->step = fmax(ratio, 1 / ratio);
    return 0;
}

static int sweep_axis(struct bench *bench, const struct bench_row *row, int64_t elements)
{
    static struct point points[MOST_LENGTHS];
    int count = list_lengths(points, elements);
    const struct point *steepest = &points[1], *slowest = &points[count - 1];

    for (struct point *point = points; point < points + count; point++) {
        TRY(time_point(bench, *row, elements, point));
        if (point->length > CLIFFS_COUNT_ABOVE + 1 && point[-1].length == point->length - 1)
            TRY(measure_step(bench, row, elements, point));
    }
    for (const struct point *point = &points[1]; point < points + count; point++) {
        if (point->step > steepest->step)
            steepest = point;
        if (point->length > CLIFFS_COUNT_ABOVE && point->per_element > slowest->per_element)
            slowest = point;
    }
    printf("%-8s %-5s %-6s %8.2fx %9" PRId64 " %11.3f %9" PRId64 "\n", row->name,
           gred_dtype_name(row->dtype), row->axes[0] == '0' ? "first" : "last", steepest->step,
           steepest->length, slowest->per_element * 1e9, slowest->length);
    return 0;
}

int sweep_cliffs(struct bench *bench)
{
    int64_t elements = (bench->bytes ? bench->bytes : CLIFF_BYTES) / (int64_t)sizeof(float) + 1;

    /* Rounding the number of rows can double the elements, and an index takes 8 bytes. */
    TRY(bench_open(bench, 2 * elements * (int64_t)sizeof(int64_t)));
    printf("%s\n%-8s %-5s %-6s %9s %9s %11s %9s\n", bench->machine, "operator", "type", "axis",
           "steepest", "at length", "slowest, ns", "at length");
    for (size_t i = 0; i < COUNT(cliff_rows); i++) {
        struct bench_row row = cliff_rows[i];

        row.axes = "1";
        TRY(sweep_axis(bench, &row, elements + 1));
        row.axes = "0";
        TRY(sweep_axis(bench, &row, elements + 1));
    }
    return 0;
}

/* ---- Scaling ---- */

/* Larger than the last-level cache, or the tenth would run from there. */
#define SCALING_BYTES (96 << 20)
#define SCALE 10
#define SCALING_ROUNDS 9

/* The daemon's private memory; 0 if it runs where we cannot see it. */
static double private_bytes(int pid)
{
    char text[128];
    double kibibytes = 0;

    snprintf(text, sizeof text, "/proc/%d/status", pid);

    FILE *status = fopen(text, "re");

    if (!status)
        return 0;
    while (fgets(text, sizeof text, status))
        if (strncmp(text, "RssAnon:", strlen("RssAnon:")) == 0)
            kibibytes = strtod(text + strlen("RssAnon:"), NULL);
    fclose(status);
    return kibibytes * 1024;
}

/*
 * The mean time of a row on each tenth of the large one's memory. One short job by itself would
 * find part of its input in the cache, and would more often fall between the host's disturbances.
 */
static int time_tenths(struct bench *bench, const struct bench_row *row, double *seconds)
{
    struct bench_trial trial;

    TRY(bench_prepare(bench, row, &trial));

    uint64_t start = clock_now_ns();

    for (int tenth = 0; tenth < SCALE; tenth++) {
        TRY(bench_run(&trial));
        trial.x.offset += gred_tensor_bytes(&trial.x);
        trial.dy.offset = trial.x.offset;
        trial.out.offset += gred_tensor_bytes(&trial.out);
    }
    *seconds = (double)(clock_now_ns() - start) * 1e-9 / SCALE;
    return 0;
}

static int scale_row(struct bench *bench, const struct bench_row *row, int pid)
{
    struct bench_row large = *row;
    struct bench_trial trial;
    double ratios[SCALING_ROUNDS];

    large.shape[0] *= SCALE;
    TRY(bench_prepare(bench, &large, &trial));
    TRY(bench_run(&trial));
    for (int round = 0; round < SCALING_ROUNDS; round++) {
        double small_seconds = 0;

        TRY(time_tenths(bench, row, &small_seconds));

        uint64_t start = clock_now_ns();

        TRY(bench_run(&trial));
        ratios[round] = (double)(clock_now_ns() - start) * 1e-9 / small_seconds;
    }

    double input = (double)bench_input_bytes(&large);

    printf("%-20s %9.0f %9.1fx %9.2f%%\n", row->name, input / (1 << 20),
           bench_median(ratios, SCALING_ROUNDS),
           100 * ((double)trial.workspace_bytes + private_bytes(pid)) / input);
    return 0;
}

int sweep_scaling(struct bench *bench)
{
    gred_daemon_info info = {.size = sizeof info};
    struct bench_row rows[bench_row_count];
    int count;

    bench->bytes = bench->bytes ? bench->bytes : SCALING_BYTES;
    TRY(bench_choose_rows(bench, rows, &count));
    TRY(bench_open(bench, 2 * bench->bytes * SCALE));
    TRY(check(bench->client, gred_daemon_status(bench->client, &info)));
    printf("%s\n%-20s %9s %10s %10s\n", bench->machine, "row", "MiB", "time", "scratch");
    for (int i = 0; i < count; i++)
        TRY(scale_row(bench, &rows[i], info.pid));
    return 0;
}

/* ---- One step of a language model ---- */

int sweep_logits(struct bench *bench)
{
    static const struct bench_row row = {"logits", GRED_SOFTMAX, GRED_F32, {1, 128256}, "1"};
    int repeats = bench->repeats ? bench->repeats : 1000;
    struct bench_trial trial;
    double seconds = INFINITY;

    TRY(bench_open(bench, bench_input_bytes(&row)));
    TRY(bench_prepare(bench, &row, &trial));
    TRY(bench_time(&trial, repeats, &seconds));
    TRY(bench_check(&trial));
    printf("%s\n%-10s %7.1f us\n", bench->machine, "gpureduce", seconds * 1e6);
    for (const struct bench_peer *peer = bench->peers; peer < bench->peers + bench->peer_count;
         peer++)
        printf("%-10s %7.1f us\n", peer->name, peer->time(peer, bench, &row, repeats) * 1e6);
    return 0;
}
