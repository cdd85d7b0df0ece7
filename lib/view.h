/* A checked tensor view: plain strides or a blocked layout, with no arithmetic left to overflow. */
#ifndef GRED_VIEW_H
#define GRED_VIEW_H

#include <stdbool.h>

#include "lib/error.h"

#define GRED_MAX_BLOCKS 4

/* Far beyond any memory, yet small enough that sums of a few offsets cannot overflow. */
#define GRED_MAX_SPAN (INT64_C(1) << 56)

/* An inner block of a blocked layout: `size` neighbours on `axis`, `stride` bytes apart. */
struct gred_block {
    int axis;
    int64_t size, stride;
};

struct gred_view {
    gred_dtype dtype; /* 0 if there is no such operand */
    int rank;
    int64_t item; /* bytes per element */
    int64_t shape[GRED_MAX_RANK];
    int64_t strides[GRED_MAX_RANK]; /* in bytes; on a blocked axis, from block to block */
    int block_count;
    struct gred_block blocks[GRED_MAX_BLOCKS]; /* innermost first */
    int64_t count;                             /* elements, padding left out */
    int64_t low, high; /* it touches bytes [low, high) around element 0, padding included */
};

/* Checks `tensor`, except for where it lies. `role` names it in messages. */
gred_status gred_view_make(struct gred_view *view, const gred_tensor *tensor, const char *role,
                           struct gred_error *error);

/* Sets strides and blocks, from shape and item, as a oneDNN tag says. */
gred_status gred_layout_apply(struct gred_view *view, const char *tag, const char *role,
                              struct gred_error *error);

/* The product of the blocks on an axis, and the axis' extent with its padding. */
int64_t gred_view_block(const struct gred_view *view, int axis);
int64_t gred_view_padded(const struct gred_view *view, int axis);

/* Bytes from index 0 to `index` along one axis. */
int64_t gred_view_offset(const struct gred_view *view, int axis, int64_t index);

/* Lists the axes of extent above 1, smallest absolute stride first (ties: the later axis). */
int gred_view_order(const struct gred_view *view, int axes[GRED_MAX_RANK]);

/* "(2, 3)", for messages. */
struct gred_shape_text {
    char text[GRED_MAX_RANK * 22 + 3];
};
struct gred_shape_text gred_shape_text(int rank, const int64_t *shape);

#endif
