#include "server/devices/gpu/search.h"

static gred_status open_gpu(const struct gpu_vendor *vendor, struct runtime_options options,
                            struct runtime *runtime, struct compiler *compiler,
                            gred_gpu_cause *cause, struct gred_error *error)
{
    struct gpu_description *description = &runtime->description;

    if (runtime_open(runtime, vendor, options, error)) {
        *cause = runtime->cause ? runtime->cause : gpu_cause_of(error->status);
        return error->status;
    }
    if (compiler_choose(compiler, runtime, options.folders, error)) {
        *cause = compiler->cause;
        return error->status;
    }
    snprintf(description->compiler, sizeof description->compiler, "%.700s, for %s",
             compiler->library.path, compiler->target);
    return GRED_OK;
}

bool gpu_search_next(struct gpu_search *search, const struct settings *settings,
                     struct runtime *runtime, struct compiler *compiler)
{
    while (search->tried < 2 * VENDOR_COUNT) {
        const struct gpu_vendor *vendor = &gpu_vendors[search->tried % VENDOR_COUNT];
        struct runtime_options options = {.folders = settings->gpu_library_path,
                                          .number = (int)settings->gpu_device,
                                          .integrated = search->tried >= VENDOR_COUNT,
                                          .spins = settings->gpu_wait};
        gred_gpu_cause cause = GRED_CAUSE_OTHER;
        struct gred_error why;

        search->tried++;
        if (settings->gpu_runtime && settings->gpu_runtime != vendor->number + 1)
            continue;
        if (open_gpu(vendor, options, runtime, compiler, &cause, &why) == GRED_OK)
            return true;
        runtime_close(runtime);
        if (why.status != GRED_ERR_NOT_FOUND)
            gpu_failures_add(search->failures, vendor, cause, why.message);
    }
    if (!search->failures->count)
        gpu_failures_add(search->failures, NULL, GRED_CAUSE_OTHER,
                         "the host's GPUs changed meanwhile");
    return false;
}
