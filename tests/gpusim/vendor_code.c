/* The checks that a driver makes of the real compilers' output before it loads any. */
#include <elf.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "control.h"
#include "device.h"

static bool is_nvidia(const struct gpusim_model *model)
{
    return strcmp(model->vendor, "NVIDIA") == 0;
}

static int capability_of(const struct gpusim_model *model)
{
    return atoi(model->architecture + strlen("sm_"));
}

/* The toolkit that made the code, numbered as drivers are: 12040 is 12.4. 0 if it does not say. */
static uint64_t toolkit_of(const char *code, size_t size)
{
    static const char mark[] = "Cuda compilation tools, release ";
    const char *found = memmem(code, size, mark, strlen(mark));
    unsigned major, minor;
    return found && sscanf(found + strlen(mark), "%u.%u", &major, &minor) == 2
               ? major * 1000 + minor * 10
               : 0;
}

/* A cubin runs on later cards of its own generation, and on any driver of its toolkit's major
 * version or later. Version 8 of the format moved both numbers. */
static gpusim_status check_cubin(const struct gpusim_model *model, const Elf64_Ehdr *header,
                                 const char *code, size_t size)
{
    bool later_format = header->e_ident[EI_ABIVERSION] >= 8;
    int built_for = (int)(header->e_flags >> (later_format ? 8 : 0) & 0xff);
    uint64_t major = later_format ? toolkit_of(code, size) / 1000 : header->e_version / 10;
    if (major > gpusim_settings()->cuda_driver / 1000)
        return GPUSIM_INVALID_IMAGE;
    return built_for / 10 == capability_of(model) / 10 && built_for <= capability_of(model)
               ? GPUSIM_OK
               : GPUSIM_WRONG_ARCHITECTURE;
}

gpusim_status gpusim_machine_code_check(const struct gpusim_model *model, const void *elf)
{
    Elf64_Ehdr header;
    memcpy(&header, elf, sizeof header);
    size_t size = header.e_shoff; /* both compilers put the sections before their table */
    if (header.e_machine != (is_nvidia(model) ? EM_CUDA : EM_AMDGPU))
        return GPUSIM_INVALID_IMAGE;
    if (is_nvidia(model))
        return check_cubin(model, &header, elf, size);

    char target[64];
    int length = snprintf(target, sizeof target, "amdgcn-amd-amdhsa--%s", model->architecture);
    return memmem(elf, size, target, length) ? GPUSIM_OK : GPUSIM_WRONG_ARCHITECTURE;
}

/* PTX runs on any later card, but needs a driver that is no older than its toolkit. */
gpusim_status gpusim_ptx_check(const struct gpusim_model *model, const char *ptx)
{
    static const char mark[] = ".target sm_";
    const char *target = strstr(ptx, mark);
    if (!is_nvidia(model) || !target)
        return GPUSIM_INVALID_IMAGE;
    if (toolkit_of(ptx, strlen(ptx)) > gpusim_settings()->cuda_driver)
        return GPUSIM_NEWER_PTX;
    return atoi(target + strlen(mark)) <= capability_of(model) ? GPUSIM_OK
                                                               : GPUSIM_WRONG_ARCHITECTURE;
}
