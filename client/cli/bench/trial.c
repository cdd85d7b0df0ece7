/* All rows share three buffers, so that none of them pays for page faults. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "client/cli/bench/bench.h"
#include "client/cli/jobs/problem.h"
#include "client/cli/util/clock.h"
#include "client/cli/util/failure.h"

/* Room for an output that is wider than its input, as a histogram of one element is. */
#define WIDENING 4096

/* Either sign and sizes from 1/8 to 2, made straight from the bits of a hash. */
uint32_t bench_input_bits(gred_dtype dtype, bool gradient, int64_t index)
{
    uint64_t hash =
        (uint64_t)(index % BENCH_PERIOD + (gradient ? BENCH_PERIOD : 0)) * 0x9e3779b97f4a7c15;
    uint32_t bits = (uint32_t)((hash ^ hash >> 29) * 0xbf58476d1ce4e5b9 >> 32);

    return dtype == GRED_F32    ? (bits & 0x81ffffff) | 0x3e000000
           : dtype == GRED_BF16 ? (bits & 0x81ff) | 0x3e00
                                : (bits & 0x8fff) | 0x3000;
}

static int fill(const struct bench *bench, gred_buffer *buffer, gred_dtype dtype)
{
    int64_t size = (int64_t)gred_dtype_size(dtype), period = BENCH_PERIOD * size;
    char *shared = gred_buffer_data(buffer), *pattern = malloc((size_t)period);
    int code = 0;

    if (!pattern)
        return fail_no_memory();
    for (int64_t i = 0; i < BENCH_PERIOD && i * size < bench->capacity; i++) {
        uint32_t bits = bench_input_bits(dtype, buffer == bench->dy, i);

        memcpy(pattern + i * size, &bits, (size_t)size);
    }
    for (int64_t at = 0; at < bench->capacity && !code; at += period) {
        size_t bytes = (size_t)(bench->capacity - at < period ? bench->capacity - at : period);

        if (shared)
            memcpy(shared + at, pattern, bytes);
        else
            code = check(bench->client, gred_buffer_write(buffer, (uint64_t)at, pattern, bytes));
    }
    free(pattern);
    return code;
}

static int allocate(const struct bench *bench, int64_t bytes, gred_buffer **buffer)
{
    return check(bench->client, (bench->device == GRED_DEVICE_GPU
                                     ? gred_resident_alloc
                                     : gred_shared_alloc)(bench->client, (uint64_t)bytes, buffer));
}

static int refill(const struct bench *bench, gred_buffer *buffer, gred_dtype *held,
                  gred_dtype dtype)
{
    if (*held != dtype)
        TRY(fill(bench, buffer, dtype));
    *held = dtype;
    return 0;
}

/* A search of a small table may give more than it reads. */
static int make_room_for_output(struct bench *bench, int64_t bytes)
{
    if (bytes <= bench->out_capacity)
        return 0;
    gred_buffer_free(bench->out);
    bench->out = NULL;
    bench->out_capacity = bytes;
    return allocate(bench, bytes, &bench->out);
}

int bench_open(struct bench *bench, int64_t capacity)
{
    gred_daemon_info info = {.size = sizeof info};

    TRY(check(bench->client, gred_daemon_status(bench->client, &info)));
    if (bench->device == GRED_DEVICE_AUTO)
        bench->device = *info.gpu_name ? GRED_DEVICE_GPU : GRED_DEVICE_CPU;
    if (bench->device == GRED_DEVICE_GPU && !*info.gpu_name)
        return fail(EX_UNAVAILABLE, "the daemon has no GPU: %s", info.no_gpu_reason);
    bench->threads = (int)info.cpu_threads;
    if (bench->device == GRED_DEVICE_GPU)
        snprintf(bench->machine, sizeof bench->machine, "%s, resident buffers", info.gpu_name);
    else
        snprintf(bench->machine, sizeof bench->machine, "CPU (%s), %d threads, shared buffers",
                 info.cpu_variant, bench->threads);
    bench->capacity = capacity;
    bench->out_capacity = capacity + WIDENING;
    bench->filled_with = bench->dy_filled_with = GRED_DTYPE_DEFAULT;
    TRY(allocate(bench, capacity + WIDENING, &bench->x));
    TRY(allocate(bench, capacity + WIDENING, &bench->dy));
    TRY(allocate(bench, capacity + WIDENING, &bench->out));
    return refill(bench, bench->dy, &bench->dy_filled_with, GRED_F32);
}

void bench_close(struct bench *bench)
{
    gred_buffer_free(bench->x);
    gred_buffer_free(bench->dy);
    gred_buffer_free(bench->out);
    gred_buffer_free(bench->operands);
    bench->x = bench->dy = bench->out = bench->operands = NULL;
}

int bench_prepare(struct bench *bench, const struct bench_row *row, struct bench_trial *trial)
{
    for (int i = 0; i < bench_extra_row_count && bench->with_extra_rows; i++)
        if (strcmp(bench_extra_rows[i].row.name, row->name) == 0)
            return bench_prepare_extra(bench, row, &bench_extra_rows[i], trial);
    return bench_prepare_extra(bench, row, NULL, trial);
}

int bench_prepare_extra(struct bench *bench, const struct bench_row *row,
                        const struct bench_extra_row *extra, struct bench_trial *trial)
{
    gred_explanation about = {.size = sizeof about};
    gred_job *job = &trial->job;

    *trial = (struct bench_trial){.bench = bench, .row = row, .x = bench_input(row)};
    trial->x.buffer = bench->x;
    *job = gred_job_of(row->op, &trial->x, NULL);
    job->device = bench->device;
    for (job->axis_count = 0; row->axes[job->axis_count]; job->axis_count++)
        job->axes[job->axis_count] = row->axes[job->axis_count] - '0';
    if (gred_op_operand(row->op, 1)->role == GRED_ROLE_DY) {
        trial->dy = trial->x;
        trial->dy.dtype = GRED_F32;
        job->dy = &trial->dy;
    }
    if (extra)
        TRY(bench_add_operands(bench, extra, trial));
    if (trial->dy.size) {
        trial->dy.buffer = bench->dy;
        TRY(refill(bench, bench->dy, &bench->dy_filled_with, trial->dy.dtype));
    }
    TRY(check(bench->client, gred_explain(bench->client, job, GRED_DTYPE_DEFAULT, 1, &about)));
    trial->workspace_bytes = about.workspace_bytes;
    trial->out = gred_dense(about.out_dtype, about.out_rank, about.out_shape, NULL);
    TRY(make_room_for_output(bench, gred_tensor_bytes(&trial->out)));
    trial->out.buffer = bench->out;
    job->out = &trial->out;
    job->indices = trial->indices.size ? &trial->indices : NULL;
    return refill(bench, bench->x, &bench->filled_with, row->dtype);
}

int bench_best_time(int (*run)(void *), void *context, int repeats, double *seconds)
{
    TRY(run(context));
    while (repeats--) {
        uint64_t start = clock_now_ns();

        TRY(run(context));
        *seconds = fmin(*seconds, (double)(clock_now_ns() - start) * 1e-9);
    }
    return 0;
}

int bench_run(const struct bench_trial *trial)
{
    gred_client *client = trial->bench->client;
    gred_report report = {.size = sizeof report};

    TRY(check(client, gred_run(client, &trial->job, &report)));
    if (report.device != trial->job.device)
        return fail(EX_SOFTWARE, "%s ran on the wrong device", trial->row->name);
    return 0;
}

static int run_trial(void *trial)
{
    return bench_run(trial);
}

int bench_time(struct bench_trial *trial, int repeats, double *seconds)
{
    return bench_best_time(run_trial, trial, repeats, seconds);
}

static int ascending(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

double bench_median(double *values, size_t count)
{
    qsort(values, count, sizeof *values, ascending);
    return values[count / 2];
}
