/* Which of the host's compilers makes code for a GPU. Not for the loop thread. */
#ifndef GRED_GPU_COMPILER_CHOICE_H
#define GRED_GPU_COMPILER_CHOICE_H

#include "server/devices/gpu/runtime.h"

struct compiler {
    const struct gpu_vendor *vendor;
    struct library library;
    int major, minor;

    /* Such as gfx90a or sm_90. With compute_90 it makes PTX, which the driver compiles further. */
    char target[256];

    bool table_only; /* its kernels cannot take an entry in their argument */

    char identity[128]; /* changes whenever the library does */

    gred_gpu_cause cause; /* if none could be chosen */
};

/*
 * AMD's is the hipRTC that came with the runtime. NVIDIA's is the first NVRTC whose machine code
 * suits both the card and the driver, or else the first whose PTX does. `folders` is the setting
 * gpu-library-path.
 */
gred_status compiler_choose(struct compiler *compiler, const struct runtime *runtime,
                            const char *folders, struct gred_error *error);

#endif
