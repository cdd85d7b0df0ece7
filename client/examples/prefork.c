/*
 * A pre-fork server. The parent connects, publishes a table of scores and forks. Then it and its
 * workers each find the best column of one row, in the daemon's single copy of the table.
 */
#include <gpureduce.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

enum { WORKERS = 3, ROWS = WORKERS + 1, COLUMNS = 1000 };

static gred_status publish_scores(gred_client *client, const char *name)
{
    static float scores[ROWS][COLUMNS];
    gred_tensor table = gred_dense(GRED_F32, 2, (int64_t[]){ROWS, COLUMNS}, NULL);
    gred_status status = gred_resident_alloc(client, sizeof scores, &table.buffer);

    for (int row = 0; row < ROWS; row++)
        for (int column = 0; column < COLUMNS; column++)
            scores[row][column] = (float)-abs(column - 100 * row - 7);
    if (!status)
        status = gred_buffer_write(table.buffer, 0, scores, sizeof scores);
    return status ? status : gred_publish(client, name, &table, GRED_SAME_USER);
}

static gred_status serve(gred_client *client, const char *name, int row)
{
    int64_t best = 0;
    gred_tensor scores = {.size = sizeof scores}, out = gred_dense(GRED_I64, 0, NULL, &best);
    gred_job job = gred_job_of(GRED_ARGMAX, &scores, &out);
    gred_status status = gred_published_open(client, name, &scores);

    if (status)
        return status;
    scores.shape[0] = 1;
    scores.offset += (uint64_t)(row * scores.strides[0]) * sizeof(float);
    if (!(status = gred_run(client, &job, NULL)))
        printf("row %d: column %lld\n", row, (long long)best);
    return status;
}

/* Disconnecting frees the client's buffers too. */
static int finish(gred_client *client, int failed)
{
    if (failed)
        fprintf(stderr, "%s\n", gred_last_error(client));
    gred_disconnect(client);
    return failed;
}

static int work(gred_client *inherited, const char *name, int row)
{
    gred_client *client;

    /* In a child this frees only the copy. The parent's connection goes on. */
    gred_disconnect(inherited);

    int failed = gred_connect(NULL, &client) || serve(client, name, row);

    return finish(client, failed);
}

int main(void)
{
    gred_client *client;
    char name[32];
    int served = 0, status;

    snprintf(name, sizeof name, "scores-%ld", (long)getpid());
    if (gred_connect(NULL, &client) || publish_scores(client, name))
        return finish(client, 1);
    for (int row = 1; row <= WORKERS; row++)
        if (fork() == 0)
            return work(client, name, row);

    int failed = serve(client, name, 0) != GRED_OK;

    while (wait(&status) > 0)
        served += status == 0;

    /* A name outlives the connection that published it. */
    failed |= gred_published_remove(client, name) != GRED_OK;
    return finish(client, failed) || served != WORKERS;
}
