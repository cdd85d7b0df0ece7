/* Finds the memory of a job's tensors, in buffers or in its messages, and checks their bounds. */
#include <inttypes.h>

#include "server/transport/connection.h"
#include "server/transport/request.h"

/* An operand of the reply. */
struct returned {
    Gred__Operand operand;
    Gred__Tensor tensor;
    int64_t shape[GRED_MAX_RANK];
};

gred_status job_check_bounds(struct task *task, const char *name, const struct gred_view *view,
                             uint64_t offset, int64_t bytes)
{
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
    returned->operand.role = (Gred__Role)gred_role_on_wire(role);
    returned->operand.tensor = &returned->tensor;
    reply->outputs[reply->n_outputs++] = &returned->operand;
    *data = returned->tensor.data;
    return GRED_OK;
}

gred_status job_bind_buffer(struct task *task, const struct gred_problem *problem, int role,
                            uint64_t number, uint64_t start)
{
    const struct gred_view *view = &problem->views[role];
    struct handle *handle;
    int64_t offset = (int64_t)start;

    GRED_TRY(handle_find(task->connection, number, &handle, &task->error));
    if (!view->count)
        return GRED_OK;
    GRED_TRY(job_check_bounds(task, gred_role_names[role], view, start, handle->bytes));
    return task_use(task, role, handle, offset + view->low, offset + view->high, offset);
}

static gred_status bind_inline(struct task *task, const struct decoded_job *decoded,
                               const struct gred_problem *problem, int role)
{
    const struct gred_view *view = &problem->views[role];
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
    GRED_TRY(job_check_bounds(task, gred_role_names[role], view, offset, (int64_t)data.len));
    task->memory[role].address = (uintptr_t)data.data + offset;
    return GRED_OK;
}

gred_status job_check_memory(struct task *task, const struct gred_problem *problem)
{
    struct gred_whereabouts where[GRED_SLOTS] = {{0}};

    /* Inline tensors share space 0, which no buffer has, and there lie apart. */
    for (int role = 0; role < GRED_SLOTS; role++) {
        const struct use *use = &task->uses[role];

        where[role].space = use->buffer ? use->buffer->space : 0;
        where[role].offset = use->buffer ? use->from - problem->views[role].low
                                         : (int64_t)task->memory[role].address;
    }
    return gred_problem_check_memory(problem, where, &task->error);
}

gred_status job_bind_memory(struct task *task, const struct decoded_job *decoded,
                            const struct gred_problem *problem)
{
    for (int role = 0; role < GRED_SLOTS; role++) {
        const Gred__Tensor *source = decoded->sources[role];

        if (problem->views[role].dtype)
            GRED_TRY(job_has_buffer(decoded, role)
                         ? job_bind_buffer(task, problem, role, source->buffer, source->offset)
                         : bind_inline(task, decoded, problem, role));
    }
    return GRED_OK;
}
