#include "server/buffer.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <linux/magic.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include "server/connection.h"
#include "server/server.h"

/* Resident buffers are told from memfds, whose space is their inode number, by the top bit. */
#define RESIDENT_SPACE (UINT64_C(1) << 63)

static gred_status add(struct connection *connection, struct buffer model, uint64_t *handle,
                       struct gred_error *error)
{
    struct server *server = connection->server;

    if (HASH_COUNT(connection->buffers) >= server->settings.buffers_per_connection)
        return gred_fail(error, GRED_ERR_LIMIT, "past the limit buffers-per-connection of %" PRId64,
                         server->settings.buffers_per_connection);
    GRED_TRY(account_charge(connection->account, RESOURCE_BUFFERS, 1, error));

    struct buffer *buffer = malloc(sizeof *buffer);

    if (!buffer) {
        account_adjust(connection->account, RESOURCE_BUFFERS, -1);
        return gred_no_memory(error);
    }
    *buffer = model;
    buffer->account = connection->account;
    buffer->references = 1;
    *handle = buffer->handle = ++connection->last_handle;
    if (buffer->home)
        buffer->space = RESIDENT_SPACE | buffer->handle;
    HASH_ADD(hh, connection->buffers, handle, sizeof buffer->handle, buffer);
    return GRED_OK;
}

/* Any other file could shrink under the mapping, and reading it would then raise SIGBUS. */
static gred_status check_memfd(int fd, struct stat *file, struct gred_error *error)
{
    struct statfs filesystem;
    int seals = fcntl(fd, F_GET_SEALS);

    if (seals < 0 || !(seals & F_SEAL_SHRINK))
        return gred_invalid(error, "a shared buffer must be a memfd sealed with F_SEAL_SHRINK");
    if (fstatfs(fd, &filesystem) != 0 || filesystem.f_type != TMPFS_MAGIC)
        return gred_invalid(error, "a shared buffer must be on tmpfs, not on hugetlbfs");
    if (fstat(fd, file) != 0 || file->st_size == 0)
        return gred_invalid(error, "a shared buffer must not be empty");
    return GRED_OK;
}

gred_status buffer_share(struct connection *connection, int fd, uint64_t *handle,
                         struct gred_error *error)
{
    struct stat file;
    gred_status status;

    GRED_TRY(check_memfd(fd, &file, error));
    GRED_TRY(account_charge(connection->account, RESOURCE_SHARED_BYTES, file.st_size, error));

    void *memory = mmap(NULL, (size_t)file.st_size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    struct buffer model = {
        .bytes = file.st_size, .memory.address = (uintptr_t)memory, .space = file.st_ino};

    if (memory == MAP_FAILED)
        status =
            gred_fail(error, errno == ENOMEM ? GRED_ERR_NO_MEMORY : GRED_ERR_INVALID,
                      "cannot map the shared buffer for reading and writing: %s", strerror(errno));
    else if ((status = add(connection, model, handle, error)))
        munmap(memory, (size_t)file.st_size);
    if (status)
        account_adjust(connection->account, RESOURCE_SHARED_BYTES, -file.st_size);
    return status;
}

gred_status buffer_adopt(struct connection *connection, struct device *home, struct region memory,
                         int64_t bytes, uint64_t *handle, struct gred_error *error)
{
    return add(connection, (struct buffer){.bytes = bytes, .memory = memory, .home = home}, handle,
               error);
}

gred_status buffer_find(struct connection *connection, uint64_t handle, struct buffer **buffer,
                        struct gred_error *error)
{
    HASH_FIND(hh, connection->buffers, &handle, sizeof handle, *buffer);
    if (!*buffer)
        return gred_invalid(error, "this connection has no buffer %" PRIu64, handle);
    return GRED_OK;
}

void buffer_release(struct connection *connection, struct buffer *buffer)
{
    HASH_DELETE(hh, connection->buffers, buffer);
    buffer_unreference(buffer);
}

void buffer_unreference(struct buffer *buffer)
{
    struct account *account = buffer->account;

    if (--buffer->references)
        return;
    if (buffer->home)
        buffer->home->release(buffer->home, buffer->memory, buffer->bytes);
    else
        unmap_soon(&account->server->loop, region_pointer(buffer->memory), buffer->bytes);
    account_adjust(account, buffer->home ? RESOURCE_RESIDENT_BYTES : RESOURCE_SHARED_BYTES,
                   -buffer->bytes);
    account_adjust(account, RESOURCE_BUFFERS, -1);
    free(buffer);
}
