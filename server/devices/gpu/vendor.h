/* What differs between AMD and NVIDIA: the names and homes of their libraries, and their flags. */
#ifndef GRED_GPU_VENDOR_H
#define GRED_GPU_VENDOR_H

enum { VENDOR_HIP, VENDOR_CUDA, VENDOR_COUNT };

/* A glob(3) pattern for folders, after the value of an environment variable if one is named. */
struct library_home {
    const char *variable, *pattern;
};

/* Each list ends with a null pointer. */
struct library_family {
    const char *const *names;         /* newest first */
    const struct library_home *homes; /* where it may lie unknown to the dynamic loader */
};

struct gpu_vendor {
    int number;
    const char *name;
    struct library_family runtime;
    struct library_family compiler; /* only NVIDIA's: AMD's comes with the runtime */
    const char *const *flags;       /* for every compile */
};

extern const struct gpu_vendor gpu_vendors[VENDOR_COUNT];

#endif
