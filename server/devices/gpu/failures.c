#include "server/devices/gpu/failures.h"

#include <stdio.h>
#include <string.h>

void gpu_failures_add(struct gpu_failures *failures, const struct gpu_vendor *vendor,
                      gred_gpu_cause cause, const char *reason)
{
    struct gpu_failure failure = {.cause = cause, .runtime = vendor ? vendor->name : ""};
    char *summary = failures->summary.message;
    size_t used = strlen(summary);

    snprintf(failure.reason, sizeof failure.reason, "%s%s%.240s", failure.runtime,
             vendor ? ": " : "", reason);

    /* A runtime that does not start fails alike for its cards and for its integrated GPUs. */
    for (size_t i = 0; i < failures->count; i++)
        if (strcmp(failures->all[i].reason, failure.reason) == 0)
            return;
    if (failures->count < MOST_GPU_FAILURES)
        failures->all[failures->count++] = failure;
    snprintf(summary + used, sizeof failures->summary.message - used, "%s%s", used ? "; " : "",
             failure.reason);
    failures->summary.status = GRED_ERR_NO_DEVICE;
}

gred_gpu_cause gpu_cause_of(gred_status status)
{
    if (status == GRED_ERR_COMPILE)
        return GRED_CAUSE_COMPILER;
    return status == GRED_ERR_NO_MEMORY ? GRED_CAUSE_NO_MEMORY : GRED_CAUSE_OTHER;
}
