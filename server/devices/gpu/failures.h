/* What went wrong in the search for a GPU: a sentence for people, and a cause for programs. */
#ifndef GRED_GPU_FAILURES_H
#define GRED_GPU_FAILURES_H

#include "lib/error.h"
#include "server/devices/gpu/vendor.h"

/* A card and an integrated GPU of each vendor, and one failure that concerns no vendor. */
#define MOST_GPU_FAILURES (2 * VENDOR_COUNT + 1)

/* It begins as zeros. */
struct gpu_failures {
    struct gred_error summary; /* all the reasons, such as "hip: ...; cuda: ..." */
    size_t count;
    struct gpu_failure {
        gred_gpu_cause cause;
        const char *runtime;
        char reason[256];
    } all[MOST_GPU_FAILURES];
};

/* `vendor` is NULL if the failure concerns none. */
void gpu_failures_add(struct gpu_failures *failures, const struct gpu_vendor *vendor,
                      gred_gpu_cause cause, const char *reason);

/* For a failure of which only the status is known. */
gred_gpu_cause gpu_cause_of(gred_status status);

#endif
