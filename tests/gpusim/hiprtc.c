/* hipRTC, which HIP 5.2 keeps inside libamdhip64.so.5. */
#include <hip/hiprtc.h>

#include "compile.h"
#include "control.h"

static const struct gpusim_dialect dialect = {"__HIPCC_RTC__", "-ffp-contract=off", "gfx"};

hiprtcResult hiprtcVersion(int *major, int *minor)
{
    *major = 9; /* what HIP 5.2 answers */
    *minor = 0;
    return GPUSIM_RTC_CALL(GPUSIM_RTC_OK);
}

hiprtcResult hiprtcCreateProgram(hiprtcProgram *prog, const char *src, const char *name,
                                 int numHeaders, const char **headers, const char **includeNames)
{
    (void)headers;
    (void)includeNames;
    struct gpusim_program *program = NULL;
    hiprtcResult result = GPUSIM_RTC_CALL(gpusim_program_create(&program, src, name, numHeaders));
    *prog = (hiprtcProgram)program;
    return result;
}

hiprtcResult hiprtcCompileProgram(hiprtcProgram prog, int numOptions, const char **options)
{
    return GPUSIM_RTC_CALL(gpusim_program_compile((void *)prog, &dialect, numOptions, options));
}

hiprtcResult hiprtcGetProgramLogSize(hiprtcProgram prog, size_t *logSizeRet)
{
    return GPUSIM_RTC_CALL(gpusim_program_read((void *)prog, GPUSIM_PROGRAM_LOG, logSizeRet, NULL));
}

hiprtcResult hiprtcGetProgramLog(hiprtcProgram prog, char *log)
{
    return GPUSIM_RTC_CALL(gpusim_program_read((void *)prog, GPUSIM_PROGRAM_LOG, NULL, log));
}

hiprtcResult hiprtcGetCodeSize(hiprtcProgram prog, size_t *codeSizeRet)
{
    return GPUSIM_RTC_CALL(
        gpusim_program_read((void *)prog, GPUSIM_PROGRAM_CODE, codeSizeRet, NULL));
}

hiprtcResult hiprtcGetCode(hiprtcProgram prog, char *code)
{
    return GPUSIM_RTC_CALL(gpusim_program_read((void *)prog, GPUSIM_PROGRAM_CODE, NULL, code));
}

hiprtcResult hiprtcDestroyProgram(hiprtcProgram *prog)
{
    struct gpusim_program *program = (void *)*prog;
    hiprtcResult result = GPUSIM_RTC_CALL(gpusim_program_destroy(&program));
    *prog = (hiprtcProgram)program;
    return result;
}
