/*
 * The geometric half of the planner: from views to dimensions.
 *
 * A box is a part of a problem whose kept axes are plain nested loops. A strided problem is one
 * box. A kept axis that ends inside a block of some layout makes two: its whole blocks, and the
 * rest. So no kernel needs to know what a layout is.
 */
#ifndef GRED_BOXES_H
#define GRED_BOXES_H

#include "lib/plan.h"

/* Gets a pass with operands, dimensions and `is_outer` filled in, which it may change. */
struct gred_box_visitor {
    gred_status (*visit)(struct gred_box_visitor *visitor, struct gred_pass *box);
    struct gred_error *error;
};

/* Visits boxes that hold each row of the problem once. */
gred_status gred_visit_data(const struct gred_problem *problem, struct gred_box_visitor *visitor);

/* Visits boxes that cover the padding of the output in `operand`, as their OUT operand. */
gred_status gred_visit_padding(const struct gred_problem *problem, int operand,
                               struct gred_box_visitor *visitor);

/* A dimension that is an axis by itself and has no filler. */
static inline struct gred_dim gred_plain_dim(int64_t extent)
{
    return (struct gred_dim){.span = extent, .valid = extent, .extent = extent};
}

#endif
