#include <inttypes.h>

#include "client/cli/util/clock.h"
#include "probe.h"

#define JOB_VALUES 1024

static int run_job(gred_client *client, gred_buffer *x, gred_buffer *result)
{
    float *total = gred_buffer_data(result);

    *total = 0;
    TRY(probe_sum(client, x, JOB_VALUES, result));
    return *total == JOB_VALUES ? 0 : fail(EX_SOFTWARE, "a small sum is wrong: %g", *total);
}

int probe_jobs(gred_client *client, int64_t milliseconds)
{
    gred_buffer *x, *result;
    int64_t jobs = 0;

    TRY(check(client, gred_shared_alloc(client, JOB_VALUES * sizeof(float), &x)));
    TRY(check(client, gred_shared_alloc(client, sizeof(float), &result)));
    for (int i = 0; i < JOB_VALUES; i++)
        ((float *)gred_buffer_data(x))[i] = 1;
    TRY(run_job(client, x, result));
    setvbuf(stdout, NULL, _IOLBF, 0);
    puts("ready");
    if (getchar() == EOF)
        return 0;
    for (uint64_t end = clock_now_ns() + (uint64_t)milliseconds * 1000000; clock_now_ns() < end;
         jobs++)
        TRY(run_job(client, x, result));
    printf("%" PRId64 "\n", jobs);
    return getchar() == EOF ? 0 : fail(EX_USAGE, "there is only one round");
}
