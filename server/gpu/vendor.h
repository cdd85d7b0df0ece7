/* What differs between AMD and NVIDIA, and the loading of their libraries. */
#ifndef GRED_GPU_VENDOR_H
#define GRED_GPU_VENDOR_H

#include "lib/error.h"

enum { VENDOR_HIP, VENDOR_CUDA, VENDOR_COUNT };

struct gpu_vendor {
    int number;
    const char *name;
    const char *const *runtime_files, *const *compiler_files; /* tried in order; NULL ends each */
    const char *const *flags;                                 /* for every compile */
};

extern const struct gpu_vendor gpu_vendors[VENDOR_COUNT];

/* A function pointer in a struct, and what each vendor calls it: NULL if that one has no need. */
struct vendor_symbol {
    size_t offset;
    const char *names[VENDOR_COUNT];
};

/*
 * Opens the first of `files` that has all the symbols, and fills `table`. The library stays for
 * the life of the process, as these do not survive unloading. A failure names each file tried.
 */
gred_status vendor_load(const struct gpu_vendor *vendor, const char *const *files,
                        const struct vendor_symbol *symbols, size_t count, void *table,
                        void **library, struct gred_error *error);

#endif
