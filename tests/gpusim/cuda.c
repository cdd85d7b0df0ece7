/* libcuda.so.1: the CUDA driver API. cuda.h adds _v2 to the names that need it. */
#pragma GCC visibility push(default)
#include <cuda.h>
#pragma GCC visibility pop

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "control.h"
#include "device.h"

#define CODE(name, hip, cuda, text) cuda,
#define TEXT(name, hip, cuda, text) text,
static const CUresult codes[] = {GPUSIM_STATUSES(CODE)};
static const char *const texts[] = {GPUSIM_STATUSES(TEXT)};

static const struct gpusim_model *model(void)
{
    static struct gpusim_model made = {"NVIDIA", "", 32, INT32_MAX, UINT64_MAX, CU_LAUNCH_PARAM_END,
                                       false};
    snprintf(made.architecture, sizeof made.architecture, "%s",
             gpusim_settings()->cuda_architecture);
    return &made;
}

/* Under the device lock. */
static bool initialised;
static struct CUctx_st {
    unsigned references;
} primary[GPUSIM_MAX_DEVICES];

/* Static TLS, as gpusim_current_device is. */
static _Thread_local CUcontext current __attribute__((tls_model("initial-exec")));

static CUresult leave(gpusim_status status)
{
    gpusim_leave();
    return codes[status];
}

#define DRIVER_CALL(work) \
    leave(gpusim_enter(__func__) ?: initialised ? (work) : GPUSIM_NOT_INITIALISED)
#define CONTEXT_CALL(work) \
    DRIVER_CALL(current && current->references ? (work) : GPUSIM_INVALID_CONTEXT)

static gpusim_status initialise(unsigned flags)
{
    gpusim_status status = flags ? GPUSIM_INVALID_VALUE : gpusim_device_check(0);
    initialised |= status == GPUSIM_OK;
    return status;
}

CUresult cuInit(unsigned int Flags)
{
    return leave(gpusim_enter(__func__) ?: initialise(Flags));
}

CUresult cuDriverGetVersion(int *driverVersion)
{
    *driverVersion = (int)gpusim_settings()->cuda_driver;
    return leave(gpusim_enter(__func__));
}

CUresult cuDeviceGetCount(int *count)
{
    return DRIVER_CALL(gpusim_device_count(count));
}

CUresult cuDeviceGet(CUdevice *device, int ordinal)
{
    return DRIVER_CALL(gpusim_device_get(device, ordinal));
}

CUresult cuDeviceGetName(char *name, int len, CUdevice dev)
{
    return DRIVER_CALL(gpusim_device_name(model(), name, len, dev));
}

CUresult cuDeviceGetPCIBusId(char *pciBusId, int len, CUdevice dev)
{
    return DRIVER_CALL(gpusim_device_bus_id(pciBusId, len, dev));
}

static gpusim_status read_attribute(int *value, CUdevice_attribute attribute)
{
    int capability = atoi(model()->architecture + strlen("sm_"));
    switch (attribute) {
    case CU_DEVICE_ATTRIBUTE_INTEGRATED:
        *value = strcmp(model()->architecture, gpusim_settings()->integrated) == 0;
        return GPUSIM_OK;
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR:
        *value = capability / 10;
        return GPUSIM_OK;
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR:
        *value = capability % 10;
        return GPUSIM_OK;
    default:
        return GPUSIM_INVALID_VALUE;
    }
}

CUresult cuDeviceGetAttribute(int *pi, CUdevice_attribute attrib, CUdevice dev)
{
    return DRIVER_CALL(gpusim_device_check(dev) ?: read_attribute(pi, attrib));
}

CUresult cuDevicePrimaryCtxSetFlags(CUdevice dev, unsigned int flags)
{
    return DRIVER_CALL(gpusim_device_check(dev) ?: gpusim_set_waiting(dev, flags));
}

static gpusim_status retain(CUcontext *context, CUdevice device)
{
    primary[device].references++;
    *context = &primary[device];
    return GPUSIM_OK;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *pctx, CUdevice dev)
{
    return DRIVER_CALL(gpusim_device_check(dev) ?: retain(pctx, dev));
}

static gpusim_status release(CUdevice device)
{
    if (primary[device].references == 0)
        return GPUSIM_INVALID_CONTEXT;
    primary[device].references--;
    return GPUSIM_OK;
}

CUresult cuDevicePrimaryCtxRelease(CUdevice dev)
{
    return DRIVER_CALL(gpusim_device_check(dev) ?: release(dev));
}

static gpusim_status make_current(CUcontext context)
{
    int device = 0;
    while (context && context != &primary[device])
        if (++device == GPUSIM_MAX_DEVICES)
            return GPUSIM_INVALID_CONTEXT;
    current = context;
    return gpusim_device_select(device);
}

CUresult cuCtxSetCurrent(CUcontext ctx)
{
    return DRIVER_CALL(make_current(ctx));
}

CUresult cuMemGetInfo(size_t *free, size_t *total)
{
    return CONTEXT_CALL(gpusim_memory_info(free, total));
}

CUresult cuMemAlloc(CUdeviceptr *dptr, size_t bytesize)
{
    uint64_t address = 0;
    CUresult result = CONTEXT_CALL(gpusim_allocate(&address, bytesize));
    *dptr = address;
    return result;
}

CUresult cuMemFree(CUdeviceptr dptr)
{
    return CONTEXT_CALL(gpusim_free(dptr));
}

_Static_assert(sizeof(CUipcMemHandle) == GPUSIM_IPC_HANDLE_SIZE, "the vendor's handle");

CUresult cuIpcGetMemHandle(CUipcMemHandle *pHandle, CUdeviceptr dptr)
{
    return CONTEXT_CALL(gpusim_export(pHandle->reserved, dptr));
}

CUresult cuIpcOpenMemHandle(CUdeviceptr *pdptr, CUipcMemHandle handle, unsigned int Flags)
{
    uint64_t address = 0;
    CUresult result = CONTEXT_CALL(Flags != CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS
                                       ? GPUSIM_INVALID_VALUE
                                       : gpusim_import(&address, handle.reserved));
    *pdptr = address;
    return result;
}

CUresult cuIpcCloseMemHandle(CUdeviceptr dptr)
{
    return CONTEXT_CALL(gpusim_import_close(dptr));
}

CUresult cuMemHostAlloc(void **pp, size_t bytesize, unsigned int Flags)
{
    (void)Flags;
    return CONTEXT_CALL(gpusim_pinned_allocate(pp, bytesize));
}

CUresult cuMemFreeHost(void *p)
{
    return CONTEXT_CALL(gpusim_pinned_free(p));
}

CUresult cuMemHostRegister(void *p, size_t bytesize, unsigned int Flags)
{
    return CONTEXT_CALL(Flags ? GPUSIM_INVALID_VALUE : gpusim_register(p, bytesize));
}

CUresult cuMemHostUnregister(void *p)
{
    return CONTEXT_CALL(gpusim_unregister(p));
}

CUresult cuStreamCreate(CUstream *phStream, unsigned int Flags)
{
    gpusim_handle handle = 0;
    CUresult result = CONTEXT_CALL(Flags > CU_STREAM_NON_BLOCKING ? GPUSIM_INVALID_VALUE
                                                                  : gpusim_stream_create(&handle));
    *phStream = (CUstream)handle;
    return result;
}

CUresult cuStreamDestroy(CUstream hStream)
{
    return CONTEXT_CALL(gpusim_stream_destroy((gpusim_handle)hStream));
}

CUresult cuStreamSynchronize(CUstream hStream)
{
    return CONTEXT_CALL(gpusim_stream_wait((gpusim_handle)hStream));
}

CUresult cuMemcpyHtoD(CUdeviceptr dstDevice, const void *srcHost, size_t ByteCount)
{
    return CONTEXT_CALL(gpusim_upload_now(dstDevice, srcHost, ByteCount));
}

CUresult cuMemcpyHtoDAsync(CUdeviceptr dstDevice, const void *srcHost, size_t ByteCount,
                           CUstream hStream)
{
    struct gpusim_transfer transfer = {GPUSIM_UPLOAD, dstDevice, (uintptr_t)srcHost, ByteCount};
    return CONTEXT_CALL(gpusim_stream_transfer((gpusim_handle)hStream, transfer));
}

CUresult cuMemcpyDtoHAsync(void *dstHost, CUdeviceptr srcDevice, size_t ByteCount, CUstream hStream)
{
    struct gpusim_transfer transfer = {GPUSIM_DOWNLOAD, (uintptr_t)dstHost, srcDevice, ByteCount};
    return CONTEXT_CALL(gpusim_stream_transfer((gpusim_handle)hStream, transfer));
}

CUresult cuMemcpyDtoDAsync(CUdeviceptr dstDevice, CUdeviceptr srcDevice, size_t ByteCount,
                           CUstream hStream)
{
    struct gpusim_transfer transfer = {GPUSIM_COPY, dstDevice, srcDevice, ByteCount};
    return CONTEXT_CALL(gpusim_stream_transfer((gpusim_handle)hStream, transfer));
}

CUresult cuMemsetD8Async(CUdeviceptr dstDevice, unsigned char uc, size_t N, CUstream hStream)
{
    struct gpusim_transfer transfer = {GPUSIM_FILL, dstDevice, uc, N};
    return CONTEXT_CALL(gpusim_stream_transfer((gpusim_handle)hStream, transfer));
}

CUresult cuModuleLoadData(CUmodule *module, const void *image)
{
    gpusim_handle handle = 0;
    CUresult result = CONTEXT_CALL(gpusim_module_load(model(), &handle, image));
    *module = (CUmodule)handle;
    return result;
}

CUresult cuModuleUnload(CUmodule hmod)
{
    return CONTEXT_CALL(gpusim_module_unload((gpusim_handle)hmod));
}

CUresult cuModuleGetFunction(CUfunction *hfunc, CUmodule hmod, const char *name)
{
    gpusim_handle handle = 0;
    CUresult result = CONTEXT_CALL(gpusim_module_function(&handle, (gpusim_handle)hmod, name));
    *hfunc = (CUfunction)handle;
    return result;
}

CUresult cuLaunchKernel(CUfunction f, unsigned int gridDimX, unsigned int gridDimY,
                        unsigned int gridDimZ, unsigned int blockDimX, unsigned int blockDimY,
                        unsigned int blockDimZ, unsigned int sharedMemBytes, CUstream hStream,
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
    return CONTEXT_CALL(gpusim_stream_launch((gpusim_handle)hStream, model(), &request));
}

CUresult cuGetErrorString(CUresult error, const char **pStr)
{
    *pStr = NULL;
    if (gpusim_call_fails(__func__))
        return CUDA_ERROR_UNKNOWN;
    for (size_t i = 0; i < sizeof codes / sizeof *codes; i++)
        if (codes[i] == error)
            *pStr = texts[i];
    return *pStr ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}
