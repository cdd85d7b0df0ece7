/*
 * Turns 16 MiB of logits into probabilities without a copy. The daemon reads and writes the very
 * pages that this program does, and two chained jobs cost one wait.
 */
#include <gpureduce.h>
#include <stdio.h>

enum { ROWS = 4, COLUMNS = 1 << 20 };

static gred_status run(gred_client *client)
{
    gred_buffer *buffer; /* gred_disconnect() frees it */
    gred_status status = gred_shared_alloc(client, sizeof(float) * ROWS * COLUMNS, &buffer);

    if (status)
        return status;

    /* New memory reads as zeros. Give each row one favourite, the later the clearer. */
    float(*logits)[COLUMNS] = gred_buffer_data(buffer);

    for (int row = 0; row < ROWS; row++)
        logits[row][1000 * row + 1] = (float)(12 + row);

    int64_t winners[ROWS];
    gred_tensor table = gred_dense(GRED_F32, 2, (int64_t[]){ROWS, COLUMNS}, logits);
    gred_tensor indices = gred_dense(GRED_I64, 1, (int64_t[]){ROWS}, winners);
    gred_job softmax = gred_job_along(GRED_SOFTMAX, &table, 1, &table); /* in place */
    gred_job argmax = gred_job_along(GRED_ARGMAX, &table, 1, &indices);
    gred_ticket ticket;

    argmax.follows = 1;
    if ((status = gred_submit(client, &softmax, &ticket)))
        return status;

    /* If the softmax fails, the argmax is only "skipped", so ask the softmax last. */
    gred_status second = gred_run(client, &argmax, NULL);

    if ((status = gred_wait(client, ticket, -1, NULL)) || (status = second))
        return status;
    for (int row = 0; row < ROWS; row++)
        printf("row %d: column %lld, with probability %.4f\n", row, (long long)winners[row],
               logits[row][winners[row]]);
    return GRED_OK;
}

int main(void)
{
    gred_client *client;
    int failed = gred_connect(NULL, &client) || run(client);

    if (failed)
        fprintf(stderr, "%s\n", gred_last_error(client));
    gred_disconnect(client);
    return failed;
}
