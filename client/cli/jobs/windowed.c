#include "client/cli/jobs/windowed.h"

#include "client/cli/util/failure.h"
#include "client/cli/util/progress.h"

/* Below the library's default: mapped pages count as this process's memory too. */
#define WINDOW_BYTES (UINT64_C(4) << 20)

static int after_window(void *context, uint64_t done, uint64_t total)
{
    const struct windowed *windowed = context;

    for (int i = 0; i < MOST_REGIONS; i++)
        if (windowed->regions[i])
            region_release(windowed->regions[i]);
    progress_show(windowed->done_before +
                  (uint64_t)((double)windowed->bytes * (double)done / (double)total));
    return 0;
}

int windowed_run(gred_client *client, const gred_job *job, struct windowed *windowed,
                 gred_report *report)
{
    gred_windows windows = {sizeof windows, WINDOW_BYTES, after_window, windowed};

    TRY(check(client, gred_run_in_windows(client, job, &windows, report)));
    return after_window(windowed, 1, 1);
}
