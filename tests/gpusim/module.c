/* Loads the images that compile.c makes. */
#include <dlfcn.h>
#include <gnu/lib-names.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "control.h"
#include "device.h"
#include "image.h"

static void *open_object(const void *bytes, size_t size)
{
    /* Kernels are linked against nothing, to save time, so they find libm in the global scope. */
    static void *libm;
    if (!libm)
        libm = dlopen(LIBM_SO, RTLD_NOW | RTLD_GLOBAL);

    /* Not a memfd: the loader knows a library by its path, and descriptor numbers come again. */
    char *path = gpusim_write_new_file(NULL, bytes, size);
    void *library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    if (!library)
        fprintf(stderr, "gpusim: cannot load a module: %s\n", dlerror());
    unlink(path);
    free(path);
    return library;
}

gpusim_status gpusim_module_load(const struct gpusim_model *model, gpusim_handle *handle,
                                 const void *image)
{
    struct gpusim_image_header header;
    if (!image || strncmp(image, GPUSIM_IMAGE_MAGIC, sizeof header.magic) != 0)
        return GPUSIM_INVALID_IMAGE;
    memcpy(&header, image, sizeof header);
    if (strncmp(header.architecture, model->architecture, sizeof header.architecture) != 0)
        return GPUSIM_WRONG_ARCHITECTURE;

    const char *defines = (const char *)image + sizeof header;
    void *library = open_object(defines + header.defines_size, header.object_size);
    if (!library)
        return GPUSIM_INVALID_IMAGE;
    const struct gpusim_entry *entry = dlsym(library, "gpusim_kernel");
    if (!entry) {
        dlclose(library);
        return GPUSIM_INVALID_IMAGE;
    }

    struct gpusim_module *module = gpusim_need(malloc(sizeof *module + header.defines_size));
    module->library = library;
    module->entry = entry;
    memcpy(module->defines, defines, header.defines_size);
    *handle = gpusim_object_add(GPUSIM_MODULE, module, 0);
    return GPUSIM_OK;
}

gpusim_status gpusim_module_use(gpusim_handle handle, const struct gpusim_module **module)
{
    const struct gpusim_object *object = gpusim_object_find(GPUSIM_MODULE, handle);
    if (!object) {
        gpusim_violation(GPUSIM_LAUNCH_FAILURE, "use of freed or unknown module %zu", handle);
        return GPUSIM_LAUNCH_FAILURE;
    }
    *module = object->data;
    return gpusim_check_device(GPUSIM_MODULE, object);
}

gpusim_status gpusim_module_unload(gpusim_handle handle)
{
    const struct gpusim_module *module;
    gpusim_status status = gpusim_module_use(handle, &module);
    if (status)
        return status;
    dlclose(module->library);
    gpusim_object_release(gpusim_object_find(GPUSIM_MODULE, handle));
    return GPUSIM_OK;
}

gpusim_status gpusim_module_function(gpusim_handle *function, gpusim_handle handle,
                                     const char *name)
{
    const struct gpusim_module *module;
    gpusim_status status = gpusim_module_use(handle, &module);
    if (status)
        return status;
    if (strcmp(name, module->entry->name) != 0)
        return GPUSIM_NOT_FOUND;
    *function = handle;
    return GPUSIM_OK;
}
