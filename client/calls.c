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

gred_status gred_client_check_owner(gred_client *client)
{
    if (!client)
        return GRED_ERR_NO_MEMORY;
    if (client->owner != getpid())
        return gred_fail(&client->error, GRED_ERR_FORKED,
                         "this client was inherited through fork(); connect anew in the child");
    return GRED_OK;
}

gred_status gred_client_check(gred_client *client)
{
    GRED_TRY(gred_client_check_owner(client));
    if (client->fd >= 0)
        return GRED_OK;
    client->error = client->ending;
    return client->ending.status;
}

static void settle(gred_client *client, struct gred_call *call, Gred__Reply *reply)
{
    call->answered = true;
    call->reply = reply;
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

static bool deliver(gred_client *client, const struct gred_frame *frame, const uint8_t *body)
{
    GRED_LIST_EACH(link, &client->in_flight) {
        struct gred_call *call = GRED_OWNER(link, struct gred_call, link);
        struct gred_route route = gred_route_of(call->ticket);

        if (memcmp(&route, &frame->route, sizeof route) != 0)
            continue;

        Gred__Reply *reply = gred__reply__unpack(NULL, frame->body_bytes, body);

        if (reply)
            settle(client, call, reply);
        return reply != NULL;
    }
    return false;
}

static void deliver_whole_frames(gred_client *client)
{
    struct gred_bytes *in = &client->in;
    size_t used = 0;

    for (;;) {
        struct gred_frame frame;
        enum gred_parse parse = gred_frame_parse(in->data + used, in->size - used, &frame);
        bool bad = parse == GRED_PARSE_BAD ||
                   (parse == GRED_PARSE_DONE && frame.body_bytes > MAX_REPLY_BYTES);

        if (!bad &&
            (parse == GRED_PARSE_MORE || frame.head_bytes + frame.body_bytes > in->size - used))
            break;
        if (bad || !deliver(client, &frame, in->data + used + frame.head_bytes)) {
            hang_up(client, GRED_ERR_PROTOCOL, "it sent something that answers no request");
            return;
        }
        used += frame.head_bytes + frame.body_bytes;
    }
    memmove(in->data, in->data + used, in->size -= used);
}

/* One read. Returns whether it got anything. */
static bool receive(gred_client *client, int flags)
{
    struct gred_bytes *in = &client->in;

    if (!reserve(in, in->size + READ_BYTES)) {
        hang_up(client, GRED_ERR_NO_MEMORY, "there was no memory for its reply");
        return false;
    }

    ssize_t got = recv(client->fd, in->data + in->size, in->capacity - in->size, flags);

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
    while (client->fd >= 0 && receive(client, MSG_DONTWAIT))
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
static void send_frame(gred_client *client, int fd)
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
}

gred_status gred_call_send(gred_client *client, const Gred__Request *request, int fd,
                           struct gred_call **result)
{
    struct gred_route route = gred_route_of(++client->last_ticket);
    size_t body = gred__request__get_packed_size(request);
    struct gred_call *call = malloc(sizeof *call);

    client->out.size = GRED_FRAME_PREFIX_BYTES + route.size + body;
    if (!call || !reserve(&client->out, client->out.size)) {
        free(call);
        return gred_no_memory(&client->error);
    }
    gred__request__pack(request, gred_frame_begin(client->out.data, &route, body));
    *call = (struct gred_call){.ticket = client->last_ticket, .kind = GRED_CALL_INTERNAL};
    gred_list_insert_before(&client->in_flight, &call->link);
    if (client->fd < 0)
        settle(client, call, NULL);
    send_frame(client, fd);
    *result = call;
    return GRED_OK;
}

static int64_t now_ms(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return (int64_t)now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

gred_status gred_call_await(gred_client *client, struct gred_call *call, int timeout_ms)
{
    int64_t deadline = timeout_ms < 0 ? 0 : now_ms() + timeout_ms;

    while (!call->answered) {
        if (timeout_ms < 0) {
            /* The read waits by itself, unless an event loop has made gred_fd() non-blocking. */
            if (!receive(client, 0) && client->fd >= 0)
                poll(&(struct pollfd){.fd = client->fd, .events = POLLIN}, 1, -1);
            continue;
        }

        int64_t left = gred_max(deadline - now_ms(), 0);

        if (poll(&(struct pollfd){.fd = client->fd, .events = POLLIN}, 1, (int)left) > 0)
            receive(client, MSG_DONTWAIT);
        else if (left == 0)
            return gred_fail(&client->error, GRED_ERR_AGAIN, "the job has not finished yet");
    }
    return GRED_OK;
}

gred_status gred_call_status(gred_client *client, const struct gred_call *call)
{
    if (!call->reply)
        client->error = client->ending;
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
    for (int role = 0; call->mirrors && role < GRED_SLOTS; role++)
        gred_staging_return(call->mirrors[role].staging);
    gred__reply__free_unpacked(call->reply, NULL);
    free(call->mirrors);
    free(call);
}

gred_status gred_client_ask(gred_client *client, const Gred__Request *request, int fd,
                            const Gred__Reply **reply)
{
    struct gred_call *call;

    GRED_TRY(gred_client_check(client));
    GRED_TRY(gred_call_send(client, request, fd, &call));
    gred_call_await(client, call, -1);

    gred_status status = gred_call_status(client, call);

    gred__reply__free_unpacked(client->lent_reply, NULL);
    *reply = client->lent_reply = call->reply;
    call->reply = NULL;
    gred_call_free(call);
    return status;
}

void gred_give_sized(void *to, const void *from)
{
    size_t theirs = *(size_t *)to, ours = *(const size_t *)from;

    memset(to, 0, theirs);
    memcpy(to, from, theirs < ours ? theirs : ours);
    *(size_t *)to = theirs;
}
