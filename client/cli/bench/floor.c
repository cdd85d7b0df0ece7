/* How fast the memory is: the yardstick for every row. */
#include <math.h>
#include <pthread.h>
#include <stdlib.h>

#include "client/cli/bench/bench.h"
#include "client/cli/jobs/problem.h"
#include "client/cli/util/failure.h"

#define REPEATS 3
#define MOST_STREAMS 8

/* A longer softmax row cannot be expected to stay in a cache between its two reads. */
#define CACHED_ROW_BYTES (1 << 20)

typedef uint64_t half_line __attribute__((vector_size(32)));

struct sweep {
    const char *from;
    char *to; /* NULL for a read */
    int64_t bytes;
    int threads, streams;
    pthread_t thread;
    volatile uint64_t sink;
};

#if defined(__x86_64__)
__attribute__((target_clones("avx2", "default")))
#endif
static uint64_t
read_streams(const char *from, int64_t bytes, int streams)
{
    int64_t length = bytes / streams / 64 * 64;
    half_line even = {0}, odd = {0};

    for (int64_t at = 0; at < length; at += 64) {
        for (int stream = 0; stream < streams; stream++) {
            const half_line *line = (const half_line *)(const void *)(from + stream * length + at);

            even ^= line[0];
            odd ^= line[1];
        }
    }
    even ^= odd;
    return even[0] ^ even[1] ^ even[2] ^ even[3];
}

static void *sweep_part(void *argument)
{
    struct sweep *part = argument;

    if (part->to)
        memcpy(part->to, part->from, (size_t)part->bytes);
    else
        part->sink = read_streams(part->from, part->bytes, part->streams);
    return NULL;
}

/* A new thread may otherwise spend much of its short life beside another on one core. */
static bool start_on_next_core(struct sweep *part, int *core)
{
    pthread_attr_t attributes;
    cpu_set_t cores;

    if (sched_getaffinity(0, sizeof cores, &cores) || pthread_attr_init(&attributes))
        return false;
    do
        *core = (*core + 1) % CPU_SETSIZE;
    while (!CPU_ISSET(*core, &cores));
    CPU_ZERO(&cores);
    CPU_SET(*core, &cores);

    bool started = pthread_attr_setaffinity_np(&attributes, sizeof cores, &cores) == 0 &&
                   pthread_create(&part->thread, &attributes, sweep_part, part) == 0;

    pthread_attr_destroy(&attributes);
    return started;
}

static int sweep_all(void *argument)
{
    const struct sweep *whole = argument;
    int64_t share = whole->bytes / whole->threads / 64 * 64;
    struct sweep *parts = calloc((size_t)whole->threads, sizeof *parts);
    int started = 0, core = -1;

    if (!parts)
        return fail_no_memory();
    for (; started < whole->threads; started++) {
        parts[started] = (struct sweep){.from = whole->from + started * share,
                                        .to = whole->to ? whole->to + started * share : NULL,
                                        .bytes = share,
                                        .streams = whole->streams};
        if (!start_on_next_core(&parts[started], &core))
            break;
    }
    for (int i = 0; i < started; i++)
        pthread_join(parts[i].thread, NULL);
    free(parts);
    return started == whole->threads ? 0 : fail(EX_OSERR, "cannot start a thread");
}

/* Some processors read faster from several places at once, so the best of four ways counts. */
int bench_host_rates(const struct bench *bench, struct bench_rates *rates)
{
    struct sweep sweep = {.from = gred_buffer_data(bench->dy),
                          .to = gred_buffer_data(bench->out),
                          .bytes = bench->capacity,
                          .threads = bench->threads};
    double copying = INFINITY, reading = INFINITY;

    TRY(bench_best_time(sweep_all, &sweep, REPEATS, &copying));
    sweep.to = NULL;
    for (sweep.streams = 1; sweep.streams <= MOST_STREAMS; sweep.streams *= 2)
        TRY(bench_best_time(sweep_all, &sweep, REPEATS, &reading));
    rates->copy = fmax(rates->copy, 2 * (double)sweep.bytes / copying);
    rates->read = fmax(rates->read, (double)sweep.bytes / reading);
    return 0;
}

struct bench_traffic bench_traffic(const struct bench_trial *trial)
{
    double read = (double)gred_tensor_bytes(&trial->x) * (trial->job.dy ? 2 : 1) +
                  (trial->job.y ? (double)gred_tensor_bytes(trial->job.y) : 0);
    int64_t row_bytes = bench_row_length(trial->row) * (int64_t)gred_dtype_size(trial->x.dtype);
    bool twice =
        element_count(&trial->out) == element_count(&trial->x) && row_bytes > CACHED_ROW_BYTES;

    return (struct bench_traffic){read + (double)trial->operand_bytes, twice ? read : 0,
                                  (double)gred_tensor_bytes(&trial->out)};
}

/* What is written is copied from the input; the rest of the input is only read. */
double bench_floor_seconds(struct bench_traffic traffic, struct bench_rates rates)
{
    return 2 * traffic.written / rates.copy +
           (traffic.read + traffic.read_again - traffic.written) / rates.read;
}
