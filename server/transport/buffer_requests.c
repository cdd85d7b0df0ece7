/* The requests that share, allocate and copy buffers. */
#include <inttypes.h>

#include "server/transport/request.h"

gred_status serve_share(struct request *request)
{
    struct connection *connection = request->connection;
    struct descriptor *oldest = connection->descriptors;
    gred_status status;

    if (!connection->descriptor_count)
        return gred_invalid(request->error, "no descriptor came with the request to share one");
    if (oldest->fd < 0) {
        status =
            gred_fail(request->error, GRED_ERR_LIMIT,
                      "the daemon is out of file descriptors, and could not take the buffer's");
    } else {
        status = buffer_share(&connection->session.handles, oldest->fd, &request->reply.buffer,
                              request->error);
        request->postponed = status == GRED_ERR_LIMIT && connection_hold_back(connection);
    }
    if (!request->postponed)
        connection_close_descriptor(connection);
    return status;
}

static void name_new_buffer(struct request *request)
{
    request->reply.buffer = request->command.new_buffer;
}

gred_status serve_allocate(struct request *request, uint64_t bytes, bool exportable)
{
    struct command *command = &request->command;
    ProtobufCBinaryData *handle = &request->reply.ipc_handle;

    if (exportable) {
        GRED_TRY(engine_need_gpu(command->session->engine, &command->device, request->error));
        GRED_TRY(request_take_output(request, sizeof(gred_ipc_handle), handle));
    }
    command_allocate(command, bytes, (gred_ipc_handle *)handle->data);
    request->complete = name_new_buffer;
    return GRED_OK;
}

gred_status serve_copy(struct request *request, const Gred__Copy *message)
{
    struct command *command = &request->command;
    struct region *memory = command->task.memory;
    uint64_t bytes = message->bytes;

    if (message->source_case == GRED__COPY__SOURCE_FROM)
        GRED_TRY(command_use_range(command, GRED_X, message->from->buffer, message->from->offset,
                                   bytes));
    else if (message->data.len == bytes)
        memory[GRED_X].address = (uintptr_t)message->data.data;
    else
        return gred_invalid(request->error, "a copy of %" PRIu64 " bytes came with %zu", bytes,
                            message->data.len);

    if (message->to) {
        GRED_TRY(
            command_use_range(command, GRED_OUT, message->to->buffer, message->to->offset, bytes));
    } else {
        GRED_TRY(request_take_output(request, (int64_t)bytes, &request->reply.data));
        memory[GRED_OUT].address = (uintptr_t)request->reply.data.data;
    }
    return command_copy(command, (int64_t)bytes);
}
