#include <errno.h>
#include <libgen.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "client/client.h"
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

static gred_status greet(gred_client *client, const char *path)
{
    uint8_t greeting[GRED_GREETING_BYTES];

    /* This fails if the daemon has turned us away already, and its reason is still to be read. */
    send(client->fd, gred_greeting_of_req, sizeof greeting, MSG_NOSIGNAL);

    ssize_t got = TEMP_FAILURE_RETRY(recv(client->fd, greeting, sizeof greeting, MSG_WAITALL));

    if (got < 0 && errno == EAGAIN)
        return cannot_connect(client, path, "the socket does not answer");
    if (got <= 0)
        return cannot_connect(client, path, "it closed the connection");
    if (got != sizeof greeting || memcmp(greeting, gred_greeting_of_rep, sizeof greeting) != 0)
        return cannot_connect(client, path, "the socket speaks another protocol");

    /* A refusal comes in the same write as the greeting. */
    gred_client_receive(client);
    return client->fd < 0 ? (client->error = client->ending).status : GRED_OK;
}

static gred_status open_socket(gred_client *client)
{
    const struct sockaddr_un *address = &client->address;
    const char *path = address->sun_path;
    struct timeval patience = {.tv_sec = GREETING_SECONDS};

    client->fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (client->fd < 0 ||
        setsockopt(client->fd, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience) != 0 ||
        setsockopt(client->fd, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof patience) != 0 ||
        TEMP_FAILURE_RETRY(connect(client->fd, (struct sockaddr *)address, sizeof *address)) != 0)
        return cannot_connect(client, path, strerror(errno));
    if (!client->named)
        GRED_TRY(check_peer(client, path));
    return greet(client, path);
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

/* A client stays with the first socket that it finds. */
static gred_status connect_anew(gred_client *client)
{
    gred_status status = GRED_OK;

    if (!*client->address.sun_path)
        status = client->named ? (client->error = client->ending).status : find(client);
    if (!status)
        status = open_socket(client);
    if (status && client->fd >= 0) {
        close(client->fd);
        client->fd = -1;
    }
    if (status)
        client->ending = client->error;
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

static gred_status start(gred_client *client, const char *path)
{
    const char *variable = secure_getenv(GRED_SOCKET_VARIABLE);

    client->fd = -1;
    *client->unforked = true;
    gred_list_init(&client->in_flight);
    gred_list_init(&client->answered);
    gred_list_init(&client->buffers);
    gred_list_init(&client->spare_staging);
    client->named = path || (variable && *variable);
    if (client->named && choose(client, path ? path : variable))
        client->ending = client->error;
    return connect_anew(client);
}

gred_status gred_connect(const char *socket_path, gred_client **client)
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
    return start(*client, socket_path);
}

void gred_disconnect(gred_client *client)
{
    if (!client)
        return;
    if (client->fd >= 0) {
        /* Forked children may hold copies of the descriptor, which close() would wait for. */
        if (*client->unforked)
            shutdown(client->fd, SHUT_RDWR);
        close(client->fd);
        client->fd = -1;
    }

    struct gred_list *link;

    while ((link = gred_list_pop(&client->in_flight)) || (link = gred_list_pop(&client->answered)))
        gred_call_free(GRED_OWNER(link, struct gred_call, link));
    while ((link = gred_list_pop(&client->buffers)) ||
           (link = gred_list_pop(&client->spare_staging)))
        gred_buffer_free(GRED_OWNER(link, gred_buffer, link));
    gred__reply__free_unpacked(client->lent_reply, NULL);
    free(client->lent_memory);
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
    return client && *client->unforked ? client->fd : -1;
}
