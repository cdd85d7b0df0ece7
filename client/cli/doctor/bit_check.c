#include "client/cli/doctor/bit_check.h"

#include <inttypes.h>
#include <stdlib.h>

#include "client/cli/arguments/job_options.h"
#include "client/cli/doctor/causes.h"
#include "client/cli/jobs/seeded.h"
#include "client/cli/util/failure.h"

/* Each is here for something that a GPU, its compiler or its driver could get wrong. */
static const struct trial {
    gred_op op;
    gred_dtype dtype;
    int64_t shape[2];
    int axis;
    const char *option, *value;
} trials[] = {
    /* the order of additions: across a wave, down columns, and between blocks */
    {GRED_SUM, GRED_F32, {33, 1001}, .axis = 1},
    {GRED_SUM, GRED_BF16, {700, 96}, .axis = 0},
    {GRED_SUM, GRED_F32, {2, 70001}, .axis = GRED_AXES_ALL},
    /* division, square roots and contraction, in both precisions */
    {GRED_STD, GRED_F32, {24, 768}, .axis = 1},
    {GRED_NORM, GRED_F64, {16, 515}, 1, "p", "3"},
    /* ties, which bytes have plenty of */
    {GRED_ARGMAX, GRED_I8, {8, 4099}, .axis = 1},
    /* exp, into subnormal numbers, and log, with rounding to 16 bits */
    {GRED_SOFTMAX, GRED_F32, {16, 2048}, 1, "temperature", "0.03"},
    {GRED_LOG_SOFTMAX, GRED_F16, {64, 77}, .axis = 1},
};

static int run(gred_client *client, struct problem *problem, bool resident, void *result,
               uint64_t bytes)
{
    gred_job job = problem_job(problem);
    uint64_t traffic;
    int code = seeded_allocate(client, problem, resident, &traffic);

    if (!code)
        code = check(client, gred_run(client, &job, NULL));
    if (!code)
        code = check(client, gred_buffer_read(job.out->buffer, 0, result, bytes));
    seeded_release(problem);
    return code;
}

static bool agree(const struct problem *problem, const char *data, const char *expected,
                  const char *got, const char *advice, struct findings *findings)
{
    const gred_tensor *out = &problem->tensors[GRED_ROLE_OUT];
    size_t width = gred_dtype_size(out->dtype);
    int64_t count = element_count(out), wrong = 0, first = 0;
    uint64_t gpu_bits = 0, cpu_bits = 0;

    for (int64_t i = 0; i < count; i++)
        if (memcmp(expected + (size_t)i * width, got + (size_t)i * width, width) != 0 && !wrong++)
            first = i;
    if (!wrong)
        return true;
    memcpy(&gpu_bits, got + (size_t)first * width, width);
    memcpy(&cpu_bits, expected + (size_t)first * width, width);
    findings_add(findings, VERDICT_PROBLEM, "results", advice,
                 "%s on %s data: %" PRId64 " of %" PRId64 " differ; element %" PRId64
                 " is 0x%" PRIx64 ", but 0x%" PRIx64 " on the CPU",
                 problem_phrase(problem).text, data, wrong, count, first, gpu_bits, cpu_bits);
    return false;
}

/* Host data and resident data reach a kernel by different ways. */
static int compare(gred_client *client, const struct problem *problem, char *results,
                   uint64_t bytes, struct findings *findings, unsigned *differing)
{
    struct problem placed = *problem;

    placed.job.device = GRED_DEVICE_CPU;
    TRY(run(client, &placed, false, results, bytes));
    placed.job.device = GRED_DEVICE_GPU;
    for (int resident = 0; resident < 2; resident++) {
        TRY(run(client, &placed, resident, results + bytes, bytes));
        if (!agree(problem, resident ? "resident" : "host", results, results + bytes,
                   *differing ? NULL : WRONG_BITS_ADVICE, findings)) {
            ++*differing;
            break;
        }
    }
    return 0;
}

static int try(gred_client *client, const struct trial *trial, struct findings *findings,
               unsigned *differing)
{
    struct problem problem = problem_on_matrix(trial->op, trial->dtype, trial->shape, trial->axis);
    gred_explanation explanation;

    if (trial->option)
        TRY(job_option_set(&problem.job, trial->option, trial->value));
    TRY(problem_explain(&problem, client, &explanation));

    uint64_t bytes = (uint64_t)gred_tensor_bytes(&problem.tensors[GRED_ROLE_OUT]);
    char *results = malloc(2 * bytes);
    int code =
        results ? compare(client, &problem, results, bytes, findings, differing) : fail_no_memory();

    free(results);
    return code;
}

int bit_check(gred_client *client, const char *runtime, struct findings *findings)
{
    unsigned differing = 0;

    for (size_t i = 0; i < COUNT(trials); i++) {
        int code = try(client, &trials[i], findings, &differing);

        if (code) {
            cause_of_failure(failure_message(), runtime, findings);
            return fail(code, "a job of the check did not run");
        }
    }
    if (differing)
        return fail(EX_SOFTWARE, "%u of %zu jobs give other bits on the GPU than on the CPU",
                    differing, COUNT(trials));
    findings_add(findings, VERDICT_OK, "results", NULL,
                 "%zu jobs, on host and on resident data, give the CPU's bits", COUNT(trials));
    return 0;
}
