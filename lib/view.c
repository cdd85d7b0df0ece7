#include "lib/view.h"

#include <inttypes.h>
#include <stdio.h>

#include "lib/dtype.h"
#include "lib/util.h"

struct gred_shape_text gred_shape_text(int rank, const int64_t *shape)
{
    struct gred_shape_text result = {"("};
    char *end = result.text + 1;

    for (int axis = 0; axis < rank; axis++)
        end += sprintf(end, "%s%" PRId64, axis ? ", " : "", shape[axis]);
    *end = ')';
    return result;
}

int64_t gred_view_block(const struct gred_view *view, int axis)
{
    int64_t product = 1;

    for (int b = 0; b < view->block_count; b++)
        if (view->blocks[b].axis == axis)
            product *= view->blocks[b].size;
    return product;
}

int64_t gred_view_padded(const struct gred_view *view, int axis)
{
    return gred_round_up(view->shape[axis], gred_view_block(view, axis));
}

int64_t gred_view_offset(const struct gred_view *view, int axis, int64_t index)
{
    int64_t offset = 0;

    for (int b = 0; b < view->block_count; b++) {
        const struct gred_block *block = &view->blocks[b];

        if (block->axis == axis) {
            offset += index % block->size * block->stride;
            index /= block->size;
        }
    }
    return offset + index * view->strides[axis];
}

int gred_view_order(const struct gred_view *view, int axes[GRED_MAX_RANK])
{
    int count = 0;

    for (int axis = view->rank - 1; axis >= 0; axis--) {
        if (view->shape[axis] <= 1)
            continue;

        int64_t step = gred_abs(gred_view_offset(view, axis, 1));
        int at = count++;

        for (; at > 0 && gred_abs(gred_view_offset(view, axes[at - 1], 1)) > step; at--)
            axes[at] = axes[at - 1];
        axes[at] = axis;
    }
    return count;
}

static gred_status take_shape(struct gred_view *view, const gred_tensor *tensor, const char *role,
                              struct gred_error *error)
{
    /* Empty axes are left out of the product, since reducing them leaves the others. */
    int64_t product = 1;
    bool empty = false;

    for (int axis = 0; axis < view->rank; axis++) {
        int64_t extent = view->shape[axis] = tensor->shape[axis];

        if (extent < 0)
            return gred_invalid(error, "axis %d of %s has the negative extent %" PRId64, axis, role,
                                extent);
        empty |= extent == 0;
        if (__builtin_mul_overflow(product, gred_max(extent, 1), &product) ||
            product > GRED_MAX_ELEMENTS)
            return gred_fail(error, GRED_ERR_LIMIT,
                             "the shape %s of %s overflows the limit of 2^40 elements",
                             gred_shape_text(view->rank, tensor->shape).text, role);
    }
    view->count = empty ? 0 : product;
    return GRED_OK;
}

static gred_status take_strides(struct gred_view *view, const gred_tensor *tensor, const char *role,
                                struct gred_error *error)
{
    if (view->count == 0)
        return GRED_OK;
    view->high = view->item;
    for (int axis = 0; axis < view->rank; axis++) {
        int64_t reach;

        if (view->shape[axis] == 1)
            continue;
        if (__builtin_mul_overflow(tensor->strides[axis], view->item, &view->strides[axis]) ||
            __builtin_mul_overflow(view->strides[axis], view->shape[axis] - 1, &reach) ||
            reach > GRED_MAX_SPAN || reach < -GRED_MAX_SPAN)
            return gred_invalid(error, "the stride %" PRId64 " on axis %d of %s overflows",
                                tensor->strides[axis], axis, role);
        *(reach < 0 ? &view->low : &view->high) += reach;
    }
    return GRED_OK;
}

gred_status gred_view_make(struct gred_view *view, const gred_tensor *tensor, const char *role,
                           struct gred_error *error)
{
    if (tensor->size != sizeof *tensor)
        return gred_fail(error, GRED_ERR_UNSUPPORTED,
                         "%s is a gred_tensor of %zu bytes, but this release knows one of %zu",
                         role, tensor->size, sizeof *tensor);
    if (!gred_dtype_info(tensor->dtype))
        return gred_fail(error, GRED_ERR_UNSUPPORTED, "%s has the unknown type number %d", role,
                         (int)tensor->dtype);
    if (tensor->rank < 0 || tensor->rank > GRED_MAX_RANK)
        return gred_fail(error, GRED_ERR_LIMIT, "%s has rank %d; the limit is %d", role,
                         tensor->rank, GRED_MAX_RANK);

    *view = (struct gred_view){.dtype = tensor->dtype,
                               .rank = tensor->rank,
                               .item = (int64_t)gred_dtype_size(tensor->dtype)};
    GRED_TRY(take_shape(view, tensor, role, error));
    if (tensor->layout && *tensor->layout)
        return gred_layout_apply(view, tensor->layout, role, error);
    return take_strides(view, tensor, role, error);
}

int64_t gred_tensor_bytes(const gred_tensor *tensor)
{
    struct gred_view view;
    struct gred_error error;

    return gred_view_make(&view, tensor, "", &error) ? -1 : view.high - view.low;
}
