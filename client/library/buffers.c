#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "client/library/client.h"

static gred_status add(gred_client *client, gred_buffer fields, gred_buffer **result)
{
    fields.client = client;
    if (!(*result = malloc(sizeof fields)))
        return gred_no_memory(&client->error);
    **result = fields;
    gred_list_insert_before(&client->buffers, &(*result)->link);
    return GRED_OK;
}

gred_status gred_buffer_make(gred_client *client, const Gred__Request *request, gred_buffer fields,
                             gred_buffer **result)
{
    const Gred__Reply *reply;
    gred_status status;

    /* The spares must not be what exhausts the user's quotas. */
    do {
        fields.connection = client->connection;
        status = gred_client_ask(client, request, &reply);
    } while (status == GRED_ERR_LIMIT && gred_staging_drop_spares(client));
    GRED_TRY(status);
    fields.handle = reply->buffer;
    return add(client, fields, result);
}

/* ---- Sharing. Jobs do not wait for it, but are postponed until their handles have come. ---- */

gred_status gred_buffer_offer(gred_buffer *buffer)
{
    gred_client *client = buffer->client;
    Gred__Empty empty = GRED__EMPTY__INIT;
    Gred__Request request = GRED__REQUEST__INIT;

    if (buffer->connection == client->connection || buffer->share)
        return GRED_OK;
    if (!buffer->data)
        return gred_fail(&client->error, GRED_ERR_LOST,
                         "a resident buffer was lost when the connection to the daemon ended");
    request.kind_case = GRED__REQUEST__KIND_SHARE;
    request.share = &empty;

    /* The buffer may be freed before the request is sent. */
    int fd = fcntl(buffer->fd, F_DUPFD_CLOEXEC, 0);

    if (fd < 0)
        return gred_fail(&client->error, GRED_ERR_NO_MEMORY, "cannot share memory: %s",
                         strerror(errno));

    gred_status status = gred_call_hold(client, &request, GRED_POSTPONED, &buffer->share);

    if (status) {
        close(fd);
        return status;
    }
    buffer->share->kind = GRED_CALL_SHARE;
    buffer->share->buffer = buffer;
    buffer->share->fd = fd;
    return GRED_OK;
}

static bool needs(const struct gred_call *call, const struct gred_call *share)
{
    for (int i = 0; i < GRED_SLOTS; i++)
        if (call->shares[i] == share->ticket)
            return true;
    return false;
}

static void give_handle(struct gred_call *call, const struct gred_call *share)
{
    for (int i = 0; i < GRED_SLOTS; i++) {
        if (call->shares[i] == share->ticket) {
            call->postponed->job->operands[i]->tensor->buffer = share->reply->buffer;
            call->shares[i] = 0;
        }
    }
}

void gred_share_settle(gred_client *client, struct gred_call *share)
{
    struct gred_error *failure = &share->failure;
    Gred__Reply *reply = share->reply;
    gred_buffer *buffer = share->buffer;
    bool is_spare = buffer && buffer->staging && !buffer->pieces;

    if (reply && reply->status == GRED__STATUS__LIMIT && !is_spare &&
        gred_staging_drop_spares(client)) {
        gred__reply__free_unpacked(reply, NULL);
        share->reply = NULL;
        share->answered = false;
        gred_list_remove(&share->link);
        gred_list_insert_before(client->postponed.next, &share->link);
        return;
    }
    if (reply && reply->status)
        gred_error_set(failure, (gred_status)reply->status, "%s", reply->message);
    GRED_LIST_EACH(link, &client->postponed) {
        struct gred_call *call = GRED_OWNER(link, struct gred_call, link);

        if (reply && !failure->status)
            give_handle(call, share);
        else if (needs(call, share))
            gred_call_fail(client, call, failure);
    }
    if (buffer)
        buffer->share = NULL;
    if (!reply || reply->status) {
        client->share_failure = *failure;
        if (buffer && buffer->staging)
            gred_staging_spoil(buffer);
    } else if (buffer) {
        buffer->handle = reply->buffer;
        buffer->connection = client->connection;
        reply->buffer = 0;
    }
    gred_call_free(client, share);
}

/* Its buffer is being freed. */
static void disown(gred_client *client, struct gred_call *share)
{
    share->buffer = NULL;
    GRED_LIST_EACH(link, &client->postponed)
        if (needs(GRED_OWNER(link, struct gred_call, link), share))
            return;
    gred_call_free(client, share);
}

gred_status gred_buffer_renew(gred_buffer *buffer)
{
    gred_client *client = buffer->client;
    uint64_t connection = client->connection;

    GRED_TRY(gred_buffer_offer(buffer));
    if (buffer->share)
        gred_client_advance(client);
    while (buffer->share)
        GRED_TRY(gred_client_pause(client));
    return buffer->connection >= connection ? GRED_OK
                                            : (client->error = client->share_failure).status;
}

gred_status gred_buffer_map(gred_client *client, uint64_t bytes, gred_buffer **buffer)
{
    gred_buffer fields = {.bytes = bytes + (bytes == 0), /* nothing can map an empty file */
                          .data = MAP_FAILED,
                          .fd = memfd_create("gpureduce", MFD_CLOEXEC | MFD_ALLOW_SEALING)};
    gred_status status;

    if (fields.fd >= 0 && ftruncate(fields.fd, (off_t)fields.bytes) == 0 &&
        fcntl(fields.fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) == 0)
        fields.data = mmap(NULL, fields.bytes, PROT_READ | PROT_WRITE, MAP_SHARED, fields.fd, 0);
    if (fields.data == MAP_FAILED)
        status =
            gred_fail(&client->error, GRED_ERR_NO_MEMORY,
                      "cannot make %" PRIu64 " bytes of shared memory: %s", bytes, strerror(errno));
    else if ((status = add(client, fields, buffer)))
        munmap(fields.data, fields.bytes);
    if (status && fields.fd >= 0)
        close(fields.fd);
    return status;
}

gred_status gred_shared_adopt(gred_client *client, int fd, void *data, gred_buffer **buffer)
{
    struct stat file;

    if (fstat(fd, &file) != 0 || !data)
        return gred_invalid(&client->error, "memory to share needs an open memfd and its address");
    return add(
        client,
        (gred_buffer){.bytes = (uint64_t)file.st_size, .data = data, .fd = fd, .borrowed = true},
        buffer);
}

static gred_status share_or_free(gred_buffer **buffer)
{
    gred_status status = gred_buffer_renew(*buffer);

    if (status) {
        gred_buffer_free(*buffer);
        *buffer = NULL;
    }
    return status;
}

gred_status gred_shared_alloc(gred_client *client, uint64_t bytes, gred_buffer **buffer)
{
    *buffer = NULL;
    GRED_TRY(gred_client_begin(client));
    GRED_TRY(gred_buffer_map(client, bytes, buffer));
    return share_or_free(buffer);
}

gred_status gred_shared_register(gred_client *client, int fd, void *data, gred_buffer **buffer)
{
    *buffer = NULL;
    GRED_TRY(gred_client_begin(client));
    GRED_TRY(gred_shared_adopt(client, fd, data, buffer));
    return share_or_free(buffer);
}

/* ---- Resident buffers, and what is common to both kinds ---- */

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

void gred_buffer_drop(gred_buffer *buffer, enum gred_order order)
{
    gred_client *client = buffer->client;

    gred_list_remove(&buffer->link);
    if (buffer->share)
        disown(client, buffer->share);
    else if (buffer->connection == client->connection)
        gred_client_release(client, buffer->handle, order);
    if (buffer->data && !buffer->borrowed) {
        munmap(buffer->data, buffer->bytes);
        close(buffer->fd);
    }
    if (buffer->opened)
        gred__reply__free_unpacked(buffer->opened->reply, NULL);
    free(buffer->opened);
    free(buffer);
}

void gred_buffer_free(gred_buffer *buffer)
{
    if (!buffer)
        return;

    gred_client *client = buffer->client;

    gred_buffer_drop(buffer, GRED_IN_ORDER);
    gred_client_send(client);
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
