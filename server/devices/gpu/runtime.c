#include "server/devices/gpu/runtime.h"

#include <dlfcn.h>
#include <fnmatch.h>

/* From the vendors' headers, which building must not need. The simulator is built with them. */
#define ERROR_INVALID_VALUE 1
#define ERROR_OUT_OF_MEMORY 2
#define ERROR_INVALID_CONFIGURATION 9
#define ERROR_INSUFFICIENT_DRIVER 35
#define ERROR_LAUNCH_OUT_OF_RESOURCES 701
#define ERROR_NOT_SUPPORTED 801
#define ERROR_SYSTEM_NOT_READY 802
#define ERROR_DRIVER_MISMATCH 803
#define WAIT_SPINNING 1
#define WAIT_ASLEEP 4
#define HIP_INTEGRATED 16
#define CUDA_INTEGRATED 18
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

/* The runtime has looked at the call's arguments and done nothing. */
static bool is_refusal(int code)
{
    return code == ERROR_INVALID_VALUE || code == ERROR_INVALID_CONFIGURATION ||
           code == ERROR_LAUNCH_OUT_OF_RESOURCES || code == ERROR_NOT_SUPPORTED;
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
    gred_error_set(error, is_refusal(code) ? GRED_ERR_NO_DEVICE : GRED_ERR_DEVICE,
                   "the GPU failed in %s: %s (%s error %d)", call, text ? text : "unknown",
                   runtime->vendor->name, code);
    return error->status;
}

gred_status runtime_attach(const struct runtime *runtime, struct gred_error *error)
{
    if (is_hip(runtime))
        return RUNTIME_CALL(runtime, error, set_device, runtime->number);
    return RUNTIME_CALL(runtime, error, set_context, runtime->context);
}

/* The layout of the properties changed in HIP 6, and the function got a new name with it. */
static gred_status find_hip_architecture(struct runtime *runtime, struct gred_error *error)
{
    void *library = runtime->library.handle;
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

static gred_status find_cuda_architecture(struct runtime *runtime, struct gred_error *error)
{
    int major, minor;

    GRED_TRY(RUNTIME_CALL(runtime, error, get_attribute, &major, CUDA_CAPABILITY_MAJOR,
                          runtime->device));
    GRED_TRY(RUNTIME_CALL(runtime, error, get_attribute, &minor, CUDA_CAPABILITY_MINOR,
                          runtime->device));
    runtime->capability = major * 10 + minor;
    snprintf(runtime->description.architecture, sizeof runtime->description.architecture, "sm_%d",
             runtime->capability);
    return RUNTIME_CALL(runtime, error, get_version, &runtime->driver_version);
}

/* Many releases of HIP report these as cards. LLVM's table of AMD processors lists them as APUs. */
static bool is_apu(const char *architecture)
{
    return fnmatch("gfx@(902|909|90c|1013|1033|1035|1036|1103|115?)?(:*)", architecture,
                   FNM_EXTMATCH) == 0;
}

/* Learns what kind of device has this number, which takes nothing of the device itself. */
static gred_status examine(struct runtime *runtime, int number, struct gred_error *error)
{
    int integrated;

    runtime->number = number;
    GRED_TRY(RUNTIME_CALL(runtime, error, get_device, &runtime->device, number));
    GRED_TRY((is_hip(runtime) ? find_hip_architecture : find_cuda_architecture)(runtime, error));
    GRED_TRY(RUNTIME_CALL(runtime, error, get_attribute, &integrated,
                          is_hip(runtime) ? HIP_INTEGRATED : CUDA_INTEGRATED, runtime->device));
    runtime->description.integrated = integrated || is_apu(runtime->description.architecture);
    return GRED_OK;
}

static gred_gpu_cause cause_of_no_device(const struct runtime *runtime, int code)
{
    if (code == ERROR_SYSTEM_NOT_READY && !is_hip(runtime))
        return GRED_CAUSE_NO_FABRIC_MANAGER;
    if (code == ERROR_DRIVER_MISMATCH && !is_hip(runtime))
        return GRED_CAUSE_DRIVER_MISMATCH;
    return code == ERROR_INSUFFICIENT_DRIVER ? GRED_CAUSE_OLD_DRIVER : GRED_CAUSE_NO_DEVICE;
}

static gred_status find_device(struct runtime *runtime, struct runtime_options options,
                               struct gred_error *error)
{
    int count = 0, code = runtime->init(0);

    if (code || (code = runtime->count_devices(&count)) || count == 0) {
        runtime->cause = cause_of_no_device(runtime, code);
        return gred_fail(error, GRED_ERR_NO_DEVICE, "no device that this user may open (code %d)",
                         code);
    }
    if (options.number >= count) {
        runtime->cause = GRED_CAUSE_NO_SUCH_NUMBER;
        return gred_fail(error, GRED_ERR_NO_DEVICE, "gpu-device is %d, but the last device is %d",
                         options.number, count - 1);
    }
    for (int number = 0; number < count; number++) {
        if (options.number != ANY_DEVICE && options.number != number)
            continue;
        GRED_TRY(examine(runtime, number, error));
        if (runtime->description.integrated == options.integrated)
            return GRED_OK;
    }
    return gred_fail(error, GRED_ERR_NOT_FOUND, "no %s",
                     options.integrated ? "integrated GPU" : "card");
}

static gred_status enter_device(struct runtime *runtime, unsigned flags, struct gred_error *error)
{
    if (is_hip(runtime)) {
        GRED_TRY(runtime_attach(runtime, error));
        return RUNTIME_CALL(runtime, error, set_flags, flags);
    }
    GRED_TRY(RUNTIME_CALL(runtime, error, set_flags_of, runtime->device, flags));
    GRED_TRY(RUNTIME_CALL(runtime, error, retain_context, &runtime->context, runtime->device));
    return runtime_attach(runtime, error);
}

gred_status runtime_open(struct runtime *runtime, const struct gpu_vendor *vendor,
                         struct runtime_options options, struct gred_error *error)
{
    struct gpu_description *description = &runtime->description;
    struct library_search search = {&vendor->runtime,
                                    options.folders,
                                    {vendor->number, symbols, GRED_COUNT(symbols), runtime},
                                    NULL};
    size_t free_bytes, total_bytes;

    *runtime = (struct runtime){.vendor = vendor, .description.runtime = vendor->name};
    if (library_find(&runtime->library, &search, error)) {
        runtime->cause = runtime->library.cause;
        return error->status;
    }
    GRED_TRY(find_device(runtime, options, error));
    GRED_TRY(RUNTIME_CALL(runtime, error, get_bus_id, description->bus_id,
                          sizeof description->bus_id - 1, runtime->device));
    GRED_TRY(RUNTIME_CALL(runtime, error, get_name, description->name, sizeof description->name - 1,
                          runtime->device));
    GRED_TRY(enter_device(runtime, options.spins ? WAIT_SPINNING : WAIT_ASLEEP, error));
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
