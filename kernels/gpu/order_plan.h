/* What order_plan.c and tally_plan.c share. */
#ifndef GRED_GPU_ORDER_PLAN_H
#define GRED_GPU_ORDER_PLAN_H

#include "kernels/gpu/order.h"
#include "kernels/gpu/own_passes.h"

#define BLOCK 256
#define RUN 8 /* the elements that a thread loads at once */
#define SECTOR_BYTES 32

#define STREAMED (1u << GRED_X | 1u << GRED_WHERE)

/* The rows side by side whose elements fill `bytes`, if rows lie that way. */
static inline int64_t columns_for(const struct gred_pass *box, int64_t bytes)
{
    int64_t columns = gred_min(bytes / box->work.size[GRED_X], 32);

    return box->is_outer ? gred_min(columns, gred_pow2_ceil(box->work.rows)) : 1;
}

static inline void shape_reading(struct gpu_spec *spec, const struct gred_pass *pass)
{
    spec->fold = GRED_FOLD_sum; /* none is used, and this one exists at both widths */
    spec->addressing = spec->addressing == GPU_FLAT ? GPU_FLAT : GPU_GENERAL;
    spec->block = BLOCK;
    spec->columns = (int)pass->work.own[GPU_ORDER_COLUMNS];
    spec->threads_per_row = BLOCK / spec->columns;
    spec->run = RUN;
}

#endif
