#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <time.h>
#include <unistd.h>

#include "client/client.h"
#include "proto/frame.h"

#define READ_BYTES (16 * GRED_KIB)

/* Far above anything that this library asks for. */
#define MAX_REPLY_BYTES (16 * GRED_MIB)

int64_t gred_now_ms(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return (int64_t)now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

static void settle(gred_client *client, struct gred_call *call, Gred__Reply *reply)
{
    call->answered = true;
    call->reply = reply;
    gred_repeats_settle(&client->repeats, call->ticket, reply && !reply->status);
    if (call->ticket == client->last_job)
        client->last_job_failed = !reply || reply->status;
    if (call->kind == GRED_CALL_UNHEEDED)
        gred_call_free(call);
    else
        gred_list_move_to_end(&client->answered, &call->link);
}

/* Closes the connection and fails every call in flight. */
static void hang_up(gred_client *client, gred_status status, const char *why)
{
    struct gred_list *link;

    gred_error_set(&client->ending, status, "the connection to the daemon has ended: %s", why);
    shutdown(client->fd, SHUT_RDWR);
    close(client->fd);
    client->fd = -1;
    client->in.size = client->out.size = 0;
    client->last_job_unknown = true;
    client->repeats = (struct gred_repeats){0};
    while ((link = gred_list_pop(&client->in_flight)))
        settle(client, GRED_OWNER(link, struct gred_call, link), NULL);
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

static struct gred_call *call_with(gred_client *client, const struct gred_route *route)
{
    GRED_LIST_EACH(link, &client->in_flight)
        if (gred_route_is(route, GRED_OWNER(link, struct gred_call, link)->ticket))
            return GRED_OWNER(link, struct gred_call, link);
    return NULL;
}

static void deliver(gred_client *client, const struct gred_frame *frame, const uint8_t *body)
{
    struct gred_call *call = call_with(client, &frame->route);
    Gred__Reply *reply = gred__reply__unpack(NULL, frame->body_bytes, body);

    if (call && reply) {
        settle(client, call, reply);
        return;
    }
    if (reply && reply->status && gred_route_is(&frame->route, GRED_FAREWELL_ID))
        hang_up(client, (gred_status)reply->status, reply->message);
    else
        hang_up(client, GRED_ERR_PROTOCOL, "it sent something that answers no request");
    gred__reply__free_unpacked(reply, NULL);
}

static void deliver_whole_frames(gred_client *client)
{
    struct gred_bytes *in = &client->in;
    size_t used = 0;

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

/* One read. Returns whether it got anything. */
static bool receive(gred_client *client)
{
    struct gred_bytes *in = &client->in;

    if (!reserve(in, in->size + READ_BYTES)) {
        hang_up(client, GRED_ERR_NO_MEMORY, "there was no memory for its reply");
        return false;
    }

    ssize_t got = recv(client->fd, in->data + in->size, in->capacity - in->size, MSG_DONTWAIT);

    if (got > 0) {
        in->size += (size_t)got;
        deliver_whole_frames(client);
    } else if (got == 0 || (errno != EAGAIN && errno != EINTR)) {
        hang_up(client, GRED_ERR_DISCONNECTED, got ? strerror(errno) : "the daemon closed it");
    }
    return got > 0;
}

void gred_client_receive(gred_client *client)
{
    while (client->fd >= 0 && receive(client))
        ;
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

/* Keeps reading while it waits: a daemon stops reading from a client that does not. */
static void send_held(gred_client *client, int fd)
{
    for (size_t done = 0; done < client->out.size && client->fd >= 0;) {
        ssize_t sent =
            send_some(client->fd, client->out.data + done, client->out.size - done, done ? -1 : fd);
        int cause = errno;

        if (sent >= 0) {
            done += (size_t)sent;
            continue;
        }
        if (cause == EAGAIN)
            poll(&(struct pollfd){.fd = client->fd, .events = POLLIN | POLLOUT}, 1, -1);
        gred_client_receive(client);
        if (cause != EAGAIN && cause != EINTR && client->fd >= 0)
            hang_up(client, GRED_ERR_DISCONNECTED, strerror(cause));
    }
    client->out.size = 0;
}

void gred_client_send(gred_client *client)
{
    send_held(client, -1);
}

gred_status gred_call_hold(gred_client *client, const Gred__Request *request,
                           struct gred_call **result)
{
    struct gred_bytes *out = &client->out;
    struct gred_route route = gred_route_of(++client->last_ticket);

    if (client->fd < 0)
        return gred_fail(&client->error, GRED_ERR_DISCONNECTED, "%s", client->ending.message);
    if (gred_route_is(&route, GRED_FAREWELL_ID))
        route = gred_route_of(++client->last_ticket);

    size_t body = gred__request__get_packed_size(request);
    size_t end = out->size + GRED_FRAME_PREFIX_BYTES + route.size + body;
    struct gred_call *call = malloc(sizeof *call);

    if (!call || !reserve(out, end)) {
        free(call);
        return gred_no_memory(&client->error);
    }
    gred__request__pack(request, gred_frame_begin(out->data + out->size, &route, body));
    out->size = end;
    *call = (struct gred_call){.ticket = client->last_ticket,
                               .connection = client->connection,
                               .kind = GRED_CALL_INTERNAL};
    gred_list_insert_before(&client->in_flight, &call->link);
    *result = call;
    return GRED_OK;
}

gred_status gred_client_tell(gred_client *client, const Gred__Request *request)
{
    struct gred_call *call;

    GRED_TRY(gred_call_hold(client, request, &call));
    call->kind = GRED_CALL_UNHEEDED;
    gred_client_send(client);
    return GRED_OK;
}

gred_status gred_call_await(gred_client *client, struct gred_call *call, int timeout_ms)
{
    int64_t deadline = timeout_ms < 0 ? 0 : gred_now_ms() + timeout_ms;

    if (!call->answered)
        gred_client_send(client);

    if (!call->answered)
        receive(client);
    while (!call->answered) {
        int64_t left = timeout_ms < 0 ? -1 : gred_max(deadline - gred_now_ms(), 0);

        if (left == 0)
            return gred_fail(&client->error, GRED_ERR_AGAIN, "the job has not finished yet");
        /* In recv(), the thread would also be woken, for nothing, when the daemon reads. */
        if (poll(&(struct pollfd){.fd = client->fd, .events = POLLIN}, 1, (int)left) > 0)
            receive(client);
    }
    return GRED_OK;
}

gred_status gred_call_status(gred_client *client, const struct gred_call *call)
{
    static const struct gred_error earlier = {
        GRED_ERR_DISCONNECTED, "the connection to the daemon has ended since the job was sent"};

    if (!call->reply)
        client->error = call->connection == client->connection ? client->ending : earlier;
    else if (call->reply->status)
        gred_error_set(&client->error, (gred_status)call->reply->status, "%s",
                       call->reply->message);
    else
        return GRED_OK;
    return client->error.status;
}

void gred_call_free(struct gred_call *call)
{
    gred_list_remove(&call->link);
    /* A daemon that has not answered may still be writing there. */
    for (int role = 0; call->mirrors && role < GRED_SLOTS; role++)
        (call->reply ? gred_staging_return : gred_buffer_free)(call->mirrors[role].staging);
    gred__reply__free_unpacked(call->reply, NULL);
    free(call->mirrors);
    free(call);
}

gred_status gred_client_ask(gred_client *client, const Gred__Request *request, int fd,
                            const Gred__Reply **reply)
{
    struct gred_call *call;

    /* A descriptor belongs to the request whose first byte it travels with. */
    gred_client_send(client);
    GRED_TRY(gred_call_hold(client, request, &call));
    send_held(client, fd);
    gred_call_await(client, call, -1);

    gred_status status = gred_call_status(client, call);

    gred__reply__free_unpacked(client->lent_reply, NULL);
    *reply = client->lent_reply = call->reply;
    call->reply = NULL;
    gred_call_free(call);
    return status;
}

gred_status gred_client_query(gred_client *client, Gred__Request__KindCase kind,
                              const Gred__Reply **reply)
{
    Gred__Empty empty = GRED__EMPTY__INIT;
    Gred__Request request = GRED__REQUEST__INIT;

    request.kind_case = kind;
    request.status = &empty; /* the kinds are a union */
    GRED_TRY(gred_client_begin(client));
    return gred_client_ask(client, &request, -1, reply);
}

void *gred_client_lend(gred_client *client, size_t bytes)
{
    free(client->lent_memory);
    client->lent_memory = calloc(1, bytes + 1);
    if (!client->lent_memory)
        (void)gred_no_memory(&client->error);
    return client->lent_memory;
}

void *gred_client_lend_list(gred_client *client, size_t count, size_t item_bytes, void *list)
{
    char **pointers = gred_client_lend(client, count * (sizeof *pointers + item_bytes));

    if (!pointers)
        return NULL;
    for (size_t i = 0; i < count; i++)
        pointers[i] = (char *)(pointers + count) + i * item_bytes;
    memcpy(list, &pointers, sizeof pointers);
    return pointers + count;
}

void gred_give_sized(void *to, const void *from)
{
    size_t theirs = *(size_t *)to, ours = *(const size_t *)from;

    memset(to, 0, theirs);
    memcpy(to, from, theirs < ours ? theirs : ours);
    *(size_t *)to = theirs;
}
