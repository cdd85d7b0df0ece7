/*
 * nanomsg's REQ/REP protocol on a Unix stream socket, as both ends need it. No I/O here.
 *
 * After an 8-byte greeting each way, a frame is the byte 1, a big-endian 64-bit length, a route
 * and a body. The route is 32-bit words up to the first with its top bit set, which is the request
 * id; a reply repeats the route of its request.
 */
#ifndef GRED_FRAME_H
#define GRED_FRAME_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define GRED_GREETING_BYTES 8
#define GRED_FRAME_PREFIX_BYTES 9
#define GRED_ROUTE_MAX_BYTES 32 /* nanomsg's own limit of 8 hops */

/* The most that gred_frame_parse() needs to see. */
#define GRED_FRAME_HEAD_MAX_BYTES (GRED_FRAME_PREFIX_BYTES + GRED_ROUTE_MAX_BYTES)

extern const uint8_t gred_greeting_of_req[GRED_GREETING_BYTES];
extern const uint8_t gred_greeting_of_rep[GRED_GREETING_BYTES];

struct gred_route {
    uint32_t size;
    uint8_t bytes[GRED_ROUTE_MAX_BYTES];
};

struct gred_frame {
    struct gred_route route;
    size_t head_bytes; /* up to the body */
    uint64_t body_bytes;
};

enum gred_parse { GRED_PARSE_DONE, GRED_PARSE_MORE, GRED_PARSE_BAD };

/* Reads the head of the frame at `bytes`; its body need not be there yet. */
enum gred_parse gred_frame_parse(const uint8_t *bytes, size_t size, struct gred_frame *frame);

/* Writes the head of a frame, and returns where its body goes. */
uint8_t *gred_frame_begin(uint8_t *to, const struct gred_route *route, size_t body_bytes);

/* The route of a request that has come no hops. Only the low 31 bits of `id` count. */
struct gred_route gred_route_of(uint64_t id);
bool gred_route_is(const struct gred_route *route, uint64_t id);

/* How many jobs a connection can keep for repeating. */
#define GRED_KEPT_JOBS 4

/* A reply with this id, and to no request, says why the daemon is closing the connection. */
#define GRED_FAREWELL_ID 0

#endif
