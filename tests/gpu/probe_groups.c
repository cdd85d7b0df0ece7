/* Jobs with groups along their first axis, on resident data. */
#include <math.h>
#include <stdlib.h>

#include "lib/util.h"
#include "probe.h"

enum grouping { EVEN, UNEVEN, LABELLED };

static const struct group_row {
    struct bench_row row;
    enum grouping grouping;
    int64_t number; /* the mean length of a segment, or the number of labels */
} rows[] = {
    {{"monthly-means", GRED_MEAN, GRED_F32, {3650, 180, 360}, "0"}, EVEN, 30},
    {{"even-segments", GRED_SUM, GRED_F32, {1 << 26}, "0"}, EVEN, 64},
    {{"uneven-segments", GRED_SUM, GRED_F32, {1 << 26}, "0"}, UNEVEN, 64},
    {{"softmax-segments", GRED_SOFTMAX, GRED_F32, {1 << 23}, "0"}, EVEN, 8},
    {{"labels", GRED_MEAN, GRED_F32, {10000000}, "0"}, LABELLED, 1000},
};

/* Of uneven segments, the last has all that the others leave, and they have one element each. */
static int32_t entry_of(const struct group_row *row, int64_t number, int64_t groups)
{
    if (row->grouping == LABELLED)
        return (int32_t)(bench_input_bits(GRED_F32, true, number) % groups);
    if (number == groups)
        return (int32_t)row->row.shape[0];
    return (int32_t)(row->grouping == EVEN ? number * row->number : number);
}

/* Gives a prepared trial its groups. */
static int add_groups(const struct group_row *row, gred_tensor *list, struct bench_trial *trial)
{
    const struct bench *bench = trial->bench;
    bool labelled = row->grouping == LABELLED;
    int64_t length = row->row.shape[0];
    int64_t groups = labelled ? row->number : gred_ceil_div(length, row->number);
    int64_t count = labelled ? length : groups + 1;
    int32_t *entries = malloc((size_t)count * sizeof *entries);

    if (!entries)
        return fail_no_memory();
    for (int64_t i = 0; i < count; i++)
        entries[i] = entry_of(row, i, groups);
    *list = gred_dense(GRED_I32, 1, &count, NULL);
    list->buffer = bench->dy;
    *(labelled ? &trial->job.labels : &trial->job.offsets) = list;
    trial->job.groups = groups;
    if (row->row.op != GRED_SOFTMAX)
        trial->out.shape[0] = groups;

    int code = check(bench->client,
                     gred_buffer_write(bench->dy, 0, entries, (size_t)count * sizeof *entries));

    free(entries);
    return code;
}

static int measure(struct bench *gpu, struct bench *cpu, const struct group_row *row)
{
    struct bench_trial trial, expected;
    gred_tensor list, cpu_list;
    double plain = INFINITY, seconds = INFINITY;

    TRY(bench_prepare(gpu, &row->row, &trial));
    TRY(bench_time(&trial, gpu->repeats, &plain));
    TRY(add_groups(row, &list, &trial));
    TRY(bench_time(&trial, gpu->repeats, &seconds));
    TRY(bench_prepare(cpu, &row->row, &expected));
    TRY(add_groups(row, &cpu_list, &expected));
    TRY(bench_run(&expected));
    TRY(probe_compare_outputs(&trial, &expected));
    printf("%s %g %g\n", row->row.name, plain, seconds);
    return 0;
}

int probe_groups(gred_client *client, int64_t bytes)
{
    struct bench gpu = {.client = client, .device = GRED_DEVICE_GPU, .repeats = 5};
    struct bench cpu = {.client = client, .device = GRED_DEVICE_CPU};

    TRY(bench_open(&gpu, 2 * bytes));
    TRY(bench_open(&cpu, 2 * bytes));
    for (size_t i = 0; i < GRED_COUNT(rows); i++) {
        struct group_row row = rows[i];

        bench_row_resize(&row.row, bytes);
        TRY(measure(&gpu, &cpu, &row));
    }
    bench_close(&gpu);
    bench_close(&cpu);
    return 0;
}
