/* The input side of a connection: from bytes and descriptors to whole frames. */
#include <errno.h>
#include <inttypes.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "server/transport/request.h"

/* A client that leaves this much unread gets no more replies until it reads. */
#define MAX_UNSENT_BYTES (256 * GRED_KIB)

/* How soon a connection that is held back tries again. */
#define RETRY_MS 2

bool connection_wants_input(const struct connection *connection)
{
    const struct transport *transport = connection->transport;

    return (transport->ready || connection->own) && !transport->stopping && !connection->gone &&
           !connection->held_back &&
           connection->session.unfinished < transport->settings->unanswered_requests &&
           connection->out.end - connection->out.begin < MAX_UNSENT_BYTES;
}

/* Whether a frame may be taken in; if it has not all arrived, it will need memory meanwhile. */
static gred_status check_size(struct connection *connection, const struct gred_frame *frame,
                              size_t available, struct gred_error *error)
{
    int64_t limit = connection->transport->settings->message_bytes;

    if (frame->body_bytes > (uint64_t)limit)
        return gred_fail(error, GRED_ERR_LIMIT,
                         "a message of %" PRIu64
                         " bytes is past the limit message-bytes of %" PRId64
                         "; use a shared buffer",
                         frame->body_bytes, limit);

    int64_t bytes = (int64_t)(frame->head_bytes + frame->body_bytes);

    if ((int64_t)available < bytes && bytes > SMALL_REQUEST_BYTES && !connection->frame_bytes)
        return account_check(connection->session.account, RESOURCE_QUEUED_BYTES, bytes, error);
    return GRED_OK;
}

/* Handles what comes next, and returns how many bytes that took: 0 if it is incomplete. */
static size_t handle_next(struct connection *connection, const uint8_t *bytes, size_t size)
{
    struct gred_frame frame;
    struct gred_error error;

    if (connection->discarding) {
        size = size < connection->discarding ? size : connection->discarding;
        connection->discarding -= size;
        return size;
    }
    if (!connection->greeted) {
        connection->greeted = size >= GRED_GREETING_BYTES;
        if (connection->greeted && memcmp(bytes, gred_greeting_of_req, GRED_GREETING_BYTES) != 0)
            connection_drop(connection);
        return connection->greeted ? GRED_GREETING_BYTES : 0;
    }

    enum gred_parse parse = gred_frame_parse(bytes, size, &frame);

    if (parse == GRED_PARSE_BAD)
        connection_drop(connection);
    if (parse != GRED_PARSE_DONE)
        return 0;

    /* Hanging up instead would make a REQ socket reconnect and send the same again. */
    if (check_size(connection, &frame, size, &error)) {
        connection_refuse(connection, &frame.route, &error);
        session_note_refused_job(&connection->session);
        connection->frame_bytes = 0;
        connection->discarding = frame.body_bytes;
        return frame.head_bytes;
    }
    connection->frame_bytes = frame.head_bytes + frame.body_bytes;
    if (size < connection->frame_bytes)
        return 0;
    connection->frame_bytes = 0;
    request_handle(connection, &frame.route, bytes + frame.head_bytes, frame.body_bytes);
    return connection->held_back ? 0 : frame.head_bytes + frame.body_bytes;
}

static size_t handle_all(struct connection *connection, const uint8_t *bytes, size_t size)
{
    size_t used = 0, step = 1;

    while (used < size && step && connection_wants_input(connection) &&
           !(used && time_slice_is_over(connection->transport))) {
        used += step = handle_next(connection, bytes + used, size - used);
        connection->bytes_handled += step;

        /* Or the descriptor of a refused request would be taken for that of the next one. */
        while (connection->descriptor_count &&
               connection->descriptors[0].expires_at <= connection->bytes_handled)
            connection_close_descriptor(connection);
    }
    connection->behind = used < size && (step || connection->held_back);
    return used;
}

/* Room for what is kept, and for the rest of a frame that it begins. */
static bool reserve_input(struct connection *connection, size_t more)
{
    struct bytes *in = &connection->in;
    size_t held = in->end - in->begin;

    if (connection->frame_bytes > held + more)
        more = connection->frame_bytes - held;
    if (!bytes_reserve(in, more, connection->session.account))
        connection_drop(connection);
    return !connection->gone;
}

static void catch_up(struct connection *connection)
{
    struct bytes *in = &connection->in;

    in->begin += handle_all(connection, in->data + in->begin, in->end - in->begin);
    if (in->begin == in->end)
        bytes_free(in, connection->session.account);
    else
        reserve_input(connection, 0);
}

/* A descriptor is used by the request that it came with, so only a rogue client piles them up. */
static void keep_descriptor(struct connection *connection, int fd)
{
    if (connection->descriptor_count < CONNECTION_MAX_DESCRIPTORS) {
        connection->descriptors[connection->descriptor_count++] =
            (struct descriptor){.fd = fd, .expires_at = connection->bytes_received};
        return;
    }
    if (fd >= 0)
        close(fd);
    connection_drop(connection);
}

static void keep_descriptors(struct connection *connection, struct msghdr *message)
{
    for (struct cmsghdr *part = CMSG_FIRSTHDR(message); part; part = CMSG_NXTHDR(message, part)) {
        for (size_t i = 0;
             part->cmsg_type == SCM_RIGHTS && CMSG_LEN((i + 1) * sizeof(int)) <= part->cmsg_len;
             i++) {
            int fd;

            memcpy(&fd, CMSG_DATA(part) + i * sizeof fd, sizeof fd);
            keep_descriptor(connection, fd);
        }
    }
    if (!(message->msg_flags & MSG_CTRUNC))
        return;
    /* If some came, the client sent several at once. If none did, the fault is the daemon's. */
    if (CMSG_FIRSTHDR(message))
        connection_drop(connection);
    else
        keep_descriptor(connection, -1);
}

static size_t receive(struct connection *connection, uint8_t *to, size_t room)
{
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(int))];
    struct iovec data = {to, room};
    struct msghdr message = {.msg_iov = &data,
                             .msg_iovlen = 1,
                             .msg_control = control,
                             .msg_controllen = sizeof control};
    ssize_t got = recvmsg(connection->fd, &message, MSG_CMSG_CLOEXEC);

    if (got == 0 || (got < 0 && errno != EAGAIN && errno != EINTR))
        connection_drop(connection);
    if (got <= 0)
        return 0;
    connection->bytes_received += (size_t)got;
    keep_descriptors(connection, &message);
    return (size_t)got;
}

/* Frames are handled straight from the transport's one buffer; only a remainder is copied. */
void connection_read(struct connection *connection)
{
    struct bytes *in = &connection->in;
    uint8_t *shared = connection->transport->read_buffer;

    if (connection->behind)
        catch_up(connection);
    if (connection->behind || !connection->readable || !connection_wants_input(connection))
        return;
    connection->readable = false;
    if (in->data) {
        if (reserve_input(connection, connection->frame_bytes ? 1 : GRED_FRAME_HEAD_MAX_BYTES))
            in->end += receive(connection, in->data + in->end, in->capacity - in->end);
        if (in->data)
            catch_up(connection);
        return;
    }

    size_t size = receive(connection, shared, sizeof connection->transport->read_buffer);
    size_t used = handle_all(connection, shared, size);

    if (used < size && reserve_input(connection, size - used)) {
        memcpy(in->data, shared + used, size - used);
        in->end = size - used;
    }
}

/* ---- Waiting for released files to end ---- */

static void retry(uv_timer_t *timer)
{
    struct transport *transport = GRED_OWNER(timer, struct transport, retry);

    GRED_LIST_EACH(link, &transport->connections) {
        struct connection *connection = connection_of(link);

        if (connection->held_back)
            connection_schedule(connection);
        connection->held_back = false;
    }
}

bool connection_hold_back(struct connection *connection)
{
    struct transport *transport = connection->transport;
    struct descriptor *oldest = connection->descriptors;
    struct stat file;

    /* Later releases do not prolong the wait. */
    if (!oldest->held_until_ms)
        oldest->held_until_ms = transport->ledger->released.settled_ms;
    connection->held_back =
        (int64_t)uv_now(transport->loop) < oldest->held_until_ms && fstat(oldest->fd, &file) == 0 &&
        (account_lacks_only_released(connection->session.account, RESOURCE_SHARED_BYTES,
                                     file.st_size) ||
         account_lacks_only_released(connection->session.account, RESOURCE_BUFFERS, 1));
    if (connection->held_back && !uv_is_active((uv_handle_t *)&transport->retry))
        uv_timer_start(&transport->retry, retry, RETRY_MS, 0);
    return connection->held_back;
}
