#include "lib/search.h"

#include <inttypes.h>

#include "lib/dtype.h"
#include "lib/util.h"

static int64_t count_queries(const struct gred_problem *problem)
{
    const struct gred_view *queries = &problem->views[GRED_Y];

    return queries->rank == 2 ? queries->shape[0] : 1;
}

gred_status gred_check_search(const struct gred_problem *problem, struct gred_error *error)
{
    const struct gred_view *table = &problem->views[GRED_X], *queries = &problem->views[GRED_Y];
    int64_t rows = table->shape[0], depth = table->shape[1];

    if (table->rank != 2)
        return gred_invalid(error, "the table has the shape %s, but must have two axes",
                            gred_shape_text(table->rank, table->shape).text);
    if (problem->reduced != 1u << 1)
        return gred_invalid(error, "search works along the last axis of the table, and no other");
    if (queries->rank < 1 || queries->rank > 2 || queries->shape[queries->rank - 1] != depth)
        return gred_invalid(error,
                            "the queries have the shape %s, but must have (%" PRId64
                            ") or (Q, %" PRId64 ") to match the table's %s",
                            gred_shape_text(queries->rank, queries->shape).text, depth, depth,
                            gred_shape_text(table->rank, table->shape).text);
    if (depth > GRED_MAX_DEPTH)
        return gred_fail(error, GRED_ERR_LIMIT,
                         "the rows of the table have %" PRId64 " elements; the limit is %d", depth,
                         GRED_MAX_DEPTH);
    if (rows && count_queries(problem) > GRED_MAX_ELEMENTS / rows)
        return gred_fail(error, GRED_ERR_LIMIT,
                         "%" PRId64 " queries on %" PRId64 " rows make more than 2^40 scores",
                         count_queries(problem), rows);
    return GRED_OK;
}

/* Rows are ranked by their scores as reported, which a coarser type would mostly turn into ties. */
gred_status gred_check_search_outputs(const struct gred_problem *problem, struct gred_error *error)
{
    const struct gred_view *views = problem->views;
    gred_dtype given = views[GRED_OUT].dtype;
    gred_dtype usual = gred_default_out_dtype(
        problem->op, gred_joint_dtype(views[GRED_X].dtype, views[GRED_Y].dtype));

    if (usual == GRED_I64 ? given != usual : given != GRED_F32 && given != GRED_F64)
        return gred_invalid(error, "the scores of this search are %s, not %s",
                            usual == GRED_I64 ? "i64" : "f32 or f64", gred_dtype_name(given));
    for (int slot = GRED_OUT; slot < GRED_SLOTS; slot++)
        if (views[slot].block_count)
            return gred_invalid(error, "%s cannot have a blocked layout in search",
                                gred_operand_label(problem, slot));
    return GRED_OK;
}

struct gred_shape gred_shape_by_query(const struct gred_problem *problem, int64_t length)
{
    if (problem->views[GRED_Y].rank == 1)
        return (struct gred_shape){1, {length}};
    return (struct gred_shape){2, {count_queries(problem), length}};
}

gred_status gred_visit_search(const struct gred_problem *problem, struct gred_box_visitor *visitor)
{
    /* The dimensions along the last but one and the last axis of each operand. */
    static const int dims_of[GRED_SLOTS][2] = {
        [GRED_X] = {GRED_TABLE_DIM, GRED_DEPTH_DIM},
        [GRED_Y] = {GRED_QUERY_DIM, GRED_DEPTH_DIM},
        [GRED_WHERE] = {GRED_QUERY_DIM, GRED_TABLE_DIM},
        [GRED_OUT] = {GRED_QUERY_DIM, GRED_RANK_DIM},
        [GRED_INDICES] = {GRED_QUERY_DIM, GRED_RANK_DIM},
    };
    const int64_t *table = problem->views[GRED_X].shape;
    struct gred_pass box = {
        .kind = GRED_PASS_SEARCH,
        .fold = problem->recipe.fold,
        .word = problem->recipe.word,
        .work = {.params = problem->recipe.params,
                 .rows = count_queries(problem),
                 .positions = table[0],
                 .kept_rank = 1,
                 .reduced_rank = 1,
                 .k = problem->k,
                 .k_axis_rank = 1,
                 .dims = {[GRED_QUERY_DIM] = gred_plain_dim(count_queries(problem)),
                          [GRED_TABLE_DIM] = gred_plain_dim(table[0]),
                          [GRED_RANK_DIM] = gred_plain_dim(problem->k),
                          [GRED_DEPTH_DIM] = gred_plain_dim(table[1])}}};

    box.work.dims[GRED_TABLE_DIM].weight = 1;
    for (int slot = 0; slot < GRED_SLOTS; slot++) {
        const struct gred_view *view = &problem->views[slot];

        box.operands[slot].memory = slot;
        box.work.dtype[slot] = view->dtype;
        box.work.size[slot] = (int32_t)view->item;
        for (int axis = 0; axis < view->rank; axis++)
            box.work.dims[dims_of[slot][axis + 2 - view->rank]].stride[slot] = view->strides[axis];
    }
    return box.work.rows ? visitor->visit(visitor, &box) : GRED_OK;
}
