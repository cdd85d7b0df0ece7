#include "client/library/client.h"
#include "lib/copy.h"

/*
 * Whether an axis continues one that is not the next closer in memory. The daemon folds two such
 * axes as one if it keeps those between them, and no packed layout would make it do the same.
 */
static bool skips_an_axis(const struct gred_view *view, const int *order, int count)
{
    for (int inner = 0; inner < count; inner++)
        for (int outer = inner + 2; outer < count && view->strides[order[inner]]; outer++)
            if (view->strides[order[outer]] ==
                view->strides[order[inner]] * view->shape[order[inner]])
                return true;
    return false;
}

/* The longest step of which all strides are multiples. */
static int64_t common_step(const struct gred_view *view, const int *order, int count)
{
    int64_t step = 0;

    for (int i = 0; i < count; i++)
        step = gred_gcd(step, gred_abs(view->strides[order[i]]));
    return step;
}

/* Keeps the view as it lies, less what is between the multiples of its common step. */
static void plan_as_it_lies(struct gred_mirror *mirror, const int *order, int count)
{
    const struct gred_view *view = &mirror->view;
    struct gred_view *packed = &mirror->packed;
    int64_t step = common_step(view, order, count);

    *packed = *view;
    if (step == 0 || step <= view->item)
        return;
    mirror->step = step;
    for (int i = 0; i < count; i++)
        packed->strides[order[i]] = view->strides[order[i]] / step * view->item;
    packed->low = view->low / step * view->item;
    packed->high = (view->high - view->item) / step * view->item + view->item;
}

void gred_mirror_plan(struct gred_mirror *mirror, const struct gred_view *view, void *data,
                      bool output)
{
    struct gred_view *packed = &mirror->packed;
    int order[GRED_MAX_RANK], count = gred_view_order(view, order);
    int64_t step = view->item;

    *mirror = (struct gred_mirror){.data = data, .view = *view, .packed = *view};
    if (view->block_count)
        return;
    if (!output && skips_an_axis(view, order, count)) {
        plan_as_it_lies(mirror, order, count);
        return;
    }

    packed->low = 0;
    packed->high = view->item;
    for (int i = 0; i < count; i++) {
        int axis = order[i];
        int64_t stride = view->strides[axis];

        if (stride == 0)
            continue;
        packed->strides[axis] = stride < 0 ? -step : step;
        *(stride < 0 ? &packed->low : &packed->high) +=
            packed->strides[axis] * (view->shape[axis] - 1);
        step *= view->shape[axis];

        /* Axes with a gap between them keep one, or the daemon would fold them as one axis. */
        if (!output && i + 1 < count &&
            gred_abs(view->strides[order[i + 1]]) != gred_abs(stride) * view->shape[axis])
            step += view->item;
    }

    /* Packing would repeat the elements of overlapping windows, which are smaller as they lie. */
    if (!output && count > 1) {
        struct gred_mirror lying = *mirror;

        plan_as_it_lies(&lying, order, count);
        if (gred_mirror_bytes(&lying) < gred_mirror_bytes(mirror))
            *mirror = lying;
    }
}

int64_t gred_mirror_size(const gred_tensor *tensor, bool output)
{
    struct gred_error unused;
    struct gred_view view;
    struct gred_mirror mirror;

    if (gred_view_make(&view, tensor, "", &unused) || !view.count)
        return 0;
    gred_mirror_plan(&mirror, &view, tensor->data, output);
    return gred_mirror_bytes(&mirror);
}

static void copy_axes(const struct gred_view *to_view, char *to, const struct gred_view *from_view,
                      const char *from, const int *order, int count)
{
    int axis = order[count - 1];

    if (count == 1) {
        gred_copy_run(to, to_view->strides[axis], from, from_view->strides[axis],
                      to_view->shape[axis], to_view->item);
        return;
    }
    for (int64_t i = 0; i < to_view->shape[axis]; i++)
        copy_axes(to_view, to + i * to_view->strides[axis], from_view,
                  from + i * from_view->strides[axis], order, count - 1);
}

void gred_view_copy(const struct gred_view *to_view, char *to, const struct gred_view *from_view,
                    const char *from)
{
    int order[GRED_MAX_RANK], count = gred_view_order(to_view, order), broadcast = 0;

    if (memcmp(to_view->strides, from_view->strides, sizeof to_view->strides) == 0) {
        memcpy(to + to_view->low, from + to_view->low, (size_t)(to_view->high - to_view->low));
        return;
    }
    while (broadcast < count - 1 && to_view->strides[order[broadcast]] == 0)
        broadcast++;
    copy_axes(to_view, to, from_view, from, order + broadcast, count - broadcast);
}

void gred_mirror_fill(const struct gred_mirror *mirror, char *storage)
{
    const struct gred_view *view = &mirror->view;

    if (mirror->step)
        gred_copy_run(storage, view->item, mirror->data + view->low, mirror->step,
                      gred_mirror_bytes(mirror) / view->item, view->item);
    else
        gred_view_copy(&mirror->packed, storage - mirror->packed.low, view, mirror->data);
}

void gred_mirror_drain(const struct gred_mirror *mirror, const char *storage)
{
    gred_view_copy(&mirror->view, mirror->data, &mirror->packed, storage - mirror->packed.low);
}
