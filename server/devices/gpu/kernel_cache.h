/*
 * The kernels that are loaded or on their way. Loop thread only, except that a stream may read
 * `spec` and `function` of a ready kernel that its task holds.
 *
 *     looking on disk --> waiting for a compiler --> compiling --> loading --> ready, or failed
 *            \---------------------------------------------------------------^
 */
#ifndef GRED_GPU_KERNEL_CACHE_H
#define GRED_GPU_KERNEL_CACHE_H

#include <uthash.h>

#include "kernels/gpu/strategy.h"
#include "server/devices/gpu/background.h"
#include "server/devices/gpu/compilation.h"

struct kernel {
    struct gpu_spec spec;
    UT_hash_handle hh;
    struct kernel_cache *cache;
    enum {
        KERNEL_IN_BACKGROUND,
        KERNEL_QUEUED,
        KERNEL_COMPILING,
        KERNEL_READY,
        KERNEL_FAILED
    } state;
    int holders;
    bool prefetched; /* the cache itself holds it until it is ready */
    uint64_t compile_ns;
    struct gred_list link; /* in `queued`, or in `unused` */
    struct gred_list waiters;

    void *module, *function;
    struct code code; /* HIP goes on reading it for as long as the module is loaded */
    struct gred_error error;
    struct background_work work;
    struct compilation compilation;
};

struct kernel_waiter {
    struct gred_list link;
    void (*wake)(struct kernel_waiter *); /* when the kernel is ready or has failed */
};

struct kernel_cache {
    uv_loop_t *loop;
    const struct settings *settings;
    const struct runtime *runtime;
    struct background_thread *background;
    struct gpu_callbacks *callbacks;
    struct compiler compiler;
    struct disk_cache disk; /* the background thread's */

    struct kernel *table;
    struct gred_list queued;
    struct gred_list unused; /* ready, and held by no task; most recently used last */
    int compilers, prefetches;
    int64_t loaded;
    uint64_t compiled, from_disk;
    void (*emptied)(struct kernel_cache *); /* set once it is closing */
};

void kernel_cache_init(struct kernel_cache *cache, uv_loop_t *loop, const struct settings *settings,
                       struct gpu_callbacks *callbacks, const struct runtime *runtime,
                       struct background_thread *background);

/* NULL if the kernel is neither loaded nor on its way. Does not hold it. */
struct kernel *kernel_find(struct kernel_cache *cache, const struct gpu_spec *spec);

/* Starts to fetch a kernel that was not found. NULL without memory. */
struct kernel *kernel_fetch(struct kernel_cache *cache, const struct gpu_spec *spec);

/* The same for no task, unless a good many such are on their way already. */
void kernel_prefetch(struct kernel_cache *cache, const struct gpu_spec *spec);

/* For people, such as "softmax f16 to f16; ...". */
struct kernel_description kernel_describe(const struct kernel *kernel);

/* Unloads the kernels that no task holds. */
void kernel_cache_unload(struct kernel_cache *cache);

/* A held kernel is never unloaded. A failed one is forgotten on release, and so tried again. */
void kernel_hold(struct kernel *kernel);
void kernel_release(struct kernel *kernel);

/* Once nothing is held. Calls `emptied` when every kernel has been sent to be unloaded. */
void kernel_cache_close(struct kernel_cache *cache, void (*emptied)(struct kernel_cache *));

#endif
