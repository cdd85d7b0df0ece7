#include <errno.h>
#include <libgen.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "client/library/client.h"
#include "proto/frame.h"
#include "proto/sockets.h"

/* The daemon greets at once, even while its GPU starts; systemd may have to start it first. */
#define GREETING_SECONDS 30

const char *gred_version(void)
{
    return GRED_VERSION;
}

static gred_status cannot_connect(gred_client *client, const char *path, const char *why)
{
    return gred_fail(&client->error, GRED_ERR_CONNECT, "no daemon at %s: %s", path, why);
}

/* In a container, the daemon's user id is another's or nobody's, but the socket's place is safe. */
static bool is_trusted(uid_t peer, const char *path)
{
    char copy[sizeof(struct sockaddr_un)];
    const char *folder = dirname(strcpy(copy, path));
    struct stat found;
    bool closed = stat(folder, &found) == 0 && !(found.st_mode & (S_IWGRP | S_IWOTH));

    if (closed && strcmp(path, GRED_SYSTEM_SOCKET) == 0)
        return true;
    /* This may be any user that our namespace does not map, even if we have the same id. */
    if (peer == GRED_USUAL_OVERFLOW_UID)
        return peer == geteuid() && closed && access(folder, W_OK) == 0;
    /* Root is the peer when systemd made the socket. */
    return peer == geteuid() || peer == 0 ||
           (stat(GRED_SYSTEM_SOCKET_DIRECTORY, &found) == 0 && peer == found.st_uid);
}

/* Anyone might have made a socket that the user did not name. */
static gred_status check_peer(gred_client *client, const char *path)
{
    struct ucred peer;
    socklen_t size = sizeof peer;

    if (getsockopt(client->fd, SOL_SOCKET, SO_PEERCRED, &peer, &size) != 0)
        return cannot_connect(client, path, strerror(errno));
    if (is_trusted(peer.uid, path))
        return GRED_OK;
    return gred_fail(
        &client->error, GRED_ERR_CONNECT,
        "the daemon at %s is run by user %u, who is not known to be you or the owner of %s; "
        "name the socket if you trust it",
        path, (unsigned)peer.uid, GRED_SYSTEM_SOCKET_DIRECTORY);
}

/* Stays at GRED_DIALLING if the socket's queue of new connections is full. */
static gred_status dial(gred_client *client)
{
    const struct sockaddr_un *address = &client->address;
    const char *path = address->sun_path;

    if (connect(client->fd, (struct sockaddr *)address, sizeof *address) != 0)
        return errno == EAGAIN ? GRED_OK : cannot_connect(client, path, strerror(errno));
    if (!client->named)
        GRED_TRY(check_peer(client, path));

    /* This fails if the daemon has turned us away already, and its reason is still to be read. */
    send(client->fd, gred_greeting_of_req, GRED_GREETING_BYTES, MSG_NOSIGNAL);
    client->stage = GRED_GREETING;
    client->news++;
    return GRED_OK;
}

void gred_client_go_on_connecting(gred_client *client)
{
    gred_status status = client->stage == GRED_DIALLING ? dial(client) : GRED_OK;

    if (!status && gred_now_ms() >= client->greet_by_ms)
        status = cannot_connect(client, client->address.sun_path, "the socket does not answer");
    if (status)
        gred_client_hang_up(client, &client->error);
}

static gred_status open_socket(gred_client *client)
{
    client->stage = GRED_DIALLING;
    client->greet_by_ms = gred_now_ms() + GREETING_SECONDS * INT64_C(1000);
    client->fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    return client->fd < 0 ? cannot_connect(client, client->address.sun_path, strerror(errno))
                          : dial(client);
}

static gred_status choose(gred_client *client, const char *path)
{
    size_t room = sizeof client->address.sun_path;

    if (!*path || strlen(path) >= room)
        return gred_fail(&client->error, GRED_ERR_CONNECT,
                         "a socket path has 1 to %zu bytes, but '%s' has %zu", room - 1, path,
                         strlen(path));
    client->address.sun_family = AF_UNIX;
    memcpy(client->address.sun_path, path, strlen(path));
    return GRED_OK;
}

static bool is_absent(const char *path)
{
    return access(path, F_OK) != 0 && (errno == ENOENT || errno == ENOTDIR);
}

static gred_status find(gred_client *client)
{
    const char *runtime = secure_getenv("XDG_RUNTIME_DIR");
    char own[256] = "";

    if (runtime && *runtime) {
        snprintf(own, sizeof own, "%s/" GRED_USER_SOCKET, runtime);
        /* After su, this may be another user's directory, and closed to us. */
        if (access(own, F_OK) == 0)
            return choose(client, own);
    }
    if (!is_absent(GRED_SYSTEM_SOCKET))
        return choose(client, GRED_SYSTEM_SOCKET);
    return gred_fail(&client->error, GRED_ERR_NO_DAEMON,
                     "no daemon is running: there is no socket at %s%s%s, and $%s is not set", own,
                     *own ? " or " : "", GRED_SYSTEM_SOCKET, GRED_SOCKET_VARIABLE);
}

/* A client stays with the first socket that it finds. Requests are postponed until the greeting. */
static gred_status connect_anew(gred_client *client)
{
    gred_status status = GRED_OK;

    if (!*client->address.sun_path)
        status = client->named ? (client->error = client->ending).status : find(client);
    if (!status)
        status = open_socket(client);
    if (status)
        gred_client_hang_up(client, &client->error);
    client->connection++;
    return status;
}

gred_status gred_client_check_owner(gred_client *client)
{
    if (!client)
        return GRED_ERR_NO_MEMORY;
    if (!*client->unforked)
        return gred_fail(&client->error, GRED_ERR_FORKED,
                         "this client was inherited through fork(); connect anew in the child");
    gred_client_limit(client, client->timeout_ms);
    return GRED_OK;
}

gred_status gred_client_begin(gred_client *client)
{
    GRED_TRY(gred_client_check_owner(client));

    /* A request that has been sent is never sent again, so a daemon that went while we were idle
     * must be noticed first. No restart takes less than the millisecond between these checks. */
    int64_t now = gred_now_ms();

    if (client->checked_ms != now)
        gred_client_receive(client);
    client->checked_ms = now;
    return client->fd >= 0 ? GRED_OK : connect_anew(client);
}

gred_status gred_client_await_greeting(gred_client *client)
{
    GRED_TRY(gred_client_check_owner(client));
    gred_client_advance(client);
    while (client->fd >= 0 && client->stage != GRED_OPEN)
        GRED_TRY(gred_client_pause(client));
    return client->fd < 0 ? (client->error = client->ending).status : GRED_OK;
}

static gred_status start(gred_client *client, const char *path)
{
    const char *variable = secure_getenv(GRED_SOCKET_VARIABLE);

    client->fd = client->out_fd = -1;
    client->alarm_ms = GRED_NEVER;
    *client->unforked = true;
    gred_list_init(&client->postponed);
    gred_list_init(&client->in_flight);
    gred_list_init(&client->answered);
    gred_list_init(&client->buffers);
    gred_list_init(&client->staging);
    gred_list_init(&client->spare_staging);
    client->named = path || (variable && *variable);
    if (client->named && choose(client, path ? path : variable))
        client->ending = client->error;
    GRED_TRY(connect_anew(client));
    return gred_client_await_greeting(client);
}

gred_status gred_connect_within(const char *socket_path, int timeout_ms, gred_client **client)
{
    bool *page =
        mmap(NULL, sizeof *page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

    *client = NULL;
    if (page == MAP_FAILED)
        return GRED_ERR_NO_MEMORY;
    if (madvise(page, sizeof *page, MADV_WIPEONFORK) != 0 ||
        !(*client = calloc(1, sizeof **client))) {
        munmap(page, sizeof *page);
        return GRED_ERR_NO_MEMORY;
    }
    (*client)->unforked = page;
    (*client)->timeout_ms = timeout_ms;
    return start(*client, socket_path);
}

gred_status gred_connect(const char *socket_path, gred_client **client)
{
    return gred_connect_within(socket_path, -1, client);
}

void gred_client_close(gred_client *client, gred_status status, const char *why)
{
    struct gred_error error;

    gred_error_set(&error, status, "%s", why);
    gred_client_hang_up(client, &error);
}

void gred_disconnect(gred_client *client)
{
    if (!client)
        return;
    gred_client_close(client, GRED_ERR_DISCONNECTED, "");
    GRED_LIST_EACH(link, &client->answered)
        gred_call_free(client, GRED_OWNER(link, struct gred_call, link));
    GRED_LIST_EACH(link, &client->buffers)
        gred_buffer_drop(GRED_OWNER(link, gred_buffer, link), GRED_IN_ORDER);
    gred_staging_drop_spares(client);
    gred_loan_free(gred_loan_take(client));
    free(client->in.data);
    free(client->out.data);
    munmap(client->unforked, sizeof *client->unforked);
    free(client);
}

const char *gred_last_error(const gred_client *client)
{
    return client ? client->error.message : "out of host memory";
}

int gred_fd(const gred_client *client)
{
    return client && *client->unforked && client->stage != GRED_DIALLING ? client->fd : -1;
}
