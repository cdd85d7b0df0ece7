/*
 * Between the library's structs and their protobuf messages, for both ends of the socket.
 *
 * A result points into its source, which must outlive it. Decoding checks only what the struct
 * could not hold; lib/problem.c checks the rest.
 */
#ifndef GRED_CODEC_H
#define GRED_CODEC_H

#include "gpureduce.pb-c.h"
#include "lib/operators.h"

/*
 * protobuf-c visits every field that a message could have, which is much of a small job's cost.
 * This makes it pack only `count` fields, from the number `first` on. The message then points to
 * `type`, and is good for protobuf_c_message_pack() and its size alone.
 */
void gred_message_narrow(ProtobufCMessage *message, ProtobufCMessageDescriptor *type,
                         uint32_t first, unsigned count);

/* All but where the tensor lies, apart from a decoded tensor's offset. */
void gred_tensor_encode(Gred__Tensor *message, const gred_tensor *tensor);
gred_status gred_tensor_decode(gred_tensor *tensor, const Gred__Tensor *message, const char *label,
                               struct gred_error *error);

/* A job's message and its parts. The arrays are by slot. */
struct gred_encoded_job {
    Gred__Job job;
    Gred__Axes axes;
    Gred__Empty empty;
    Gred__Options options;
    Gred__Operand operands[GRED_SLOTS], *operand_list[GRED_SLOTS];
    Gred__Tensor tensors[GRED_SLOTS];
};

/* All of a valid job but where its tensors lie. */
void gred_job_encode(struct gred_encoded_job *encoded, const gred_job *job);

/* A job and its tensors. The arrays are by slot. */
struct gred_decoded_job {
    gred_job job;
    gred_tensor tensors[GRED_SLOTS];
    const Gred__Tensor *sources[GRED_SLOTS]; /* NULL for an output that was left to the daemon */
};

gred_status gred_job_decode(struct gred_decoded_job *decoded, const Gred__Job *message,
                            struct gred_error *error);

#endif
