/* The commands that allocate and copy buffers. */
#include <inttypes.h>

#include "server/jobs/session.h"

#define HOST_COPY_SLICE_BYTES (4 * GRED_MIB)
#define GPU_CLEAR_SLICE_BYTES GRED_GIB

/* Drivers carve smaller allocations out of blocks this large, and a handle exposes the block. */
#define EXPORT_UNIT_BYTES (2 * GRED_MIB)

void command_allocate(struct command *command, uint64_t bytes, gred_ipc_handle *exported)
{
    struct device **devices = command->session->engine->devices;
    struct task *task = &command->task;

    if (exported && bytes < GRED_MAX_SPAN)
        bytes = (uint64_t)gred_round_up(gred_max((int64_t)bytes, 1), EXPORT_UNIT_BYTES);
    task->kind = TASK_ALLOCATE;
    task->workspace_bytes = task->bytes = bytes < INT64_MAX ? (int64_t)bytes : INT64_MAX;
    task->slice_bytes = GPU_CLEAR_SLICE_BYTES;
    task->result = exported;
    command->device = devices[devices[DEVICE_GPU] ? DEVICE_GPU : DEVICE_CPU];
}

gred_status command_use_range(struct command *command, int slot, uint64_t number, uint64_t offset,
                              uint64_t bytes)
{
    struct gred_error *error = &command->task.error;
    struct handle *handle;

    GRED_TRY(handle_find(&command->session->handles, number, &handle, error));
    if (offset > (uint64_t)handle->bytes || bytes > (uint64_t)handle->bytes - offset)
        return gred_invalid(error,
                            "%" PRIu64 " bytes at offset %" PRIu64
                            " reach past the end of a buffer of %" PRId64,
                            bytes, offset, handle->bytes);
    return command_use(command, slot, handle, (int64_t)offset, (int64_t)(offset + bytes),
                       (int64_t)offset);
}

gred_status command_copy(struct command *command, int64_t bytes)
{
    struct engine *engine = command->session->engine;
    struct task *task = &command->task;
    bool on_gpu = task->memory[GRED_X].on_gpu || task->memory[GRED_OUT].on_gpu;

    if (uses_overlap(&task->uses[GRED_X], &task->uses[GRED_OUT]))
        return gred_invalid(&task->error, "the two ranges of a copy overlap");
    task->kind = TASK_COPY;
    task->bytes = bytes;
    task->slice_bytes = on_gpu ? engine->settings->gpu_piece_bytes : HOST_COPY_SLICE_BYTES;
    command->device = engine->devices[on_gpu ? DEVICE_GPU : DEVICE_CPU];
    return GRED_OK;
}
