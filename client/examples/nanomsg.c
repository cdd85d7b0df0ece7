/*
 * Prints the softmax of its arguments, with nothing but stock libnanomsg and protobuf-c:
 *
 *     protoc-c --c_out=. gpureduce.proto
 *     cc -I. nanomsg.c gpureduce.pb-c.c -lnanomsg -lprotobuf-c
 *     ./a.out ipc:///run/gpureduce/socket 1 2 3
 */
#include <nanomsg/nn.h>
#include <nanomsg/reqrep.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "gpureduce.pb-c.h"

#define MAX_VALUES 1024

/* Sends a request and waits for its reply; NULL on failure. */
static Gred__Reply *ask(const char *address, const Gred__Request *request)
{
    /* A REQ socket waits for ever for a missing daemon, and drops replies over 1 MiB unseen. */
    const int timeout_ms = 10000, any_size = -1;
    size_t size = gred__request__get_packed_size(request);
    void *sent = malloc(size), *received = NULL;
    Gred__Reply *reply = NULL;
    int socket = nn_socket(AF_SP, NN_REQ), length = -1;

    if (sent && socket >= 0 &&
        nn_setsockopt(socket, NN_SOL_SOCKET, NN_RCVTIMEO, &timeout_ms, sizeof timeout_ms) == 0 &&
        nn_setsockopt(socket, NN_SOL_SOCKET, NN_RCVMAXSIZE, &any_size, sizeof any_size) == 0 &&
        nn_connect(socket, address) >= 0 &&
        nn_send(socket, sent, gred__request__pack(request, sent), 0) >= 0)
        length = nn_recv(socket, &received, NN_MSG, 0);

    if (length < 0) {
        fprintf(stderr, "%s: %s\n", address, nn_strerror(nn_errno()));
    } else {
        if (!(reply = gred__reply__unpack(NULL, (size_t)length, received)))
            fprintf(stderr, "%s: the answer is not a gred.Reply\n", address);
        nn_freemsg(received);
    }
    nn_close(socket);
    free(sent);
    return reply;
}

/* The job names no output, so the reply brings a row-major one of the input's type. */
static Gred__Reply *softmax(const char *address, float *values, int64_t count)
{
    Gred__Tensor tensor = GRED__TENSOR__INIT;
    Gred__Operand input = GRED__OPERAND__INIT, *operands[] = {&input};
    Gred__Job job = GRED__JOB__INIT;
    Gred__Request request = GRED__REQUEST__INIT;

    tensor.dtype = GRED__DATA_TYPE__F32;
    tensor.n_shape = 1;
    tensor.shape = &count;
    tensor.storage_case = GRED__TENSOR__STORAGE_DATA;
    tensor.data = (ProtobufCBinaryData){(size_t)count * sizeof *values, (uint8_t *)values};
    input.role = GRED__ROLE__X;
    input.tensor = &tensor;
    job.op = GRED__OPERATOR__SOFTMAX;
    job.n_operands = 1;
    job.operands = operands;
    request.kind_case = GRED__REQUEST__KIND_JOB;
    request.job = &job;
    return ask(address, &request);
}

int main(int argc, char **argv)
{
    float values[MAX_VALUES];
    int count = argc - 2;

    if (count < 1 || count > MAX_VALUES) {
        fprintf(stderr, "usage: %s ipc://SOCKET NUMBER...\n", argv[0]);
        return EXIT_FAILURE;
    }
    for (int i = 0; i < count; i++)
        values[i] = strtof(argv[i + 2], NULL);

    Gred__Reply *reply = softmax(argv[1], values, count);

    if (!reply)
        return EXIT_FAILURE;

    int failed = reply->status != GRED__STATUS__OK;

    if (failed) {
        fprintf(stderr, "%s\n", reply->message);
    } else {
        memcpy(values, reply->outputs[0]->tensor->data.data, (size_t)count * sizeof *values);
        for (int i = 0; i < count; i++)
            printf("%.9g\n", values[i]);
    }
    gred__reply__free_unpacked(reply, NULL);
    return failed ? EXIT_FAILURE : EXIT_SUCCESS;
}
