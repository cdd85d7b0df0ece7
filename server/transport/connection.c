#include "server/transport/connection.h"

#include <errno.h>
#include <sys/socket.h>
#include <unistd.h>

#include "server/base/log.h"
#include "server/transport/request.h"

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
    if (connection->gone || !bytes_reserve(out, size, connection->session.account)) {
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
    size_t body = protobuf_c_message_get_packed_size(&reply->base);

    /* Some clients, such as pynng, raise on a message without a body. */
    if (!body)
        body = gred__reply__get_packed_size(reply = &done);

    uint8_t *frame = room_to_send(connection, GRED_FRAME_PREFIX_BYTES + route->size + body);

    if (frame)
        protobuf_c_message_pack(&reply->base, gred_frame_begin(frame, route, body));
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

    connection->transport->statistics->requests_failed++;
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
            bytes_free(out, connection->session.account);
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
    struct transport *transport = connection->transport;

    while (connection->descriptor_count)
        connection_close_descriptor(connection);
    session_close(&connection->session);
    events_add(&transport->statistics->events, GRED__EVENT_KIND__DISCONNECTED, &connection->record,
               NULL);
    bytes_free(&connection->in, connection->session.account);
    bytes_free(&connection->out, connection->session.account);
    close(connection->fd);
    user_close(connection->user);
    free(connection);
    listeners_resume(&transport->listeners);
    transport->connection_ended(transport);
}

static void close_when_answered(struct connection *connection)
{
    static const struct gred_error why = {GRED_ERR_CANCELLED, "the client has gone"};

    if (connection->events) {
        connection->events = 0;
        uv_poll_stop(&connection->poll);
        shutdown(connection->fd, SHUT_RDWR);
        session_cancel_all(&connection->session, &why);
    }
    if (!connection->session.unfinished) {
        gred_list_remove(&connection->link);
        gred_list_remove(&connection->scheduled);
        uv_close((uv_handle_t *)&connection->poll, on_closed);
    }
}

void connection_serve(struct connection *connection)
{
    struct transport *transport = connection->transport;
    struct bytes *out = &connection->out;
    bool has_more = false;

    if (!connection->gone) {
        if (transport->fault.status)
            session_cancel_all(&connection->session, &transport->fault);
        connection_read(connection);
        has_more = !connection->gone &&
                   !session_advance(&connection->session, transport->time_slices.ends_ns);
        flush(connection);
    }
    if (connection->gone ||
        (transport->stopping && !connection->session.unfinished && out->begin == out->end)) {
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
    GRED_LIST_EACH(link, &connection->session.running)
        connection_refuse(connection, &GRED_OWNER(link, struct request, command.link)->route, why);
    flush(connection);
}

/* The greeting and a farewell in one write, which a new socket always has room for. */
static void refuse_connection(struct transport *transport, int fd, struct identity who,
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
    if (__builtin_popcountll(++transport->statistics->connections_refused) == 1)
        log_line(LOG_WARNING, "refused a connection of %s: %s", identity_text(who).text,
                 why->message);
}

static void greet(struct connection *connection, pid_t pid)
{
    struct transport *transport = connection->transport;
    Gred__Client *totals = &connection->record.totals;

    gred__client__init(totals);
    totals->id = ++transport->last_client_id;
    totals->uid = connection->session.account->identity.uid;
    totals->tenant = (char *)connection->session.account->identity.tenant;
    totals->pid = pid;
    connection->record.session = &connection->session;
    gred_list_init(&connection->record.changed);
    gred_list_init(&connection->scheduled);
    gred_list_insert_before(&transport->connections, &connection->link);
    events_add(&transport->statistics->events, GRED__EVENT_KIND__CONNECTED, &connection->record,
               NULL);

    uint8_t *greeting = room_to_send(connection, GRED_GREETING_BYTES);

    if (greeting)
        memcpy(greeting, gred_greeting_of_rep, GRED_GREETING_BYTES);
}

struct connection *connection_accept(struct transport *transport, int fd, const char *tenant)
{
    struct ucred peer;
    socklen_t size = sizeof peer;
    struct gred_error error;
    struct user *user = NULL;
    uint64_t random;

    if (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0) {
        struct identity who = identity_of_peer(peer.uid, tenant);

        if (!(user = user_open(transport, who, &error)))
            refuse_connection(transport, fd, who, &error);
    }

    struct connection *connection = user ? calloc(1, sizeof *connection) : NULL;

    /* Handles begin anywhere, so that one kept from another connection or start means nothing. */
    if (!connection || uv_random(NULL, NULL, &random, sizeof random, 0, NULL) ||
        uv_poll_init(transport->loop, &connection->poll, fd)) {
        if (user)
            user_close(user);
        free(connection);
        close(fd);
        return NULL;
    }
    session_open(&connection->session, transport->engine, user->account, user->queues);
    connection->session.handles.last_number = random >> 2;
    connection->transport = transport;
    connection->user = user;
    connection->fd = fd;
    greet(connection, peer.pid);
    return connection;
}
