#include "inputs.h"

#include <stdlib.h>

#include "failure.h"

#define PIECE_BYTES (UINT64_C(8) << 20)

static int open_published(struct inputs *inputs, struct input *input, const char *specification)
{
    struct session *session = inputs->session;

    input->name = specification;
    input->published.size = sizeof input->published;
    if (session_join(session, inputs->arguments))
        return fail(EX_UNAVAILABLE, "%s needs a running daemon: %s", specification,
                    failure_message());
    return check(session->client,
                 gred_published_open(session->client, specification + 1, &input->published));
}

int inputs_add(struct inputs *inputs, struct problem *problem, enum role role,
               const char *specification)
{
    struct input *input = &inputs->roles[role];
    const gred_tensor *published = &input->published;

    if (*specification == PUBLISHED_MARK) {
        TRY(open_published(inputs, input, specification));
        problem->tensors[role] =
            role == ROLE_OUT ? gred_dense(published->dtype, published->rank, published->shape, NULL)
                             : *published;
        return 0;
    }
    TRY(tensor_file_choose(&input->file, specification, &input->stored));
    input->name = input->stored->name;
    problem->tensors[role] = input->stored->view;
    return 0;
}

int inputs_open(struct inputs *inputs, struct problem *problem, char *const *words, int count)
{
    bool backward = op_is_backward(problem->job.op);

    if (count != (backward ? 2 : 1))
        return fail(EX_USAGE, "%s takes %s, but got %d", gred_op_name(problem->job.op),
                    backward ? "two files, Y and DY" : "one file", count);
    TRY(inputs_add(inputs, problem, ROLE_X, words[0]));
    return backward ? inputs_add(inputs, problem, ROLE_DY, words[1]) : 0;
}

/* The maximum over no axes follows any strides or layout, and on integers it keeps every bit. */
static int copy_published(gred_client *client, gred_tensor from, gred_tensor to)
{
    static const gred_dtype integers[] = {
        [1] = GRED_U8, [2] = GRED_U16, [4] = GRED_U32, [8] = GRED_I64};
    size_t width = gred_dtype_size(from.dtype);
    gred_job job = gred_job_of(GRED_MAX, &from, &to);

    if (width >= COUNT(integers))
        return fail(EX_DATAERR, "a tensor of partial results cannot be copied");
    from.dtype = to.dtype = integers[width];
    job.axis_count = 0;
    return check(client, gred_run(client, &job, NULL));
}

/* In pieces, so that the tensor need not fit in this process too. */
static int upload(gred_client *client, const struct input *input, gred_buffer *buffer)
{
    uint64_t bytes = input->stored->bytes;
    void *piece = malloc(PIECE_BYTES);
    int code = piece ? 0 : fail_no_memory();

    for (uint64_t done = 0; done < bytes && !code; done += PIECE_BYTES) {
        uint64_t length = bytes - done < PIECE_BYTES ? bytes - done : PIECE_BYTES;

        if (!(code = tensor_file_load(&input->file, input->stored, done, piece, length)))
            code = check(client, gred_buffer_write(buffer, done, piece, length));
    }
    free(piece);
    return code;
}

int inputs_load(const struct inputs *inputs, const struct problem *problem, enum role role)
{
    const struct input *input = &inputs->roles[role];
    const gred_tensor *tensor = &problem->tensors[role];
    void *shared = gred_buffer_data(tensor->buffer);

    if (input->published.buffer)
        return copy_published(inputs->session->client, input->published, *tensor);
    if (!input->stored)
        return 0;
    if (!shared)
        return upload(inputs->session->client, input, tensor->buffer);
    return tensor_file_load(&input->file, input->stored, 0, shared, input->stored->bytes);
}

void inputs_close(struct inputs *inputs)
{
    for (int role = 0; role < ROLE_COUNT; role++)
        tensor_file_close(&inputs->roles[role].file);
}
