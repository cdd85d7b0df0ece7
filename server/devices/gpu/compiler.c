#include "server/devices/gpu/compiler.h"

#include <signal.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sysexits.h>

#include "kernels/gpu/strategy.h"
#include "lib/util.h"
#include "server/devices/gpu/library.h"

/* The vendor's flags, and the defines, none of which is shorter than "-DA=1 ". */
#define MAX_OPTIONS (16 + (int)sizeof(struct gpu_defines) / 6)

struct rtc {
    int (*version)(int *major, int *minor);
    int (*create)(void **program, const char *source, const char *name, int header_count,
                  const char **headers, const char **header_names);
    int (*compile)(void *program, int count, const char **options);
    int (*log_size)(void *program, size_t *size);
    int (*log)(void *program, char *log);
    int (*code_size)(void *program, size_t *size);
    int (*code)(void *program, char *code);
    int (*ptx_size)(void *program, size_t *size);
    int (*ptx)(void *program, char *ptx);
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
    {offsetof(struct rtc, ptx_size), {NULL, "nvrtcGetPTXSize"}},
    {offsetof(struct rtc, ptx), {NULL, "nvrtcGetPTX"}},
    {offsetof(struct rtc, destroy), {"hiprtcDestroyProgram", "nvrtcDestroyProgram"}},
};

struct options {
    const char *list[MAX_OPTIONS];
    int count;
};

static void add(struct options *options, const char *option)
{
    if (options->count < MAX_OPTIONS)
        options->list[options->count++] = option;
}

bool nvrtc_addresses_arguments(int major, int minor, const char *target)
{
    return major * 100 + minor >= 1107 && atoi(target + strcspn(target, "0123456789")) >= 70;
}

static void prepare_nvrtc(struct rtc *rtc, const struct library *nvrtc, const char *target,
                          struct options *options)
{
    struct library builtins;
    struct gred_error ignored;
    char name[64];
    int major = 0, minor = 0;

    rtc->version(&major, &minor);

    /* It asks the dynamic loader for these by name, and so misses those in its own folder unless
     * they are loaded already. If they are not there, it may yet find them elsewhere. */
    snprintf(name, sizeof name, "libnvrtc-builtins.so.%d.%d", major, minor);
    (void)library_load_beside(&builtins, nvrtc, name, (struct binding){0}, &ignored);

    /* From 12.9 every compile would start the driver, for a second cache beside ours. */
    if (major * 100 + minor >= 1209)
        add(options, "--no-cache");
    if (!nvrtc_addresses_arguments(major, minor, target))
        add(options, "-DTABLE_ONLY=1");
    if (strncmp(target, "compute_", strlen("compute_")) == 0) {
        rtc->code_size = rtc->ptx_size;
        rtc->code = rtc->ptx;
    }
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
    if (argc != 4)
        return EX_USAGE;

    const struct gpu_vendor *vendor =
        &gpu_vendors[strcmp(argv[0], "cuda") ? VENDOR_HIP : VENDOR_CUDA];
    const char *target = argv[2];
    struct rtc rtc;
    struct binding binding = {vendor->number, symbols, GRED_COUNT(symbols), &rtc};
    struct library library;
    struct options options = {0};
    struct gred_error error;
    char architecture[300];

    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (library_load(&library, argv[1], binding, &error)) {
        fprintf(stderr, "%s\n", error.message);
        return EX_UNAVAILABLE;
    }
    if (vendor->number == VENDOR_CUDA)
        prepare_nvrtc(&rtc, &library, target, &options);
    snprintf(architecture, sizeof architecture, "--gpu-architecture=%s", target);
    add(&options, architecture);
    for (const char *const *flag = vendor->flags; *flag; flag++)
        add(&options, *flag);
    for (char *defines = argv[3]; defines;)
        add(&options, strsep(&defines, " "));
    return compile(&rtc, options.list, options.count) ? EX_OK : EX_SOFTWARE;
}
