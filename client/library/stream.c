/* Moves bytes between a client and its socket. Nothing here waits. */
#include <errno.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#include "client/library/client.h"
#include "proto/codec.h"
#include "proto/frame.h"

#define READ_BYTES (16 * GRED_KIB)

/* Far above anything that this library asks for. */
#define MAX_REPLY_BYTES (16 * GRED_MIB)

/* Past this, requests are postponed, so that they can still be withdrawn. */
#define MOST_OUT_BYTES (2 * GRED_HELD_BYTES)

void gred_client_hang_up(gred_client *client, const struct gred_error *why)
{
    client->ending = *why;
    if (client->fd < 0)
        return;

    /* Forked children may hold copies of the descriptor, which close() would wait for. */
    if (*client->unforked)
        shutdown(client->fd, SHUT_RDWR);
    close(client->fd);
    if (client->out_fd >= 0)
        close(client->out_fd);
    client->fd = client->out_fd = -1;
    client->in.size = client->out.size = client->out_sent = 0;
    client->last_job_unknown = true;
    client->repeats = (struct gred_repeats){0};
    client->news++;
    gred_calls_fail(client);
    gred_staging_spoil_all(client);
}

static void hang_up(gred_client *client, gred_status status, const char *why)
{
    struct gred_error error;

    if (client->stage == GRED_OPEN)
        gred_error_set(&error, status, "the connection to the daemon has ended: %s", why);
    else
        gred_error_set(&error, GRED_ERR_CONNECT, "no daemon at %s: %s", client->address.sun_path,
                       why);
    gred_client_hang_up(client, &error);
}

static bool reserve(struct gred_bytes *bytes, size_t capacity)
{
    if (capacity <= bytes->capacity)
        return true;
    capacity = (size_t)gred_pow2_ceil((int64_t)capacity);

    uint8_t *data = realloc(bytes->data, capacity);

    if (data)
        *bytes = (struct gred_bytes){data, bytes->size, capacity};
    return data != NULL;
}

/* ---- In ---- */

static void deliver(gred_client *client, const struct gred_frame *frame, const uint8_t *body)
{
    Gred__Reply *reply = gred__reply__unpack(NULL, frame->body_bytes, body);

    if (reply && gred_calls_deliver(client, &frame->route, reply))
        return;
    if (reply && reply->status && gred_route_is(&frame->route, GRED_FAREWELL_ID))
        hang_up(client, (gred_status)reply->status, reply->message);
    else
        hang_up(client, GRED_ERR_PROTOCOL, "it sent something that answers no request");
    gred__reply__free_unpacked(reply, NULL);
}

/* A refusal comes in the same write as the greeting, so it is seen before anything is sent. */
static bool take_greeting(gred_client *client)
{
    size_t size = (size_t)gred_min((int64_t)client->in.size, GRED_GREETING_BYTES);

    if (memcmp(client->in.data, gred_greeting_of_rep, size) != 0) {
        hang_up(client, GRED_ERR_CONNECT, "the socket speaks another protocol");
    } else if (size == GRED_GREETING_BYTES) {
        client->stage = GRED_OPEN;
        client->news++;
    }
    return client->stage == GRED_OPEN;
}

static void deliver_whole_frames(gred_client *client)
{
    struct gred_bytes *in = &client->in;
    size_t used = client->stage == GRED_OPEN ? 0 : GRED_GREETING_BYTES;

    if (used && !take_greeting(client))
        return;
    for (;;) {
        struct gred_frame frame;
        enum gred_parse parse = gred_frame_parse(in->data + used, in->size - used, &frame);

        if (parse == GRED_PARSE_BAD ||
            (parse == GRED_PARSE_DONE && frame.body_bytes > MAX_REPLY_BYTES))
            hang_up(client, GRED_ERR_PROTOCOL, "it sent something that is no reply");
        else if (parse == GRED_PARSE_MORE || frame.head_bytes + frame.body_bytes > in->size - used)
            break;
        else
            deliver(client, &frame, in->data + used + frame.head_bytes);
        if (client->fd < 0)
            return;
        used += frame.head_bytes + frame.body_bytes;
    }
    memmove(in->data, in->data + used, in->size -= used);
}

bool gred_client_receive_some(gred_client *client)
{
    struct gred_bytes *in = &client->in;

    if (gred_fd(client) < 0)
        return false;
    if (!reserve(in, in->size + READ_BYTES)) {
        hang_up(client, GRED_ERR_NO_MEMORY, "there was no memory for its reply");
        return false;
    }

    ssize_t got = recv(client->fd, in->data + in->size, in->capacity - in->size, MSG_DONTWAIT);

    if (got > 0) {
        in->size += (size_t)got;
        deliver_whole_frames(client);
    } else if (got == 0 || (errno != EAGAIN && errno != EINTR)) {
        hang_up(client, GRED_ERR_DISCONNECTED,
                client->stage != GRED_OPEN ? "it closed the connection"
                : got                      ? strerror(errno)
                                           : "the daemon closed it");
    }
    return got > 0;
}

void gred_client_receive(gred_client *client)
{
    while (gred_client_receive_some(client))
        ;
}

/* ---- Out ---- */

bool gred_stream_has_room(const gred_client *client)
{
    return client->stage == GRED_OPEN && client->out.size < MOST_OUT_BYTES;
}

bool gred_stream_append(gred_client *client, gred_ticket ticket, const Gred__Request *request)
{
    struct gred_bytes *out = &client->out;
    struct gred_route route = gred_route_of(ticket);
    Gred__Request narrow = *request;
    ProtobufCMessageDescriptor one_kind;

    gred_message_narrow(&narrow.base, &one_kind, request->kind_case, 1);

    size_t body = protobuf_c_message_get_packed_size(&narrow.base);
    size_t end = out->size + GRED_FRAME_PREFIX_BYTES + route.size + body;

    if (!reserve(out, end))
        return false;
    protobuf_c_message_pack(&narrow.base, gred_frame_begin(out->data + out->size, &route, body));
    out->size = end;
    return true;
}

static ssize_t send_some(int socket, uint8_t *bytes, size_t size, int fd)
{
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof fd)] = {0};
    struct iovec data = {bytes, size};
    struct msghdr message = {.msg_iov = &data, .msg_iovlen = 1};

    if (fd >= 0) {
        message.msg_control = control;
        message.msg_controllen = sizeof control;
        *CMSG_FIRSTHDR(&message) = (struct cmsghdr){
            .cmsg_len = CMSG_LEN(sizeof fd), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
        memcpy(CMSG_DATA(CMSG_FIRSTHDR(&message)), &fd, sizeof fd);
    }
    return sendmsg(socket, &message, MSG_DONTWAIT | MSG_NOSIGNAL);
}

/* Returns whether the socket has taken all of `out`. */
static bool send_out(gred_client *client)
{
    struct gred_bytes *out = &client->out;
    ssize_t sent = send_some(client->fd, out->data + client->out_sent, out->size - client->out_sent,
                             client->out_fd);
    int cause = errno;

    if (sent < 0 && cause != EAGAIN && cause != EINTR) {
        /* The daemon may have said why it has gone. */
        gred_client_receive(client);
        if (client->fd >= 0)
            hang_up(client, GRED_ERR_DISCONNECTED, strerror(cause));
    }
    if (sent < 0)
        return false;
    if (client->out_fd >= 0)
        close(client->out_fd);
    client->out_fd = -1;
    if ((client->out_sent += (size_t)sent) == out->size)
        out->size = client->out_sent = 0;
    return !out->size;
}

void gred_client_send(gred_client *client)
{
    do
        gred_calls_release(client);
    while (client->out.size && gred_fd(client) >= 0 && send_out(client));
}

bool gred_client_is_behind(const gred_client *client)
{
    return client->out.size || !gred_list_empty(&client->postponed);
}

uint64_t gred_client_news(const gred_client *client)
{
    return client->news * 4 + (client->out.size ? 2 : 0) + gred_list_empty(&client->postponed);
}
