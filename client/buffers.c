#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "client/client.h"

#define SPARE_STAGING_BYTES (256 * GRED_MIB)
#define SPARE_STAGING_BUFFERS 16

static gred_status get_handle(gred_buffer *buffer, const Gred__Request *request)
{
    gred_client *client = buffer->client;
    const Gred__Reply *reply;
    gred_status status = gred_client_ask(client, request, buffer->fd, &reply);

    /* The spares count against the user's quotas, and must not be what exhausts them. */
    if (status == GRED_ERR_LIMIT && !gred_list_empty(&client->spare_staging)) {
        GRED_LIST_EACH(link, &client->spare_staging)
            gred_buffer_free(GRED_OWNER(link, gred_buffer, link));
        status = gred_client_ask(client, request, buffer->fd, &reply);
    }
    GRED_TRY(status);
    buffer->handle = reply->buffer;
    buffer->connection = client->connection;
    return GRED_OK;
}

gred_status gred_buffer_make(gred_client *client, const Gred__Request *request, gred_buffer twin,
                             gred_buffer **result)
{
    twin.client = client;
    GRED_TRY(get_handle(&twin, request));
    if (!(*result = malloc(sizeof twin)))
        return gred_no_memory(&client->error);
    **result = twin;
    gred_list_insert_before(&client->buffers, &(*result)->link);
    return GRED_OK;
}

static const Gred__Request *request_to_share(void)
{
    static const Gred__Empty empty = GRED__EMPTY__INIT;
    static const Gred__Request request = {PROTOBUF_C_MESSAGE_INIT(&gred__request__descriptor),
                                          .kind_case = GRED__REQUEST__KIND_SHARE,
                                          .share = (Gred__Empty *)&empty};

    return &request;
}

gred_status gred_buffer_renew(gred_buffer *buffer)
{
    if (buffer->connection == buffer->client->connection)
        return GRED_OK;
    if (buffer->data)
        return get_handle(buffer, request_to_share());
    return gred_fail(&buffer->client->error, GRED_ERR_LOST,
                     "a resident buffer was lost when the connection to the daemon ended");
}

static gred_status make_shared(gred_client *client, uint64_t bytes, gred_buffer **buffer)
{
    gred_buffer twin = {.bytes = bytes + (bytes == 0), /* nothing can map an empty file */
                        .data = MAP_FAILED,
                        .fd = memfd_create("gpureduce", MFD_CLOEXEC | MFD_ALLOW_SEALING)};
    gred_status status;

    if (twin.fd >= 0 && ftruncate(twin.fd, (off_t)twin.bytes) == 0 &&
        fcntl(twin.fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) == 0)
        twin.data = mmap(NULL, twin.bytes, PROT_READ | PROT_WRITE, MAP_SHARED, twin.fd, 0);
    if (twin.data == MAP_FAILED)
        status =
            gred_fail(&client->error, GRED_ERR_NO_MEMORY,
                      "cannot make %" PRIu64 " bytes of shared memory: %s", bytes, strerror(errno));
    else if ((status = gred_buffer_make(client, request_to_share(), twin, buffer)))
        munmap(twin.data, twin.bytes);
    if (status && twin.fd >= 0)
        close(twin.fd);
    return status;
}

gred_status gred_shared_alloc(gred_client *client, uint64_t bytes, gred_buffer **buffer)
{
    *buffer = NULL;
    GRED_TRY(gred_client_begin(client));
    return make_shared(client, bytes, buffer);
}

gred_status gred_shared_register(gred_client *client, int fd, void *data, gred_buffer **buffer)
{
    struct stat file;

    *buffer = NULL;
    GRED_TRY(gred_client_begin(client));
    if (fstat(fd, &file) != 0 || !data)
        return gred_invalid(&client->error, "memory to share needs an open memfd and its address");
    return gred_buffer_make(
        client, request_to_share(),
        (gred_buffer){.bytes = (uint64_t)file.st_size, .data = data, .fd = fd, .borrowed = true},
        buffer);
}

static gred_status make_resident(gred_client *client, Gred__Request__KindCase kind, uint64_t bytes,
                                 gred_buffer **buffer)
{
    Gred__Request request = GRED__REQUEST__INIT;

    *buffer = NULL;
    GRED_TRY(gred_client_begin(client));
    request.kind_case = kind;
    request.allocate = bytes; /* the kinds are a union */
    return gred_buffer_make(client, &request, (gred_buffer){.bytes = bytes, .fd = -1}, buffer);
}

gred_status gred_resident_alloc(gred_client *client, uint64_t bytes, gred_buffer **buffer)
{
    return make_resident(client, GRED__REQUEST__KIND_ALLOCATE, bytes, buffer);
}

gred_status gred_exportable_alloc(gred_client *client, uint64_t bytes, gred_buffer **buffer,
                                  gred_ipc_handle *handle)
{
    GRED_TRY(make_resident(client, GRED__REQUEST__KIND_ALLOCATE_EXPORTABLE, bytes, buffer));

    const ProtobufCBinaryData *got = &client->lent_reply->ipc_handle;

    if (got->len == sizeof handle->bytes) {
        memcpy(handle->bytes, got->data, got->len);
        return GRED_OK;
    }
    gred_buffer_free(*buffer);
    *buffer = NULL;
    return gred_fail(&client->error, GRED_ERR_PROTOCOL, "the daemon's reply lacks the handle");
}

void *gred_buffer_data(const gred_buffer *buffer)
{
    return buffer->data;
}

void gred_buffer_free(gred_buffer *buffer)
{
    if (!buffer)
        return;

    gred_client *client = buffer->client;
    Gred__Request request = GRED__REQUEST__INIT;

    request.kind_case = GRED__REQUEST__KIND_RELEASE;
    request.release = buffer->handle;
    gred_list_remove(&buffer->link);
    if (buffer->connection == client->connection && gred_fd(client) >= 0)
        gred_client_tell(client, &request);
    if (buffer->data && !buffer->borrowed) {
        munmap(buffer->data, buffer->bytes);
        close(buffer->fd);
    }
    free(buffer->layout);
    free(buffer);
}

gred_buffer *gred_buffer_holding(gred_client *client, uintptr_t from, uintptr_t to)
{
    GRED_LIST_EACH(link, &client->buffers) {
        gred_buffer *buffer = GRED_OWNER(link, gred_buffer, link);
        uintptr_t start = (uintptr_t)buffer->data;

        if (start && from >= start && from <= to && to <= start + buffer->bytes)
            return buffer;
    }
    return NULL;
}

/* A view that begins in a buffer and runs over its end is for the daemon to refuse. */
gred_buffer *gred_buffer_of(gred_client *client, const gred_tensor *tensor, uint64_t *offset)
{
    uintptr_t address = (uintptr_t)tensor->data;
    gred_buffer *buffer =
        tensor->buffer ? tensor->buffer : gred_buffer_holding(client, address, address + 1);

    if (buffer)
        *offset = tensor->buffer ? tensor->offset : address - (uintptr_t)buffer->data;
    return buffer;
}

gred_status gred_staging_borrow(gred_client *client, uint64_t bytes, gred_buffer **buffer)
{
    *buffer = NULL;
    GRED_LIST_EACH(link, &client->spare_staging) {
        gred_buffer *spare = GRED_OWNER(link, gred_buffer, link);

        if (spare->bytes >= bytes && (!*buffer || spare->bytes <= (*buffer)->bytes))
            *buffer = spare;
    }
    if (!*buffer)
        return make_shared(client, (uint64_t)gred_round_up((int64_t)bytes, GRED_MIB), buffer);
    gred_list_move_to_end(&client->buffers, &(*buffer)->link);
    return GRED_OK;
}

void gred_staging_return(gred_buffer *buffer)
{
    if (!buffer)
        return;

    struct gred_list *spares = &buffer->client->spare_staging;
    uint64_t bytes = 0;
    int count = 0;

    gred_list_move_to_end(spares, &buffer->link);
    for (struct gred_list *link = spares->previous, *older; link != spares; link = older) {
        gred_buffer *spare = GRED_OWNER(link, gred_buffer, link);

        older = link->previous;
        if (bytes + spare->bytes > SPARE_STAGING_BYTES || ++count > SPARE_STAGING_BUFFERS)
            gred_buffer_free(spare);
        else
            bytes += spare->bytes;
    }
}
