/*
 * Workers that share one published tensor: `workers NAME`. Each has a client of its own, opens the
 * matrix by its name, and finds the norm of its share of the rows. They could as well be unrelated
 * processes: the daemon keeps one copy, on the GPU if it has one. To publish a matrix:
 *
 *     gpureduce tensors put NAME matrix.npy
 */
#include <gpureduce.h>
#include <pthread.h>
#include <stdio.h>

enum { WORKERS = 4 };

struct worker {
    pthread_t thread;
    const char *name;
    double norm;
    int number;
    int failed;
};

static int find_norm(gred_client *client, struct worker *worker)
{
    gred_tensor rows = {.size = sizeof rows};
    gred_tensor out = gred_dense(GRED_F64, 0, NULL, &worker->norm);
    gred_job job = gred_job_of(GRED_NORM, &rows, &out);

    if (gred_published_open(client, worker->name, &rows))
        return 1;

    /* The view is ours to narrow. This one needs strides, so a blocked layout is taken whole. */
    if (rows.rank > 0 && !rows.layout) {
        int64_t first = rows.shape[0] * worker->number / WORKERS;

        rows.offset += (uint64_t)(first * rows.strides[0]) * gred_dtype_size(rows.dtype);
        rows.shape[0] = rows.shape[0] * (worker->number + 1) / WORKERS - first;
    }
    return gred_run(client, &job, NULL) != GRED_OK;
}

static void *work(void *argument)
{
    struct worker *worker = argument;
    gred_client *client;

    worker->failed = gred_connect(NULL, &client) || find_norm(client, worker);
    if (worker->failed)
        fprintf(stderr, "worker %d: %s\n", worker->number, gred_last_error(client));
    gred_disconnect(client); /* frees our hold on the tensor, but not the tensor */
    return NULL;
}

int main(int argc, char **argv)
{
    struct worker workers[WORKERS];
    int started = 0;

    if (argc != 2) {
        fprintf(stderr, "usage: %s [USER/]NAME\n", argv[0]);
        return 2;
    }
    for (; started < WORKERS; started++) {
        workers[started] = (struct worker){.name = argv[1], .number = started};
        if (pthread_create(&workers[started].thread, NULL, work, &workers[started]))
            break;
    }

    int failed = started < WORKERS;

    for (int i = 0; i < started; i++) {
        pthread_join(workers[i].thread, NULL);
        if (!workers[i].failed)
            printf("worker %d: %.9g\n", i, workers[i].norm);
        failed |= workers[i].failed;
    }
    return failed;
}
