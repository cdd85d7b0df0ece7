/* Any bytes at all, through the frame parser, and in pieces through the daemon's reader. */
#include <xxhash.h>

#include "conversation.h"
#include "tests/conformance/basics.h"

#define MAX_PIECES 8

/* More bytes never change a verdict, a head is enough for one, and a head writes back as it was. */
static void check_head(const uint8_t *data, size_t size)
{
    struct gred_frame whole, part;
    enum gred_parse verdict = gred_frame_parse(data, size, &whole);
    uint8_t written[GRED_FRAME_HEAD_MAX_BYTES];

    for (size_t known = 0; known <= size && known <= GRED_FRAME_HEAD_MAX_BYTES; known++) {
        uint8_t *prefix = exact_copy(data, known);
        enum gred_parse early = gred_frame_parse(prefix, known, &part);

        free(prefix);
        INVARIANT(early == verdict ||
                  (early == GRED_PARSE_MORE && known < GRED_FRAME_HEAD_MAX_BYTES));
        if (early == GRED_PARSE_DONE)
            INVARIANT(part.head_bytes <= known && part.head_bytes == whole.head_bytes &&
                      part.body_bytes == whole.body_bytes);
    }
    if (verdict == GRED_PARSE_DONE)
        INVARIANT(gred_frame_begin(written, &whole.route, whole.body_bytes) ==
                      written + whole.head_bytes &&
                  memcmp(written, data, whole.head_bytes) == 0);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct random random = {XXH3_64bits(data, size)};
    struct conversation conversation;
    struct frames rest = {data, size};
    struct gred_frame frame;

    do
        check_head(rest.data, rest.size);
    while (frames_next(&rest, &frame));

    conversation_begin(&conversation);
    for (size_t sent = 0, pieces = 1; sent < size && !conversation.hung_up; pieces++) {
        int64_t left = (int64_t)(size - sent), most = one_in(&random, 2) ? 16 : left;
        int64_t piece =
            pieces < MAX_PIECES ? random_between(&random, 1, smaller(left, most)) : left;

        conversation_say(&conversation, data + sent, (size_t)piece, one_in(&random, 4));
        sent += (size_t)piece;
    }
    conversation_end(&conversation, (struct frames){data, size});
    return 0;
}
