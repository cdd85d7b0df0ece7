/* Checks a launch, and deals out its blocks. */
#include <string.h>

#include "control.h"
#include "device.h"

/* The same in HIP and CUDA. */
#define EXTRA_BUFFER_POINTER ((void *)1)
#define EXTRA_BUFFER_SIZE ((void *)2)

static gpusim_status check_size(const struct gpusim_model *model, const struct gpusim_entry *entry,
                                const struct gpusim_launch_request *request)
{
    struct gpusim_index grid = request->grid, block = request->block;
    if (grid.y != 1 || grid.z != 1 || block.y != 1 || block.z != 1 || request->dynamic_shared)
        return gpusim_violation(GPUSIM_LAUNCH_FAILURE,
                                "a launch must have one dimension and no dynamic shared memory");
    if (grid.x == 0 || grid.x > model->max_blocks || block.x == 0 || block.x > GPUSIM_MAX_BLOCK ||
        (uint64_t)grid.x * block.x > model->max_threads)
        return gpusim_violation(GPUSIM_LAUNCH_FAILURE, "illegal launch size: grid=%u block=%u",
                                grid.x, block.x);
    if (block.x > entry->launch_bound)
        return gpusim_violation(GPUSIM_LAUNCH_FAILURE, "block=%u is over the launch bound of %u",
                                block.x, entry->launch_bound);
    return GPUSIM_OK;
}

static gpusim_status copy_argument(struct gpusim_launch *launch, const struct gpusim_model *model,
                                   const struct gpusim_entry *entry,
                                   const struct gpusim_launch_request *request)
{
    void **extra = request->extra;
    if (request->parameters || !extra || extra[0] != EXTRA_BUFFER_POINTER ||
        extra[2] != EXTRA_BUFFER_SIZE || extra[4] != model->extra_end)
        return gpusim_violation(GPUSIM_LAUNCH_FAILURE,
                                "the argument must come in `extra`: pointer, size, end marker %zu",
                                (uintptr_t)model->extra_end);
    size_t size = *(const size_t *)extra[3];
    if (size != entry->argument_size || size > GPUSIM_MAX_ARGUMENT)
        return gpusim_violation(GPUSIM_LAUNCH_FAILURE,
                                "an argument of %zu bytes: %s takes %u, and the limit is %d", size,
                                entry->name, entry->argument_size, GPUSIM_MAX_ARGUMENT);
    memcpy(launch->argument, extra[1], size);
    return GPUSIM_OK;
}

static bool coprime(unsigned a, unsigned b)
{
    return b == 0 ? a == 1 : coprime(b, a % b);
}

gpusim_status gpusim_launch_accept(struct gpusim_launch *launch, const struct gpusim_model *model,
                                   const struct gpusim_launch_request *request)
{
    const struct gpusim_module *module;
    gpusim_status status = gpusim_module_use(request->function, &module);
    if (status)
        return status;
    if (!module->entry)
        return gpusim_violation(GPUSIM_LAUNCH_FAILURE, "a GPU's machine code cannot run here");
    status = check_size(model, module->entry, request)
                 ?: copy_argument(launch, model, module->entry, request);
    if (status)
        return status;

    launch->module = request->function;
    launch->grid = request->grid.x;
    launch->block = request->block.x;
    launch->wave = model->wave;
    launch->corrupts = gpusim_launch_corrupts();
    /* A stride coprime to the grid visits every block once, and needs no list of them. */
    launch->next_block = gpusim_random_below(launch->grid);
    do
        launch->stride = gpusim_random_below(launch->grid);
    while (!coprime(launch->grid, launch->stride));
    gpusim_log("launch grid=%u block=%u%s", launch->grid, launch->block, module->defines);
    return GPUSIM_OK;
}

gpusim_status gpusim_launch_run_next_block(struct gpusim_launch *launch)
{
    unsigned index = launch->next_block;
    launch->next_block = ((uint64_t)index + launch->stride) % launch->grid;
    const struct gpusim_module *module;
    return gpusim_module_use(launch->module, &module)
               ?: gpusim_block_run(module->entry, launch, index);
}
