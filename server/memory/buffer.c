#include "server/memory/buffer.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <linux/magic.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include "proto/replaced.h"

/* Resident buffers are told from memfds, whose space is their inode number, by the top bit. */
#define RESIDENT_SPACE (UINT64_C(1) << 63)

static enum resource resource_of(const struct buffer *buffer)
{
    return buffer->resident ? RESOURCE_RESIDENT_BYTES : RESOURCE_SHARED_BYTES;
}

/* Charges the user for one buffer, which an opened handle gives back, or else its buffer does. */
static gred_status add_handle(struct handles *handles, struct buffer *buffer,
                              struct handle **result, struct gred_error *error)
{
    int64_t limit = handles->account->ledger->settings->buffers_per_connection;

    if (HASH_COUNT(handles->table) >= limit)
        return gred_fail(error, GRED_ERR_LIMIT, "past the limit buffers-per-connection of %" PRId64,
                         limit);
    GRED_TRY(account_check(handles->account, RESOURCE_BUFFERS, 1, error));

    struct handle *handle = *result = malloc(sizeof *handle);

    if (!handle)
        return gred_no_memory(error);
    *handle =
        (struct handle){.number = ++handles->last_number, .buffer = buffer, .bytes = buffer->bytes};
    HASH_ADD(hh, handles->table, number, sizeof handle->number, handle);
    if (!handle->hh.tbl) {
        free(handle);
        return gred_no_memory(error);
    }
    account_adjust(handles->account, RESOURCE_BUFFERS, 1);
    buffer->references++;
    return GRED_OK;
}

static gred_status add(struct handles *handles, struct buffer model, uint64_t *number,
                       struct gred_error *error)
{
    struct buffer *buffer = malloc(sizeof *buffer);
    struct handle *handle;

    if (!buffer)
        return gred_no_memory(error);
    *buffer = model;
    buffer->account = handles->account;
    if (buffer->resident)
        buffer->space = RESIDENT_SPACE | (uintptr_t)buffer;

    gred_status status = add_handle(handles, buffer, &handle, error);

    if (status) {
        free(buffer);
        return status;
    }
    handles->held[resource_of(buffer)] += buffer->bytes;
    *number = handle->number;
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

static gred_status map(struct handles *handles, int fd, struct buffer model, uint64_t *number,
                       struct gred_error *error)
{
    gred_status status;

    GRED_TRY(account_charge(handles->account, RESOURCE_SHARED_BYTES, model.bytes, error));

    void *memory = mmap(NULL, (size_t)model.bytes, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);

    model.memory.address = (uintptr_t)memory;
    if (memory == MAP_FAILED)
        status =
            gred_fail(error, errno == ENOMEM ? GRED_ERR_NO_MEMORY : GRED_ERR_INVALID,
                      "cannot map the shared buffer for reading and writing: %s", strerror(errno));
    else if ((status = add(handles, model, number, error)))
        munmap(memory, (size_t)model.bytes);
    if (status)
        account_adjust(handles->account, RESOURCE_SHARED_BYTES, -model.bytes);
    return status;
}

gred_status buffer_share(struct handles *handles, int fd, uint64_t *number,
                         struct gred_error *error)
{
    struct stat file;

    GRED_TRY(check_memfd(fd, &file, error));

    struct buffer model = {.bytes = file.st_size, .space = file.st_ino};

    GRED_TRY(lease_begin(handles->account, fd, &model.lease, error));

    gred_status status = map(handles, fd, model, number, error);

    if (status)
        lease_end(model.lease, 0);
    return status;
}

gred_status buffer_adopt(struct handles *handles, struct allocator *allocator, struct region memory,
                         int64_t bytes, uint64_t *number, struct gred_error *error)
{
    struct buffer model = {
        .bytes = bytes, .memory = memory, .resident = true, .allocator = allocator};

    return add(handles, model, number, error);
}

void buffer_unreference(struct buffer *buffer)
{
    struct account *account = buffer->account;

    if (--buffer->references)
        return;
    lease_end(buffer->lease, buffer->used ? buffer->bytes : 0);
    if (buffer->allocator)
        buffer->allocator->release(buffer->allocator, buffer->memory, buffer->bytes);
    else
        unmap_soon(account->ledger->loop, region_pointer(buffer->memory), buffer->bytes);
    account_adjust(account, resource_of(buffer), -buffer->bytes);
    account_close(account, RESOURCE_BUFFERS);
    free(buffer);
}

/* ---- Handles ---- */

gred_status handle_open(struct handles *handles, const struct edition *edition, bool is_snapshot,
                        struct gred_list *readers, uint64_t *number, struct gred_error *error)
{
    struct handle *handle;

    GRED_TRY(add_handle(handles, edition->buffer, &handle, error));
    handle->from = edition->from;
    handle->bytes = edition->bytes;
    handle->opened = true;
    handle->reader = handles->account;
    handle->latest = edition;
    handle->version = edition->version;
    handle->is_snapshot = is_snapshot;
    gred_list_insert_before(readers, &handle->link);
    *number = handle->number;
    return GRED_OK;
}

void handle_move(struct handle *handle, const struct edition *edition)
{
    handle->latest = edition;
    if (handle->is_snapshot)
        return;
    edition->buffer->references++;
    buffer_unreference(handle->buffer);
    handle->buffer = edition->buffer;
    handle->from = edition->from;
    handle->bytes = edition->bytes;
}

void handle_revoke(struct handle *handle)
{
    gred_list_remove(&handle->link);
    buffer_unreference(handle->buffer);
    handle->buffer = NULL;
    handle->latest = NULL;
}

static gred_status look_up(struct handles *handles, uint64_t number, struct handle **handle,
                           struct gred_error *error)
{
    HASH_FIND(hh, handles->table, &number, sizeof number, *handle);
    if (!*handle)
        return gred_invalid(error, "this connection has no buffer %" PRIu64, number);
    return GRED_OK;
}

gred_status handle_find_latest(struct handles *handles, uint64_t number, struct handle **handle,
                               struct gred_error *error)
{
    GRED_TRY(look_up(handles, number, handle, error));
    if (!(*handle)->buffer)
        return gred_fail(error, GRED_ERR_LOST,
                         "a published tensor was lost when its name was removed, or closed to you");
    return GRED_OK;
}

gred_status handle_find(struct handles *handles, uint64_t number, struct handle **handle,
                        struct gred_error *error)
{
    GRED_TRY(handle_find_latest(handles, number, handle, error));
    return handle_is_outdated(*handle) ? gred_part_replaced(error) : GRED_OK;
}

static void release(struct handles *handles, struct handle *handle)
{
    if (handle->opened) {
        if (handle->buffer)
            handle_revoke(handle);
        account_adjust(handles->account, RESOURCE_BUFFERS, -1);
    } else {
        handles->held[resource_of(handle->buffer)] -= handle->bytes;
        buffer_unreference(handle->buffer);
    }
    free(handle);
}

gred_status handle_release(struct handles *handles, uint64_t number, struct gred_error *error)
{
    struct handle *handle;

    GRED_TRY(look_up(handles, number, &handle, error));
    HASH_DELETE(hh, handles->table, handle);
    release(handles, handle);
    return GRED_OK;
}

void handles_release(struct handles *handles)
{
    struct handle *handle = handles->table, *next;

    /* This frees only the table, and leaves the handles linked. */
    HASH_CLEAR(hh, handles->table);
    for (; handle; handle = next) {
        next = handle->hh.next;
        release(handles, handle);
    }
}
