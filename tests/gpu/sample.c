#include "sample.h"

#include <err.h>
#include <hip/hip_runtime_api.h>
#include <hip/hiprtc.h>
#include <stdlib.h>
#include <sysexits.h>

#include "lib/locate.h"
#include "lib/util.h"
#include "server/devices/gpu/vendor.h"

#define SAMPLE_BLOCKS 2 /* along each of rows and chunks */
#define MAX_OPTIONS 128
#define OPERAND_BYTES (UINT64_C(3) << 30)

#define MUST(call) ((call) ? errx(EX_SOFTWARE, "%s failed", #call) : (void)0)

/* With the daemon's options, so that the simulator's cache of objects serves both. */
static char *compile(const struct gpu_spec *spec)
{
    struct gpu_defines defines = gpu_defines_of(spec);
    const char *options[MAX_OPTIONS] = {"--gpu-architecture=gfx1030"};
    int count = 1;
    hiprtcProgram program;
    size_t size;

    for (const char *const *flag = gpu_vendors[VENDOR_HIP].flags; *flag; flag++)
        options[count++] = *flag;
    for (char *rest = defines.text; rest && count < MAX_OPTIONS;)
        options[count++] = strsep(&rest, " ");
    MUST(hiprtcCreateProgram(&program, gpu_kernel_source, "gpureduce.hip", 0, NULL, NULL));
    MUST(hiprtcCompileProgram(program, count, options));
    MUST(hiprtcGetCodeSize(program, &size));

    char *code = malloc(size);

    MUST(!code || hiprtcGetCode(program, code));
    MUST(hiprtcDestroyProgram(&program));
    return code;
}

static int64_t elements_of(const struct gred_work *work, struct gred_slice slice)
{
    int64_t positions = 0;

    for (int64_t at = 0; at < gred_min(slice.chunks * work->chunk, work->positions); at++)
        positions += gred_locate_position(work, at).run > 0;
    return slice.rows * positions;
}

static void launch(const struct gpu_spec *spec, struct gpu_entry *entry, uint32_t blocks)
{
    char *code = compile(spec);
    hipModule_t module;
    hipFunction_t function;
    hipStream_t stream;
    void *memory[GRED_SLOTS];

    for (int slot = 0; slot < GRED_SLOTS; slot++) {
        MUST(hipMalloc(&memory[slot], OPERAND_BYTES));
        entry->address[slot] = (uintptr_t)memory[slot];
    }

    struct gpu_launch argument = {.count = 1, .single = *entry};
    size_t size = sizeof argument;
    void *extra[] = {HIP_LAUNCH_PARAM_BUFFER_POINTER, &argument, HIP_LAUNCH_PARAM_BUFFER_SIZE,
                     &size, HIP_LAUNCH_PARAM_END};

    MUST(hipModuleLoadData(&module, code));
    MUST(hipModuleGetFunction(&function, module, GPU_KERNEL_NAME));
    MUST(hipStreamCreateWithFlags(&stream, hipStreamNonBlocking));
    MUST(hipModuleLaunchKernel(function, blocks, 1, 1, (unsigned)spec->block, 1, 1, 0, stream, NULL,
                               extra));
    MUST(hipStreamDestroy(stream));
    for (int i = 0; i < GRED_SLOTS; i++)
        MUST(hipFree(memory[i]));
    MUST(hipModuleUnload(module));
    free(code);
}

int64_t sample_run(const struct gred_pass *pass)
{
    struct gpu_spec spec = gpu_spec_of(pass);
    struct gpu_entry entry = {0};
    struct gred_slice slice = {.rows =
                                   gred_min(pass->work.rows, SAMPLE_BLOCKS * gpu_block_rows(&spec)),
                               .chunks = gred_min(gred_pass_chunks(pass), SAMPLE_BLOCKS)};

    launch(&spec, &entry, gpu_entry_make(&entry, pass, &spec, slice));
    return elements_of(&pass->work, slice);
}
