/* One spelling for both vendors' calls, so that each scenario is written once. */
#ifndef GPUSIM_TEST_VENDOR_H
#define GPUSIM_TEST_VENDOR_H

#ifdef __HIP_PLATFORM_AMD__

#include <hip/hip_runtime_api.h>
#include <hip/hiprtc.h>

#define PICK(hip, cuda) hip
#define RTC(name) hiprtc##name

#else

#include <cuda.h>
#include <nvrtc.h>

#define PICK(hip, cuda) cuda
#define RTC(name) nvrtc##name

#endif

typedef PICK(hipDeviceptr_t, CUdeviceptr) device_pointer;
typedef PICK(hipStream_t, CUstream) stream_handle;
typedef PICK(hipModule_t, CUmodule) module_handle;
typedef PICK(hipFunction_t, CUfunction) function_handle;
typedef PICK(hipIpcMemHandle_t, CUipcMemHandle) ipc_handle;

#define gpu_init PICK(hipInit, cuInit)
#define gpu_device_count PICK(hipGetDeviceCount, cuDeviceGetCount)
#define gpu_device_get PICK(hipDeviceGet, cuDeviceGet)
#define gpu_device_name PICK(hipDeviceGetName, cuDeviceGetName)
#define gpu_device_bus_id PICK(hipDeviceGetPCIBusId, cuDeviceGetPCIBusId)
#define gpu_export PICK(hipIpcGetMemHandle, cuIpcGetMemHandle)
#define gpu_import(pointer, handle)                                           \
    PICK(hipIpcOpenMemHandle(pointer, handle, hipIpcMemLazyEnablePeerAccess), \
         cuIpcOpenMemHandle(pointer, handle, CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS))
#define gpu_import_close PICK(hipIpcCloseMemHandle, cuIpcCloseMemHandle)
#define gpu_upload_now PICK(hipMemcpyHtoD, cuMemcpyHtoD)
#define gpu_memory_info PICK(hipMemGetInfo, cuMemGetInfo)
#define gpu_allocate PICK(hipMalloc, cuMemAlloc)
#define gpu_free PICK(hipFree, cuMemFree)
#define gpu_pinned_allocate PICK(hipHostMalloc, cuMemHostAlloc)
#define gpu_register PICK(hipHostRegister, cuMemHostRegister)
#define gpu_pinned_free PICK(hipHostFree, cuMemFreeHost)
#define gpu_stream_create PICK(hipStreamCreateWithFlags, cuStreamCreate)
#define gpu_stream_destroy PICK(hipStreamDestroy, cuStreamDestroy)
#define gpu_wait PICK(hipStreamSynchronize, cuStreamSynchronize)
#define gpu_upload PICK(hipMemcpyHtoDAsync, cuMemcpyHtoDAsync)
#define gpu_download PICK(hipMemcpyDtoHAsync, cuMemcpyDtoHAsync)
#define gpu_copy PICK(hipMemcpyDtoDAsync, cuMemcpyDtoDAsync)
#define gpu_fill PICK(hipMemsetD8Async, cuMemsetD8Async)
#define gpu_module_load PICK(hipModuleLoadData, cuModuleLoadData)
#define gpu_module_unload PICK(hipModuleUnload, cuModuleUnload)
#define gpu_module_function PICK(hipModuleGetFunction, cuModuleGetFunction)
#define gpu_launch PICK(hipModuleLaunchKernel, cuLaunchKernel)
#define rtc_code_size PICK(hiprtcGetCodeSize, nvrtcGetCUBINSize)
#define rtc_code PICK(hiprtcGetCode, nvrtcGetCUBIN)

#define WAIT_NAME PICK("hipStreamSynchronize", "cuStreamSynchronize")
#define COMPILE_NAME PICK("hiprtcCompileProgram", "nvrtcCompileProgram")
#define CONTRACTION_OFF PICK("-ffp-contract=off", "--fmad=false")
#define EXTRA(name) PICK(HIP_LAUNCH_PARAM_##name, CU_LAUNCH_PARAM_##name)
#define RTC_ERROR(name) PICK(HIPRTC_ERROR_##name, NVRTC_ERROR_##name)

#define ILLEGAL_ADDRESS PICK(hipErrorIllegalAddress, CUDA_ERROR_ILLEGAL_ADDRESS)
#define LAUNCH_FAILURE PICK(hipErrorLaunchFailure, CUDA_ERROR_LAUNCH_FAILED)

#endif
