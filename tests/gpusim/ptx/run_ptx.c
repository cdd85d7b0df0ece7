/*
 *   run_ptx PTX BLOCKS THREADS <BEFORE >AFTER
 *
 * Launches the function `kernel` of a module, given as text, on the simulated driver. Its parameter
 * is the address of a buffer, which is filled from standard input and written to standard output.
 */
#include <cuda.h>
#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <sysexits.h>

#define MOST_BYTES (16 << 20)
#define MUST(call) ((call) ? errx(EX_SOFTWARE, "%s failed", #call) : (void)0)

int main(int argc, char **argv)
{
    CUcontext context;
    CUstream stream;
    CUmodule module;
    CUfunction function;
    CUdeviceptr data;
    void *host;
    size_t argument_size = sizeof data;
    void *extra[] = {CU_LAUNCH_PARAM_BUFFER_POINTER, &data, CU_LAUNCH_PARAM_BUFFER_SIZE,
                     &argument_size, CU_LAUNCH_PARAM_END};

    if (argc != 4)
        errx(EX_USAGE, "usage: run_ptx PTX BLOCKS THREADS <BEFORE >AFTER");
    MUST(cuInit(0) || cuDevicePrimaryCtxRetain(&context, 0) || cuCtxSetCurrent(context));
    MUST(cuModuleLoadData(&module, argv[1]) || cuModuleGetFunction(&function, module, "kernel"));
    MUST(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING) || cuMemHostAlloc(&host, MOST_BYTES, 0));

    size_t size = fread(host, 1, MOST_BYTES, stdin);

    MUST(cuMemAlloc(&data, size) || cuMemcpyHtoDAsync(data, host, size, stream));
    MUST(
        cuLaunchKernel(function, atoi(argv[2]), 1, 1, atoi(argv[3]), 1, 1, 0, stream, NULL, extra));
    MUST(cuMemcpyDtoHAsync(host, data, size, stream) || cuStreamSynchronize(stream));
    MUST(fwrite(host, 1, size, stdout) != size);
    MUST(cuMemFree(data) || cuMemFreeHost(host) || cuStreamDestroy(stream) ||
         cuModuleUnload(module));
    return EX_OK;
}
