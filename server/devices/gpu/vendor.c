#include "server/devices/gpu/vendor.h"

#include <stddef.h>

#define LIST(...) ((const char *const[]){__VA_ARGS__, NULL})

static const struct library_home no_homes[] = {{0}};

static const struct library_home rocm_homes[] = {
    {"ROCM_PATH", "/lib"}, {NULL, "/opt/rocm/lib"}, {NULL, "/opt/rocm-*/lib"}, {0}};

/* The toolkit's folders, and those into which pip puts NVIDIA's wheels. */
static const struct library_home nvrtc_homes[] = {
    {"CUDA_HOME", "/lib*"},
    {NULL, "/usr/local/cuda/lib*"},
    {NULL, "/usr/local/cuda-*/lib*"},
    {"VIRTUAL_ENV", "/lib/python3*/site-packages/nvidia/*/lib"},
    {"CONDA_PREFIX", "/lib/python3*/site-packages/nvidia/*/lib"},
    {"HOME", "/.local/lib/python3*/site-packages/nvidia/*/lib"},
    {NULL, "/opt/nvrtc/nvidia/*/lib"}, /* where doctor says to put it */
    {NULL, "/usr/local/lib/python3*/*-packages/nvidia/*/lib"},
    {0},
};

/* Of the flags: contraction, flushed subnormals or approximate division would change the bits. */
const struct gpu_vendor gpu_vendors[VENDOR_COUNT] = {
    {
        .number = VENDOR_HIP,
        .name = "hip",
        .runtime = {LIST("libamdhip64.so.7", "libamdhip64.so.6", "libamdhip64.so.5",
                         "libamdhip64.so"),
                    rocm_homes},
        .flags =
            LIST("-DFOR_HIP=1", "-std=c++17", "-O3", "-ffp-contract=off",
                 "-fno-gpu-flush-denormals-to-zero", "-fhip-fp32-correctly-rounded-divide-sqrt"),
    },
    {
        .number = VENDOR_CUDA,
        .name = "cuda",
        /* The unversioned libcuda.so is often the toolkit's stub. */
        .runtime = {LIST("libcuda.so.1"), no_homes},
        .compiler = {LIST("libnvrtc.so.13", "libnvrtc.so.12", "libnvrtc.so.11.2", "libnvrtc.so"),
                     nvrtc_homes},
        .flags = LIST("-DFOR_CUDA=1", "-std=c++17", "--fmad=false", "--ftz=false",
                      "--prec-div=true", "--prec-sqrt=true"),
    },
};
