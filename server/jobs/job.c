#include "server/jobs/job.h"

static void weigh(struct command *command, const gred_job *job, const struct gred_problem *problem)
{
    struct workload *workload = &command->workload;
    struct task *task = &command->task;

    workload->op = job->op;
    workload->dtype = problem->views[GRED_X].dtype;
    for (int slot = 0; slot < GRED_SLOTS; slot++) {
        const struct gred_view *view = &problem->views[slot];

        workload->bytes += view->count * view->item;
        workload->resident |= task->memory[slot].on_gpu;
        task->staged |= (unsigned)(view->count && !task->memory[slot].on_gpu) << slot;
    }
    task->bytes = workload->bytes;
}

static gred_status plan_for(struct command *command, struct device *device,
                            const struct gred_problem *problem, struct prepared_job *prepared)
{
    struct task *task = &command->task;
    struct gred_plan *plan = &task->plan;
    bool reuses = prepared && device->number == DEVICE_CPU;

    command->device = device;
    gred_plan_free(plan);
    if (reuses && prepared->planned && (plan->passes = malloc(sizeof *plan->passes))) {
        plan->passes[plan->count++] = prepared->pass;
        return GRED_OK;
    }
    GRED_TRY(gred_plan_make(plan, problem, device->partitioner(device, problem, task->staged),
                            &task->error));
    if (reuses && (prepared->planned = plan->count == 1 && !plan->workspace_bytes))
        prepared->pass = plan->passes[0];
    return GRED_OK;
}

/* The job is on host data, and either device will do. */
static gred_status plan_for_soonest(struct command *command, const struct gred_problem *problem,
                                    struct prepared_job *prepared)
{
    struct engine *engine = command->session->engine;
    bool will_run = command->task.kind == TASK_JOB;
    struct device *device =
        engine->devices[placement_choose(&engine->placement, &command->workload, will_run)];

    GRED_TRY(plan_for(command, device, problem, prepared));

    /* A plan that needs the device's memory might fail for want of it, where the CPU's would not.
     */
    if (!command->task.plan.needs_device_memory &&
        (!will_run || !device->has_kernels || device->has_kernels(device, &command->task.plan)))
        return GRED_OK;
    placement_postpone(&engine->placement, &command->workload);
    return plan_for(command, engine->devices[DEVICE_CPU], problem, prepared);
}

/* A device that was asked for is obeyed or refused, never replaced. */
gred_status job_place(struct command *command, const gred_job *job,
                      const struct gred_problem *problem, struct prepared_job *prepared)
{
    struct engine *engine = command->session->engine;
    struct device *device = engine->devices[DEVICE_CPU];
    gred_device wanted = job->device;

    weigh(command, job, problem);
    if (command->workload.resident && wanted == GRED_DEVICE_CPU)
        return gred_fail(&command->task.error, GRED_ERR_NO_DEVICE,
                         "the job asks for the CPU, but has a tensor in the GPU's memory");
    if (wanted == GRED_DEVICE_AUTO)
        wanted =
            command->workload.resident ? GRED_DEVICE_GPU : (gred_device)engine->settings->device;
    if (wanted == GRED_DEVICE_AUTO && engine->devices[DEVICE_GPU])
        return plan_for_soonest(command, problem, prepared);
    if (wanted == GRED_DEVICE_GPU)
        GRED_TRY(engine_need_gpu(engine, &device, &command->task.error));
    return plan_for(command, device, problem, prepared);
}

gred_status job_charge_for_plan(struct command *command)
{
    struct task *task = &command->task;
    int64_t bytes = task->plan.count * (int64_t)sizeof *task->plan.passes;

    GRED_TRY(account_charge(task->account, RESOURCE_QUEUED_BYTES, bytes, &task->error));
    command->plan_charge = bytes;
    return GRED_OK;
}

gred_status job_plan(struct command *command, const gred_job *job,
                     const struct gred_problem *problem, struct prepared_job *prepared)
{
    struct task *task = &command->task;

    task->kind = TASK_JOB;
    GRED_TRY(job_check_memory(task, problem));
    GRED_TRY(job_place(command, job, problem, prepared));
    task->workspace_bytes = task->plan.workspace_bytes;
    return job_charge_for_plan(command);
}
