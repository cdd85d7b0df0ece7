/*
 * Shared memory for the library's own copies. It is recycled, because fresh pages are slow, and
 * handed out in pieces, because each buffer takes a descriptor and a round trip.
 */
#include "client/library/client.h"

#define SPARE_BYTES (256 * GRED_MIB)
#define SPARE_BUFFERS 16
#define PIECE_ALIGNMENT 4096

/* A new buffer adds at least this part to those in use, so their number grows logarithmically. */
#define GROWTH_DIVISOR 8

static gred_buffer *buffer_of(struct gred_list *link)
{
    return GRED_OWNER(link, gred_buffer, link);
}

static gred_buffer *best_fit(struct gred_list *buffers, uint64_t bytes)
{
    gred_buffer *best = NULL;

    GRED_LIST_EACH(link, buffers) {
        gred_buffer *buffer = buffer_of(link);
        uint64_t room = buffer->bytes - buffer->taken;

        if (!buffer->spoiled && room >= bytes && (!best || room <= best->bytes - best->taken))
            best = buffer;
    }
    return best;
}

static gred_status grow(gred_client *client, uint64_t bytes, gred_buffer **buffer)
{
    int64_t in_use = 0;

    GRED_LIST_EACH(link, &client->staging)
        in_use += (int64_t)buffer_of(link)->taken;

    int64_t wanted = gred_max((int64_t)bytes, in_use / GROWTH_DIVISOR);

    GRED_TRY(gred_buffer_map(client, (uint64_t)gred_round_up(wanted, GRED_MIB), buffer));
    (*buffer)->staging = true;
    return GRED_OK;
}

gred_status gred_staging_borrow(gred_client *client, uint64_t bytes, struct gred_piece *piece)
{
    gred_buffer *buffer = best_fit(&client->staging, bytes);

    if (!buffer && !(buffer = best_fit(&client->spare_staging, bytes)))
        GRED_TRY(grow(client, bytes, &buffer));
    gred_list_move_to_end(&client->staging, &buffer->link);
    *piece = (struct gred_piece){buffer, buffer->taken, buffer->data + buffer->taken};
    buffer->pieces++;

    /* A buffer that is made for one large piece may be refused, and must take no other with it. */
    buffer->taken = bytes > GRED_MIB && buffer->bytes - bytes < GRED_MIB
                        ? buffer->bytes
                        : buffer->taken + (uint64_t)gred_round_up((int64_t)bytes, PIECE_ALIGNMENT);
    return GRED_OK;
}

static void trim(struct gred_list *spares)
{
    uint64_t bytes = 0;
    int count = 0;

    for (struct gred_list *link = spares->previous, *older; link != spares; link = older) {
        gred_buffer *spare = buffer_of(link);

        older = link->previous;
        if (bytes + spare->bytes > SPARE_BYTES || ++count > SPARE_BUFFERS)
            gred_buffer_drop(spare, GRED_IN_ORDER);
        else
            bytes += spare->bytes;
    }
}

void gred_staging_spoil(gred_buffer *buffer)
{
    buffer->spoiled = true;
    if (!buffer->pieces)
        gred_buffer_drop(buffer, GRED_IN_ORDER);
}

void gred_staging_return(struct gred_piece piece, bool maybe_in_use)
{
    gred_buffer *buffer = piece.buffer;

    if (!buffer)
        return;
    buffer->pieces--;
    if (maybe_in_use || buffer->spoiled) {
        gred_staging_spoil(buffer);
        return;
    }
    if (buffer->pieces)
        return;
    buffer->taken = 0;
    gred_list_move_to_end(&buffer->client->spare_staging, &buffer->link);
    trim(&buffer->client->spare_staging);
}

bool gred_staging_drop_spares(gred_client *client)
{
    bool any = !gred_list_empty(&client->spare_staging);

    GRED_LIST_EACH(link, &client->spare_staging)
        gred_buffer_drop(buffer_of(link), GRED_AT_ONCE);
    return any;
}

void gred_staging_spoil_all(gred_client *client)
{
    gred_staging_drop_spares(client);
    GRED_LIST_EACH(link, &client->staging)
        buffer_of(link)->spoiled = true;
}
