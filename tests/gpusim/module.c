/* Loads the images that compile.c makes, and what the real compilers make. */
#include <dlfcn.h>
#include <elf.h>
#include <gnu/lib-names.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "control.h"
#include "device.h"
#include "host_compiler.h"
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

/* Loads a kernel that was compiled for the host. */
static gpusim_status open_kernel(struct gpusim_module *module, const void *object, size_t size)
{
    module->library = open_object(object, size);
    if (!module->library)
        return GPUSIM_INVALID_IMAGE;
    module->entry = dlsym(module->library, "gpusim_kernel");
    if (!module->entry)
        dlclose(module->library);
    return module->entry ? GPUSIM_OK : GPUSIM_INVALID_IMAGE;
}

static gpusim_status load_image(struct gpusim_module *module, const struct gpusim_model *model,
                                const char *image)
{
    struct gpusim_image_header header;
    memcpy(&header, image, sizeof header);
    if (strncmp(header.architecture, model->architecture, sizeof header.architecture) != 0)
        return GPUSIM_WRONG_ARCHITECTURE;
    snprintf(module->defines, sizeof module->defines, "%s", image + sizeof header);
    return open_kernel(module, image + sizeof header + header.defines_size, header.object_size);
}

/* PTX that the translator refuses is a violation, so that no test can overlook it. */
static gpusim_status load_ptx(struct gpusim_module *module, const char *ptx)
{
    char *log;
    struct gpusim_bytes object = gpusim_host_compile_ptx(ptx, &log);
    gpusim_status status =
        object.data ? open_kernel(module, object.data, object.size)
                    : gpusim_violation(GPUSIM_INVALID_IMAGE, "cannot run this PTX: %s", log);
    snprintf(module->defines, sizeof module->defines, " ptx");
    free(object.data);
    free(log);
    return status;
}

static gpusim_status load(struct gpusim_module *module, const struct gpusim_model *model,
                          const char *image)
{
    if (strncmp(image, GPUSIM_IMAGE_MAGIC, sizeof GPUSIM_IMAGE_MAGIC) == 0)
        return load_image(module, model, image);
    if (strncmp(image, ELFMAG, SELFMAG) == 0)
        return gpusim_machine_code_check(model, image);
    return gpusim_ptx_check(model, image) ?: load_ptx(module, image);
}

gpusim_status gpusim_module_load(const struct gpusim_model *model, gpusim_handle *handle,
                                 const void *image)
{
    struct gpusim_module module = {0};
    gpusim_status status = image ? load(&module, model, image) : GPUSIM_INVALID_IMAGE;
    if (status)
        return status;
    module.borrowed_image = model->borrows_images ? image : NULL;
    memcpy(module.image_start, image, sizeof module.image_start);
    *handle = gpusim_object_add(
        GPUSIM_MODULE, memcpy(gpusim_need(malloc(sizeof module)), &module, sizeof module), 0);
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
    /* Freeing memory overwrites its start, or unmaps it. */
    const char *image = (*module)->borrowed_image;
    if (image && memcmp(image, (*module)->image_start, sizeof(*module)->image_start) != 0)
        return gpusim_violation(GPUSIM_LAUNCH_FAILURE, "module %zu has outlived its image", handle);
    return gpusim_check_device(GPUSIM_MODULE, object);
}

gpusim_status gpusim_module_unload(gpusim_handle handle)
{
    const struct gpusim_module *module;
    gpusim_status status = gpusim_module_use(handle, &module);
    if (status)
        return status;
    if (module->library)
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
    if (module->entry && strcmp(name, module->entry->name) != 0)
        return GPUSIM_NOT_FOUND;
    *function = handle;
    return GPUSIM_OK;
}
