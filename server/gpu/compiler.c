#include "server/gpu/compiler.h"

#include <dlfcn.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sysexits.h>

#include "kernels/gpu/strategy.h"
#include "lib/util.h"

#define MAX_OPTIONS 64

struct rtc {
    int (*version)(int *major, int *minor);
    int (*create)(void **program, const char *source, const char *name, int header_count,
                  const char **headers, const char **header_names);
    int (*compile)(void *program, int count, const char **options);
    int (*log_size)(void *program, size_t *size);
    int (*log)(void *program, char *log);
    int (*code_size)(void *program, size_t *size);
    int (*code)(void *program, char *code);
    int (*destroy)(void **program);
};

static const struct vendor_symbol symbols[] = {
    {offsetof(struct rtc, version), {"hiprtcVersion", "nvrtcVersion"}},
    {offsetof(struct rtc, create), {"hiprtcCreateProgram", "nvrtcCreateProgram"}},
    {offsetof(struct rtc, compile), {"hiprtcCompileProgram", "nvrtcCompileProgram"}},
    {offsetof(struct rtc, log_size), {"hiprtcGetProgramLogSize", "nvrtcGetProgramLogSize"}},
    {offsetof(struct rtc, log), {"hiprtcGetProgramLog", "nvrtcGetProgramLog"}},
    {offsetof(struct rtc, code_size), {"hiprtcGetCodeSize", "nvrtcGetCUBINSize"}},
    {offsetof(struct rtc, code), {"hiprtcGetCode", "nvrtcGetCUBIN"}},
    {offsetof(struct rtc, destroy), {"hiprtcDestroyProgram", "nvrtcDestroyProgram"}},
};

static gred_status load(struct rtc *rtc, const struct gpu_vendor *vendor, struct gred_error *error)
{
    void *library;

    return vendor_load(vendor, vendor->compiler_files, symbols, GRED_COUNT(symbols), rtc, &library,
                       error);
}

/* hipRTC reports the same version in every release, so the library's file counts too. */
gred_status compiler_identify(const struct gpu_vendor *vendor, char *identity, size_t size,
                              struct gred_error *error)
{
    struct rtc rtc;
    struct stat file;
    Dl_info place;
    int major, minor;

    GRED_TRY(load(&rtc, vendor, error));
    if (rtc.version(&major, &minor) || !dladdr((void *)rtc.version, &place) ||
        stat(place.dli_fname, &file))
        return gred_fail(error, GRED_ERR_NO_DEVICE, "its compiler does not tell its version");
    snprintf(identity, size, "%s %d.%d %lld %lld", vendor->name, major, minor,
             (long long)file.st_size, (long long)file.st_mtime);
    return GRED_OK;
}

/* Copies the program's log or its code to `stream`. */
static bool put(FILE *stream, void *program, int (*get_size)(void *, size_t *),
                int (*get)(void *, char *), bool text)
{
    size_t size = 0;
    char *bytes = get_size(program, &size) ? NULL : calloc(size + 1, 1);
    bool done = bytes && get(program, bytes) == 0;

    size = done && text ? strlen(bytes) : size;
    done = done && fwrite(bytes, 1, size, stream) == size;
    free(bytes);
    return done;
}

static bool compile(const struct rtc *rtc, const char **options, int count)
{
    FILE *output = fdopen(COMPILER_OUTPUT_FD, "w");
    void *program;
    int code =
        output ? rtc->create(&program, gpu_kernel_source, "gpureduce.hip", 0, NULL, NULL) : -1;

    if (code) {
        fprintf(stderr, "error %d in creating the program\n", code);
        return false;
    }
    if ((code = rtc->compile(program, count, options))) {
        put(stderr, program, rtc->log_size, rtc->log, true);
        fprintf(stderr, "error %d in compiling\n", code);
    }

    bool done = code == 0 && put(output, program, rtc->code_size, rtc->code, false);

    rtc->destroy(&program);
    return fclose(output) == 0 && done;
}

int compiler_main(int argc, char **argv)
{
    if (argc != 3)
        return EX_USAGE;

    const struct gpu_vendor *vendor =
        &gpu_vendors[strcmp(argv[0], "cuda") ? VENDOR_HIP : VENDOR_CUDA];
    const char *options[MAX_OPTIONS];
    char architecture[300];
    struct gred_error error;
    struct rtc rtc;
    int count = 0;

    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (load(&rtc, vendor, &error)) {
        fprintf(stderr, "%s\n", error.message);
        return EX_UNAVAILABLE;
    }
    snprintf(architecture, sizeof architecture, "--gpu-architecture=%s", argv[1]);
    options[count++] = architecture;
    for (const char *const *flag = vendor->flags; *flag; flag++)
        options[count++] = *flag;
    for (char *defines = argv[2]; defines && count < MAX_OPTIONS;)
        options[count++] = strsep(&defines, " ");
    return compile(&rtc, options, count) ? EX_OK : EX_SOFTWARE;
}
