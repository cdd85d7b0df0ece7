#include "server/listener.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <systemd/sd-daemon.h>
#include <unistd.h>

#include "proto/sockets.h"
#include "server/connection.h"
#include "server/log.h"
#include "server/server.h"

/* A default path comes with its directory. */
static void choose_path(char path[PATH_MAX], const char *configured)
{
    const char *variable = getenv(GRED_SOCKET_VARIABLE), *runtime = getenv("XDG_RUNTIME_DIR");
    bool own = runtime && *runtime;
    char directory[PATH_MAX];

    if (*configured || (variable && *variable)) {
        snprintf(path, PATH_MAX, "%s", *configured ? configured : variable);
        return;
    }
    snprintf(path, PATH_MAX, "%s/%s", own ? runtime : GRED_SYSTEM_SOCKET_DIRECTORY,
             own ? GRED_USER_SOCKET : "socket");
    mkdir(dirname(strcpy(directory, path)), own ? 0700 : 0755);
}

static gred_status remove_stale(const struct sockaddr_un *address, struct gred_error *error)
{
    const char *path = address->sun_path;
    struct stat file;

    if (lstat(path, &file) != 0)
        return GRED_OK;
    if (!S_ISSOCK(file.st_mode))
        return gred_invalid(error, "cannot listen on %s: it exists and is not a socket", path);

    int probe = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    bool dead = connect(probe, (const struct sockaddr *)address, sizeof *address) != 0 &&
                errno == ECONNREFUSED;

    close(probe);
    if (!dead)
        return gred_invalid(error, "cannot listen on %s: another process is listening there", path);
    unlink(path);
    return GRED_OK;
}

static gred_status bind_and_listen(int fd, const struct sockaddr_un *address,
                                   struct gred_error *error)
{
    GRED_TRY(remove_stale(address, error));
    if (fd < 0 || bind(fd, (const struct sockaddr *)address, sizeof *address) != 0 ||
        listen(fd, SOMAXCONN) != 0)
        return gred_invalid(error, "cannot listen on %s: %s", address->sun_path, strerror(errno));
    return GRED_OK;
}

static void on_connection(uv_poll_t *poll, int status, int events)
{
    struct listener *listener = GRED_OWNER(poll, struct listener, poll);
    int fd = accept4(listener->fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);

    (void)status;
    (void)events;
    if (fd >= 0) {
        connection_accept(poll->data, fd);
    } else if (errno == EMFILE) {
        log_line(LOG_WARNING, "out of file descriptors; new connections wait until one ends");
        uv_poll_stop(poll);
    }
}

static gred_status inherit(struct sockaddr_un *address, int count, int *fd,
                           struct gred_error *error)
{
    socklen_t size = sizeof *address - 1;

    *fd = SD_LISTEN_FDS_START;
    if (count != 1 || sd_is_socket_unix(*fd, SOCK_STREAM, 1, NULL, 0) <= 0 ||
        getsockname(*fd, (struct sockaddr *)address, &size) != 0)
        return gred_invalid(error, "the socket unit must pass one Unix socket, with ListenStream= "
                                   "and without Accept=");
    return GRED_OK;
}

static gred_status create(struct sockaddr_un *address, const char *configured, int *fd,
                          struct gred_error *error)
{
    char path[PATH_MAX];

    choose_path(path, configured);
    if (strlen(path) >= sizeof address->sun_path)
        return gred_invalid(error, "the socket path has %zu bytes; the limit is %zu", strlen(path),
                            sizeof address->sun_path - 1);
    address->sun_family = AF_UNIX;
    memcpy(address->sun_path, path, strlen(path) + 1);

    /* Of two daemons that start at once, neither may take the other's new socket for a stale one.
     */
    int directory = open(dirname(path), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    *fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    for (int tries = 0; tries < 100 && flock(directory, LOCK_EX | LOCK_NB) && errno == EWOULDBLOCK;
         tries++)
        uv_sleep(10);

    gred_status status = bind_and_listen(*fd, address, error);

    close(directory);
    return status;
}

gred_status listener_open(struct listener *listener, struct server *server,
                          struct gred_error *error)
{
    int passed = sd_listen_fds(true), fd = -1;

    listener->inherited = passed > 0;

    gred_status status = listener->inherited
                             ? inherit(&listener->address, passed, &fd, error)
                             : create(&listener->address, server->settings.socket, &fd, error);

    /* This also makes the socket non-blocking. */
    if (status || uv_poll_init(&server->loop, &listener->poll, fd) != 0) {
        close(fd);
        return status ? status : gred_no_memory(error);
    }
    listener->fd = fd;
    listener->poll.data = server;
    listener_resume(listener);
    return GRED_OK;
}

void listener_resume(struct listener *listener)
{
    if (listener->fd >= 0 && !uv_is_active((uv_handle_t *)&listener->poll))
        uv_poll_start(&listener->poll, UV_READABLE, on_connection);
}

void listener_close(struct listener *listener)
{
    if (listener->fd < 0)
        return;
    if (!listener->inherited)
        unlink(listener->address.sun_path);
    uv_close((uv_handle_t *)&listener->poll, NULL);
    close(listener->fd);
    listener->fd = -1;
}
