#include "server/jobs/job.h"

/* Host data is cut into smaller pieces than resident data, and may need other kernels. */
gred_status job_warm(struct command *command, const struct gred_problem *problem)
{
    struct gred_error *error = &command->task.error;
    struct gred_plan *plan = &command->task.plan, staged;

    GRED_TRY(engine_need_gpu(command->session->engine, &command->device, error));

    struct device *gpu = command->device;

    command->task.kind = TASK_WARM;
    GRED_TRY(gred_plan_make(plan, problem, gpu->partitioner(gpu, problem, 0), error));
    GRED_TRY(gred_plan_make(&staged, problem, gpu->partitioner(gpu, problem, ~0u), error));

    struct gred_pass *both =
        reallocarray(plan->passes, (size_t)plan->count + (size_t)staged.count + 1, sizeof *both);

    if (both)
        plan->passes = both;
    for (int i = 0; both && i < staged.count; i++)
        both[plan->count++] = staged.passes[i];
    gred_plan_free(&staged);
    return both ? job_charge_for_plan(command) : gred_no_memory(error);
}
