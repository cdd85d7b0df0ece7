#include "server/transport/connection.h"

#include <errno.h>
#include <sys/socket.h>
#include <unistd.h>

#include "server/base/log.h"
#include "server/jobs/prepared.h"
#include "server/server.h"

/* An idle connection keeps no larger buffer for replies. */
#define KEPT_OUTPUT_BYTES 4096

bool bytes_reserve(struct bytes *bytes, size_t more, struct account *account)
{
    if (bytes->begin && more > bytes->capacity - bytes->end) {
        memmove(bytes->data, bytes->data + bytes->begin, bytes->end - bytes->begin);
        bytes->end -= bytes->begin;
        bytes->begin = 0;
    }
    if (more <= bytes->capacity - bytes->end)
        return true;

    size_t capacity = bytes->end + (more > bytes->end ? more : bytes->end);
    uint8_t *data = realloc(bytes->data, capacity);

    if (!data)
        return false;
    account_adjust(account, RESOURCE_QUEUED_BYTES, (int64_t)(capacity - bytes->capacity));
    bytes->data = data;
    bytes->capacity = capacity;
    return true;
}

void bytes_free(struct bytes *bytes, struct account *account)
{
    account_adjust(account, RESOURCE_QUEUED_BYTES, -(int64_t)bytes->capacity);
    free(bytes->data);
    *bytes = (struct bytes){0};
}

void connection_schedule(struct connection *connection)
{
    if (gred_list_empty(&connection->scheduled))
        time_slices_add(connection);
}

void connection_drop(struct connection *connection)
{
    connection->gone = true;
    connection_schedule(connection);
}

static uint8_t *room_to_send(struct connection *connection, size_t size)
{
    struct bytes *out = &connection->out;

    connection_schedule(connection);
    if (connection->gone || !bytes_reserve(out, size, connection->account)) {
        connection_drop(connection);
        return NULL;
    }
    out->end += size;
    return out->data + out->end - size;
}

void connection_send(struct connection *connection, const struct gred_route *route,
                     const Gred__Reply *reply)
{
    static const Gred__Reply done = {PROTOBUF_C_MESSAGE_INIT(&gred__reply__descriptor),
                                     .done = true};
    size_t body = gred__reply__get_packed_size(reply);

    /* Some clients, such as pynng, raise on a message without a body. */
    if (!body)
        body = gred__reply__get_packed_size(reply = &done);

    uint8_t *frame = room_to_send(connection, GRED_FRAME_PREFIX_BYTES + route->size + body);

    if (frame)
        gred__reply__pack(reply, gred_frame_begin(frame, route, body));
}

static Gred__Reply refusal(const struct gred_error *error)
{
    Gred__Reply reply = GRED__REPLY__INIT;

    reply.status = (Gred__Status)error->status;
    reply.message = (char *)error->message;
    return reply;
}

void connection_refuse(struct connection *connection, const struct gred_route *route,
                       const struct gred_error *error)
{
    Gred__Reply reply = refusal(error);

    connection->server->requests_failed++;
    connection_send(connection, route, &reply);
}

void connection_close_descriptor(struct connection *connection)
{
    struct descriptor *descriptors = connection->descriptors;

    if (descriptors->fd >= 0)
        close(descriptors->fd);
    memmove(descriptors, descriptors + 1,
            (size_t)--connection->descriptor_count * sizeof *descriptors);
}

static void flush(struct connection *connection)
{
    struct bytes *out = &connection->out;

    if (out->begin == out->end)
        return;

    ssize_t sent =
        send(connection->fd, out->data + out->begin, out->end - out->begin, MSG_NOSIGNAL);

    if (sent < 0 && errno != EAGAIN && errno != EINTR)
        connection_drop(connection);
    if (sent > 0 && (out->begin += (size_t)sent) == out->end) {
        out->begin = out->end = 0;
        if (out->capacity > KEPT_OUTPUT_BYTES)
            bytes_free(out, connection->account);
    }
}

static void on_ready(uv_poll_t *poll, int status, int events)
{
    struct connection *connection = GRED_OWNER(poll, struct connection, poll);

    connection_schedule(connection);
    if (status == 0 && events & UV_READABLE && connection_wants_input(connection))
        connection->readable = true;
    else if (status != 0 || events & UV_DISCONNECT)
        connection_drop(connection);
}

static void on_closed(uv_handle_t *poll)
{
    struct connection *connection = GRED_OWNER(poll, struct connection, poll);
    struct server *server = connection->server;

    while (connection->descriptor_count)
        connection_close_descriptor(connection);
    handles_release(connection);
    prepared_jobs_free(connection);
    events_add(&server->events, GRED__EVENT_KIND__DISCONNECTED, connection, NULL);
    bytes_free(&connection->in, connection->account);
    bytes_free(&connection->out, connection->account);
    close(connection->fd);
    account_close(connection->account, RESOURCE_CONNECTIONS);
    free(connection);
    server_connection_ended(server);
}

static void close_when_answered(struct connection *connection)
{
    static const struct gred_error why = {GRED_ERR_CANCELLED, "the client has gone"};

    if (connection->events) {
        connection->events = 0;
        uv_poll_stop(&connection->poll);
        shutdown(connection->fd, SHUT_RDWR);
        tasks_cancel(connection, &why);
    }
    if (!connection->unanswered) {
        gred_list_remove(&connection->link);
        gred_list_remove(&connection->scheduled);
        uv_close((uv_handle_t *)&connection->poll, on_closed);
    }
}

void connection_serve(struct connection *connection)
{
    struct server *server = connection->server;
    struct bytes *out = &connection->out;
    bool has_more = false;

    if (!connection->gone) {
        if (server->fault.status)
            tasks_cancel(connection, &server->fault);
        connection_read(connection);
        has_more = !connection->gone && !tasks_advance(connection);
        flush(connection);
    }
    if (connection->gone ||
        (server->stopping && !connection->unanswered && out->begin == out->end)) {
        close_when_answered(connection);
        return;
    }

    /* Its own replies have scheduled it. */
    gred_list_remove(&connection->scheduled);
    if (has_more || (connection->behind && connection_wants_input(connection)))
        connection_schedule(connection);

    int events = UV_DISCONNECT | (connection_wants_input(connection) ? UV_READABLE : 0) |
                 (out->begin < out->end ? UV_WRITABLE : 0);

    if (events != connection->events)
        uv_poll_start(&connection->poll, connection->events = events, on_ready);
}

void connection_fail_running(struct connection *connection, const struct gred_error *why)
{
    GRED_LIST_EACH(link, &connection->running)
        connection_refuse(connection, &GRED_OWNER(link, struct task, link)->route, why);
    flush(connection);
}

/* The greeting and a farewell in one write, which a new socket always has room for. */
static void refuse_connection(struct server *server, int fd, struct identity who,
                              const struct gred_error *why)
{
    uint8_t bytes[GRED_GREETING_BYTES + GRED_FRAME_HEAD_MAX_BYTES + 2 * sizeof why->message];
    struct gred_route route = gred_route_of(GRED_FAREWELL_ID);
    Gred__Reply reply = refusal(why);
    uint8_t *end = gred_frame_begin(mempcpy(bytes, gred_greeting_of_rep, GRED_GREETING_BYTES),
                                    &route, gred__reply__get_packed_size(&reply));

    end += gred__reply__pack(&reply, end);
    send(fd, bytes, (size_t)(end - bytes), MSG_NOSIGNAL);

    /* The 1st, 2nd, 4th, 8th..., so that a client in a loop cannot flood the log. */
    if (__builtin_popcountll(++server->connections_refused) == 1)
        log_line(LOG_WARNING, "refused a connection of %s: %s", identity_text(who).text,
                 why->message);
}

static void greet(struct connection *connection, pid_t pid)
{
    struct server *server = connection->server;

    gred__client__init(&connection->totals);
    connection->totals.id = ++server->last_client_id;
    connection->totals.uid = connection->account->identity.uid;
    connection->totals.tenant = (char *)connection->account->identity.tenant;
    connection->totals.pid = pid;
    gred_list_init(&connection->scheduled);
    gred_list_init(&connection->changed);
    gred_list_init(&connection->waiting);
    gred_list_init(&connection->running);
    for (int device = 0; device < DEVICE_COUNT; device++)
        client_queue_init(&connection->queues[device], &connection->account->queues[device]);
    gred_list_insert_before(&server->connections, &connection->link);
    events_add(&server->events, GRED__EVENT_KIND__CONNECTED, connection, NULL);

    uint8_t *greeting = room_to_send(connection, GRED_GREETING_BYTES);

    if (greeting)
        memcpy(greeting, gred_greeting_of_rep, GRED_GREETING_BYTES);
}

struct connection *connection_accept(struct server *server, int fd, const char *tenant)
{
    struct ucred peer;
    socklen_t size = sizeof peer;
    struct gred_error error;
    struct account *account = NULL;

    if (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0) {
        struct identity who = identity_of_peer(peer.uid, tenant);

        if (!(account = account_open(server, who, &error)))
            refuse_connection(server, fd, who, &error);
    }

    struct connection *connection = account ? calloc(1, sizeof *connection) : NULL;

    /* Handles begin anywhere, so that one kept from another connection or start means nothing. */
    if (!connection ||
        uv_random(NULL, NULL, &connection->last_handle, sizeof connection->last_handle, 0, NULL) ||
        uv_poll_init(&server->loop, &connection->poll, fd)) {
        if (account)
            account_close(account, RESOURCE_CONNECTIONS);
        free(connection);
        close(fd);
        return NULL;
    }
    connection->last_handle >>= 2;
    connection->server = server;
    connection->account = account;
    connection->fd = fd;
    greet(connection, peer.pid);
    return connection;
}
