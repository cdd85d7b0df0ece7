#include "conversation.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#include "server/server.h"
#include "server/transport/request.h"

#define SHARED_BYTES 16384

/* A job may take hours, and is then abandoned. */
#define PATIENCE_MS 5

static struct server server;
static char folder[] = "/tmp/gred-fuzz-XXXXXX";
static uv_timer_t patience;
static struct sigaction servers_handler;

static void stop_server(void)
{
    sigaction(SIGTERM, &servers_handler, NULL);
    raise(SIGTERM);
    INVARIANT(server_finish(&server) == 0);
    rmdir(folder);
}

/* Nothing connects to its socket. Its limits are small, so that inputs reach them. */
static void start_server(void)
{
    static char socket[64];
    static char *arguments[] = {"gpureduced",
                                "--socket",
                                socket,
                                "--device=cpu",
                                "--threads=1",
                                "--set=message-bytes=512K",
                                "--set=resident-bytes=4M",
                                "--set=queued-bytes=1M",
                                "--set=buffers-per-connection=6",
                                "--set=cpu-slice-elements=4K",
                                NULL};
    struct sigaction fuzzers_handler;

    INVARIANT(mkdtemp(folder));
    snprintf(socket, sizeof socket, "%s/socket", folder);
    settings_load(&server.settings, GRED_COUNT(arguments) - 1, arguments);

    /* Until the end, SIGINT and SIGTERM remain libFuzzer's. */
    sigaction(SIGTERM, NULL, &fuzzers_handler);
    server_start(&server);
    sigaction(SIGINT, &fuzzers_handler, NULL);
    sigaction(SIGTERM, &fuzzers_handler, &servers_handler);
    INVARIANT(server.transport.ready && !server.exit_code);
    uv_timer_init(&server.loop, &patience);
    atexit(stop_server);
}

/* Keeps what the server has said. Returns whether there was anything. */
static bool listen_to(struct conversation *conversation)
{
    char bytes[4096];
    bool heard = false;
    ssize_t got;

    for (; (got = read(conversation->fd, bytes, sizeof bytes)) > 0; heard = true)
        fwrite(bytes, 1, (size_t)got, conversation->hearing);
    conversation->hung_up = got == 0 || errno != EAGAIN;
    return heard;
}

/* Runs the loop until it has nothing to do but wait. */
static void let_run(struct conversation *conversation)
{
    do
        uv_run(&server.loop, UV_RUN_NOWAIT);
    while (listen_to(conversation) || !gred_list_empty(&server.transport.time_slices.users));
}

static int sealed_memfd(void)
{
    int fd = memfd_create("fuzz", MFD_ALLOW_SEALING);

    INVARIANT(ftruncate(fd, SHARED_BYTES) == 0 && fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK) == 0);
    return fd;
}

void conversation_say(struct conversation *conversation, const uint8_t *bytes, size_t size,
                      bool with_descriptor)
{
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(int))] = "";
    struct msghdr message = {.msg_iov = &(struct iovec){(void *)bytes, size}, .msg_iovlen = 1};
    int fd = with_descriptor ? sealed_memfd() : -1;

    if (with_descriptor) {
        message.msg_control = control;
        message.msg_controllen = sizeof control;
        *CMSG_FIRSTHDR(&message) = (struct cmsghdr){CMSG_LEN(sizeof fd), SOL_SOCKET, SCM_RIGHTS};
        memcpy(CMSG_DATA(CMSG_FIRSTHDR(&message)), &fd, sizeof fd);
    }

    ssize_t sent = sendmsg(conversation->fd, &message, MSG_NOSIGNAL);

    if (with_descriptor)
        close(fd);
    let_run(conversation);
    INVARIANT(sent == (ssize_t)size || conversation->hung_up);
}

void conversation_begin(struct conversation *conversation)
{
    int ends[2];

    if (!server.transport.ready)
        start_server();
    INVARIANT(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends) == 0);
    *conversation = (struct conversation){
        .connection = connection_accept(&server.transport, ends[1], ""), .fd = ends[0]};
    INVARIANT(conversation->connection);
    conversation->hearing = open_memstream(&conversation->heard, &conversation->heard_size);
    conversation->connection->session.handles.last_number = 0;
    conversation_say(conversation, gred_greeting_of_req, GRED_GREETING_BYTES, false);
}

static void wake(uv_timer_t *timer)
{
    uv_stop(timer->loop);
}

/* Returns whether every request that the server took has been answered. */
static bool hear_out(struct conversation *conversation)
{
    uv_update_time(&server.loop);
    uv_timer_start(&patience, wake, PATIENCE_MS, 0);
    let_run(conversation);
    while (!conversation->hung_up && conversation->connection->session.unfinished &&
           uv_is_active((uv_handle_t *)&patience)) {
        uv_run(&server.loop, UV_RUN_ONCE);
        let_run(conversation);
    }
    uv_timer_stop(&patience);
    return !conversation->hung_up && !conversation->connection->session.unfinished;
}

/* Returns the replies. */
static struct frames hang_up(struct conversation *conversation)
{
    close(conversation->fd);
    fclose(conversation->hearing);
    while (server.ledger.used[RESOURCE_CONNECTIONS])
        uv_run(&server.loop, UV_RUN_NOWAIT);
    INVARIANT(conversation->heard_size >= GRED_GREETING_BYTES &&
              memcmp(conversation->heard, gred_greeting_of_rep, GRED_GREETING_BYTES) == 0);
    return (struct frames){(uint8_t *)conversation->heard + GRED_GREETING_BYTES,
                           conversation->heard_size - GRED_GREETING_BYTES};
}

/* A request that is too large is answered before its body has come. */
static int count_route(struct frames frames, const struct gred_route *route, bool heads_count)
{
    struct gred_frame frame;
    int count = 0;

    for (bool whole = true; whole;) {
        if (gred_frame_parse(frames.data, frames.size, &frame) != GRED_PARSE_DONE)
            break;
        whole = frames_next(&frames, &frame);
        count += (whole || heads_count) && frame.route.size == route->size &&
                 memcmp(frame.route.bytes, route->bytes, route->size) == 0;
    }
    return count;
}

static void check_replies(struct frames requests, struct frames replies, bool complete)
{
    struct gred_frame frame;
    const uint8_t *body;

    for (struct frames rest = replies; (body = frames_next(&rest, &frame));) {
        Gred__Reply *reply = gred__reply__unpack(NULL, frame.body_bytes, body);

        INVARIANT(reply && (reply->status == GRED__STATUS__OK) == !*reply->message);
        INVARIANT(count_route(replies, &frame.route, false) <=
                  count_route(requests, &frame.route, true));
        gred__reply__free_unpacked(reply, NULL);
    }
    /* One that repeats the route of an unanswered request is a REQ socket's retry, and ignored. */
    while (complete && frames_next(&requests, &frame))
        INVARIANT(count_route(replies, &frame.route, false));
}

/* Returns the reply, which the caller frees. */
static Gred__Reply *ask(const Gred__Request *request)
{
    struct conversation conversation;
    struct gred_route route = gred_route_of(1);
    struct gred_frame frame;
    uint8_t body[256];

    conversation_begin(&conversation);
    INVARIANT(gred__request__get_packed_size(request) <= sizeof body);
    request_handle(conversation.connection, &route, body, gred__request__pack(request, body));
    while (!hear_out(&conversation))
        INVARIANT(!conversation.hung_up);

    struct frames replies = hang_up(&conversation);
    const uint8_t *answer = frames_next(&replies, &frame);
    Gred__Reply *reply = answer ? gred__reply__unpack(NULL, frame.body_bytes, answer) : NULL;

    INVARIANT(reply && reply->status == GRED__STATUS__OK);
    free(conversation.heard);
    return reply;
}

/* They are all that may outlive a connection. */
static void remove_published(void)
{
    Gred__Request request = GRED__REQUEST__INIT;
    Gred__Name name = GRED__NAME__INIT;

    request.kind_case = GRED__REQUEST__KIND_LIST_PUBLISHED;
    request.list_published = &(Gred__Empty)GRED__EMPTY__INIT;

    Gred__Reply *list = ask(&request);

    request.kind_case = GRED__REQUEST__KIND_REMOVE;
    request.remove = &name;
    for (size_t i = 0; i < list->n_published; i++) {
        name.name = list->published[i]->name;
        gred__reply__free_unpacked(ask(&request), NULL);
    }
    gred__reply__free_unpacked(list, NULL);
}

void conversation_end(struct conversation *conversation, struct frames requests)
{
    bool complete = hear_out(conversation);

    check_replies(requests, hang_up(conversation), complete);
    free(conversation->heard);
    if (server.ledger.used[RESOURCE_PUBLISHED])
        remove_published();
    for (int resource = 0; resource < RESOURCE_COUNT; resource++)
        INVARIANT(server.ledger.used[resource] == 0);
}
