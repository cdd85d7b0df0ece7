/* Finds the memory of a job's tensors, in buffers or in the caller's hands, and checks their
 * bounds. */
#include <inttypes.h>

#include "proto/replaced.h"
#include "server/jobs/job.h"

gred_status job_check_bounds(const char *name, const struct gred_view *view, uint64_t offset,
                             int64_t bytes, struct gred_error *error)
{
    if (offset > (uint64_t)bytes)
        return gred_invalid(error,
                            "%s begins at byte %" PRIu64 ", past the end of its buffer of %" PRId64,
                            name, offset, bytes);
    if ((int64_t)offset + view->low < 0)
        return gred_invalid(error, "%s reaches %" PRId64 " bytes before its buffer", name,
                            -view->low - (int64_t)offset);
    if ((int64_t)offset + view->high > bytes)
        return gred_invalid(error,
                            "%s reaches %" PRId64 " bytes past the end of its buffer of %" PRId64,
                            name, (int64_t)offset + view->high - bytes, bytes);
    return GRED_OK;
}

gred_status job_follow(struct command *command, int slot, uint64_t number, gred_tensor *tensor)
{
    struct gred_error *error = &command->task.error;
    struct handle *handle;

    GRED_TRY(handle_find_latest(&command->session->handles, number, &handle, error));
    if (!handle_is_outdated(handle) || gred_slot_is_output(slot))
        return GRED_OK;
    command->followed |= 1u << slot;
    return gred_tensor_follow(tensor, &handle->latest->tensor, error);
}

gred_status job_bind_buffer(struct command *command, const struct gred_problem *problem, int slot,
                            uint64_t number, uint64_t start)
{
    const struct gred_view *view = &problem->views[slot];
    struct gred_error *error = &command->task.error;
    bool followed = command->followed >> slot & 1;
    struct handle *handle;

    GRED_TRY((followed ? handle_find_latest : handle_find)(&command->session->handles, number,
                                                           &handle, error));
    if (followed)
        start = handle->latest->tensor.offset;
    if (handle->opened && !command->version) {
        command->version = followed ? handle->latest->version : handle->version;
        command->series = handle->latest->series;
    }

    int64_t offset = (int64_t)start;

    if (!view->count)
        return GRED_OK;
    GRED_TRY(
        job_check_bounds(gred_operand_label(problem, slot), view, start, handle->bytes, error));
    return command_use(command, slot, handle, offset + view->low, offset + view->high, offset);
}

gred_status job_bind_host(struct command *command, const struct gred_problem *problem, int slot,
                          void *data, int64_t bytes, uint64_t start)
{
    const struct gred_view *view = &problem->views[slot];
    struct task *task = &command->task;

    if (!view->count)
        return GRED_OK;
    GRED_TRY(job_check_bounds(gred_operand_label(problem, slot), view, start, bytes, &task->error));
    task->memory[slot].address = (uintptr_t)data + start;
    return GRED_OK;
}

gred_status job_check_memory(struct task *task, const struct gred_problem *problem)
{
    struct gred_location where[GRED_SLOTS] = {{0}};

    /* Tensors outside buffers share space 0, which no buffer has, and there lie apart. */
    for (int slot = 0; slot < GRED_SLOTS; slot++) {
        const struct use *use = &task->uses[slot];

        where[slot].space = use->buffer ? use->buffer->space : 0;
        where[slot].offset = use->buffer ? use->from - problem->views[slot].low
                                         : (int64_t)task->memory[slot].address;
    }
    return gred_problem_check_memory(problem, where, &task->error);
}
