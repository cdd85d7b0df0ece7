#include "server/devices/gpu/library.h"

#include <dlfcn.h>
#include <glob.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Below a folder of Python packages, NVIDIA's wheels have their libraries here. */
#define WHEEL_FOLDERS "/nvidia/*/lib"

static gred_status bind_symbols(struct library *library, struct binding binding,
                                struct gred_error *error)
{
    for (size_t i = 0; i < binding.count; i++) {
        const char *name = binding.symbols[i].names[binding.vendor];
        void *address = name ? dlsym(library->handle, name) : NULL;

        if (name && !address) {
            library->cause = GRED_CAUSE_OLD_RUNTIME;
            return gred_fail(error, GRED_ERR_NO_DEVICE, "%s lacks %s", library->path, name);
        }
        memcpy((char *)binding.table + binding.symbols[i].offset, &address, sizeof address);
    }
    return GRED_OK;
}

/* GRED_ERR_NOT_FOUND says that the file is absent, rather than there and broken. */
gred_status library_load(struct library *library, const char *file, struct binding binding,
                         struct gred_error *error)
{
    struct link_map *map;

    library->cause = GRED_CAUSE_NO_RUNTIME;
    if (!(library->handle = dlopen(file, RTLD_NOW | RTLD_LOCAL))) {
        const char *why = dlerror();
        bool denied = strstr(why, "Permission denied");
        bool absent =
            strncmp(why, file, strlen(file)) == 0 && strstr(why, "cannot open") && !denied;

        if (denied)
            library->cause = GRED_CAUSE_LIBRARY_DENIED;
        gred_error_set(error, absent ? GRED_ERR_NOT_FOUND : GRED_ERR_NO_DEVICE, "%s", why);
        return error->status;
    }
    if (dlinfo(library->handle, RTLD_DI_LINKMAP, &map) || !realpath(map->l_name, library->path))
        return gred_fail(error, GRED_ERR_NO_DEVICE, "%s has gone since it was loaded", file);
    return bind_symbols(library, binding, error);
}

gred_status library_load_beside(struct library *library, const struct library *neighbour,
                                const char *name, struct binding binding, struct gred_error *error)
{
    int folder_length = (int)(strrchr(neighbour->path, '/') - neighbour->path);
    char file[PATH_MAX + NAME_MAX];

    snprintf(file, sizeof file, "%.*s/%s", folder_length, neighbour->path, name);
    return library_load(library, file, binding, error);
}

/* ---- Searching ---- */

struct attempt {
    struct library_search *search;
    struct library *library;
    const char *name;
    struct gred_error first_error; /* with the first file that was there but of no use */
    gred_gpu_cause cause;
};

static bool try_file(struct attempt *attempt, const char *file)
{
    struct library_search *search = attempt->search;
    struct gred_error error;
    gred_status status = library_load(attempt->library, file, search->binding, &error);

    if (status && status != GRED_ERR_NOT_FOUND && !attempt->first_error.status) {
        attempt->first_error = error;
        attempt->cause = attempt->library->cause;
    }
    return !status && (!search->accepts || search->accepts(search, attempt->library));
}

/* Matches go from the last to the first, which puts rocm-7.1 before rocm-7.0. */
static bool try_folders(struct attempt *attempt, const char *prefix, size_t prefix_length,
                        const char *pattern)
{
    char files[PATH_MAX];
    glob_t matches;
    bool found = false;

    snprintf(files, sizeof files, "%.*s%s/%s", (int)prefix_length, prefix, pattern, attempt->name);
    if (glob(files, GLOB_NOCHECK, NULL, &matches) != 0)
        return false;
    for (size_t i = matches.gl_pathc; i > 0 && !found; i--)
        found = try_file(attempt, matches.gl_pathv[i - 1]);
    globfree(&matches);
    return found;
}

static bool try_path(struct attempt *attempt, const char *path)
{
    while (path && *path) {
        size_t length = strcspn(path, ":");

        if (length && (try_folders(attempt, path, length, "") ||
                       try_folders(attempt, path, length, WHEEL_FOLDERS)))
            return true;
        path += length + (path[length] == ':');
    }
    return false;
}

static bool try_named_folders(struct attempt *attempt)
{
    return try_path(attempt, getenv("LD_LIBRARY_PATH")) ||
           try_path(attempt, attempt->search->folders);
}

static bool try_usual_folders(struct attempt *attempt)
{
    if (try_file(attempt, attempt->name))
        return true;
    for (const struct library_home *home = attempt->search->family->homes; home->pattern; home++) {
        const char *prefix = home->variable ? getenv(home->variable) : "";

        /* A daemon may have inherited another user's HOME. That is no trouble worth telling. */
        if (prefix && (!*prefix || access(prefix, X_OK) == 0) &&
            try_folders(attempt, prefix, strlen(prefix), home->pattern))
            return true;
    }
    return false;
}

static bool try_each_name(struct attempt *attempt, bool (*try_places)(struct attempt *))
{
    for (const char *const *name = attempt->search->family->names; *name; name++) {
        attempt->name = *name;
        if (try_places(attempt))
            return true;
    }
    return false;
}

/*
 * Asked for a bare name, the loader answers with the first library of that name in the process. A
 * refused one from a named folder would thus hide the system's, unless that was loaded before it.
 * Unloading is no way out, since NVRTC leaks each time.
 */
static void load_the_systems_first(const struct library_family *family)
{
    for (const char *const *name = family->names; *name; name++)
        dlopen(*name, RTLD_NOW | RTLD_LOCAL);
}

gred_status library_find(struct library *library, struct library_search *search,
                         struct gred_error *error)
{
    struct attempt attempt = {.search = search, .library = library, .cause = GRED_CAUSE_NO_RUNTIME};

    if (search->accepts)
        load_the_systems_first(search->family);
    if (try_each_name(&attempt, try_named_folders) || try_each_name(&attempt, try_usual_folders))
        return GRED_OK;
    library->cause = attempt.cause;
    if (attempt.first_error.status)
        return gred_fail(error, GRED_ERR_NO_DEVICE, "cannot load %s (%.180s)", attempt.name,
                         attempt.first_error.message);
    return gred_fail(error, GRED_ERR_NO_DEVICE, "cannot load %s", attempt.name);
}
