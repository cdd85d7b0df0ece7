#include "proto/frame.h"

#include <endian.h>
#include <string.h>

const uint8_t gred_greeting_of_req[GRED_GREETING_BYTES] = {0, 'S', 'P', 0, 0, 0x30, 0, 0};
const uint8_t gred_greeting_of_rep[GRED_GREETING_BYTES] = {0, 'S', 'P', 0, 0, 0x31, 0, 0};

enum gred_parse gred_frame_parse(const uint8_t *bytes, size_t size, struct gred_frame *frame)
{
    uint64_t length;

    if (size && bytes[0] != 1)
        return GRED_PARSE_BAD;
    if (size < GRED_FRAME_PREFIX_BYTES)
        return GRED_PARSE_MORE;
    memcpy(&length, bytes + 1, sizeof length);
    length = be64toh(length);

    const uint8_t *route = bytes + GRED_FRAME_PREFIX_BYTES;

    for (uint32_t used = 4; used <= GRED_ROUTE_MAX_BYTES && used <= length; used += 4) {
        if (size < GRED_FRAME_PREFIX_BYTES + used)
            return GRED_PARSE_MORE;
        if (route[used - 4] & 0x80) {
            *frame =
                (struct gred_frame){{used, {0}}, GRED_FRAME_PREFIX_BYTES + used, length - used};
            memcpy(frame->route.bytes, route, used);
            return GRED_PARSE_DONE;
        }
    }
    return GRED_PARSE_BAD;
}

uint8_t *gred_frame_begin(uint8_t *to, const struct gred_route *route, size_t body_bytes)
{
    uint64_t length = htobe64(route->size + (uint64_t)body_bytes);

    to[0] = 1;
    memcpy(to + 1, &length, sizeof length);
    memcpy(to + GRED_FRAME_PREFIX_BYTES, route->bytes, route->size);
    return to + GRED_FRAME_PREFIX_BYTES + route->size;
}

struct gred_route gred_route_of(uint64_t id)
{
    struct gred_route route = {4, {0}};
    uint32_t word = htobe32((uint32_t)id | 0x80000000u);

    memcpy(route.bytes, &word, sizeof word);
    return route;
}

bool gred_route_is(const struct gred_route *route, uint64_t id)
{
    return route->size == 4 && memcmp(route->bytes, gred_route_of(id).bytes, 4) == 0;
}
