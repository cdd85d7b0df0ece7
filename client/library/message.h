/* From a gred_job to a request. */
#ifndef GRED_MESSAGE_H
#define GRED_MESSAGE_H

#include "client/library/client.h"
#include "proto/codec.h"

/* A job's request, and everything that it points to. */
struct gred_message {
    Gred__Request request;
    struct gred_encoded_job encoded;
    int64_t strides[GRED_SLOTS][GRED_MAX_RANK];
    char *inline_data[GRED_SLOTS]; /* malloc'ed */
};

/* Copies the job of a caller that was built against any release. Its operator is then known. */
gred_status gred_job_adopt(gred_client *client, gred_job *to, const gred_job *from);

/* All of a valid job but where its tensors lie. The message points into the job. */
void gred_message_describe(struct gred_message *message, const gred_job *job);

/* Says that a tensor lies in a buffer. */
gred_status gred_tensor_place(gred_client *client, Gred__Tensor *tensor, gred_buffer *buffer,
                              uint64_t offset);

#endif
