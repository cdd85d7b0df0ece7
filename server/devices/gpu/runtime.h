/*
 * The HIP runtime and the CUDA driver behind one interface. Their calls differ in little but the
 * names, so this is a table. Any of them may wait for the device: never call one on the loop
 * thread.
 */
#ifndef GRED_GPU_RUNTIME_H
#define GRED_GPU_RUNTIME_H

#include "server/devices/gpu/gpu.h"
#include "server/devices/gpu/library.h"

/* clang-format off */
/*    ours             HIP                        CUDA                          parameters */
#define RUNTIME_CALLS(C)                                                                           \
    C(init,            "hipInit",                 "cuInit",                     unsigned)          \
    C(get_version,     NULL,                      "cuDriverGetVersion",         int *)             \
    C(count_devices,   "hipGetDeviceCount",       "cuDeviceGetCount",           int *)             \
    C(get_device,      "hipDeviceGet",            "cuDeviceGet",                int *, int)        \
    C(get_name,        "hipDeviceGetName",        "cuDeviceGetName",            char *, int, int)  \
    C(get_bus_id,      "hipDeviceGetPCIBusId",    "cuDeviceGetPCIBusId",        char *, int, int)  \
    C(get_attribute,   "hipDeviceGetAttribute",   "cuDeviceGetAttribute",       int *, int, int)   \
    C(set_device,      "hipSetDevice",            NULL,                         int)               \
    C(set_flags,       "hipSetDeviceFlags",       NULL,                         unsigned)          \
    C(set_flags_of,    NULL,                      "cuDevicePrimaryCtxSetFlags_v2", int, unsigned)  \
    C(retain_context,  NULL,                      "cuDevicePrimaryCtxRetain",   void **, int)      \
    C(release_context, NULL,                      "cuDevicePrimaryCtxRelease_v2", int)             \
    C(set_context,     NULL,                      "cuCtxSetCurrent",            void *)            \
    C(get_memory,      "hipMemGetInfo",           "cuMemGetInfo_v2",            size_t *, size_t *) \
    C(allocate,        "hipMalloc",               "cuMemAlloc_v2",              uint64_t *, size_t) \
    C(free,            "hipFree",                 "cuMemFree_v2",               uint64_t)          \
    C(export,          "hipIpcGetMemHandle",      "cuIpcGetMemHandle",          gred_ipc_handle *, uint64_t) \
    C(allocate_pinned, "hipHostMalloc",           "cuMemHostAlloc",             char **, size_t, unsigned) \
    C(free_pinned,     "hipHostFree",             "cuMemFreeHost",              void *)            \
    C(pin,             "hipHostRegister",         "cuMemHostRegister_v2",       void *, size_t, unsigned) \
    C(unpin,           "hipHostUnregister",       "cuMemHostUnregister",        void *)            \
    C(create_stream,   "hipStreamCreateWithFlags", "cuStreamCreate",            void **, unsigned) \
    C(destroy_stream,  "hipStreamDestroy",        "cuStreamDestroy_v2",         void *)            \
    C(synchronize,     "hipStreamSynchronize",    "cuStreamSynchronize",        void *)            \
    C(upload,          "hipMemcpyHtoDAsync",      "cuMemcpyHtoDAsync_v2",       uint64_t, const void *, size_t, void *) \
    C(download,        "hipMemcpyDtoHAsync",      "cuMemcpyDtoHAsync_v2",       void *, uint64_t, size_t, void *) \
    C(copy,            "hipMemcpyDtoDAsync",      "cuMemcpyDtoDAsync_v2",       uint64_t, uint64_t, size_t, void *) \
    C(fill,            "hipMemsetD8Async",        "cuMemsetD8Async",            uint64_t, unsigned char, size_t, void *) \
    C(load_module,     "hipModuleLoadData",       "cuModuleLoadData",           void **, const void *) \
    C(unload_module,   "hipModuleUnload",         "cuModuleUnload",             void *)            \
    C(get_function,    "hipModuleGetFunction",    "cuModuleGetFunction",        void **, void *, const char *) \
    C(launch,          "hipModuleLaunchKernel",   "cuLaunchKernel",             void *, unsigned, unsigned, \
      unsigned, unsigned, unsigned, unsigned, unsigned, void *, void **, void **)
/* clang-format on */

#define RUNTIME_MEMBER(name, hip, cuda, ...) int (*name)(__VA_ARGS__);

struct runtime {
    RUNTIME_CALLS(RUNTIME_MEMBER)
    const char *(*hip_error_text)(int);
    int (*cuda_error_text)(int, const char **);

    const struct gpu_vendor *vendor;
    int number, device; /* among the host's GPUs, and as the runtime knows it */
    struct library library;
    struct gpu_description description;
    gred_gpu_cause cause; /* if opening it failed, and the status does not say all that is known */

    /* CUDA's. */
    void *context;
    int capability;     /* 90 for sm_90 */
    int driver_version; /* 12040 for CUDA 12.4 */
};

#define ANY_DEVICE (-1)

struct runtime_options {
    const char *folders; /* the setting gpu-library-path */
    int number;          /* or ANY_DEVICE, for the first of the kind */
    bool integrated;     /* the kind: a part of the host's processor, or else a card */
    bool spins;          /* a thread that waits for a stream; otherwise it sleeps */
};

/* The flag of create_stream() that keeps a stream from waiting for the default one. */
#define STREAM_NON_BLOCKING 1

/*
 * Loads the vendor's runtime, and opens one of its devices for the calling thread. Gives
 * GRED_ERR_NOT_FOUND if nothing is wrong but that the device is of the other kind.
 */
gred_status runtime_open(struct runtime *runtime, const struct gpu_vendor *vendor,
                         struct runtime_options options, struct gred_error *error);
void runtime_close(struct runtime *runtime);

/* Every other thread calls this before anything else. */
gred_status runtime_attach(const struct runtime *runtime, struct gred_error *error);

/*
 * The one place where a vendor's error becomes ours. After GRED_ERR_NO_MEMORY or GRED_ERR_NO_DEVICE
 * only that call has failed. After GRED_ERR_DEVICE the GPU can no longer be trusted.
 */
gred_status runtime_check(const struct runtime *runtime, int code, const char *call,
                          struct gred_error *error);

#define RUNTIME_CALL(runtime, error, call, ...) \
    runtime_check(runtime, (runtime)->call(__VA_ARGS__), #call, error)

gred_status runtime_launch(const struct runtime *runtime, void *stream, void *function,
                           unsigned blocks, unsigned threads, void *argument, size_t size,
                           struct gred_error *error);

#endif
