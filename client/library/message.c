#include "client/library/message.h"

/* Where the first gred_job ended. Every later member has 0 as its default. */
#define LEAST_JOB_BYTES offsetof(gred_job, deadline_us)
#define MOST_STRUCT_BYTES 4096

bool gred_has_only_known(const void *given, size_t bytes, size_t known_bytes)
{
    bool known = bytes <= MOST_STRUCT_BYTES;

    for (size_t i = known_bytes; known && i < bytes; i++)
        known = ((const char *)given)[i] == 0;
    return known;
}

gred_status gred_job_adopt(gred_client *client, gred_job *to, const gred_job *from)
{
    if (from->size < LEAST_JOB_BYTES || !gred_has_only_known(from, from->size, sizeof *to))
        return gred_fail(&client->error, GRED_ERR_UNSUPPORTED,
                         "the gred_job has %zu bytes, but this release knows one of %zu",
                         from->size, sizeof *to);
    to->size = sizeof *to;
    gred_give_sized(to, from);
    return gred_op_check(to->op, &client->error);
}

gred_status gred_tensor_place(gred_client *client, Gred__Tensor *tensor, gred_buffer *buffer,
                              uint64_t offset)
{
    if (buffer->client != client)
        return gred_invalid(&client->error, "a tensor has a buffer of another client");
    GRED_TRY(gred_buffer_renew(buffer));
    tensor->storage_case = GRED__TENSOR__STORAGE_BUFFER;
    tensor->buffer = buffer->handle;
    tensor->offset = offset;
    return GRED_OK;
}

void gred_message_describe(struct gred_message *message, const gred_job *job)
{
    gred_job_encode(&message->encoded, job);
    gred__request__init(&message->request);
    message->request.kind_case = GRED__REQUEST__KIND_JOB;
    message->request.job = &message->encoded.job;
    memset(message->inline_data, 0, sizeof message->inline_data);
}
