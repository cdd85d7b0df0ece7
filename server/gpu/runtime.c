#include "server/gpu/runtime.h"

#include <dlfcn.h>

/* From the vendors' headers, which building must not need. The simulator is built with them. */
#define ERROR_OUT_OF_MEMORY 2
#define CUDA_CAPABILITY_MAJOR 75
#define CUDA_CAPABILITY_MINOR 76
#define LAUNCH_BUFFER ((void *)1)
#define LAUNCH_BUFFER_SIZE ((void *)2)
#define HIP_LAUNCH_END ((void *)3)
#define HIP5_ARCHITECTURE_OFFSET 396
#define HIP6_ARCHITECTURE_OFFSET 1160

#define SYMBOL(name, hip, cuda, ...) {offsetof(struct runtime, name), {hip, cuda}},
static const struct vendor_symbol symbols[] = {
    {offsetof(struct runtime, hip_error_text), {"hipGetErrorString", NULL}},
    {offsetof(struct runtime, cuda_error_text), {NULL, "cuGetErrorString"}},
    RUNTIME_CALLS(SYMBOL)};

static bool is_hip(const struct runtime *runtime)
{
    return runtime->vendor->number == VENDOR_HIP;
}

gred_status runtime_check(const struct runtime *runtime, int code, const char *call,
                          struct gred_error *error)
{
    const char *text = NULL;

    if (code == 0)
        return GRED_OK;
    if (is_hip(runtime))
        text = runtime->hip_error_text(code);
    else
        runtime->cuda_error_text(code, &text);
    if (code == ERROR_OUT_OF_MEMORY)
        return gred_fail(error, GRED_ERR_NO_MEMORY, "the GPU is out of memory (in %s)", call);
    return gred_fail(error, GRED_ERR_DEVICE, "the GPU failed in %s: %s (%s error %d)", call,
                     text ? text : "unknown", runtime->vendor->name, code);
}

gred_status runtime_attach(const struct runtime *runtime, struct gred_error *error)
{
    if (is_hip(runtime))
        return RUNTIME_CALL(runtime, error, set_device, runtime->number);
    return RUNTIME_CALL(runtime, error, set_context, runtime->context);
}

/* The layout of the properties changed in HIP 6, and the function got a new name with it. */
static gred_status find_hip_architecture(struct runtime *runtime, void *library,
                                         struct gred_error *error)
{
    _Alignas(8) char properties[4096] = {0};
    void *later = dlsym(library, "hipGetDevicePropertiesR0600");
    int (*get)(void *, int) = later ? later : dlsym(library, "hipGetDeviceProperties");

    if (!get)
        return gred_fail(error, GRED_ERR_NO_DEVICE, "its library lacks hipGetDeviceProperties");
    GRED_TRY(runtime_check(runtime, get(properties, runtime->number), "get_properties", error));
    snprintf(runtime->description.architecture, sizeof runtime->description.architecture, "%.255s",
             properties + (later ? HIP6_ARCHITECTURE_OFFSET : HIP5_ARCHITECTURE_OFFSET));
    return GRED_OK;
}

static gred_status open_cuda_device(struct runtime *runtime, struct gred_error *error)
{
    int major, minor;

    GRED_TRY(RUNTIME_CALL(runtime, error, get_attribute, &major, CUDA_CAPABILITY_MAJOR,
                          runtime->device));
    GRED_TRY(RUNTIME_CALL(runtime, error, get_attribute, &minor, CUDA_CAPABILITY_MINOR,
                          runtime->device));
    snprintf(runtime->description.architecture, sizeof runtime->description.architecture, "sm_%d%d",
             major, minor);
    return RUNTIME_CALL(runtime, error, retain_context, &runtime->context, runtime->device);
}

gred_status runtime_open(struct runtime *runtime, const struct gpu_vendor *vendor, int number,
                         struct gred_error *error)
{
    struct gpu_description *description = &runtime->description;
    void *library;
    int count = 0;
    size_t free_bytes, total_bytes;

    *runtime =
        (struct runtime){.vendor = vendor, .number = number, .description.runtime = vendor->name};
    GRED_TRY(vendor_load(vendor, vendor->runtime_files, symbols, GRED_COUNT(symbols), runtime,
                         &library, error));

    int code = runtime->init(0);

    if (code || (code = runtime->count_devices(&count)) || count == 0)
        return gred_fail(error, GRED_ERR_NO_DEVICE, "no device that this user may open (code %d)",
                         code);
    if (number >= count)
        return gred_fail(error, GRED_ERR_NO_DEVICE, "gpu-device is %d, but the last device is %d",
                         number, count - 1);
    GRED_TRY(RUNTIME_CALL(runtime, error, get_device, &runtime->device, number));
    GRED_TRY(RUNTIME_CALL(runtime, error, get_bus_id, description->bus_id,
                          sizeof description->bus_id - 1, runtime->device));
    GRED_TRY(RUNTIME_CALL(runtime, error, get_name, description->name, sizeof description->name - 1,
                          runtime->device));
    GRED_TRY(is_hip(runtime) ? find_hip_architecture(runtime, library, error)
                             : open_cuda_device(runtime, error));
    GRED_TRY(runtime_attach(runtime, error));
    GRED_TRY(RUNTIME_CALL(runtime, error, get_memory, &free_bytes, &total_bytes));
    description->memory_bytes = total_bytes;
    return GRED_OK;
}

void runtime_close(struct runtime *runtime)
{
    if (runtime->context)
        runtime->release_context(runtime->device);
    runtime->context = NULL;
}

gred_status runtime_launch(const struct runtime *runtime, void *stream, void *function,
                           unsigned blocks, unsigned threads, void *argument, size_t size,
                           struct gred_error *error)
{
    void *extra[] = {LAUNCH_BUFFER, argument, LAUNCH_BUFFER_SIZE, &size,
                     is_hip(runtime) ? HIP_LAUNCH_END : NULL};

    return RUNTIME_CALL(runtime, error, launch, function, blocks, 1, 1, threads, 1, 1, 0, stream,
                        NULL, extra);
}
