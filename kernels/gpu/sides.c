/* What a kernel may assume of the sides of x: its mask and its weights. See kernel/sides.hpp. */
#include "kernels/gpu/strategy.h"

bool gpu_is_side(const struct gred_pass *pass, int slot)
{
    return pass->work.dtype[slot] &&
           (slot == GRED_WHERE || (slot == GRED_Y && gred_folds[pass->fold].traits & GRED_WEIGHS));
}

static bool has_sides(const struct gred_pass *pass)
{
    return gpu_is_side(pass, GRED_WHERE) || gpu_is_side(pass, GRED_Y);
}

/* A broadcast side can cut one axis into digits, which the other operands need not follow. */
bool gpu_has_one_stride(const struct gred_pass *pass)
{
    const struct gred_dim *dims = gred_reduced_dims(&pass->work);
    bool one = has_sides(pass) || pass->work.reduced_rank == 1;

    for (int d = 1; d < pass->work.reduced_rank; d++) {
        one &= !dims[d].span;
        for (int slot = 0; slot < GRED_SLOTS; slot++)
            one &= gpu_is_side(pass, slot) ||
                   dims[d].stride[slot] == dims[d - 1].stride[slot] * dims[d - 1].extent;
    }
    return one;
}

static int repeats_of(const struct gpu_spec *spec, const struct gred_pass *pass, int slot)
{
    const struct gred_work *work = &pass->work;

    /* The passes that share launches do better to share their kernels too. */
    if (!gpu_is_side(pass, slot) || !spec->alone || pass->kind == GRED_PASS_SELECT)
        return 0;
    return (spec->width > 1 && !work->dims[0].stride[slot] ? GPU_REPEATS_ACROSS_ROWS : 0) |
           (gred_reduced_dims(work)->stride[slot] ? 0 : GPU_REPEATS_ALONG_RUNS);
}

void gpu_shape_sides(struct gpu_spec *spec, const struct gred_pass *pass)
{
    const struct gred_work *work = &pass->work;
    bool straddles = false;

    if (!has_sides(pass))
        return;
    spec->side_addressing = spec->addressing;
    if (spec->addressing == GPU_FLAT && work->reduced_rank > 1) {
        spec->side_addressing =
            work->reduced_rank == 2 && work->positions <= INT32_MAX ? GPU_DIGITS : GPU_GENERAL;
        straddles = gred_reduced_dims(work)->extent % spec->packet != 0;
    }
    if (spec->side_addressing == GPU_FLAT)
        spec->side_span = spec->run;
    else
        spec->side_span = spec->width == 1 && !straddles ? spec->packet : 1;
    spec->where_repeats = repeats_of(spec, pass, GRED_WHERE);
    spec->weights_repeat = repeats_of(spec, pass, GRED_Y);
}
