/* The C side of overhead.py, which loads it so that both sides run on the same thread. */
#include <gpureduce.h>
#include <time.h>

/* Runs an operator on 1024 floats `calls` times, and stores how long each call took. */
gred_status time_calls(gred_client *client, gred_op op, const float *x, float *result, int calls,
                       int64_t *nanoseconds);

static int64_t now_ns(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return (int64_t)now.tv_sec * 1000000000 + now.tv_nsec;
}

gred_status time_calls(gred_client *client, gred_op op, const float *x, float *result, int calls,
                       int64_t *nanoseconds)
{
    gred_tensor in = gred_dense(GRED_F32, 1, (int64_t[]){1024}, x);
    gred_tensor out = gred_dense(GRED_F32, op == GRED_SOFTMAX, (int64_t[]){1024}, result);
    gred_job job = gred_job_along(op, &in, 0, &out);
    gred_status status = GRED_OK;

    for (int i = 0; i < calls && !status; i++) {
        int64_t start = now_ns();

        status = gred_run(client, &job, NULL);
        nanoseconds[i] = now_ns() - start;
    }
    return status;
}
