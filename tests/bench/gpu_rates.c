/* The GPU's memory floor. A client cannot measure it, so this opens the runtime itself. */
#include <math.h>

#include "parts.h"
#include "tests/gpu/own_runtime.h"

#define REPEATS 5

struct device_copy {
    struct runtime runtime;
    struct gred_error error;
    void *stream;
    uint64_t memory;
    size_t bytes;
};

static int copy_on_device(void *argument)
{
    struct device_copy *copy = argument;

    if (RUNTIME_CALL(&copy->runtime, &copy->error, copy, copy->memory + copy->bytes, copy->memory,
                     copy->bytes, copy->stream) ||
        RUNTIME_CALL(&copy->runtime, &copy->error, synchronize, copy->stream))
        return fail(EX_SOFTWARE, "%s", copy->error.message);
    return 0;
}

int gpu_rates(const char *runtime_name, int64_t bytes, struct bench_rates *rates)
{
    struct device_copy copy = {.bytes = (size_t)bytes};
    struct runtime *runtime = &copy.runtime;
    double seconds = INFINITY;

    if (own_runtime_open(runtime, runtime_name, &copy.error) ||
        RUNTIME_CALL(runtime, &copy.error, create_stream, &copy.stream, STREAM_NON_BLOCKING) ||
        RUNTIME_CALL(runtime, &copy.error, allocate, &copy.memory, 2 * copy.bytes))
        return fail(EX_UNAVAILABLE, "%s", copy.error.message);

    int code = bench_best_time(copy_on_device, &copy, REPEATS, &seconds);

    rates->read = rates->copy = 2.0 * (double)bytes / seconds;
    runtime->free(copy.memory);
    runtime->destroy_stream(copy.stream);
    runtime_close(runtime);
    return code;
}
