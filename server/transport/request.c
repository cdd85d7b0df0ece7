#include "server/transport/request.h"

#include <inttypes.h>

#include "server/transport/published.h"
#include "server/transport/wire.h"

/* What a message may decode to beyond its own size. No valid one comes near. */
#define DECODING_ALLOWANCE (16 * GRED_KIB)

#define LAST_FIELD_OF_A_JOBS_REPLY 4 /* Reply.report */

/* ---- Memory ---- */

static gred_status charge(struct request *request, int64_t bytes)
{
    GRED_TRY(account_charge(request->connection->session.account, RESOURCE_QUEUED_BYTES, bytes,
                            request->error));
    request->queued_bytes += bytes;
    return GRED_OK;
}

gred_status request_take(struct request *request, int64_t bytes, void *pointer_to_set)
{
    GRED_TRY(charge(request, bytes));
    request->arena.budget += (size_t)bytes + 64;

    void *memory = arena_take(&request->arena, (size_t)bytes);

    if (!memory)
        return gred_no_memory(request->error);
    memset(memory, 0, (size_t)bytes);
    memcpy(pointer_to_set, &memory, sizeof memory);
    return GRED_OK;
}

gred_status request_take_list(struct request *request, const ProtobufCMessageDescriptor *type,
                              size_t count, void *list_to_set)
{
    void **list;

    GRED_TRY(
        request_take(request, (int64_t)(count * (sizeof *list + type->sizeof_message)), &list));
    for (size_t i = 0; i < count; i++) {
        list[i] = (char *)(list + count) + i * type->sizeof_message;
        protobuf_c_message_init(type, list[i]);
    }
    memcpy(list_to_set, &list, sizeof list);
    return GRED_OK;
}

gred_status request_take_output(struct request *request, int64_t bytes, ProtobufCBinaryData *data)
{
    int64_t limit = request->connection->transport->settings->message_bytes;

    if (bytes > limit - request->reply_bytes)
        return gred_fail(request->error, GRED_ERR_LIMIT,
                         "a reply with %" PRId64 " bytes of output is past the limit message-bytes "
                         "of %" PRId64 "; use a shared buffer",
                         request->reply_bytes + bytes, limit);
    request->reply_bytes += bytes;
    data->len = (size_t)bytes;
    return request_take(request, bytes, &data->data);
}

gred_status request_take_string(struct request *request, const char *text, char **copy)
{
    size_t size = strlen(text) + 1;

    GRED_TRY(request_take(request, (int64_t)size, copy));
    memcpy(*copy, text, size);
    return GRED_OK;
}

/* ---- The reply ---- */

/* The reply of a job that has succeeded gets `report`. */
static void report_job(struct request *request, Gred__Report *report)
{
    struct connection *connection = request->connection;
    const struct command *job = &request->command;
    const struct progress *progress = &job->task.progress;

    if (!request->error->status) {
        uint64_t started = progress->started_ns ? progress->started_ns : progress->ended_ns;

        report->device = (Gred__Device)device_kind(job->device);
        report->slices = progress->slices_run;
        report->queued_ns = started - job->arrived_ns;
        report->run_ns = progress->ended_ns - started;
        report->version = job->version;
        report->series = job->series;
        report->sharers = (uint32_t)gred_max(progress->sharers, 1);
        request->reply.report = report;
    }
    statistics_count_job(connection->transport->statistics, &connection->record, job,
                         request->reply.report);

    /* It says how many jobs of others read the same table. */
    if (!account_is_administrator(job->task.account))
        report->sharers = 0;
}

static void reply_and_free(struct command *command)
{
    struct request *request = GRED_OWNER(command, struct request, command);
    struct connection *connection = request->connection;
    Gred__Report report = GRED__REPORT__INIT;
    ProtobufCMessageDescriptor job_reply;

    if (request->complete)
        request->complete(request);
    if (command->task.kind == TASK_JOB) {
        report_job(request, &report);
        gred_message_narrow(&request->reply.base, &job_reply, 1, LAST_FIELD_OF_A_JOBS_REPLY);
    }
    if (!request->error->status)
        connection_send(connection, &request->route, &request->reply);
    else if (!request->postponed)
        connection_refuse(connection, &request->route, request->error);
    if (request->error->status == GRED_ERR_DEVICE)
        connection->transport->device_failed(connection->transport, request->error);

    account_adjust(connection->session.account, RESOURCE_QUEUED_BYTES, -request->queued_bytes);
    if (request->registered)
        HASH_DELETE(hh, connection->requests_by_route, request);
    arena_free(&request->arena);
    free(request);
}

/* ---- Decoding ---- */

/* The request with this route, if it is being worked on. */
static struct request *find(struct connection *connection, const struct gred_route *route)
{
    struct request *found;

    HASH_FIND(hh, connection->requests_by_route, route->bytes, route->size, found);
    return found;
}

/* A request that has come the same hops as this one. That it has been answered is no failure. */
static gred_status cancel(struct request *request, uint32_t id)
{
    static const struct gred_error why = {GRED_ERR_CANCELLED, "the job was cancelled"};
    struct gred_route route = request->route, last_hop = gred_route_of(id);

    memcpy(route.bytes + route.size - last_hop.size, last_hop.bytes, last_hop.size);

    struct request *other = find(request->connection, &route);

    if (other)
        command_cancel(&other->command, &why);
    return GRED_OK;
}

static gred_status dispatch(struct request *request, const Gred__Request *message)
{
    switch (message->kind_case) {
    case GRED__REQUEST__KIND_JOB:
        return serve_job(request, message->job);
    case GRED__REQUEST__KIND_REPEAT:
        return serve_repeat(request, message->repeat);
    case GRED__REQUEST__KIND_EXPLAIN:
        return serve_explain(request, message->explain);
    case GRED__REQUEST__KIND_WARM:
        return serve_warm(request, message->warm);
    case GRED__REQUEST__KIND_CANCEL:
        return cancel(request, message->cancel);
    case GRED__REQUEST__KIND_SHARE:
        return serve_share(request);
    case GRED__REQUEST__KIND_ALLOCATE:
        return serve_allocate(request, message->allocate, false);
    case GRED__REQUEST__KIND_ALLOCATE_EXPORTABLE:
        return serve_allocate(request, message->allocate_exportable, true);
    case GRED__REQUEST__KIND_RELEASE:
        return handle_release(&request->connection->session.handles, message->release,
                              request->error);
    case GRED__REQUEST__KIND_COPY:
        return serve_copy(request, message->copy);
    case GRED__REQUEST__KIND_PUBLISH:
        return published_add(request, message->publish);
    case GRED__REQUEST__KIND_OPEN:
        return published_open(request, message->open);
    case GRED__REQUEST__KIND_REOPEN:
        return published_reopen(request, message->reopen);
    case GRED__REQUEST__KIND_REMOVE:
        return published_remove(request, message->remove);
    case GRED__REQUEST__KIND_LIST_PUBLISHED:
        return published_list(request);
    case GRED__REQUEST__KIND_STATUS:
        return serve_status(request);
    case GRED__REQUEST__KIND_LIST_CLIENTS:
        return serve_list_clients(request);
    case GRED__REQUEST__KIND_LIST_KERNELS:
        return serve_kernel_cache(request, TASK_LIST_KERNELS);
    case GRED__REQUEST__KIND_CLEAR_KERNELS:
        return serve_kernel_cache(request, TASK_CLEAR_KERNELS);
    default:
        return gred_invalid(request->error, "the request is empty");
    }
}

static gred_status decode(struct request *request, const uint8_t *body, size_t size)
{
    ProtobufCAllocator allocator = arena_allocator(&request->arena);
    struct task *task = &request->command.task;
    int64_t bytes = (int64_t)(sizeof *request + size);

    /* Until it is known to be something else, so that a job that follows a lost one is skipped. */
    task->kind = TASK_JOB;
    if (size > SMALL_REQUEST_BYTES)
        GRED_TRY(account_check(task->account, RESOURCE_QUEUED_BYTES, bytes, request->error));

    const Gred__Request *message = gred__request__unpack(&allocator, size, body);

    if (!message)
        return gred_invalid(request->error,
                            request->arena.exhausted
                                ? "the message has far too many fields for a request"
                                : "the message is not a protobuf gred.Request");
    if (message->kind_case != GRED__REQUEST__KIND_JOB &&
        message->kind_case != GRED__REQUEST__KIND_REPEAT)
        task->kind = TASK_NONE;
    GRED_TRY(wire_check(&gred__request__descriptor, body, size, request->error));
    GRED_TRY(dispatch(request, message));

    /* Only what goes to a device stays in memory. */
    return task->kind == TASK_NONE ? GRED_OK : charge(request, bytes);
}

/* Most tiny jobs finish as they are submitted, and so never pay for the table. */
static void submit(struct request *request)
{
    struct connection *connection = request->connection;

    if (!session_submit(&connection->session, &request->command))
        return;
    HASH_ADD_KEYPTR(hh, connection->requests_by_route, request->route.bytes, request->route.size,
                    request);
    request->registered = request->hh.tbl != NULL;
    if (!request->registered)
        command_cancel_for_memory(&request->command);
}

void request_handle(struct connection *connection, const struct gred_route *route,
                    const uint8_t *body, size_t size)
{
    /* REQ sockets resend when they grow impatient. */
    if (find(connection, route))
        return;

    struct request *request = malloc(sizeof *request);

    if (!request) {
        connection_drop(connection);
        return;
    }
    memset(request, 0, offsetof(struct request, command));
    request->connection = connection;
    request->route = *route;
    request->error = &request->command.task.error;
    gred__reply__init(&request->reply);
    command_init(&request->command, &connection->session, reply_and_free);
    arena_init(&request->arena, size + DECODING_ALLOWANCE);
    if (decode(request, body, size) == GRED_OK && request->command.task.kind != TASK_NONE)
        submit(request);
    else
        command_finish(&request->command);
}
