/* Requests, through decoding, validation, binding, planning and the CPU's kernels to replies. */
#include "conversation.h"
#include "server/transport/request.h"

static void hand_over(struct conversation *conversation, struct frames requests)
{
    struct gred_frame frame;
    const uint8_t *body;

    while ((body = frames_next(&requests, &frame))) {
        uint8_t *copy = exact_copy(body, frame.body_bytes);

        request_handle(conversation->connection, &frame.route, copy, frame.body_bytes);
        free(copy);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct gred_route route = gred_route_of(0);
    struct conversation conversation;
    Gred__Request share = GRED__REQUEST__INIT;
    uint8_t opening[GRED_FRAME_HEAD_MAX_BYTES + 8];

    /* Buffer 1 is a shared one. */
    share.kind_case = GRED__REQUEST__KIND_SHARE;
    share.share = &(Gred__Empty)GRED__EMPTY__INIT;

    uint8_t *end = gred_frame_begin(opening, &route, gred__request__get_packed_size(&share));

    end += gred__request__pack(&share, end);
    conversation_begin(&conversation);
    conversation_say(&conversation, opening, (size_t)(end - opening), true);
    fseek(conversation.hearing, GRED_GREETING_BYTES, SEEK_SET);

    hand_over(&conversation, (struct frames){data, size});
    conversation_end(&conversation, (struct frames){data, size});
    return 0;
}
