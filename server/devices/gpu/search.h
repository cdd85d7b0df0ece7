/*
 * The order in which GPUs are tried: AMD's first card, NVIDIA's first card, and only then an
 * integrated GPU of each. The settings gpu-runtime and gpu-device narrow that down.
 */
#ifndef GRED_GPU_SEARCH_H
#define GRED_GPU_SEARCH_H

#include "server/base/settings.h"
#include "server/devices/gpu/compiler_choice.h"

struct gpu_search {
    int tried; /* at first 0 */
    struct gpu_failures *failures;
};

/* Opens the next GPU that has a compiler. False if none is left. Not for the loop thread. */
bool gpu_search_next(struct gpu_search *search, const struct settings *settings,
                     struct runtime *runtime, struct compiler *compiler);

#endif
