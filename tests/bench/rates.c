/* How fast the memory is: the yardstick for every row. */
#include <err.h>
#include <math.h>
#include <pthread.h>
#include <sysexits.h>
#include <time.h>

#include "bench.h"
#include "server/gpu/runtime.h"

#define MOST_THREADS 1024

static double now(void)
{
    struct timespec time;

    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec * 1e-9;
}

double best_time(void (*run)(void *), void *context, int repeats)
{
    double best = INFINITY;

    run(context);
    while (repeats--) {
        double start = now();

        run(context);
        best = fmin(best, now() - start);
    }
    return best;
}

/* ---- The host ---- */

typedef uint64_t half_line __attribute__((vector_size(32)));

struct sweep {
    char *from, *to; /* `to` is NULL for a read */
    int64_t bytes;
    int threads, streams;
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

static void sweep_all(void *argument)
{
    const struct sweep *whole = argument;
    int64_t share = whole->bytes / whole->threads / 64 * 64;
    struct sweep parts[MOST_THREADS];
    pthread_t threads[MOST_THREADS];
    pthread_attr_t attributes;
    cpu_set_t allowed, one;
    int core = -1;

    if (sched_getaffinity(0, sizeof allowed, &allowed) || pthread_attr_init(&attributes))
        err(EX_OSERR, "cannot tell which cores there are");
    for (int i = 0; i < whole->threads; i++) {
        parts[i] = (struct sweep){.from = whole->from + i * share,
                                  .to = whole->to ? whole->to + i * share : NULL,
                                  .bytes = share,
                                  .streams = whole->streams};
        /* A new thread may otherwise spend much of its short life beside another on one core. */
        do
            core = (core + 1) % CPU_SETSIZE;
        while (!CPU_ISSET(core, &allowed));
        CPU_ZERO(&one);
        CPU_SET(core, &one);
        if (pthread_attr_setaffinity_np(&attributes, sizeof one, &one) ||
            pthread_create(&threads[i], &attributes, sweep_part, &parts[i]))
            errx(EX_OSERR, "cannot start a thread");
    }
    for (int i = 0; i < whole->threads; i++)
        pthread_join(threads[i], NULL);
    pthread_attr_destroy(&attributes);
}

/* Some processors read faster from several places at once, so the best of four ways counts. */
struct rates host_rates(char *from, char *to, int64_t bytes, int threads, int repeats)
{
    struct sweep sweep = {.from = from, .to = to, .bytes = bytes, .threads = threads};
    struct rates rates = {.copy = 2.0 * (double)bytes / best_time(sweep_all, &sweep, repeats)};

    sweep.to = NULL;
    for (sweep.streams = 1; sweep.streams <= 8; sweep.streams *= 2)
        rates.read = fmax(rates.read, (double)bytes / best_time(sweep_all, &sweep, repeats));
    return rates;
}

/* ---- The GPU ---- */

struct device_copy {
    struct runtime runtime;
    struct gred_error error;
    void *stream;
    uint64_t memory;
    size_t bytes;
};

static void copy_on_device(void *argument)
{
    struct device_copy *copy = argument;

    if (RUNTIME_CALL(&copy->runtime, &copy->error, copy, copy->memory + copy->bytes, copy->memory,
                     copy->bytes, copy->stream) ||
        RUNTIME_CALL(&copy->runtime, &copy->error, synchronize, copy->stream))
        errx(EX_SOFTWARE, "%s", copy->error.message);
}

struct rates gpu_rates(const char *runtime_name, int64_t bytes, int repeats)
{
    struct device_copy copy = {.bytes = (size_t)bytes};
    struct runtime *runtime = &copy.runtime;
    int vendor = strcmp(runtime_name, "hip") == 0 ? VENDOR_HIP : VENDOR_CUDA;

    if (runtime_open(runtime, &gpu_vendors[vendor], &copy.error) ||
        RUNTIME_CALL(runtime, &copy.error, create_stream, &copy.stream, STREAM_NON_BLOCKING) ||
        RUNTIME_CALL(runtime, &copy.error, allocate, &copy.memory, 2 * copy.bytes))
        errx(EX_UNAVAILABLE, "%s", copy.error.message);

    double rate = 2.0 * (double)bytes / best_time(copy_on_device, &copy, repeats);

    runtime->free(copy.memory);
    runtime->destroy_stream(copy.stream);
    runtime_close(runtime);
    return (struct rates){rate, rate};
}
