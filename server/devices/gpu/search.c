#include "server/devices/gpu/search.h"

/* A runtime that does not start fails alike for its cards and for its integrated GPUs. */
void gpu_search_note(struct gpu_search *search, const struct gpu_vendor *vendor,
                     const struct gred_error *why)
{
    char *all = search->failures.message, part[256];
    size_t used = strlen(all);

    snprintf(part, sizeof part, "%s: %.240s", vendor->name, why->message);
    if (!strstr(all, part))
        snprintf(all + used, sizeof search->failures.message - used, "%s%s", used ? "; " : "",
                 part);
    search->failures.status = GRED_ERR_NO_DEVICE;
}

static gred_status open_gpu(const struct gpu_vendor *vendor, struct runtime_options options,
                            struct runtime *runtime, struct compiler *compiler,
                            struct gred_error *error)
{
    struct gpu_description *description = &runtime->description;

    GRED_TRY(runtime_open(runtime, vendor, options, error));
    GRED_TRY(compiler_choose(compiler, runtime, options.folders, error));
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
        struct gred_error why;

        search->tried++;
        if (settings->gpu_runtime && settings->gpu_runtime != vendor->number + 1)
            continue;
        if (open_gpu(vendor, options, runtime, compiler, &why) == GRED_OK)
            return true;
        runtime_close(runtime);
        if (why.status != GRED_ERR_NOT_FOUND)
            gpu_search_note(search, vendor, &why);
    }
    if (!search->failures.status)
        gred_error_set(&search->failures, GRED_ERR_NO_DEVICE, "the host's GPUs changed meanwhile");
    return false;
}
