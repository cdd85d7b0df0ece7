/* The way of a job through the loop thread: decode, validate, find its memory, place, plan. */
#include <inttypes.h>

#include "server/connection.h"
#include "server/request.h"
#include "server/server.h"

/* An operand of the reply. */
struct returned {
    Gred__Operand operand;
    Gred__Tensor tensor;
    int64_t shape[GRED_MAX_RANK];
};

static gred_status check_bounds(struct task *task, int role, const struct gred_view *view,
                                uint64_t offset, int64_t bytes)
{
    const char *name = gred_role_names[role];

    if (offset > (uint64_t)bytes)
        return gred_invalid(&task->error,
                            "%s begins at byte %" PRIu64 ", past the end of its buffer of %" PRId64,
                            name, offset, bytes);
    if ((int64_t)offset + view->low < 0)
        return gred_invalid(&task->error, "%s reaches %" PRId64 " bytes before its buffer", name,
                            -view->low - (int64_t)offset);
    if ((int64_t)offset + view->high > bytes)
        return gred_invalid(&task->error,
                            "%s reaches %" PRId64 " bytes past the end of its buffer of %" PRId64,
                            name, (int64_t)offset + view->high - bytes, bytes);
    return GRED_OK;
}

/* Puts an output that is in no buffer into the reply, where the job will write it. */
static gred_status return_inline(struct task *task, const struct decoded_job *decoded, int role,
                                 const struct gred_view *view, ProtobufCBinaryData *data)
{
    const Gred__Tensor *source = decoded->sources[role];
    Gred__Reply *reply = &task->reply;
    struct returned *returned;

    if (!reply->outputs)
        GRED_TRY(task_take(task, GRED_SLOTS * sizeof(void *), &reply->outputs));
    GRED_TRY(task_take(task, sizeof *returned, &returned));
    gred__operand__init(&returned->operand);
    gred__tensor__init(&returned->tensor);
    if (source) {
        returned->tensor = *source;
    } else {
        returned->tensor.dtype = (Gred__DataType)view->dtype;
        returned->tensor.n_shape = (size_t)view->rank;
        returned->tensor.shape = memcpy(returned->shape, view->shape, sizeof view->shape);
    }
    if (returned->tensor.storage_case != GRED__TENSOR__STORAGE_DATA) {
        int64_t offset = (int64_t)(returned->tensor.offset < GRED_MAX_SPAN ? returned->tensor.offset
                                                                           : GRED_MAX_SPAN);

        GRED_TRY(request_take_output(task, offset + view->high, &returned->tensor.data));
        returned->tensor.storage_case = GRED__TENSOR__STORAGE_DATA;
    }
    returned->operand.role = (Gred__Role)role;
    returned->operand.tensor = &returned->tensor;
    reply->outputs[reply->n_outputs++] = &returned->operand;
    *data = returned->tensor.data;
    return GRED_OK;
}

static gred_status bind_buffer(struct task *task, int role, const struct gred_view *view,
                               const Gred__Tensor *source)
{
    struct buffer *buffer;
    int64_t offset = (int64_t)source->offset;

    GRED_TRY(buffer_find(task->connection, source->buffer, &buffer, &task->error));
    if (!view->count)
        return GRED_OK;
    GRED_TRY(check_bounds(task, role, view, source->offset, buffer->bytes));
    task_use(task, role, buffer, offset + view->low, offset + view->high, offset);
    return GRED_OK;
}

static gred_status bind_inline(struct task *task, const struct decoded_job *decoded, int role,
                               const struct gred_view *view)
{
    uint64_t offset = decoded->tensors[role].offset;
    ProtobufCBinaryData data = {0};

    if (gred_role_is_output(role))
        GRED_TRY(return_inline(task, decoded, role, view, &data));
    else if (decoded->sources[role]->storage_case == GRED__TENSOR__STORAGE_DATA)
        data = decoded->sources[role]->data;
    else if (view->count)
        return gred_invalid(&task->error, "%s has neither data nor a buffer",
                            gred_role_names[role]);
    if (!view->count)
        return GRED_OK;
    GRED_TRY(check_bounds(task, role, view, offset, (int64_t)data.len));
    task->memory[role].address = (uintptr_t)data.data + offset;
    return GRED_OK;
}

static bool is_in_buffer(const struct decoded_job *decoded, int role)
{
    const Gred__Tensor *source = decoded->sources[role];

    return source && source->storage_case == GRED__TENSOR__STORAGE_BUFFER;
}

static gred_status bind_memory(struct task *task, const struct decoded_job *decoded,
                               const struct gred_problem *problem)
{
    struct gred_whereabouts where[GRED_SLOTS] = {{0}};

    for (int role = 0; role < GRED_SLOTS; role++) {
        const struct gred_view *view = &problem->views[role];

        if (!view->dtype)
            continue;
        GRED_TRY(is_in_buffer(decoded, role) ? bind_buffer(task, role, view, decoded->sources[role])
                                             : bind_inline(task, decoded, role, view));
        /* Inline tensors share space 0, which no buffer has, and there lie apart. */
        if (task->uses[role].buffer)
            where[role] = (struct gred_whereabouts){task->uses[role].buffer->space,
                                                    (int64_t)decoded->tensors[role].offset};
        else
            where[role].offset = (int64_t)task->memory[role].address;
    }
    return gred_problem_check_memory(problem, where, &task->error);
}

/* A device that was asked for is obeyed or refused, never replaced. */
static gred_status place(struct task *task, gred_device wanted, struct device **device)
{
    struct server *server = task->connection->server;
    bool resident = false;

    for (int role = 0; role < GRED_SLOTS; role++)
        resident |= task->memory[role].on_gpu;
    if (resident && wanted == GRED_DEVICE_CPU)
        return gred_fail(&task->error, GRED_ERR_NO_DEVICE,
                         "the job asks for the CPU, but has a tensor in the GPU's memory");
    if (wanted == GRED_DEVICE_AUTO)
        wanted = resident ? GRED_DEVICE_GPU : (gred_device)server->settings.device;
    *device = server->devices[wanted == GRED_DEVICE_GPU ? DEVICE_GPU : DEVICE_CPU];
    if (!*device)
        return gred_fail(&task->error, GRED_ERR_NO_DEVICE, "the daemon has no GPU: %s",
                         server->no_gpu.message);
    return GRED_OK;
}

static gred_status plan(struct task *task, const gred_job *job, const struct gred_problem *problem,
                        struct device **device, const struct gred_cutter **cutter)
{
    GRED_TRY(place(task, job->device, device));
    for (int role = 0; role < GRED_SLOTS; role++)
        task->staged |= problem->views[role].count && !task->memory[role].on_gpu;
    *cutter = (*device)->cutter(*device, problem, task->staged);
    GRED_TRY(gred_plan_make(&task->plan, problem, *cutter, &task->error));
    task->workspace_bytes = task->plan.workspace_bytes;

    int64_t plan_bytes = task->plan.count * (int64_t)sizeof *task->plan.passes;

    GRED_TRY(
        account_charge(task->connection->account, RESOURCE_QUEUED_BYTES, plan_bytes, &task->error));
    task->queued_bytes += plan_bytes;
    return GRED_OK;
}

gred_status job_prepare(struct task *task, const Gred__Job *message, struct device **device)
{
    struct decoded_job decoded;
    struct gred_problem problem;
    const struct gred_cutter *cutter;

    GRED_TRY(job_decode(&decoded, message, &task->error));
    GRED_TRY(gred_problem_make(&problem, &decoded.job, &task->error));
    GRED_TRY(bind_memory(task, &decoded, &problem));
    GRED_TRY(plan(task, &decoded.job, &problem, device, &cutter));
    task->follows = decoded.job.follows;
    if (task->connection->server->settings.log_jobs)
        job_log(&decoded.job, &problem);
    return GRED_OK;
}

static gred_status print_plan(struct task *task, const struct gred_cutter *cutter, char **result)
{
    char *text = NULL;
    size_t size = 0;
    FILE *stream = open_memstream(&text, &size);

    if (!stream)
        return gred_no_memory(&task->error);
    gred_plan_print(&task->plan, cutter, stream);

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
    const struct gred_cutter *cutter;
    struct device *device;
    Gred__Explanation *explanation;

    GRED_TRY(job_decode(&decoded, message, &task->error));
    GRED_TRY(gred_problem_make(&problem, &decoded.job, &task->error));
    for (int role = 0; role < GRED_SLOTS; role++)
        if (is_in_buffer(&decoded, role))
            GRED_TRY(bind_buffer(task, role, &problem.views[role], decoded.sources[role]));
    GRED_TRY(plan(task, &decoded.job, &problem, &device, &cutter));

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
    return print_plan(task, cutter, &explanation->plan);
}
