#include "server/transport/request.h"

#include <inttypes.h>

#include "server/server.h"
#include "server/transport/connection.h"
#include "server/transport/published.h"
#include "server/transport/wire.h"

/* What a message may decode to beyond its own size. No valid one comes near. */
#define DECODING_ALLOWANCE (16 * GRED_KIB)

#define HOST_COPY_SLICE_BYTES (4 * GRED_MIB)
#define GPU_CLEAR_SLICE_BYTES GRED_GIB

/* Drivers carve smaller allocations out of blocks this large, and a handle exposes the block. */
#define EXPORT_UNIT_BYTES (2 * GRED_MIB)

static gred_status check_known(const ProtobufCMessage *message, struct gred_error *error)
{
    const ProtobufCMessageDescriptor *type = message->descriptor;

    if (message->n_unknown_fields)
        return gred_fail(error, GRED_ERR_UNSUPPORTED, "%s has the unknown field number %" PRIu32,
                         type->short_name, message->unknown_fields[0].tag);
    for (unsigned f = 0; f < type->n_fields; f++) {
        const ProtobufCFieldDescriptor *field = &type->fields[f];

        if (field->type != PROTOBUF_C_TYPE_MESSAGE)
            continue;

        const void *quantifier = (const char *)message + field->quantifier_offset;
        ProtobufCMessage *const *children = (const void *)((const char *)message + field->offset);
        size_t count = 1;

        if (field->label == PROTOBUF_C_LABEL_REPEATED) {
            count = *(const size_t *)quantifier;
            children = *(ProtobufCMessage *const *const *)children;
        } else if (field->flags & PROTOBUF_C_FIELD_FLAG_ONEOF) {
            count = *(const uint32_t *)quantifier == field->id;
        }
        for (size_t i = 0; i < count && children[i]; i++)
            GRED_TRY(check_known(children[i], error));
    }
    return GRED_OK;
}

gred_status request_take_output(struct task *task, int64_t bytes, ProtobufCBinaryData *data)
{
    int64_t limit = task->connection->server->settings.message_bytes;

    if (bytes > limit - task->reply_bytes)
        return gred_fail(&task->error, GRED_ERR_LIMIT,
                         "a reply with %" PRId64 " bytes of output is past the limit message-bytes "
                         "of %" PRId64 "; use a shared buffer",
                         task->reply_bytes + bytes, limit);
    task->reply_bytes += bytes;
    data->len = (size_t)bytes;
    return task_take(task, bytes, &data->data);
}

static gred_status share(struct task *task)
{
    struct connection *connection = task->connection;
    struct descriptor *oldest = connection->descriptors;
    gred_status status;

    if (!connection->descriptor_count)
        return gred_invalid(&task->error, "no descriptor came with the request to share one");
    if (oldest->fd < 0) {
        status =
            gred_fail(&task->error, GRED_ERR_LIMIT,
                      "the daemon is out of file descriptors, and could not take the buffer's");
    } else {
        status = buffer_share(connection, oldest->fd, &task->reply.buffer, &task->error);
        task->postponed = status == GRED_ERR_LIMIT && released_hold_back(connection);
    }
    if (!task->postponed)
        connection_close_descriptor(connection);
    return status;
}

gred_status request_need_gpu(struct task *task, struct device **device)
{
    struct server *server = task->connection->server;

    if (!(*device = server->devices[DEVICE_GPU]))
        return gred_fail(&task->error, GRED_ERR_NO_DEVICE, "the daemon has no GPU: %s",
                         server->no_gpu.message);
    return GRED_OK;
}

static void keep_workspace_as_buffer(struct task *task)
{
    if (!task->error.status &&
        buffer_adopt(task->connection, task->device, task->memory[GRED_WORKSPACE], task->bytes,
                     &task->reply.buffer, &task->error) == GRED_OK) {
        task->memory[GRED_WORKSPACE] = (struct region){0};
        task->workspace_charge = 0;
    }
}

static gred_status allocate(struct task *task, uint64_t bytes, struct device **device)
{
    struct server *server = task->connection->server;

    task->kind = TASK_ALLOCATE;
    task->conclude = keep_workspace_as_buffer;
    task->workspace_bytes = task->bytes = bytes < INT64_MAX ? (int64_t)bytes : INT64_MAX;
    task->slice_bytes = GPU_CLEAR_SLICE_BYTES;
    *device = server->devices[server->devices[DEVICE_GPU] ? DEVICE_GPU : DEVICE_CPU];
    return GRED_OK;
}

static gred_status allocate_exportable(struct task *task, uint64_t bytes, struct device **device)
{
    GRED_TRY(request_need_gpu(task, device));
    GRED_TRY(request_take_output(task, sizeof(gred_ipc_handle), &task->reply.ipc_handle));
    task->exports = true;
    if (bytes < GRED_MAX_SPAN)
        bytes = (uint64_t)gred_round_up(gred_max((int64_t)bytes, 1), EXPORT_UNIT_BYTES);
    return allocate(task, bytes, device);
}

/* A request that has come the same hops as this one. That it has been answered is no failure. */
static gred_status cancel(struct task *task, uint32_t id)
{
    static const struct gred_error why = {GRED_ERR_CANCELLED, "the job was cancelled"};
    struct gred_route route = task->route, last_hop = gred_route_of(id);

    memcpy(route.bytes + route.size - last_hop.size, last_hop.bytes, last_hop.size);

    struct task *other = task_find(task->connection, &route);

    if (other)
        task_cancel(other, &why);
    return GRED_OK;
}

static gred_status administer_kernels(struct task *task, enum task_kind kind,
                                      struct device **device)
{
    if (!account_is_administrator(task->connection->account))
        return gred_fail(&task->error, GRED_ERR_DENIED,
                         "only the daemon's user and root may list or clear the kernel cache");
    task->kind = kind;
    return request_need_gpu(task, device);
}

static gred_status use_range(struct task *task, int role, const Gred__Range *range, uint64_t bytes)
{
    struct handle *handle;

    GRED_TRY(handle_find(task->connection, range->buffer, &handle, &task->error));
    if (range->offset > (uint64_t)handle->bytes || bytes > (uint64_t)handle->bytes - range->offset)
        return gred_invalid(&task->error,
                            "%" PRIu64 " bytes at offset %" PRIu64
                            " reach past the end of a buffer of %" PRId64,
                            bytes, range->offset, handle->bytes);
    return task_use(task, role, handle, (int64_t)range->offset, (int64_t)(range->offset + bytes),
                    (int64_t)range->offset);
}

static gred_status copy(struct task *task, const Gred__Copy *message, struct device **device)
{
    struct server *server = task->connection->server;
    const struct use *from = &task->uses[GRED_X], *to = &task->uses[GRED_OUT];

    if (message->source_case == GRED__COPY__SOURCE_FROM)
        GRED_TRY(use_range(task, GRED_X, message->from, message->bytes));
    else if (message->data.len == message->bytes)
        task->memory[GRED_X].address = (uintptr_t)message->data.data;
    else
        return gred_invalid(&task->error, "a copy of %" PRIu64 " bytes came with %zu",
                            message->bytes, message->data.len);
    task->kind = TASK_COPY;
    task->bytes = (int64_t)message->bytes;

    if (message->to) {
        GRED_TRY(use_range(task, GRED_OUT, message->to, message->bytes));
    } else {
        GRED_TRY(request_take_output(task, task->bytes, &task->reply.data));
        task->memory[GRED_OUT].address = (uintptr_t)task->reply.data.data;
    }
    if (uses_overlap(from, to))
        return gred_invalid(&task->error, "the two ranges of a copy overlap");

    bool on_gpu = task->memory[GRED_X].on_gpu || task->memory[GRED_OUT].on_gpu;

    task->slice_bytes = on_gpu ? server->settings.gpu_piece_bytes : HOST_COPY_SLICE_BYTES;
    *device = server->devices[on_gpu ? DEVICE_GPU : DEVICE_CPU];
    return GRED_OK;
}

static gred_status dispatch(struct task *task, const Gred__Request *request, struct device **device)
{
    switch (request->kind_case) {
    case GRED__REQUEST__KIND_JOB:
        return job_prepare(task, request->job, device);
    case GRED__REQUEST__KIND_REPEAT:
        return job_repeat(task, request->repeat, device);
    case GRED__REQUEST__KIND_EXPLAIN:
        return job_explain(task, request->explain);
    case GRED__REQUEST__KIND_STATUS:
        return status_describe(task);
    case GRED__REQUEST__KIND_SHARE:
        return share(task);
    case GRED__REQUEST__KIND_ALLOCATE:
        return allocate(task, request->allocate, device);
    case GRED__REQUEST__KIND_RELEASE:
        return handle_release(task->connection, request->release, &task->error);
    case GRED__REQUEST__KIND_COPY:
        return copy(task, request->copy, device);
    case GRED__REQUEST__KIND_CANCEL:
        return cancel(task, request->cancel);
    case GRED__REQUEST__KIND_ALLOCATE_EXPORTABLE:
        return allocate_exportable(task, request->allocate_exportable, device);
    case GRED__REQUEST__KIND_PUBLISH:
        return published_add(task, request->publish, device);
    case GRED__REQUEST__KIND_OPEN:
        return published_open(task, request->open);
    case GRED__REQUEST__KIND_REMOVE:
        return published_remove(task, request->remove);
    case GRED__REQUEST__KIND_LIST_PUBLISHED:
        return published_list(task);
    case GRED__REQUEST__KIND_LIST_CLIENTS:
        return status_list_clients(task);
    case GRED__REQUEST__KIND_LIST_KERNELS:
        return administer_kernels(task, TASK_LIST_KERNELS, device);
    case GRED__REQUEST__KIND_CLEAR_KERNELS:
        return administer_kernels(task, TASK_CLEAR_KERNELS, device);
    case GRED__REQUEST__KIND_WARM:
        return job_warm(task, request->warm, device);
    default:
        return gred_invalid(&task->error, "the request is empty");
    }
}

static gred_status decode(struct task *task, const uint8_t *body, size_t size,
                          struct device **device)
{
    ProtobufCAllocator allocator = arena_allocator(&task->arena);
    struct account *account = task->connection->account;
    int64_t charge = (int64_t)(sizeof *task + size);

    /* Until it is known to be something else, so that a job that follows a lost one is skipped. */
    task->kind = TASK_JOB;
    if (size > SMALL_REQUEST_BYTES)
        GRED_TRY(account_check(account, RESOURCE_QUEUED_BYTES, charge, &task->error));

    const Gred__Request *request = gred__request__unpack(&allocator, size, body);

    if (!request)
        return gred_invalid(&task->error, task->arena.exhausted
                                              ? "the message has far too many fields for a request"
                                              : "the message is not a protobuf gred.Request");
    if (request->kind_case != GRED__REQUEST__KIND_JOB &&
        request->kind_case != GRED__REQUEST__KIND_REPEAT)
        task->kind = TASK_QUESTION;
    GRED_TRY(check_known(&request->base, &task->error));
    GRED_TRY(wire_check_strings(&gred__request__descriptor, body, size, &task->error));
    GRED_TRY(dispatch(task, request, device));

    /* Only what goes to a device stays in memory. */
    if (*device) {
        GRED_TRY(account_charge(account, RESOURCE_QUEUED_BYTES, charge, &task->error));
        task->queued_bytes += charge;
    }
    return GRED_OK;
}

void request_handle(struct connection *connection, const struct gred_route *route,
                    const uint8_t *body, size_t size)
{
    struct device *device = NULL;

    /* REQ sockets resend when they grow impatient. */
    if (task_find(connection, route))
        return;

    struct task *task = task_new(connection, route, size + DECODING_ALLOWANCE);

    if (!task)
        connection_drop(connection);
    else if (decode(task, body, size, &device) == GRED_OK && device)
        task_submit(task, device);
    else
        task_finish(task);
}
