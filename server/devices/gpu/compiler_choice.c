#include "server/devices/gpu/compiler_choice.h"

#include <stdlib.h>
#include <sys/stat.h>

#include "lib/util.h"
#include "server/devices/gpu/compiler.h"

#define MOST_ARCHITECTURES 256

/* NVRTC 12 makes code for every card from Maxwell on, and every driver from CUDA 12 on takes it. */
#define FIRST_CAPABILITY_OF_12 50

/* The daemon asks a compiler only these. Everything else runs in a child; see compiler.h. */
struct compiler_queries {
    int (*version)(int *major, int *minor);
    int (*count_architectures)(int *count);
    int (*list_architectures)(int *capabilities);
};

static const struct vendor_symbol symbols[] = {
    {offsetof(struct compiler_queries, version), {"hiprtcVersion", "nvrtcVersion"}},
    {offsetof(struct compiler_queries, count_architectures), {NULL, "nvrtcGetNumSupportedArchs"}},
    {offsetof(struct compiler_queries, list_architectures), {NULL, "nvrtcGetSupportedArchs"}},
};

static struct binding binding_of(int vendor, struct compiler_queries *queries)
{
    return (struct binding){vendor, symbols, GRED_COUNT(symbols), queries};
}

/* `missing` is the cause, unless the library is there and only closed to the daemon's user. */
static gred_gpu_cause cause_of(const struct library *library, gred_gpu_cause missing)
{
    return library->cause == GRED_CAUSE_LIBRARY_DENIED ? library->cause : missing;
}

/* ---- AMD ---- */

/* Up to ROCm 6 the runtime's own library has hipRTC. From 7 it is a file of the same version. */
static gred_status choose_hiprtc(struct compiler *compiler, const struct runtime *runtime,
                                 struct gred_error *error)
{
    const struct library *hip = &runtime->library;
    const char *version = strstr(strrchr(hip->path, '/'), ".so.");
    struct compiler_queries query;
    struct binding binding = binding_of(VENDOR_HIP, &query);
    struct gred_error why;
    char name[32] = "libhiprtc.so";

    if (version)
        snprintf(name, sizeof name, "libhiprtc.so.%d", atoi(version + strlen(".so.")));
    if (library_load(&compiler->library, hip->path, binding, &why) &&
        library_load_beside(&compiler->library, hip, name, binding, &why)) {
        compiler->cause = cause_of(&compiler->library, GRED_CAUSE_NO_HIPRTC);
        return gred_fail(error, GRED_ERR_NO_DEVICE, "cannot load %s (%.180s)", name, why.message);
    }
    if (query.version(&compiler->major, &compiler->minor))
        return gred_fail(error, GRED_ERR_NO_DEVICE, "its compiler does not tell its version");
    strcpy(compiler->target, runtime->description.architecture);
    return GRED_OK;
}

/* ---- NVIDIA ---- */

struct nvrtc_search {
    struct library_search base;
    struct compiler_queries query;
    const struct runtime *runtime;
    struct compiler *best; /* its target is empty until there is one */
    char seen[64];         /* the versions that were found, each after a space */
};

/* The latest architecture that this NVRTC knows and the card can run; 0 if there is none. */
static int latest_up_to(const struct compiler_queries *query, int capability)
{
    int known[MOST_ARCHITECTURES], count, latest = 0;

    if (query->count_architectures(&count) || count > MOST_ARCHITECTURES ||
        query->list_architectures(known))
        return 0;
    for (int i = 0; i < count; i++)
        if (known[i] <= capability && known[i] > latest)
            latest = known[i];
    return latest;
}

/*
 * A driver takes machine code from any NVRTC up to its own major version, but PTX only from one
 * that is no newer than itself at all.
 */
static bool makes_machine_code(struct library_search *base, const struct library *library)
{
    struct nvrtc_search *search = GRED_OWNER(base, struct nvrtc_search, base);
    int capability = search->runtime->capability, driver = search->runtime->driver_version;
    int major, minor;
    char version[32];

    if (search->query.version(&major, &minor))
        return false;
    snprintf(version, sizeof version, " %d.%d", major, minor);
    if (!strstr(search->seen, version))
        strncat(search->seen, version, sizeof search->seen - strlen(search->seen) - 1);

    int latest = latest_up_to(&search->query, capability);
    bool exact = latest == capability && major <= driver / 1000;

    if (exact || (latest && major * 1000 + minor * 10 <= driver && !*search->best->target)) {
        search->best->library = *library;
        search->best->major = major;
        search->best->minor = minor;
        snprintf(search->best->target, sizeof search->best->target, "%s_%d",
                 exact ? "sm" : "compute", latest);
        search->best->table_only = !nvrtc_addresses_arguments(major, minor, search->best->target);
    }
    return exact;
}

static gred_status choose_nvrtc(struct compiler *compiler, const struct runtime *runtime,
                                const char *folders, struct gred_error *error)
{
    struct nvrtc_search search = {
        {&runtime->vendor->compiler, folders, binding_of(VENDOR_CUDA, &search.query),
         makes_machine_code},
        .runtime = runtime,
        .best = compiler,
    };
    int driver = runtime->driver_version;
    int wanted = driver < 12000 || runtime->capability < FIRST_CAPABILITY_OF_12 ? 11 : 12;
    struct library candidate;
    struct gred_error why = {GRED_OK, ""};

    if (!library_find(&candidate, &search.base, &why) || *compiler->target)
        return GRED_OK;
    compiler->cause = wanted == 11 ? GRED_CAUSE_NEEDS_NVRTC_11 : GRED_CAUSE_NEEDS_NVRTC_12;
    if (*search.seen)
        gred_error_set(&why, GRED_ERR_NO_DEVICE,
                       "no NVRTC here (found:%s) suits %s under a CUDA %d.%d driver", search.seen,
                       runtime->description.architecture, driver / 1000, driver % 1000 / 10);
    else
        compiler->cause = cause_of(&candidate, compiler->cause);
    return gred_fail(error, GRED_ERR_NO_DEVICE, "%.200s, so it needs NVRTC %d", why.message,
                     wanted);
}

/* hipRTC reports the same version in every release, so the library's file counts too. */
gred_status compiler_choose(struct compiler *compiler, const struct runtime *runtime,
                            const char *folders, struct gred_error *error)
{
    struct stat file = {0};

    *compiler = (struct compiler){.vendor = runtime->vendor, .cause = GRED_CAUSE_COMPILER};
    GRED_TRY(runtime->vendor->number == VENDOR_HIP
                 ? choose_hiprtc(compiler, runtime, error)
                 : choose_nvrtc(compiler, runtime, folders, error));
    stat(compiler->library.path, &file);
    snprintf(compiler->identity, sizeof compiler->identity, "%s %d.%d %lld %lld",
             runtime->vendor->name, compiler->major, compiler->minor, (long long)file.st_size,
             (long long)file.st_mtime);
    return GRED_OK;
}
