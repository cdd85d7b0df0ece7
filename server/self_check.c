#include "server/self_check.h"

#include <errno.h>
#include <sys/socket.h>
#include <unistd.h>

#include "server/transport/connection.h"

/* Each costs a compile at the first start. Between them they have shuffles, shared memory, both
 * orientations, both 16-bit conversions, our exp, and f64. */
static const struct test_case {
    gred_op op;
    gred_dtype dtype;
    int64_t shape[2];
    int32_t axis;
} test_cases[] = {
    {GRED_SUM, GRED_F32, {3, 5000}, 1},
    {GRED_SOFTMAX, GRED_F16, {40, 256}, 1},
    {GRED_ARGMAX, GRED_BF16, {100, 128}, 0},
    {GRED_VAR, GRED_F32, {32, 384}, 1},
};

#define MOST_BYTES (64 * GRED_KIB) /* of a test case's input, request or reply */
#define JOBS (2 * GRED_COUNT(test_cases))

struct self_check {
    uv_work_t work;
    struct transport *transport;
    self_check_done *done;
    int fd;
    gred_gpu_cause cause;
    struct gred_error error;
    Gred__Reply *replies[JOBS]; /* by id, less 1: for each test case the CPU's, then the GPU's */
    uint16_t input[MOST_BYTES / 2];
    uint8_t frame[MOST_BYTES + GRED_FRAME_HEAD_MAX_BYTES];
};

/* Read as f16, as bf16 or in pairs as f32, these are numbers of either sign between 1/128 and 2. */
static void make_input(struct self_check *check)
{
    unsigned short seed[3] = {1, 2, 3};

    for (size_t i = 0; i < GRED_COUNT(check->input); i++)
        check->input[i] = (uint16_t)(0x3c00 | (jrand48(seed) >> 8 & 0x83ff));
}

static bool send_job(struct self_check *check, size_t number)
{
    const struct test_case *test = &test_cases[number / 2];
    Gred__Tensor tensor = GRED__TENSOR__INIT;
    Gred__Operand operand = GRED__OPERAND__INIT, *operands = &operand;
    Gred__Axes axes = GRED__AXES__INIT;
    Gred__Job job = GRED__JOB__INIT;
    Gred__Request request = GRED__REQUEST__INIT;

    tensor.dtype = (Gred__DataType)test->dtype;
    tensor.n_shape = GRED_COUNT(test->shape);
    tensor.shape = (int64_t *)test->shape;
    tensor.storage_case = GRED__TENSOR__STORAGE_DATA;
    tensor.data.len = (size_t)(test->shape[0] * test->shape[1]) * gred_dtype_size(test->dtype);
    tensor.data.data = (uint8_t *)check->input;
    operand.tensor = &tensor;
    axes.n_axes = 1;
    axes.axes = (int32_t *)&test->axis;
    job.op = (Gred__Operator)test->op;
    job.n_operands = 1;
    job.operands = &operands;
    job.reduce_case = GRED__JOB__REDUCE_AXES;
    job.axes = &axes;
    job.device = number % 2 ? GRED__DEVICE__GPU : GRED__DEVICE__CPU;
    request.kind_case = GRED__REQUEST__KIND_JOB;
    request.job = &job;

    struct gred_route route = gred_route_of(number + 1);
    uint8_t *body =
        gred_frame_begin(check->frame, &route, gred__request__get_packed_size(&request));
    ssize_t size = body + gred__request__pack(&request, body) - check->frame;

    return send(check->fd, check->frame, (size_t)size, MSG_NOSIGNAL) == size;
}

static bool receive(struct self_check *check, size_t size)
{
    return size <= sizeof check->frame &&
           recv(check->fd, check->frame, size, MSG_WAITALL) == (ssize_t)size;
}

static bool receive_reply(struct self_check *check)
{
    size_t head = GRED_FRAME_PREFIX_BYTES + gred_route_of(1).size;
    struct gred_frame frame;

    if (!receive(check, head) || gred_frame_parse(check->frame, head, &frame) != GRED_PARSE_DONE ||
        !receive(check, frame.body_bytes))
        return false;
    for (size_t number = 0; number < JOBS; number++)
        if (gred_route_is(&frame.route, number + 1))
            check->replies[number] = gred__reply__unpack(NULL, frame.body_bytes, check->frame);
    return true;
}

static gred_status compare(struct self_check *check, const struct test_case *test,
                           Gred__Reply *const replies[2])
{
    for (int i = 0; i < 2; i++) {
        if (replies[i] && !replies[i]->status)
            continue;
        check->cause =
            replies[i] ? gpu_cause_of((gred_status)replies[i]->status) : GRED_CAUSE_OTHER;
        return gred_fail(&check->error, GRED_ERR_NO_DEVICE, "the GPU failed its self-check: %s",
                         replies[i] ? replies[i]->message : "it was cut short");
    }

    const ProtobufCBinaryData *cpu = &replies[0]->outputs[0]->tensor->data;

    if (memcmp(cpu->data, replies[1]->outputs[0]->tensor->data.data, cpu->len) == 0)
        return GRED_OK;
    check->cause = GRED_CAUSE_WRONG_RESULTS;
    return gred_fail(&check->error, GRED_ERR_NO_DEVICE,
                     "the GPU failed its self-check: its %s of %s differs from the CPU's",
                     gred_op_name(test->op), gred_dtype_name(test->dtype));
}

/* On a thread of libuv's. All are sent before any is awaited, so that they compile side by side. */
static void run(uv_work_t *work)
{
    struct self_check *check = GRED_OWNER(work, struct self_check, work);
    sigset_t all, before;

    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &before);

    bool alive = send(check->fd, gred_greeting_of_req, GRED_GREETING_BYTES, MSG_NOSIGNAL) > 0 &&
                 receive(check, GRED_GREETING_BYTES);

    make_input(check);
    for (size_t number = 0; number < JOBS && alive; number++)
        alive = send_job(check, number);
    for (size_t number = 0; number < JOBS && alive; number++)
        alive = receive_reply(check);
    for (size_t i = 0; i < GRED_COUNT(test_cases); i++)
        if (compare(check, &test_cases[i], check->replies + 2 * i))
            break;
    pthread_sigmask(SIG_SETMASK, &before, NULL);
}

static void report(uv_work_t *work, int status)
{
    struct self_check *check = GRED_OWNER(work, struct self_check, work);

    (void)status;
    close(check->fd);
    check->done(check->transport, check->cause, check->error.status ? check->error.message : NULL);
    for (size_t number = 0; number < JOBS; number++)
        gred__reply__free_unpacked(check->replies[number], NULL);
    free(check);
}

void self_check_start(struct transport *transport, self_check_done *done)
{
    struct self_check *check = calloc(1, sizeof *check);
    struct gred_error error;
    int ends[2];

    if (!check || socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0) {
        gred_error_set(&error, GRED_ERR_NO_DEVICE, "cannot begin the GPU's self-check: %s",
                       strerror(errno));
        free(check);
        done(transport, GRED_CAUSE_OTHER, error.message);
        return;
    }

    struct connection *connection = connection_accept(transport, ends[0], "");

    if (connection)
        connection->own = true;
    check->transport = transport;
    check->done = done;
    check->fd = ends[1];
    uv_queue_work(transport->loop, &check->work, run, report);
}
