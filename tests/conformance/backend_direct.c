/* Plans and runs a job in this process, with no daemon. */
#include <inttypes.h>

#include "backend.h"
#include "kernels/cpu/cpu.h"

struct direct {
    struct backend base;
    const struct cpu_variant *variant;
    void *scratch;
};

static struct cpu_partitioner choose_partitioner(const struct trial *trial, struct random *random)
{
    static const int threads[] = {1, 2, 3, 16, 64};
    static const int64_t slices[] = {16, 16, 100, 512, 4096, 50000, 1 << 20, 1 << 24};

    if (!random)
        return cpu_partitioner(1, 1 << 20);

    int chosen = PICK(random, threads);
    int64_t slice = PICK(random, slices);

    /* Millions of slices would add nothing but time. */
    return cpu_partitioner(chosen,
                           larger(slice, shape_count(&trial->tensors[X].shape, ALL_AXES) >> 12));
}

/* Slices run `leap` apart, which is 1 or a prime; or backwards. */
static void execute(const struct direct *direct, const struct gred_plan *plan, const gred_job *job,
                    int64_t leap, struct outcome *outcome)
{
    char *memory[GRED_MEMORIES] = {[GRED_WORKSPACE] = allocate(plan->workspace_bytes)};
    struct gred_error error;

    memset(memory[GRED_WORKSPACE], plan->needs_zeros ? 0 : 0xff, plan->workspace_bytes);
    for (int role = 0; role < GRED_SLOTS; role++)
        memory[role] = gred_job_tensor(job, role) ? gred_job_tensor(job, role)->data : NULL;
    for (int p = 0; p < plan->count; p++) {
        const struct gred_pass *pass = &plan->passes[p];
        int64_t slices = gred_pass_slices(pass);

        for (int64_t i = 0; i < slices; i++)
            cpu_run_slice(direct->variant, pass,
                          gred_pass_slice(pass, (leap > 0 ? i * leap : slices - 1 - i) % slices),
                          memory, direct->scratch, NULL);
        outcome->slices += slices;
    }
    if ((outcome->status = gred_plan_judge(plan, (void *)memory[GRED_WORKSPACE], &error)))
        snprintf(outcome->message, sizeof outcome->message, "%s", error.message);
    free(memory[GRED_WORKSPACE]);
}

static struct outcome run(struct backend *backend, const struct trial *trial,
                          unsigned char *const memory[ROLES], struct random *random)
{
    static const int64_t leaps[] = {1, -1, 1000000007};
    const struct direct *direct = (const struct direct *)backend;
    struct cpu_partitioner partitioner = choose_partitioner(trial, random);
    gred_tensor views[ROLES];
    gred_job job = trial_job(trial, memory, views);
    struct outcome outcome = {0};
    struct gred_problem problem;
    struct gred_error error;
    struct gred_plan plan;
    size_t length;

    snprintf(outcome.manner, sizeof outcome.manner, "%s, %d threads, slices of %" PRId64,
             direct->variant->name, partitioner.threads, partitioner.slice_elements);
    if (gred_problem_make(&problem, &job, &error) ||
        gred_plan_make(&plan, &problem, &partitioner.base, &error)) {
        outcome.status = error.status;
        snprintf(outcome.message, sizeof outcome.message, "%s", error.message);
        return outcome;
    }

    FILE *stream = needed(open_memstream(&outcome.plan, &length));

    gred_plan_print(&plan, &partitioner.base, stream);
    fclose(stream);
    execute(direct, &plan, &job, random ? PICK(random, leaps) : 1, &outcome);
    gred_plan_free(&plan);
    return outcome;
}

static void close_direct(struct backend *backend)
{
    free(((struct direct *)backend)->scratch);
    free(backend);
}

struct backend *direct_open(const char *name)
{
    const struct cpu_variant *variant =
        strcmp(name, "best") == 0 ? cpu_variant_at(0) : cpu_variant_named(name);

    if (!variant) {
        fprintf(stderr, "conformance: this processor cannot run the variant '%s'\n", name);
        return NULL;
    }

    struct direct *direct = allocate(sizeof *direct);

    *direct =
        (struct direct){{GRED_DEVICE_CPU, run, close_direct}, variant, allocate(CPU_SCRATCH_BYTES)};
    return &direct->base;
}
