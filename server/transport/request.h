/*
 * A request from its arrival to its reply: the protobuf around a command (jobs/command.h).
 *
 * Each handler either fails with the request's error set, or has filled in the reply, or has given
 * the command something to do. The reply is sent when the command finishes.
 */
#ifndef GRED_REQUEST_H
#define GRED_REQUEST_H

#include "proto/codec.h"
#include "server/transport/arena.h"
#include "server/transport/connection.h"

/* One this small is decoded even past the user's quota, for it may be what frees memory. */
#define SMALL_REQUEST_BYTES 256

struct request {
    struct connection *connection;
    struct gred_route route;
    UT_hash_handle hh;
    bool registered;      /* in the connection's table by route, once it has had to wait */
    bool postponed;       /* it gets no reply, since its frame will be handled again */
    int64_t queued_bytes; /* charged to the user */

    /* If set, it is called before the reply is sent, whether or not the request has failed. */
    void (*complete)(struct request *request);
    struct published_tensor *offered;

    Gred__Reply reply; /* what is sent if all goes well; it points into the arena */
    int64_t reply_bytes;
    struct gred_error *error; /* that of the command's task */

    /* These two come last, since they are too large to clear. */
    struct command command;
    struct arena arena;
};

void request_handle(struct connection *connection, const struct gred_route *route,
                    const uint8_t *body, size_t size);

/* Zeroed memory that lasts as long as the request, charged to its user. */
gred_status request_take(struct request *request, int64_t bytes, void *pointer_to_set);

/* The same for a repeated field of the reply: `count` messages, and pointers to them. */
gred_status request_take_list(struct request *request, const ProtobufCMessageDescriptor *type,
                              size_t count, void *list_to_set);

/* The same for `bytes` of output that will travel in the reply. */
gred_status request_take_output(struct request *request, int64_t bytes, ProtobufCBinaryData *data);

/* The same for a copy of a string. */
gred_status request_take_string(struct request *request, const char *text, char **copy);

/* ---- job_requests.c ---- */
gred_status serve_job(struct request *request, const Gred__Job *message);
gred_status serve_repeat(struct request *request, const Gred__Repeat *message);
gred_status serve_explain(struct request *request, const Gred__Job *message);
gred_status serve_warm(struct request *request, const Gred__Job *message);

/* ---- buffer_requests.c ---- */
gred_status serve_share(struct request *request);
gred_status serve_allocate(struct request *request, uint64_t bytes, bool exportable);
gred_status serve_copy(struct request *request, const Gred__Copy *message);

/* ---- status_requests.c ---- */
gred_status serve_status(struct request *request);
gred_status serve_list_clients(struct request *request);
gred_status serve_kernel_cache(struct request *request, enum task_kind kind);

#endif
