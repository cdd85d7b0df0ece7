/* The way of a job through the loop thread: decode, validate, find its memory, place, plan. */
#include "server/jobs/prepared.h"
#include "server/server.h"
#include "server/transport/connection.h"

static void weigh(struct task *task, const gred_job *job, const struct gred_problem *problem)
{
    task->workload.op = job->op;
    task->workload.dtype = problem->views[GRED_X].dtype;
    for (int role = 0; role < GRED_SLOTS; role++) {
        const struct gred_view *view = &problem->views[role];

        task->workload.bytes += view->count * view->item;
        task->workload.resident |= task->memory[role].on_gpu;
        task->staged |= view->count && !task->memory[role].on_gpu;
    }
}

static gred_status plan_for(struct task *task, const struct gred_problem *problem,
                            struct device *device)
{
    struct prepared_job *prepared = device->number == DEVICE_CPU ? task->prepared : NULL;
    struct gred_plan *plan = &task->plan;

    gred_plan_free(plan);
    if (prepared && prepared->planned && (plan->passes = malloc(sizeof *plan->passes))) {
        plan->passes[plan->count++] = prepared->pass;
        return GRED_OK;
    }
    GRED_TRY(gred_plan_make(plan, problem, device->partitioner(device, problem, task->staged),
                            &task->error));
    if (prepared && (prepared->planned = plan->count == 1 && !plan->workspace_bytes))
        prepared->pass = plan->passes[0];
    return GRED_OK;
}

/* The job is on host data, and either device will do. */
static gred_status plan_for_soonest(struct task *task, const struct gred_problem *problem,
                                    struct device **device)
{
    struct server *server = task->connection->server;
    bool for_real = task->kind == TASK_JOB;

    *device = server->devices[placement_choose(&server->placement, &task->workload, for_real)];
    GRED_TRY(plan_for(task, problem, *device));
    if (!for_real || !(*device)->has_kernels || (*device)->has_kernels(*device, &task->plan))
        return GRED_OK;
    placement_postpone(&server->placement, &task->workload);
    *device = server->devices[DEVICE_CPU];
    return plan_for(task, problem, *device);
}

/* A device that was asked for is obeyed or refused, never replaced. */
static gred_status place_and_plan(struct task *task, const gred_job *job,
                                  const struct gred_problem *problem, struct device **device)
{
    struct server *server = task->connection->server;
    gred_device wanted = job->device;

    weigh(task, job, problem);
    if (task->workload.resident && wanted == GRED_DEVICE_CPU)
        return gred_fail(&task->error, GRED_ERR_NO_DEVICE,
                         "the job asks for the CPU, but has a tensor in the GPU's memory");
    if (wanted == GRED_DEVICE_AUTO)
        wanted = task->workload.resident ? GRED_DEVICE_GPU : (gred_device)server->settings.device;
    if (wanted == GRED_DEVICE_AUTO && server->devices[DEVICE_GPU])
        return plan_for_soonest(task, problem, device);
    *device = server->devices[DEVICE_CPU];
    if (wanted == GRED_DEVICE_GPU)
        GRED_TRY(request_need_gpu(task, device));
    return plan_for(task, problem, *device);
}

static gred_status charge_for_plan(struct task *task)
{
    int64_t bytes = task->plan.count * (int64_t)sizeof *task->plan.passes;

    GRED_TRY(account_charge(task->connection->account, RESOURCE_QUEUED_BYTES, bytes, &task->error));
    task->queued_bytes += bytes;
    return GRED_OK;
}

/* What is left to do once a job's tensors have their memory. */
static gred_status make_ready(struct task *task, const gred_job *job,
                              const struct gred_problem *problem, struct device **device)
{
    GRED_TRY(job_check_memory(task, problem));
    GRED_TRY(place_and_plan(task, job, problem, device));
    task->workspace_bytes = task->plan.workspace_bytes;
    return charge_for_plan(task);
}

gred_status job_prepare(struct task *task, const Gred__Job *message, struct device **device)
{
    struct decoded_job decoded;
    struct gred_problem problem;

    task->follows = message->follows;
    task->deadline_us = message->deadline_us;
    GRED_TRY(job_decode(&decoded, message, &task->error));
    GRED_TRY(gred_problem_make(&problem, &decoded.job, &task->error));
    if (message->keep_as)
        GRED_TRY(prepared_job_store(task, message->keep_as, &decoded, &problem));
    GRED_TRY(job_bind_memory(task, &decoded, &problem));
    GRED_TRY(make_ready(task, &decoded.job, &problem, device));
    if (task->connection->server->settings.log_jobs)
        job_log(&decoded.job, &problem);
    return GRED_OK;
}

gred_status job_repeat(struct task *task, const Gred__Repeat *message, struct device **device)
{
    size_t wanted = 0, used = 0;

    task->follows = message->follows;
    task->deadline_us = message->deadline_us;
    GRED_TRY(prepared_job_find(task, message->kept, &task->prepared));

    const struct gred_problem *problem = &task->prepared->problem;

    for (int role = 0; role < GRED_SLOTS; role++)
        wanted += problem->views[role].dtype ? 2 : 0;
    if (message->n_places != wanted)
        return gred_invalid(&task->error, "the job needs %zu numbers for its places, not %zu",
                            wanted, message->n_places);
    for (int role = 0; role < GRED_SLOTS; role++) {
        if (!problem->views[role].dtype)
            continue;
        GRED_TRY(
            job_bind_buffer(task, problem, role, message->places[used], message->places[used + 1]));
        used += 2;
    }
    GRED_TRY(make_ready(task, &task->prepared->job, problem, device));
    if (task->connection->server->settings.log_jobs)
        prepared_job_log(task->prepared);
    return GRED_OK;
}

/* Host data is cut into smaller pieces than resident data, and may need other kernels. */
gred_status job_warm(struct task *task, const Gred__Job *message, struct device **device)
{
    struct decoded_job decoded;
    struct gred_problem problem;
    struct gred_plan *plan = &task->plan, staged;

    task->kind = TASK_WARM;
    GRED_TRY(job_decode(&decoded, message, &task->error));
    GRED_TRY(gred_problem_make(&problem, &decoded.job, &task->error));
    GRED_TRY(request_need_gpu(task, device));
    GRED_TRY(plan_for(task, &problem, *device));
    GRED_TRY(gred_plan_make(&staged, &problem, (*device)->partitioner(*device, &problem, true),
                            &task->error));

    struct gred_pass *both =
        reallocarray(plan->passes, (size_t)plan->count + (size_t)staged.count + 1, sizeof *both);

    if (both)
        plan->passes = both;
    for (int i = 0; both && i < staged.count; i++)
        both[plan->count++] = staged.passes[i];
    gred_plan_free(&staged);
    return both ? charge_for_plan(task) : gred_no_memory(&task->error);
}

static gred_status print_plan(struct task *task, const struct gred_partitioner *partitioner,
                              char **result)
{
    char *text = NULL;
    size_t size = 0;
    FILE *stream = open_memstream(&text, &size);

    if (!stream)
        return gred_no_memory(&task->error);
    gred_plan_print(&task->plan, partitioner, stream);

    gred_status status =
        fclose(stream) ? gred_no_memory(&task->error) : task_take(task, (int64_t)size + 1, result);

    if (!status)
        memcpy(*result, text, size);
    free(text);
    return status;
}

gred_status job_explain(struct task *task, const Gred__Job *message)
{
    struct decoded_job decoded;
    struct gred_problem problem;
    const struct gred_view *out = &problem.views[GRED_OUT];
    struct device *device;
    Gred__Explanation *explanation;

    GRED_TRY(job_decode(&decoded, message, &task->error));
    GRED_TRY(gred_problem_make(&problem, &decoded.job, &task->error));
    for (int role = 0; role < GRED_SLOTS; role++)
        if (job_has_buffer(&decoded, role))
            GRED_TRY(job_bind_buffer(task, &problem, role, decoded.sources[role]->buffer,
                                     decoded.sources[role]->offset));
    GRED_TRY(place_and_plan(task, &decoded.job, &problem, &device));

    GRED_TRY(task_take(task, sizeof *explanation, &explanation));
    gred__explanation__init(explanation);
    GRED_TRY(task_take(task, sizeof out->shape, &explanation->out_shape));
    memcpy(explanation->out_shape, out->shape, sizeof out->shape);
    explanation->n_out_shape = (size_t)out->rank;
    explanation->out_dtype = (Gred__DataType)out->dtype;
    explanation->device = (Gred__Device)device_kind(device);
    explanation->passes = (uint32_t)task->plan.count;
    explanation->workspace_bytes = (uint64_t)task->plan.workspace_bytes;
    task->reply.explanation = explanation;
    return print_plan(task, device->partitioner(device, &problem, task->staged),
                      &explanation->plan);
}
