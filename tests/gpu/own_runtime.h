/* For programs that measure a GPU through a context of their own. */
#ifndef GRED_TESTS_OWN_RUNTIME_H
#define GRED_TESTS_OWN_RUNTIME_H

#include "server/devices/gpu/runtime.h"

/* Opens the GPU that a daemon on the runtime "hip" or "cuda" takes by default. */
static inline gred_status own_runtime_open(struct runtime *runtime, const char *name,
                                           struct gred_error *error)
{
    const struct gpu_vendor *vendor = &gpu_vendors[strcmp(name, "hip") ? VENDOR_CUDA : VENDOR_HIP];
    struct runtime_options options = {.number = ANY_DEVICE, .spins = true};
    gred_status status = runtime_open(runtime, vendor, options, error);

    options.integrated = true;
    return status == GRED_ERR_NOT_FOUND ? runtime_open(runtime, vendor, options, error) : status;
}

#endif
