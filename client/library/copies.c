#include <inttypes.h>

#include "client/library/client.h"

#define COPY_PIECE_BYTES (32 * GRED_MIB)

/* One copy between a buffer and `memory`, which is in `shared` or else travels inline. */
static gred_status copy_once(gred_buffer *buffer, uint64_t offset, char *memory,
                             gred_buffer *shared, uint64_t bytes, bool writes)
{
    Gred__Range theirs = GRED__RANGE__INIT, ours = GRED__RANGE__INIT;
    Gred__Copy copy = GRED__COPY__INIT;
    Gred__Request request = GRED__REQUEST__INIT;
    const Gred__Reply *reply;

    GRED_TRY(gred_buffer_renew(buffer));
    theirs.buffer = buffer->handle;
    theirs.offset = offset;
    if (shared) {
        GRED_TRY(gred_buffer_renew(shared));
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
    GRED_TRY(gred_client_ask(buffer->client, &request, &reply));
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

    if (offset > buffer->bytes || bytes > buffer->bytes - offset)
        return gred_invalid(&client->error,
                            "%" PRIu64 " bytes at offset %" PRIu64
                            " reach past the end of a buffer of %" PRIu64,
                            bytes, offset, buffer->bytes);

    gred_buffer *shared = gred_buffer_holding(client, (uintptr_t)memory, (uintptr_t)memory + bytes);
    struct gred_piece staging;
    gred_status status = GRED_OK;

    if (shared || bytes <= GRED_INLINE_BYTES)
        return copy_once(buffer, offset, memory, shared, bytes, writes);
    GRED_TRY(gred_staging_borrow(client, (uint64_t)gred_min((int64_t)bytes, COPY_PIECE_BYTES),
                                 &staging));
    for (uint64_t done = 0; done < bytes && !status; done += COPY_PIECE_BYTES) {
        uint64_t piece = (uint64_t)gred_min((int64_t)(bytes - done), COPY_PIECE_BYTES);

        if (writes)
            memcpy(staging.data, memory + done, piece);
        status = copy_once(buffer, offset + done, staging.data, staging.buffer, piece, writes);
        if (!writes && !status)
            memcpy(memory + done, staging.data, piece);
    }
    gred_staging_return(staging, status != GRED_OK && !staging.buffer->share);
    gred_client_send(client);
    return status;
}

gred_status gred_buffer_write(gred_buffer *buffer, uint64_t offset, const void *from,
                              uint64_t bytes)
{
    GRED_TRY(gred_client_begin(buffer->client));
    return copy(buffer, offset, (char *)from, bytes, true);
}

gred_status gred_buffer_read(gred_buffer *buffer, uint64_t offset, void *to, uint64_t bytes)
{
    gred_buffer *snapshot;

    GRED_TRY(gred_client_begin(buffer->client));
    if (bytes <= COPY_PIECE_BYTES || !gred_buffer_follows(buffer))
        return copy(buffer, offset, to, bytes, false);

    gred_status status = gred_buffer_snapshot(buffer, &snapshot);

    if (!status) {
        status = copy(snapshot, offset, to, bytes, false);
        gred_buffer_free(snapshot);
    }

    /* Without a spare handle, a replacement in the middle of the read makes it fail. */
    return status == GRED_ERR_LIMIT ? copy(buffer, offset, to, bytes, false) : status;
}
