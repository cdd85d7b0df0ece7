/* Sums the rows of a 2 x 3 matrix. Build it with: cc first.c -lgpureduce */
#include <gpureduce.h>
#include <stdio.h>

int main(void)
{
    float x[6] = {1, 2, 3, 4, 5, 6}, sums[2] = {0};
    gred_tensor in = gred_dense(GRED_F32, 2, (int64_t[]){2, 3}, x);
    gred_tensor out = gred_dense(GRED_F32, 1, (int64_t[]){2}, sums);
    gred_job job = gred_job_along(GRED_SUM, &in, 1, &out);
    gred_client *client;
    int failed = gred_connect(NULL, &client) || gred_run(client, &job, NULL);

    if (failed)
        fprintf(stderr, "%s\n", gred_last_error(client));
    else
        printf("%g %g\n", sums[0], sums[1]);
    gred_disconnect(client);
    return failed;
}
