/* The C side of overhead.py, which loads it so that both sides run on the same thread. */
#include <gpureduce.h>
#include <time.h>

/* Runs an operator on 1024 floats `calls` times, and stores how long each call took. */
gred_status time_calls(gred_client *client, gred_op op, const float *x, float *result, int calls,
                       int64_t *nanoseconds);

/* The same for the best 10 rows of the published tensor "table", whose rows have 128 floats. */
gred_status time_searches(gred_client *client, gred_op op, const float *query, float *scores,
                          int calls, int64_t *nanoseconds);

static int64_t now_ns(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return (int64_t)now.tv_sec * 1000000000 + now.tv_nsec;
}

static gred_status time_job(gred_client *client, const gred_job *job, int calls,
                            int64_t *nanoseconds)
{
    gred_status status = GRED_OK;

    for (int i = 0; i < calls && !status; i++) {
        int64_t start = now_ns();

        status = gred_run(client, job, NULL);
        nanoseconds[i] = now_ns() - start;
    }
    return status;
}

gred_status time_calls(gred_client *client, gred_op op, const float *x, float *result, int calls,
                       int64_t *nanoseconds)
{
    gred_tensor in = gred_dense(GRED_F32, 1, (int64_t[]){1024}, x);
    gred_tensor out = gred_dense(GRED_F32, op == GRED_SOFTMAX, (int64_t[]){1024}, result);
    gred_job job = gred_job_along(op, &in, 0, &out);

    return time_job(client, &job, calls, nanoseconds);
}

gred_status time_searches(gred_client *client, gred_op op, const float *query, float *scores,
                          int calls, int64_t *nanoseconds)
{
    int64_t rows[10];
    gred_tensor table = {.size = sizeof table};
    gred_tensor queries = gred_dense(GRED_F32, 1, (int64_t[]){128}, query);
    gred_tensor out = gred_dense(GRED_F32, 1, (int64_t[]){10}, scores);
    gred_tensor indices = gred_dense(GRED_I64, 1, out.shape, rows);
    gred_job job = gred_job_of(op, &table, &out);
    gred_status status = gred_published_open(client, "table", &table);

    if (status)
        return status;
    job.queries = &queries;
    job.indices = &indices;
    job.k = 10;
    status = time_job(client, &job, calls, nanoseconds);
    gred_buffer_free(table.buffer);
    return status;
}
