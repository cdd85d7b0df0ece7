#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "client/client.h"

#define SPARE_STAGING_BYTES (256 * GRED_MIB)
#define SPARE_STAGING_BUFFERS 16
#define COPY_PIECE_BYTES (32 * GRED_MIB)

/* Sends the request that makes a buffer in the daemon, and makes its twin here. */
static gred_status make_buffer(gred_client *client, const Gred__Request *request, int fd,
                               gred_buffer twin, gred_buffer **result)
{
    const Gred__Reply *reply;
    gred_buffer *buffer = malloc(sizeof *buffer);
    gred_status status =
        buffer ? gred_client_ask(client, request, fd, &reply) : gred_no_memory(&client->error);

    /* The spares count against the user's quotas, and must not be what exhausts them. */
    if (status == GRED_ERR_LIMIT && !gred_list_empty(&client->spare_staging)) {
        GRED_LIST_EACH(link, &client->spare_staging)
            gred_buffer_free(GRED_OWNER(link, gred_buffer, link));
        status = gred_client_ask(client, request, fd, &reply);
    }
    if (status) {
        free(buffer);
        return status;
    }
    *buffer = twin;
    buffer->client = client;
    buffer->handle = reply->buffer;
    gred_list_insert_before(&client->buffers, &buffer->link);
    *result = buffer;
    return GRED_OK;
}

gred_status gred_shared_alloc(gred_client *client, uint64_t bytes, gred_buffer **buffer)
{
    Gred__Empty empty = GRED__EMPTY__INIT;
    Gred__Request request = GRED__REQUEST__INIT;
    void *data = MAP_FAILED;
    gred_status status;

    *buffer = NULL;
    GRED_TRY(gred_client_check(client));
    request.kind_case = GRED__REQUEST__KIND_SHARE;
    request.share = &empty;
    bytes += bytes == 0; /* nothing can map an empty file */

    int fd = memfd_create("gpureduce", MFD_CLOEXEC | MFD_ALLOW_SEALING);

    if (fd >= 0 && ftruncate(fd, (off_t)bytes) == 0 &&
        fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) == 0)
        data = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (data == MAP_FAILED)
        status =
            gred_fail(&client->error, GRED_ERR_NO_MEMORY,
                      "cannot make %" PRIu64 " bytes of shared memory: %s", bytes, strerror(errno));
    else
        status =
            make_buffer(client, &request, fd, (gred_buffer){.bytes = bytes, .data = data}, buffer);
    if (status && data != MAP_FAILED)
        munmap(data, bytes);
    if (fd >= 0)
        close(fd);
    return status;
}

gred_status gred_resident_alloc(gred_client *client, uint64_t bytes, gred_buffer **buffer)
{
    Gred__Request request = GRED__REQUEST__INIT;

    *buffer = NULL;
    GRED_TRY(gred_client_check(client));
    request.kind_case = GRED__REQUEST__KIND_ALLOCATE;
    request.allocate = bytes;
    return make_buffer(client, &request, -1, (gred_buffer){.bytes = bytes}, buffer);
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
    struct gred_call *call;

    request.kind_case = GRED__REQUEST__KIND_RELEASE;
    request.release = buffer->handle;
    gred_list_remove(&buffer->link);
    if (gred_fd(client) >= 0 && gred_call_send(client, &request, -1, &call) == GRED_OK) {
        call->kind = GRED_CALL_UNHEEDED;
        if (call->answered)
            gred_call_free(call);
    }
    if (buffer->data)
        munmap(buffer->data, buffer->bytes);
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

gred_status gred_staging_borrow(gred_client *client, uint64_t bytes, gred_buffer **buffer)
{
    *buffer = NULL;
    GRED_LIST_EACH(link, &client->spare_staging) {
        gred_buffer *spare = GRED_OWNER(link, gred_buffer, link);

        if (spare->bytes >= bytes && (!*buffer || spare->bytes <= (*buffer)->bytes))
            *buffer = spare;
    }
    if (!*buffer)
        return gred_shared_alloc(client, (uint64_t)gred_round_up((int64_t)bytes, GRED_MIB), buffer);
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

/* ---- Copies ---- */

/* One copy between a buffer and `memory`, which is in `shared` or else travels inline. */
static gred_status copy_once(gred_buffer *buffer, uint64_t offset, char *memory,
                             const gred_buffer *shared, uint64_t bytes, bool writes)
{
    Gred__Range theirs = GRED__RANGE__INIT, ours = GRED__RANGE__INIT;
    Gred__Copy copy = GRED__COPY__INIT;
    Gred__Request request = GRED__REQUEST__INIT;
    const Gred__Reply *reply;

    theirs.buffer = buffer->handle;
    theirs.offset = offset;
    if (shared) {
        ours.buffer = shared->handle;
        ours.offset = (uint64_t)(memory - shared->data);
    }
    copy.bytes = bytes;
    copy.to = writes ? &theirs : shared ? &ours : NULL;
    copy.source_case = writes && !shared ? GRED__COPY__SOURCE_DATA : GRED__COPY__SOURCE_FROM;
    if (copy.source_case == GRED__COPY__SOURCE_DATA)
        copy.data = (ProtobufCBinaryData){bytes, (uint8_t *)memory};
    else
        copy.from = writes ? &ours : &theirs;
    request.kind_case = GRED__REQUEST__KIND_COPY;
    request.copy = &copy;
    GRED_TRY(gred_client_ask(buffer->client, &request, -1, &reply));
    if (copy.to || !bytes)
        return GRED_OK;
    if (reply->data.len != bytes)
        return gred_fail(&buffer->client->error, GRED_ERR_PROTOCOL,
                         "the daemon sent %zu bytes instead of %" PRIu64, reply->data.len, bytes);
    memcpy(memory, reply->data.data, bytes);
    return GRED_OK;
}

static gred_status copy(gred_buffer *buffer, uint64_t offset, char *memory, uint64_t bytes,
                        bool writes)
{
    gred_client *client = buffer->client;

    GRED_TRY(gred_client_check(client));
    if (offset > buffer->bytes || bytes > buffer->bytes - offset)
        return gred_invalid(&client->error,
                            "%" PRIu64 " bytes at offset %" PRIu64
                            " reach past the end of a buffer of %" PRIu64,
                            bytes, offset, buffer->bytes);

    gred_buffer *shared = gred_buffer_holding(client, (uintptr_t)memory, (uintptr_t)memory + bytes);
    gred_status status = GRED_OK;

    if (shared || bytes <= GRED_INLINE_BYTES)
        return copy_once(buffer, offset, memory, shared, bytes, writes);
    GRED_TRY(
        gred_staging_borrow(client, (uint64_t)gred_min((int64_t)bytes, COPY_PIECE_BYTES), &shared));
    for (uint64_t done = 0; done < bytes && !status; done += COPY_PIECE_BYTES) {
        uint64_t piece = (uint64_t)gred_min((int64_t)(bytes - done), COPY_PIECE_BYTES);

        if (writes)
            memcpy(shared->data, memory + done, piece);
        status = copy_once(buffer, offset + done, shared->data, shared, piece, writes);
        if (!writes && !status)
            memcpy(memory + done, shared->data, piece);
    }
    gred_staging_return(shared);
    return status;
}

gred_status gred_buffer_write(gred_buffer *buffer, uint64_t offset, const void *from,
                              uint64_t bytes)
{
    return copy(buffer, offset, (char *)from, bytes, true);
}

gred_status gred_buffer_read(gred_buffer *buffer, uint64_t offset, void *to, uint64_t bytes)
{
    return copy(buffer, offset, to, bytes, false);
}
