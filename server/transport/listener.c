#include "server/transport/listener.h"

#include <errno.h>
#include <libgen.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <systemd/sd-daemon.h>
#include <unistd.h>

#include "proto/sockets.h"
#include "server/base/log.h"
#include "server/transport/connection.h"

/* Begins the name of a tenant's descriptor. The default name is a unit's, which has no '='. */
#define TENANT_MARK "tenant="

#define RETRY_MS 1000

/* ---- Accepting ---- */

static void retry(uv_timer_t *timer)
{
    listeners_resume(GRED_OWNER(timer, struct listeners, retry));
}

static void on_connection(uv_poll_t *poll, int status, int events)
{
    struct listener *listener = GRED_OWNER(poll, struct listener, poll);
    struct transport *transport = poll->data;
    struct listeners *listeners = &transport->listeners;
    int fd = accept4(listener->fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
    bool no_descriptor = fd < 0 && (errno == EMFILE || errno == ENFILE);

    (void)status;
    (void)events;
    if (fd >= 0) {
        listeners->short_of_room = false;
        connection_accept(transport, fd, listener->tenant);
    } else if (no_descriptor || errno == ENOMEM || errno == ENOBUFS) {
        if (!listeners->short_of_room)
            log_line(LOG_WARNING, "out of %s; new connections wait",
                     no_descriptor ? "file descriptors" : "memory");
        listeners->short_of_room = true;
        uv_poll_stop(poll);
        uv_timer_start(&listeners->retry, retry, RETRY_MS, 0);
    }
}

void listeners_resume(struct listeners *listeners)
{
    for (size_t i = 0; i < listeners->count; i++) {
        struct listener *listener = &listeners->all[i];

        if (listener->fd >= 0 && !uv_is_active((uv_handle_t *)&listener->poll))
            uv_poll_start(&listener->poll, UV_READABLE, on_connection);
    }
}

/* ---- Opening ---- */

/* Takes over the socket and its file. */
static gred_status add(struct transport *transport, int fd, struct socket_file *file,
                       const char *tenant, struct gred_error *error)
{
    struct listeners *listeners = &transport->listeners;
    struct listener *listener = &listeners->all[listeners->count];

    /* This also makes the socket non-blocking. */
    if (uv_poll_init(transport->loop, &listener->poll, fd) != 0) {
        socket_file_remove(file);
        close(fd);
        return gred_no_memory(error);
    }
    listeners->count++;
    listener->poll.data = transport;
    listener->fd = fd;
    listener->file = *file;
    snprintf(listener->tenant, sizeof listener->tenant, "%s", tenant);
    if (*tenant)
        log_line(LOG_INFO, "tenant %s connects through %s", tenant, file->address.sun_path);
    else
        listeners->main = &listener->file;
    return GRED_OK;
}

/* A second socket without a tenant is refused, lest a slip in its name admit administrators. */
static gred_status inherit(struct transport *transport, int fd, const char *name,
                           struct gred_error *error)
{
    bool of_tenant = strncmp(name, TENANT_MARK, strlen(TENANT_MARK)) == 0;
    const char *tenant = of_tenant ? name + strlen(TENANT_MARK) : "";
    struct socket_file file = {0};
    socklen_t size = sizeof file.address - 1;

    if (of_tenant)
        GRED_TRY(identity_check_tenant(tenant, error));
    if ((!of_tenant && transport->listeners.main) ||
        sd_is_socket_unix(fd, SOCK_STREAM, 1, NULL, 0) <= 0 ||
        getsockname(fd, (struct sockaddr *)&file.address, &size) != 0)
        return gred_invalid(error, "the socket unit must pass one Unix socket, with ListenStream= "
                                   "and without Accept=; any other must also have "
                                   "FileDescriptorName=" TENANT_MARK "NAME");
    return add(transport, fd, &file, tenant, error);
}

/* Returns why it failed, or NULL. Nobody can connect before the mode is set. */
static const char *bind_and_listen(int fd, struct socket_file *file, int mode)
{
    const char *why = socket_file_make_way(file, false);

    if (why)
        return why;
    if (bind(fd, (const struct sockaddr *)&file->address, sizeof file->address) != 0)
        return strerror(errno);
    socket_file_own(file);
    if ((mode != MODE_BY_UMASK && chmod(file->address.sun_path, (mode_t)mode) != 0) ||
        listen(fd, SOMAXCONN) != 0)
        return strerror(errno);
    return NULL;
}

static gred_status create(struct transport *transport, const char *path, int mode,
                          const char *tenant, struct gred_error *error)
{
    struct socket_file file;

    if (!socket_file_name(&file, path))
        return gred_invalid(error, "the socket path has %zu bytes; the limit is %zu", strlen(path),
                            sizeof file.address.sun_path - 1);

    int lock = socket_file_lock(&file);
    int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    const char *why = fd < 0 ? strerror(errno) : bind_and_listen(fd, &file, mode);

    close(lock);
    if (!why)
        return add(transport, fd, &file, tenant, error);
    socket_file_remove(&file);
    close(fd);
    return gred_invalid(error, "cannot listen on %s: %s", path, why);
}

/* A default path comes with its directory. */
static gred_status create_main(struct transport *transport, struct gred_error *error)
{
    const char *configured = transport->settings->socket, *variable = getenv(GRED_SOCKET_VARIABLE);
    const char *runtime = getenv("XDG_RUNTIME_DIR");
    bool own = runtime && *runtime;
    int mode = transport->settings->single_user ? 0600 : MODE_BY_UMASK;
    char path[PATH_MAX], directory[PATH_MAX];

    if (*configured || (variable && *variable))
        return create(transport, *configured ? configured : variable, mode, "", error);
    snprintf(path, sizeof path, "%s/%s", own ? runtime : GRED_SYSTEM_SOCKET_DIRECTORY,
             own ? GRED_USER_SOCKET : "socket");
    mkdir(dirname(strcpy(directory, path)), own ? 0700 : 0755);
    return create(transport, path, mode, "", error);
}

/* A container mounts the socket's folder, so any user may enter that, whatever the umask. */
static gred_status create_for_tenant(struct transport *transport,
                                     const struct tenant_socket *tenant, struct gred_error *error)
{
    struct tenant_socket copy = *tenant;
    const char *folder = dirname(copy.path);

    if (mkdir(folder, 0755) == 0)
        chmod(folder, 0755);
    return create(transport, tenant->path, tenant->mode, tenant->name, error);
}

gred_status listeners_open(struct transport *transport, struct gred_error *error)
{
    struct listeners *listeners = &transport->listeners;
    const struct tenant_sockets *tenants = &transport->settings->tenants;
    char **names = NULL;
    int passed = sd_listen_fds_with_names(true, &names);

    /* To go on would leave the sockets unanswered, and take the default path instead. */
    if (passed < 0)
        return gred_invalid(error, "cannot take the sockets that were passed: %s",
                            strerror(-passed));
    uv_timer_init(transport->loop, &listeners->retry);
    uv_unref((uv_handle_t *)&listeners->retry);
    listeners->all = calloc((size_t)passed + (size_t)tenants->count + 1, sizeof *listeners->all);

    gred_status status = listeners->all ? GRED_OK : gred_no_memory(error);

    for (int i = 0; i < passed; i++) {
        if (!status)
            status = inherit(transport, SD_LISTEN_FDS_START + i, names[i], error);
        free(names[i]);
    }
    free(names);
    GRED_TRY(status);
    if (!listeners->main)
        GRED_TRY(create_main(transport, error));
    for (int i = 0; i < tenants->count; i++)
        GRED_TRY(create_for_tenant(transport, &tenants->all[i], error));
    listeners_resume(listeners);
    return GRED_OK;
}

/* ---- Closing ---- */

void listeners_close(struct listeners *listeners)
{
    for (size_t i = 0; i < listeners->count; i++) {
        struct listener *listener = &listeners->all[i];

        if (listener->fd < 0)
            continue;
        socket_file_remove(&listener->file);
        uv_close((uv_handle_t *)&listener->poll, NULL);
        close(listener->fd);
        listener->fd = -1;
    }
}

void listeners_free(struct listeners *listeners)
{
    free(listeners->all);
}
