/* libamdhip64.so.5: the HIP 5.2 runtime. Its compiler is in hiprtc.c. */
#include <hip/hip_runtime_api.h>
#include <stdio.h>
#include <string.h>

#include "control.h"
#include "device.h"

#define CODE(name, hip, cuda, text) hip,
#define TEXT(name, hip, cuda, text) text,
static const hipError_t codes[] = {GPUSIM_STATUSES(CODE)};
static const char *const texts[] = {GPUSIM_STATUSES(TEXT)};

static hipError_t leave(gpusim_status status)
{
    gpusim_leave();
    return codes[status];
}

/* HIP initialises itself on any call, so every call can find that there is no device. */
#define CALL(work) leave(gpusim_enter(__func__) ?: gpusim_device_check(0) ?: (work))

/* Each device has the next architecture in the list, or else the last. Needs the device lock. */
static const struct gpusim_model *model_of(int device)
{
    static struct gpusim_model made = {"AMD", "", 0, UINT32_MAX, UINT32_MAX, HIP_LAUNCH_PARAM_END,
                                       true};
    const char *list = gpusim_settings()->hip_architectures;
    for (; device > 0 && strchr(list, ','); device--)
        list = strchr(list, ',') + 1;
    snprintf(made.architecture, sizeof made.architecture, "%.*s", (int)strcspn(list, ","), list);
    made.wave = gpusim_settings()->wave;
    return &made;
}

static const struct gpusim_model *model(void)
{
    return model_of(gpusim_current_device);
}

hipError_t hipInit(unsigned int flags)
{
    return CALL(flags ? GPUSIM_INVALID_VALUE : GPUSIM_OK);
}

hipError_t hipGetDeviceCount(int *count)
{
    return leave(gpusim_enter(__func__) ?: gpusim_device_count(count));
}

hipError_t hipDeviceGet(hipDevice_t *device, int ordinal)
{
    return CALL(gpusim_device_get(device, ordinal));
}

hipError_t hipSetDevice(int deviceId)
{
    return CALL(gpusim_device_select(deviceId));
}

hipError_t hipSetDeviceFlags(unsigned flags)
{
    return CALL(gpusim_set_waiting(gpusim_current_device, flags));
}

static gpusim_status read_attribute(int *value, hipDeviceAttribute_t attribute, int device)
{
    *value = strcmp(model_of(device)->architecture, gpusim_settings()->integrated) == 0;
    return attribute == hipDeviceAttributeIntegrated ? GPUSIM_OK : GPUSIM_INVALID_VALUE;
}

hipError_t hipDeviceGetAttribute(int *pi, hipDeviceAttribute_t attr, int deviceId)
{
    return CALL(gpusim_device_check(deviceId) ?: read_attribute(pi, attr, deviceId));
}

static gpusim_status describe(hipDeviceProp_t *properties, int device)
{
    *properties = (hipDeviceProp_t){
        .totalGlobalMem = gpusim_settings()->memory,
        .warpSize = (int)model()->wave,
        .maxThreadsPerBlock = GPUSIM_MAX_BLOCK,
    };
    snprintf(properties->gcnArchName, sizeof properties->gcnArchName, "%s",
             model_of(device)->architecture);
    return gpusim_device_name(model_of(device), properties->name, sizeof properties->name, device);
}

hipError_t hipGetDeviceProperties(hipDeviceProp_t *prop, int deviceId)
{
    return CALL(describe(prop, deviceId));
}

hipError_t hipDeviceGetName(char *name, int len, hipDevice_t device)
{
    return CALL(gpusim_device_name(model_of(device), name, len, device));
}

hipError_t hipDeviceGetPCIBusId(char *pciBusId, int len, int device)
{
    return CALL(gpusim_device_bus_id(pciBusId, len, device));
}

hipError_t hipMemGetInfo(size_t *free, size_t *total)
{
    return CALL(gpusim_memory_info(free, total));
}

hipError_t hipMalloc(void **ptr, size_t size)
{
    uint64_t address = 0;
    hipError_t error = CALL(size ? gpusim_allocate(&address, size) : GPUSIM_OK);
    *ptr = (void *)address;
    return error;
}

hipError_t hipFree(void *ptr)
{
    return CALL(gpusim_free((uintptr_t)ptr));
}

_Static_assert(sizeof(hipIpcMemHandle_t) == GPUSIM_IPC_HANDLE_SIZE, "the vendor's handle");

hipError_t hipIpcGetMemHandle(hipIpcMemHandle_t *handle, void *devPtr)
{
    return CALL(gpusim_export(handle->reserved, (uintptr_t)devPtr));
}

hipError_t hipIpcOpenMemHandle(void **devPtr, hipIpcMemHandle_t handle, unsigned int flags)
{
    uint64_t address = 0;
    hipError_t error =
        CALL(flags != hipIpcMemLazyEnablePeerAccess ? GPUSIM_INVALID_VALUE
                                                    : gpusim_import(&address, handle.reserved));
    *devPtr = (void *)address;
    return error;
}

hipError_t hipIpcCloseMemHandle(void *devPtr)
{
    return CALL(gpusim_import_close((uintptr_t)devPtr));
}

hipError_t hipHostMalloc(void **ptr, size_t size, unsigned int flags)
{
    (void)flags;
    *ptr = NULL;
    return CALL(size ? gpusim_pinned_allocate(ptr, size) : GPUSIM_OK);
}

hipError_t hipHostFree(void *ptr)
{
    return CALL(gpusim_pinned_free(ptr));
}

hipError_t hipHostRegister(void *hostPtr, size_t sizeBytes, unsigned int flags)
{
    return CALL(flags ? GPUSIM_INVALID_VALUE : gpusim_register(hostPtr, sizeBytes));
}

hipError_t hipHostUnregister(void *hostPtr)
{
    return CALL(gpusim_unregister(hostPtr));
}

hipError_t hipStreamCreateWithFlags(hipStream_t *stream, unsigned int flags)
{
    gpusim_handle handle = 0;
    hipError_t error =
        CALL(flags > hipStreamNonBlocking ? GPUSIM_INVALID_VALUE : gpusim_stream_create(&handle));
    *stream = (hipStream_t)handle;
    return error;
}

hipError_t hipStreamDestroy(hipStream_t stream)
{
    return CALL(gpusim_stream_destroy((gpusim_handle)stream));
}

hipError_t hipStreamSynchronize(hipStream_t stream)
{
    return CALL(gpusim_stream_wait((gpusim_handle)stream));
}

hipError_t hipMemcpyHtoD(hipDeviceptr_t dst, void *src, size_t sizeBytes)
{
    return CALL(gpusim_upload_now((uintptr_t)dst, src, sizeBytes));
}

hipError_t hipMemcpyHtoDAsync(hipDeviceptr_t dst, void *src, size_t sizeBytes, hipStream_t stream)
{
    struct gpusim_transfer transfer = {GPUSIM_UPLOAD, (uintptr_t)dst, (uintptr_t)src, sizeBytes};
    return CALL(gpusim_stream_transfer((gpusim_handle)stream, transfer));
}

hipError_t hipMemcpyDtoHAsync(void *dst, hipDeviceptr_t src, size_t sizeBytes, hipStream_t stream)
{
    struct gpusim_transfer transfer = {GPUSIM_DOWNLOAD, (uintptr_t)dst, (uintptr_t)src, sizeBytes};
    return CALL(gpusim_stream_transfer((gpusim_handle)stream, transfer));
}

hipError_t hipMemcpyDtoDAsync(hipDeviceptr_t dst, hipDeviceptr_t src, size_t sizeBytes,
                              hipStream_t stream)
{
    struct gpusim_transfer transfer = {GPUSIM_COPY, (uintptr_t)dst, (uintptr_t)src, sizeBytes};
    return CALL(gpusim_stream_transfer((gpusim_handle)stream, transfer));
}

hipError_t hipMemsetD8Async(hipDeviceptr_t dest, unsigned char value, size_t count,
                            hipStream_t stream)
{
    struct gpusim_transfer transfer = {GPUSIM_FILL, (uintptr_t)dest, value, count};
    return CALL(gpusim_stream_transfer((gpusim_handle)stream, transfer));
}

hipError_t hipModuleLoadData(hipModule_t *module, const void *image)
{
    gpusim_handle handle = 0;
    hipError_t error = CALL(gpusim_module_load(model(), &handle, image));
    *module = (hipModule_t)handle;
    return error;
}

hipError_t hipModuleUnload(hipModule_t module)
{
    return CALL(gpusim_module_unload((gpusim_handle)module));
}

hipError_t hipModuleGetFunction(hipFunction_t *function, hipModule_t module, const char *kname)
{
    gpusim_handle handle = 0;
    hipError_t error = CALL(gpusim_module_function(&handle, (gpusim_handle)module, kname));
    *function = (hipFunction_t)handle;
    return error;
}

hipError_t hipModuleLaunchKernel(hipFunction_t f, unsigned int gridDimX, unsigned int gridDimY,
                                 unsigned int gridDimZ, unsigned int blockDimX,
                                 unsigned int blockDimY, unsigned int blockDimZ,
                                 unsigned int sharedMemBytes, hipStream_t stream,
                                 void **kernelParams, void **extra)
{
    struct gpusim_launch_request request = {
        .function = (gpusim_handle)f,
        .grid = {gridDimX, gridDimY, gridDimZ},
        .block = {blockDimX, blockDimY, blockDimZ},
        .dynamic_shared = sharedMemBytes,
        .parameters = kernelParams,
        .extra = extra,
    };
    return CALL(gpusim_stream_launch((gpusim_handle)stream, model(), &request));
}

const char *hipGetErrorString(hipError_t hipError)
{
    if (!gpusim_call_fails(__func__))
        for (size_t i = 0; i < sizeof codes / sizeof *codes; i++)
            if (codes[i] == hipError)
                return texts[i];
    return texts[GPUSIM_UNKNOWN];
}
