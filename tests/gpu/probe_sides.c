/* The rows of side_rows.c, on resident data. */
#include <math.h>
#include <stdlib.h>

#include "probe.h"
#include "side_rows.h"

/* Masks choose three elements in four, and weights lie between 1/8 and 2. */
static int write_side(const struct bench *bench, gred_tensor *side)
{
    int64_t size = (int64_t)gred_dtype_size(side->dtype), bytes = gred_tensor_bytes(side);
    char *values = malloc((size_t)bytes);

    if (!values)
        return fail_no_memory();
    for (int64_t i = 0; i < bytes / size; i++) {
        uint32_t bits = bench_input_bits(GRED_F32, true, i) & INT32_MAX;

        bits = side->dtype == GRED_BOOL ? bits % 4 != 0 : bits;
        memcpy(values + i * size, &bits, (size_t)size);
    }
    side->buffer = bench->dy;

    int code = check(bench->client, gred_buffer_write(bench->dy, 0, values, (size_t)bytes));

    free(values);
    return code;
}

/* Gives a prepared trial its side. */
static int add_side(const struct side_row *row, gred_tensor *side, struct bench_trial *trial)
{
    side_row_attach(row, side, &trial->job);
    return write_side(trial->bench, side);
}

static int measure(struct bench *gpu, struct bench *cpu, const struct side_row *row)
{
    struct bench_trial trial, expected;
    gred_tensor side, cpu_side;
    double plain = INFINITY, seconds = INFINITY;

    TRY(bench_prepare(gpu, &row->row, &trial));
    TRY(bench_time(&trial, gpu->repeats, &plain));
    TRY(add_side(row, &side, &trial));
    TRY(bench_time(&trial, gpu->repeats, &seconds));
    TRY(bench_prepare(cpu, &row->row, &expected));
    TRY(add_side(row, &cpu_side, &expected));
    TRY(bench_run(&expected));
    TRY(probe_compare_outputs(&trial, &expected));
    printf("%s %g %g\n", row->row.name, plain, seconds);
    return 0;
}

int probe_sides(gred_client *client, int64_t bytes)
{
    struct bench gpu = {.client = client, .device = GRED_DEVICE_GPU, .repeats = 5};
    struct bench cpu = {.client = client, .device = GRED_DEVICE_CPU};

    TRY(bench_open(&gpu, 2 * bytes));
    TRY(bench_open(&cpu, 2 * bytes));
    for (int i = 0; i < side_row_count; i++) {
        struct side_row row = side_rows[i];

        bench_row_resize(&row.row, bytes);
        TRY(measure(&gpu, &cpu, &row));
    }
    bench_close(&gpu);
    bench_close(&cpu);
    return 0;
}
