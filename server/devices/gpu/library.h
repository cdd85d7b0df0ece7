/*
 * Finds and loads the vendors' libraries. Each stays for the life of the process, as they do not
 * survive unloading.
 */
#ifndef GRED_GPU_LIBRARY_H
#define GRED_GPU_LIBRARY_H

#include <limits.h>
#include <stdbool.h>

#include "lib/error.h"
#include "server/devices/gpu/vendor.h"

/* A function pointer in a struct, and what each vendor calls it: NULL if that one has no need. */
struct vendor_symbol {
    size_t offset;
    const char *names[VENDOR_COUNT];
};

/* The functions that are wanted of a library, and the struct that is to get them. */
struct binding {
    int vendor;
    const struct vendor_symbol *symbols;
    size_t count;
    void *table;
};

struct library {
    void *handle;
    char path[PATH_MAX];  /* absolute, and without symbolic links */
    gred_gpu_cause cause; /* if it could not be loaded, in the terms of a runtime's library */
};

/* Loads one file, which is a path or a name for the dynamic loader, and fills the table. */
gred_status library_load(struct library *library, const char *file, struct binding binding,
                         struct gred_error *error);

/* The same for a file in the folder of another library. */
gred_status library_load_beside(struct library *library, const struct library *neighbour,
                                const char *name, struct binding binding, struct gred_error *error);

struct library_search {
    const struct library_family *family;
    const char *folders; /* the setting gpu-library-path */
    struct binding binding;

    /* Whether the search ends at this library, whose functions are in the table. May be NULL. */
    bool (*accepts)(struct library_search *search, const struct library *library);
};

/*
 * Tries the folders that the user named, in $LD_LIBRARY_PATH and in `folders`, and after them the
 * dynamic loader's and the family's homes. Within each of those two groups the newest goes first.
 */
gred_status library_find(struct library *library, struct library_search *search,
                         struct gred_error *error);

#endif
