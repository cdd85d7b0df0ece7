#include "server/devices/gpu/kernel_cache.h"

#include "server/base/log.h"

#define MOST_PREFETCHES 16

struct kernel_description kernel_describe(const struct kernel *kernel)
{
    const struct gpu_spec *spec = &kernel->spec;
    const char *from = gred_dtype_name((gred_dtype)spec->dtype[GRED_X]);
    const char *to = gred_dtype_name((gred_dtype)spec->dtype[GRED_OUT]);
    struct kernel_description description = {""};

    /* These are the same for every operator. */
    if (spec->kind >= GRED_PASS_CHECK && spec->kind <= GRED_PASS_SORT) {
        const char *list = gred_dtype_name((gred_dtype)spec->dtype[GRED_LABELS]);

        snprintf(description.text, sizeof description.text, "%s %s; phase %d; %d threads",
                 gred_pass_verb(spec->kind),
                 from   ? from
                 : list ? list
                        : "bytes",
                 spec->phase, spec->block);
        return description;
    }
    snprintf(description.text, sizeof description.text,
             "%s %s to %s; %s, %d-bit%s%s%s; %d threads, %s %d/%d/%d/%d",
             spec->row ? gred_row_operators[spec->row].name : gred_folds[spec->fold].name,
             from ? from : "nothing", to ? to : "indices", gred_pass_verb(spec->kind),
             spec->word * 8, spec->scaled ? ", scaled" : "", spec->tempered ? ", tempered" : "",
             spec->replaces_nan ? ", replaces NaN" : "", spec->block,
             spec->columns ? "columns" : "rows", spec->width, spec->threads_per_row, spec->run,
             spec->steps);
    return description;
}

static struct kernel *kernel_on(struct background_work *work)
{
    return GRED_OWNER(work, struct kernel, work);
}

/* ---- On the background thread ---- */

/* The kernel takes over the code if it loads. */
static gred_status load(struct kernel *kernel, struct code code)
{
    const struct runtime *runtime = kernel->cache->runtime;
    void *module;

    GRED_TRY(RUNTIME_CALL(runtime, &kernel->error, load_module, &module, code.bytes));
    if (RUNTIME_CALL(runtime, &kernel->error, get_function, &kernel->function, module,
                     GPU_KERNEL_NAME)) {
        runtime->unload_module(module);
        return kernel->error.status;
    }
    kernel->module = module;
    kernel->code = code;
    return GRED_OK;
}

static void load_from_disk(struct background_work *work)
{
    struct kernel *kernel = kernel_on(work);
    struct code code;

    if (disk_cache_get(&kernel->cache->disk, gpu_defines_of(&kernel->spec).text, &code) &&
        load(kernel, code))
        free(code.bytes);
}

/* Code that the driver refuses is the compiler's fault; a broken device shows at a launch. */
static void load_and_store(struct background_work *work)
{
    struct kernel *kernel = kernel_on(work);
    struct code code = kernel->compilation.code;

    if (load(kernel, code) == GRED_OK) {
        disk_cache_put(&kernel->cache->disk, gpu_defines_of(&kernel->spec).text,
                       kernel_describe(kernel), code);
        return;
    }
    if (kernel->error.status != GRED_ERR_NO_MEMORY)
        kernel->error.status = GRED_ERR_COMPILE;
    free(code.bytes);
}

static void unload(struct background_work *work)
{
    struct kernel *kernel = kernel_on(work);

    kernel->cache->runtime->unload_module(kernel->module);
    free(kernel->code.bytes);
}

/* ---- Leaving the cache ---- */

static void free_kernel(struct background_work *work)
{
    free(kernel_on(work));
}

static void discard(struct kernel *kernel)
{
    struct kernel_cache *cache = kernel->cache;

    HASH_DELETE(hh, cache->table, kernel);
    gred_list_remove(&kernel->link);
    if (kernel->state == KERNEL_READY) {
        cache->loaded--;
        background_submit(cache->background, &kernel->work, unload, free_kernel);
    } else {
        free(kernel);
    }
    if (cache->emptied && !cache->table)
        cache->emptied(cache);
}

static void evict_down_to(struct kernel_cache *cache, int64_t limit)
{
    struct gred_list *link;

    while (cache->loaded > limit && (link = gred_list_pop(&cache->unused)))
        discard(GRED_OWNER(link, struct kernel, link));
}

static void evict(struct kernel_cache *cache)
{
    evict_down_to(cache, cache->emptied ? 0 : cache->settings->cache_kernels);
}

void kernel_cache_unload(struct kernel_cache *cache)
{
    evict_down_to(cache, 0);
}

void kernel_hold(struct kernel *kernel)
{
    if (kernel->holders++ == 0 && kernel->state == KERNEL_READY)
        gred_list_remove(&kernel->link);
}

/* A compile that has begun is finished though nobody waits for it; one that has not is dropped. */
void kernel_release(struct kernel *kernel)
{
    if (--kernel->holders)
        return;
    if (kernel->state == KERNEL_READY) {
        gred_list_insert_before(&kernel->cache->unused, &kernel->link);
        evict(kernel->cache);
    } else if (kernel->state == KERNEL_QUEUED || kernel->state == KERNEL_FAILED) {
        discard(kernel);
    }
}

/* ---- Entering it ---- */

/* Ends the cache's own hold, and leaves it to the caller if that was the last. */
static void end_prefetch(struct kernel *kernel)
{
    kernel->holders -= kernel->prefetched;
    kernel->cache->prefetches -= kernel->prefetched;
    kernel->prefetched = false;
}

static void finish_fetch(struct background_work *work)
{
    struct kernel *kernel = kernel_on(work);
    struct gpu_callbacks *callbacks = kernel->cache->callbacks;
    struct gred_list *link;

    kernel_hold(kernel);
    kernel->state = kernel->module ? KERNEL_READY : KERNEL_FAILED;
    end_prefetch(kernel);
    if (kernel->state == KERNEL_READY) {
        kernel->cache->loaded++;
        callbacks->kernel_loaded(callbacks, kernel_describe(kernel).text, kernel->compile_ns);
    }
    evict(kernel->cache);
    while ((link = gred_list_pop(&kernel->waiters))) {
        struct kernel_waiter *waiter = GRED_OWNER(link, struct kernel_waiter, link);

        waiter->wake(waiter);
    }
    kernel_release(kernel);
}

static void start_compilers(struct kernel_cache *cache);

static void compiled(struct compilation *compilation)
{
    struct kernel *kernel = GRED_OWNER(compilation, struct kernel, compilation);
    struct kernel_cache *cache = kernel->cache;

    kernel->compile_ns = uv_hrtime() - kernel->compile_ns;
    cache->compilers--;
    start_compilers(cache);
    if (compilation->error.status) {
        if (!cache->emptied)
            log_line(LOG_WARNING, "%s; defines: %s", compilation->error.message,
                     gpu_defines_of(&kernel->spec).text);
        kernel->error = compilation->error;
        finish_fetch(&kernel->work);
        return;
    }
    cache->compiled++;
    kernel->state = KERNEL_IN_BACKGROUND;
    background_submit(cache->background, &kernel->work, load_and_store, finish_fetch);
}

static void start_compilers(struct kernel_cache *cache)
{
    struct gred_list *link;

    while (cache->compilers < cache->settings->compilers &&
           (link = gred_list_pop(&cache->queued))) {
        struct kernel *kernel = GRED_OWNER(link, struct kernel, link);

        cache->compilers++;
        kernel->state = KERNEL_COMPILING;
        kernel->compile_ns = uv_hrtime();
        compilation_start(&kernel->compilation, cache->loop, &cache->compiler,
                          gpu_defines_of(&kernel->spec).text, cache->settings->compile_seconds,
                          compiled);
    }
}

static void looked_on_disk(struct background_work *work)
{
    struct kernel *kernel = kernel_on(work);
    struct kernel_cache *cache = kernel->cache;

    if (kernel->module) {
        cache->from_disk++;
        finish_fetch(work);
    } else if (!kernel->holders) {
        discard(kernel);
    } else {
        kernel->state = KERNEL_QUEUED;
        gred_list_insert_before(&cache->queued, &kernel->link);
        start_compilers(cache);
    }
}

struct kernel *kernel_find(struct kernel_cache *cache, const struct gpu_spec *spec)
{
    struct kernel *kernel;

    HASH_FIND(hh, cache->table, spec, sizeof *spec, kernel);
    return kernel;
}

struct kernel *kernel_fetch(struct kernel_cache *cache, const struct gpu_spec *spec)
{
    struct kernel *kernel = malloc(sizeof *kernel);

    if (!kernel)
        return NULL;
    *kernel = (struct kernel){.spec = *spec, .cache = cache, .state = KERNEL_IN_BACKGROUND};
    gred_list_init(&kernel->link);
    gred_list_init(&kernel->waiters);
    HASH_ADD(hh, cache->table, spec, sizeof *spec, kernel);
    if (!kernel->hh.tbl) {
        free(kernel);
        return NULL;
    }
    background_submit(cache->background, &kernel->work, load_from_disk, looked_on_disk);
    return kernel;
}

void kernel_prefetch(struct kernel_cache *cache, const struct gpu_spec *spec)
{
    struct kernel *kernel = cache->prefetches < MOST_PREFETCHES ? kernel_fetch(cache, spec) : NULL;

    if (!kernel)
        return;
    kernel_hold(kernel);
    kernel->prefetched = true;
    cache->prefetches++;
}

void kernel_cache_init(struct kernel_cache *cache, uv_loop_t *loop, const struct settings *settings,
                       struct gpu_callbacks *callbacks, const struct runtime *runtime,
                       struct background_thread *background)
{
    *cache = (struct kernel_cache){.loop = loop,
                                   .settings = settings,
                                   .runtime = runtime,
                                   .background = background,
                                   .callbacks = callbacks,
                                   .disk.directory = -1};
    gred_list_init(&cache->queued);
    gred_list_init(&cache->unused);
}

void kernel_cache_close(struct kernel_cache *cache, void (*emptied)(struct kernel_cache *))
{
    struct kernel *kernel, *next;

    cache->emptied = emptied;
    if (!cache->table)
        emptied(cache);
    HASH_ITER(hh, cache->table, kernel, next)
    {
        if (kernel->state == KERNEL_COMPILING)
            compilation_kill(&kernel->compilation);
        end_prefetch(kernel);
        if (kernel->state == KERNEL_QUEUED)
            discard(kernel);
    }
    evict(cache);
}
