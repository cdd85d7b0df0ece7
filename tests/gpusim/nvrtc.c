/* libnvrtc.so.13: NVIDIA's run-time compiler. */
#pragma GCC visibility push(default)
#include <nvrtc.h>
#pragma GCC visibility pop

#include <string.h>

#include "compile.h"
#include "control.h"

static const struct gpusim_dialect dialect = {"__CUDACC_RTC__", "--fmad=false", "sm_"};

nvrtcResult nvrtcVersion(int *major, int *minor)
{
    *major = 13;
    *minor = 0;
    return GPUSIM_RTC_CALL(GPUSIM_RTC_OK);
}

static const int architectures[] = {75, 80, 86, 89, 90};

nvrtcResult nvrtcGetNumSupportedArchs(int *numArchs)
{
    *numArchs = sizeof architectures / sizeof *architectures;
    return GPUSIM_RTC_CALL(GPUSIM_RTC_OK);
}

nvrtcResult nvrtcGetSupportedArchs(int *supportedArchs)
{
    memcpy(supportedArchs, architectures, sizeof architectures);
    return GPUSIM_RTC_CALL(GPUSIM_RTC_OK);
}

nvrtcResult nvrtcCreateProgram(nvrtcProgram *prog, const char *src, const char *name,
                               int numHeaders, const char *const *headers,
                               const char *const *includeNames)
{
    (void)headers;
    (void)includeNames;
    struct gpusim_program *program = NULL;
    nvrtcResult result = GPUSIM_RTC_CALL(gpusim_program_create(&program, src, name, numHeaders));
    *prog = (nvrtcProgram)program;
    return result;
}

nvrtcResult nvrtcCompileProgram(nvrtcProgram prog, int numOptions, const char *const *options)
{
    return GPUSIM_RTC_CALL(gpusim_program_compile((void *)prog, &dialect, numOptions, options));
}

nvrtcResult nvrtcGetProgramLogSize(nvrtcProgram prog, size_t *logSizeRet)
{
    return GPUSIM_RTC_CALL(gpusim_program_read((void *)prog, GPUSIM_PROGRAM_LOG, logSizeRet, NULL));
}

nvrtcResult nvrtcGetProgramLog(nvrtcProgram prog, char *log)
{
    return GPUSIM_RTC_CALL(gpusim_program_read((void *)prog, GPUSIM_PROGRAM_LOG, NULL, log));
}

nvrtcResult nvrtcGetCUBINSize(nvrtcProgram prog, size_t *cubinSizeRet)
{
    return GPUSIM_RTC_CALL(
        gpusim_program_read((void *)prog, GPUSIM_PROGRAM_CODE, cubinSizeRet, NULL));
}

nvrtcResult nvrtcGetCUBIN(nvrtcProgram prog, char *cubin)
{
    return GPUSIM_RTC_CALL(gpusim_program_read((void *)prog, GPUSIM_PROGRAM_CODE, NULL, cubin));
}

/* Only the real NVRTC makes PTX. */
nvrtcResult nvrtcGetPTXSize(nvrtcProgram prog, size_t *ptxSizeRet)
{
    (void)prog;
    *ptxSizeRet = 0;
    return NVRTC_ERROR_INVALID_PROGRAM;
}

nvrtcResult nvrtcGetPTX(nvrtcProgram prog, char *ptx)
{
    (void)prog;
    *ptx = '\0';
    return NVRTC_ERROR_INVALID_PROGRAM;
}

nvrtcResult nvrtcDestroyProgram(nvrtcProgram *prog)
{
    struct gpusim_program *program = (void *)*prog;
    nvrtcResult result = GPUSIM_RTC_CALL(gpusim_program_destroy(&program));
    *prog = (nvrtcProgram)program;
    return result;
}
