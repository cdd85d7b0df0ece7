/*
 *   gpu_probe transfer|export|sides|groups BYTES   through $GPUREDUCE_SOCKET
 *   gpu_probe jobs MILLISECONDS                    likewise
 *   gpu_probe free-memory hip|cuda                 needs no daemon
 */
#include "probe.h"

#include <stdlib.h>

#include "lib/util.h"
#include "own_runtime.h"

int probe_open_runtime(struct runtime *runtime, const char *name)
{
    struct gred_error error;

    if (own_runtime_open(runtime, name, &error))
        return fail(EX_UNAVAILABLE, "%s", error.message);
    return 0;
}

int probe_open_daemons_gpu(struct runtime *runtime, gred_client *client)
{
    gred_daemon_info info = {.size = sizeof info};

    TRY(check(client, gred_daemon_status(client, &info)));
    return probe_open_runtime(runtime, info.gpu_runtime);
}

int probe_vendor_code(const struct runtime *runtime, int code, const char *call)
{
    struct gred_error error;

    return runtime_check(runtime, code, call, &error) ? fail(EX_SOFTWARE, "%s", error.message) : 0;
}

int probe_sum(gred_client *client, gred_buffer *x, int64_t count, gred_buffer *total)
{
    gred_tensor in = gred_dense(GRED_F32, 1, &count, NULL),
                out = gred_dense(GRED_F32, 0, NULL, NULL);
    gred_job job = gred_job_of(GRED_SUM, &in, &out);
    gred_report report = {.size = sizeof report};

    in.buffer = x;
    out.buffer = total;
    job.device = GRED_DEVICE_GPU;
    TRY(check(client, gred_run(client, &job, &report)));
    return report.device == GRED_DEVICE_GPU ? 0 : fail(EX_SOFTWARE, "a job left the GPU");
}

int probe_compare_outputs(const struct bench_trial *gpu, const struct bench_trial *cpu)
{
    size_t bytes = (size_t)gred_tensor_bytes(&gpu->out);
    char *result = malloc(bytes);

    if (!result)
        return fail_no_memory();

    int code = check(gpu->bench->client, gred_buffer_read(gpu->out.buffer, 0, result, bytes));

    if (!code && memcmp(result, gred_buffer_data(cpu->out.buffer), bytes) != 0)
        code = fail(EX_SOFTWARE, "%s does not have the CPU's bits", gpu->row->name);
    free(result);
    return code;
}

static int print_free_memory(const char *runtime_name)
{
    struct runtime runtime;
    size_t available = 0, total;

    TRY(probe_open_runtime(&runtime, runtime_name));
    TRY(VENDOR_CALL(&runtime, get_memory, &available, &total));
    printf("%zu\n", available);
    runtime_close(&runtime);
    return 0;
}

static int run(const char *name, const char *argument, gred_client **client)
{
    static const struct {
        const char *name;
        int (*run)(gred_client *, int64_t);
    } probes[] = {{"transfer", probe_transfer},
                  {"export", probe_export},
                  {"sides", probe_sides},
                  {"groups", probe_groups},
                  {"jobs", probe_jobs}};
    int64_t amount = strtoll(argument, NULL, 10);

    if (strcmp(name, "free-memory") == 0)
        return print_free_memory(argument);
    for (size_t i = 0; i < GRED_COUNT(probes); i++) {
        if (strcmp(name, probes[i].name) == 0 && amount > 0) {
            gred_status status = gred_connect(NULL, client);

            TRY(check(*client, status));
            return probes[i].run(*client, amount);
        }
    }
    return fail(EX_USAGE, "see tests/gpu/probe.c for the arguments");
}

int main(int argc, char **argv)
{
    gred_client *client = NULL;
    int code = argc == 3 ? run(argv[1], argv[2], &client) : run("", "", &client);

    if (code)
        notify("%s", failure_message());
    gred_disconnect(client);
    return code;
}
