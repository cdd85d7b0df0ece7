#include "server/gpu/vendor.h"

#include <dlfcn.h>
#include <stdbool.h>
#include <stdio.h>

#define HIP_FILES                                                                 \
    "libamdhip64.so", "libamdhip64.so.7", "libamdhip64.so.6", "libamdhip64.so.5", \
        "/opt/rocm/lib/libamdhip64.so"

/* Contraction, flushed subnormals, or approximate division would each change the bits. */
const struct gpu_vendor gpu_vendors[VENDOR_COUNT] = {
    {VENDOR_HIP, "hip", (const char *const[]){HIP_FILES, NULL},
     /* hipRTC moved out of the runtime's library between 5.2 and 7.0. */
     (const char *const[]){HIP_FILES, "libhiprtc.so", "libhiprtc.so.7", "libhiprtc.so.6",
                           "/opt/rocm/lib/libhiprtc.so", NULL},
     (const char *const[]){"-DFOR_HIP=1", "-std=c++17", "-O3", "-ffp-contract=off",
                           "-fno-gpu-flush-denormals-to-zero",
                           "-fhip-fp32-correctly-rounded-divide-sqrt", NULL}},
    /* The unversioned libcuda.so is often the toolkit's stub. */
    {VENDOR_CUDA, "cuda", (const char *const[]){"libcuda.so.1", NULL},
     (const char *const[]){"libnvrtc.so.13", "libnvrtc.so.12", "libnvrtc.so",
                           "/usr/local/cuda/lib64/libnvrtc.so", NULL},
     (const char *const[]){"-DFOR_CUDA=1", "-std=c++17", "--fmad=false", "--ftz=false",
                           "--prec-div=true", "--prec-sqrt=true", NULL}},
};

/* Returns the name of a symbol that is missing, or NULL. */
static const char *resolve(void *library, int vendor, const struct vendor_symbol *symbols,
                           size_t count, void *table)
{
    for (size_t i = 0; i < count; i++) {
        const char *name = symbols[i].names[vendor];
        void *address = name ? dlsym(library, name) : NULL;

        if (name && !address)
            return name;
        memcpy((char *)table + symbols[i].offset, &address, sizeof address);
    }
    return NULL;
}

gred_status vendor_load(const struct gpu_vendor *vendor, const char *const *files,
                        const struct vendor_symbol *symbols, size_t count, void *table,
                        void **library, struct gred_error *error)
{
    char tried[256] = "", trouble[200] = "";

    for (const char *const *file = files; *file; file++) {
        size_t used = strlen(tried);

        snprintf(tried + used, sizeof tried - used, "%s%s", used ? ", " : "", *file);
        if ((*library = dlopen(*file, RTLD_NOW | RTLD_LOCAL))) {
            const char *missing = resolve(*library, vendor->number, symbols, count, table);

            if (!missing)
                return GRED_OK;
            snprintf(trouble, sizeof trouble, " (%s lacks %s)", *file, missing);
            continue;
        }

        /* That the file is absent goes without saying; that it is there and broken does not. */
        const char *why = dlerror();
        bool absent = strncmp(why, *file, strlen(*file)) == 0 && strstr(why, "No such file");

        if (!absent)
            snprintf(trouble, sizeof trouble, " (%s)", why);
    }
    return gred_fail(error, GRED_ERR_NO_DEVICE, "cannot load %s%s", tried, trouble);
}
