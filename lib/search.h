/*
 * The shapes of a search. Its scores would form a tensor with a row for each query, and a position
 * for each row of the table. That tensor never exists, but the mask and the outputs go by it, as
 * those of topk go by their input.
 */
#ifndef GRED_SEARCH_H
#define GRED_SEARCH_H

#include "lib/boxes.h"
#include "lib/operands.h"

/* For a problem that has its table, queries and axes. */
gred_status gred_check_search(const struct gred_problem *problem, struct gred_error *error);
gred_status gred_check_search_outputs(const struct gred_problem *problem, struct gred_error *error);

/* The shape that has `length` values for each query. */
struct gred_shape gred_shape_by_query(const struct gred_problem *problem, int64_t length);

/* Visits the one box of a search, unless it has no query. lib/work.h names its dimensions. */
gred_status gred_visit_search(const struct gred_problem *problem, struct gred_box_visitor *visitor);

#endif
