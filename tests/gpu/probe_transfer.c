#include <math.h>

#include "probe.h"

/* Enough for the daemon to have pinned the buffer, which it does meanwhile. */
#define REPEATS 30

struct transfer {
    gred_client *client;
    gred_buffer *x, *total;
    struct runtime runtime;
    void *stream;
    char *pinned;
    uint64_t device;
    size_t bytes;
};

static int sum_host_data(void *context)
{
    const struct transfer *transfer = context;

    return probe_sum(transfer->client, transfer->x, (int64_t)(transfer->bytes / sizeof(float)),
                     transfer->total);
}

static int copy_pinned(void *context)
{
    const struct transfer *transfer = context;

    TRY(VENDOR_CALL(&transfer->runtime, upload, transfer->device, transfer->pinned, transfer->bytes,
                    transfer->stream));
    return VENDOR_CALL(&transfer->runtime, synchronize, transfer->stream);
}

static int time_daemon(struct transfer *transfer, double *seconds)
{
    gred_client *client = transfer->client;
    size_t count = transfer->bytes / sizeof(float);

    TRY(check(client, gred_shared_alloc(client, transfer->bytes, &transfer->x)));
    TRY(check(client, gred_shared_alloc(client, sizeof(float), &transfer->total)));

    float *x = gred_buffer_data(transfer->x);
    const float *total = gred_buffer_data(transfer->total);

    for (size_t i = 0; i < count; i++)
        x[i] = 1;
    TRY(bench_best_time(sum_host_data, transfer, REPEATS, seconds));
    return *total == (float)count ? 0 : fail(EX_SOFTWARE, "%zu ones add up to %g", count, *total);
}

static int time_pinned_copy(struct transfer *transfer, double *seconds)
{
    struct runtime *runtime = &transfer->runtime;

    TRY(probe_open_daemons_gpu(runtime, transfer->client));
    TRY(VENDOR_CALL(runtime, create_stream, &transfer->stream, STREAM_NON_BLOCKING));
    TRY(VENDOR_CALL(runtime, allocate, &transfer->device, transfer->bytes));
    TRY(VENDOR_CALL(runtime, allocate_pinned, &transfer->pinned, transfer->bytes, 0));
    memset(transfer->pinned, 1, transfer->bytes);
    TRY(bench_best_time(copy_pinned, transfer, REPEATS, seconds));
    runtime->free_pinned(transfer->pinned);
    runtime->free(transfer->device);
    runtime->destroy_stream(transfer->stream);
    runtime_close(runtime);
    return 0;
}

int probe_transfer(gred_client *client, int64_t bytes)
{
    struct transfer transfer = {.client = client, .bytes = (size_t)bytes};
    double ours = INFINITY, pinned = INFINITY;

    TRY(time_daemon(&transfer, &ours));
    TRY(time_pinned_copy(&transfer, &pinned));
    printf("%.0f %.0f\n", (double)bytes / ours, (double)bytes / pinned);
    return 0;
}
