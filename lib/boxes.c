#include "lib/boxes.h"

#include "lib/dtype.h"
#include "lib/util.h"

#define MAX_DIGITS (3 * GRED_MAX_BLOCKS + 1)

/* One logical axis, cut into digits fine enough that each has a single stride in every operand. */
struct axis {
    int64_t begin, end; /* the indices to cover */
    int64_t weight;
    int digit_count;
    struct digit {
        int64_t unit; /* indices per step */
        int64_t stride[GRED_SLOTS];
    } digits[MAX_DIGITS];
};

struct splitter {
    struct gred_box_visitor *visitor;
    int kept_count, reduced_rank;
    struct axis kept[GRED_MAX_RANK];
    struct gred_dim reduced[GRED_MAX_DIMS], k_axis[MAX_DIGITS];
    struct gred_dim *plain; /* the latest reduced axis, unless it is blocked */
    struct gred_pass pass;  /* what all boxes share */
};

/* A box under construction. */
struct box {
    int rank;
    struct gred_dim dims[GRED_MAX_DIMS];
    int64_t offset[GRED_SLOTS];
};

static gred_status too_many_dims(struct gred_error *error)
{
    return gred_fail(error, GRED_ERR_LIMIT,
                     "the axes and blocks of these layouts make more than %d dimensions",
                     GRED_MAX_DIMS - 2);
}

static bool strides_continue(const int64_t *inner, int64_t extent, const int64_t *outer, int slots)
{
    for (int slot = 0; slot < slots; slot++)
        if (outer[slot] != inner[slot] * extent)
            return false;
    return true;
}

/* The least number of indices above `unit` at which some operand begins a new block; or 0. */
static int64_t next_unit(const struct gred_view *const views[], const int numbers[], int64_t unit)
{
    int64_t least = 0;

    for (int slot = 0; slot < GRED_SLOTS; slot++) {
        int64_t product = 1;

        for (int b = 0; views[slot] && b < views[slot]->block_count && product <= unit; b++)
            if (views[slot]->blocks[b].axis == numbers[slot])
                product *= views[slot]->blocks[b].size;
        if (product > unit && (!least || product < least))
            least = product;
    }
    return least;
}

/* `numbers` has the axis' number in each of `views`, which is NULL where an operand lacks it. */
static gred_status make_axis(struct axis *axis, const struct gred_view *const views[],
                             const int numbers[], int64_t end, struct gred_error *error)
{
    int64_t previous = 1;

    *axis = (struct axis){.end = end};
    for (int64_t unit = 1; unit && (unit == 1 || unit < end);
         previous = unit, unit = next_unit(views, numbers, unit)) {
        struct digit digit = {.unit = unit};
        const struct digit *last = axis->digits + gred_max(axis->digit_count - 1, 0);

        if (unit % previous)
            return gred_invalid(error,
                                "the layouts have blocks of %d and %d on one axis; one must divide "
                                "the other",
                                (int)previous, (int)unit);
        for (int slot = 0; slot < GRED_SLOTS; slot++)
            digit.stride[slot] =
                views[slot] ? gred_view_offset(views[slot], numbers[slot], unit) : 0;
        if (unit == 1 ||
            !strides_continue(last->stride, unit / last->unit, digit.stride, GRED_SLOTS))
            axis->digits[axis->digit_count++] = digit;
    }
    return GRED_OK;
}

static int64_t radix_of(const struct axis *axis, int d)
{
    int64_t above = d + 1 < axis->digit_count ? axis->digits[d + 1].unit : axis->end;

    return gred_ceil_div(above, axis->digits[d].unit);
}

static struct gred_dim dim_of(const struct digit *digit, int64_t extent)
{
    struct gred_dim dim = gred_plain_dim(extent);

    memcpy(dim.stride, digit->stride, sizeof dim.stride);
    return dim;
}

/* ---- Kept axes ---- */

/* Rows are best numbered in the order of the input's memory; broadcast axes come last. */
static bool lies_closer(const struct gred_dim *a, const struct gred_dim *b)
{
    uint64_t step_a = (uint64_t)gred_abs(a->stride[GRED_X]) - 1;
    uint64_t step_b = (uint64_t)gred_abs(b->stride[GRED_X]) - 1;

    if (step_a != step_b)
        return step_a < step_b;
    return gred_abs(a->stride[GRED_OUT]) < gred_abs(b->stride[GRED_OUT]);
}

static bool add_kept_dim(struct box *box, struct gred_dim dim)
{
    if (dim.extent == 1)
        return true;
    if (box->rank == GRED_MAX_DIMS)
        return false;

    int at = box->rank++;

    for (; at > 0 && lies_closer(&dim, &box->dims[at - 1]); at--)
        box->dims[at] = box->dims[at - 1];
    box->dims[at] = dim;
    return true;
}

static gred_status finish_box(struct splitter *splitter, const struct box *box)
{
    struct gred_pass *pass = &splitter->pass, copy;
    struct gred_work *work = &pass->work;
    struct gred_dim *last = work->dims;

    *last = box->rank ? box->dims[0] : gred_plain_dim(1);
    work->rows = last->extent;
    for (int d = 1; d < box->rank; d++) {
        const struct gred_dim *dim = &box->dims[d];

        if (strides_continue(last->stride, last->extent, dim->stride, GRED_SLOTS))
            last->span = last->valid = last->extent *= dim->extent;
        else
            *++last = *dim;
        work->rows *= dim->extent;
    }
    work->kept_rank = (int)(last - work->dims) + 1;
    work->reduced_rank = splitter->reduced_rank;
    if (work->kept_rank + work->reduced_rank + work->k_axis_rank > GRED_MAX_DIMS)
        return too_many_dims(splitter->visitor->error);
    memcpy(last + 1, splitter->reduced, (size_t)work->reduced_rank * sizeof *last);
    memcpy(last + 1 + work->reduced_rank, splitter->k_axis,
           (size_t)work->k_axis_rank * sizeof *last);

    for (int slot = 0; slot < GRED_SLOTS; slot++)
        pass->operands[slot].offset = box->offset[slot];
    pass->is_outer =
        work->rows > 1 && (work->positions <= 1 || lies_closer(work->dims, splitter->reduced));
    copy = *pass;
    return splitter->visitor->visit(splitter->visitor, &copy);
}

/* Covers kept axis `number` with as few runs of whole digits as possible, then the later axes. */
static gred_status split(struct splitter *splitter, int number, const struct box *outer)
{
    if (number == splitter->kept_count)
        return finish_box(splitter, outer);

    const struct axis *axis = &splitter->kept[number];

    for (int64_t index = axis->begin; index < axis->end;) {
        struct box box = *outer;
        int top = axis->digit_count - 1;

        while (index % axis->digits[top].unit || axis->digits[top].unit > axis->end - index)
            top--;

        int64_t unit = axis->digits[top].unit;
        int64_t steps = gred_min((axis->end - index) / unit,
                                 radix_of(axis, top) - index / unit % radix_of(axis, top));

        for (int d = 0; d < axis->digit_count; d++) {
            const struct digit *digit = &axis->digits[d];

            for (int slot = 0; slot < GRED_SLOTS; slot++)
                box.offset[slot] += index / digit->unit % radix_of(axis, d) * digit->stride[slot];
            if (d <= top && !add_kept_dim(&box, dim_of(digit, d < top ? radix_of(axis, d) : steps)))
                return too_many_dims(splitter->visitor->error);
        }
        GRED_TRY(split(splitter, number + 1, &box));
        index += steps * unit;
    }
    return GRED_OK;
}

/* ---- Reduced axes ---- */

static bool broadcasts(const struct gred_problem *problem, int slot)
{
    return problem->op->operands[slot] && problem->op->operands[slot]->broadcasts;
}

/*
 * Whether `axis` and the plain axis `inner` count as one. Only operands with a value for each
 * element have strides here, and all of them must agree. But a mask and weights have no say, as
 * they must not change the order of additions.
 */
static bool continues(const struct gred_problem *problem, const struct gred_dim *inner,
                      const struct axis *axis)
{
    bool merge = axis->digit_count == 1;

    for (int slot = 0; merge && slot < GRED_SLOTS; slot++)
        merge =
            broadcasts(problem, slot) ||
            gred_axes_merge(
                problem,
                (struct gred_reduced_axis){inner->valid, inner->stride[slot], inner->weight},
                (struct gred_reduced_axis){axis->end, axis->digits[0].stride[slot], axis->weight});
    return merge;
}

/* Lengthens the latest axis, by a digit of its own if a broadcast operand needs one. */
static gred_status join(struct splitter *splitter, const struct axis *axis)
{
    struct gred_dim *first = splitter->plain,
                    *last = splitter->reduced + splitter->reduced_rank - 1;

    first->span = first->valid *= axis->end;
    if (strides_continue(last->stride, last->extent, axis->digits[0].stride, GRED_SLOTS)) {
        last->extent *= axis->end;
        return GRED_OK;
    }
    if (splitter->reduced_rank++ == GRED_MAX_DIMS)
        return too_many_dims(splitter->visitor->error);
    last[1] = dim_of(axis->digits, axis->end);
    last[1].span = last[1].valid = 0;
    last[1].weight = first->weight;
    return GRED_OK;
}

static void spell_out(struct gred_dim *dims, const struct axis *axis)
{
    for (int d = 0; d < axis->digit_count; d++) {
        dims[d] = dim_of(&axis->digits[d], radix_of(axis, d));
        dims[d].span = dims[d].valid = d ? 0 : axis->end;
        dims[d].weight = axis->weight;
    }
}

static gred_status add_reduced_axis(struct splitter *splitter, const struct gred_problem *problem,
                                    const struct axis *axis)
{
    struct gred_dim *next = splitter->reduced + splitter->reduced_rank;

    if (splitter->plain && continues(problem, splitter->plain, axis))
        return join(splitter, axis);
    if (splitter->reduced_rank + axis->digit_count > GRED_MAX_DIMS)
        return too_many_dims(splitter->visitor->error);
    spell_out(next, axis);
    splitter->reduced_rank += axis->digit_count;
    splitter->plain = axis->digit_count == 1 ? next : NULL;
    return GRED_OK;
}

/* Only a fold of whole rows gets filler. Row operators count their chunks in elements. */
static int64_t number_positions(struct splitter *splitter, bool fill)
{
    int64_t positions = 1, inner_spans = 1;

    for (int d = 0; d < splitter->reduced_rank; d++) {
        struct gred_dim *dim = &splitter->reduced[d];

        if (!dim->span)
            continue;
        if (fill)
            dim->span = gred_pow2_ceil(dim->span);
        positions = inner_spans * dim->valid;
        inner_spans *= dim->span;
    }
    if (!splitter->reduced_rank)
        splitter->reduced[splitter->reduced_rank++] = gred_plain_dim(1);
    return positions;
}

/* ---- Problems ---- */

static void bind(struct gred_pass *pass, int slot, const struct gred_problem *problem, int operand)
{
    gred_dtype dtype = problem->views[operand].dtype;

    /* To a kernel, states differ only in size. */
    pass->operands[slot].memory = operand;
    pass->work.dtype[slot] = gred_dtype_info(dtype)->state ? GRED_STATE : dtype;
    pass->work.size[slot] = (int32_t)problem->views[operand].item;
}

/* The job's operand in a slot of the data passes, or -1. argmax's output is its indices. */
static int operand_in(const struct gred_problem *problem, int slot)
{
    bool index_only =
        problem->op->info.yields_indices && problem->views[GRED_OUT].dtype != GRED_STATE;
    int operand = index_only && slot >= GRED_OUT ? GRED_OUT + GRED_INDICES - slot : slot;

    if (problem->swaps_inputs && slot <= GRED_Y)
        operand = GRED_X + GRED_Y - slot;
    return problem->views[operand].dtype ? operand : -1;
}

static gred_status axis_of_problem(struct axis *axis, const struct gred_problem *problem,
                                   int number, struct gred_error *error)
{
    const struct gred_view *views[GRED_SLOTS] = {NULL};
    int numbers[GRED_SLOTS] = {0};

    for (int slot = 0; slot < GRED_SLOTS; slot++) {
        int operand = operand_in(problem, slot);

        if (operand >= 0 && problem->views[operand].count &&
            (numbers[slot] = gred_axis_in(problem, operand, number)) >= 0)
            views[slot] = &problem->views[operand];
    }
    GRED_TRY(make_axis(axis, views, numbers, problem->views[GRED_X].shape[number], error));
    axis->weight = problem->weights[number];
    return GRED_OK;
}

/* The number in an output of the axis that holds a row's results; or -1 if it needs none. */
static int k_axis_in(const struct gred_problem *problem, const struct gred_view *output)
{
    int number = gred_k_axis(problem);

    if (problem->adds_axis)
        return output->rank - 1;
    return number < 0 ? -1 : number - (problem->views[GRED_X].rank - output->rank);
}

static gred_status add_k_axis(struct splitter *splitter, const struct gred_problem *problem)
{
    const struct gred_view *views[GRED_SLOTS] = {NULL};
    int numbers[GRED_SLOTS] = {0};
    struct axis axis;

    for (int operand = GRED_OUT; operand < GRED_SLOTS; operand++)
        if (problem->views[operand].dtype &&
            (numbers[operand] = k_axis_in(problem, &problem->views[operand])) >= 0)
            views[operand] = &problem->views[operand];
    GRED_TRY(make_axis(&axis, views, numbers, problem->k, splitter->visitor->error));
    spell_out(splitter->k_axis, &axis);
    splitter->pass.work.k = problem->k;
    splitter->pass.work.k_axis_rank = axis.digit_count;
    return GRED_OK;
}

/* The stride from group to group in the output in a slot, or 0. */
static int64_t group_stride(const struct gred_problem *problem, int slot)
{
    int operand = operand_in(problem, slot);

    if (operand < 0 || !problem->is_grouped || gred_problem_applies(problem))
        return 0;
    return problem->views[operand].strides[__builtin_ctz(problem->reduced)];
}

static void describe_lists(struct gred_work *work, const struct gred_problem *problem)
{
    for (int slot = GRED_OFFSETS; slot < GRED_OUT; slot++)
        *gred_list_in(work, slot) =
            (struct gred_list_shape){problem->views[slot].count, problem->views[slot].strides[0]};
    work->groups = problem->groups;
    work->group_stride = group_stride(problem, GRED_OUT);
    work->index_group_stride = group_stride(problem, GRED_INDICES);
}

gred_status gred_visit_data(const struct gred_problem *problem, struct gred_box_visitor *visitor)
{
    const struct gred_recipe *recipe = &problem->recipe;
    struct splitter splitter;
    int order[GRED_MAX_RANK], count = gred_view_order(&problem->views[GRED_X], order);

    if (!problem->views[GRED_OUT].count)
        return GRED_OK;
    splitter.visitor = visitor;
    splitter.kept_count = splitter.reduced_rank = 0;
    splitter.plain = NULL;
    splitter.pass = (struct gred_pass){.fold = recipe->fold,
                                       .row = recipe->row,
                                       .pairs = problem->op->pairs,
                                       .word = recipe->word,
                                       .work.params = recipe->params};
    for (int slot = 0; slot < GRED_SLOTS; slot++)
        if (operand_in(problem, slot) >= 0)
            bind(&splitter.pass, slot, problem, operand_in(problem, slot));
    splitter.pass.ends_in_states = splitter.pass.work.dtype[GRED_OUT] == GRED_STATE;
    splitter.pass.ends_in_indices = splitter.pass.work.dtype[GRED_INDICES] != 0;
    describe_lists(&splitter.pass.work, problem);

    for (int i = 0; i < count; i++) {
        struct axis *axis = &splitter.kept[splitter.kept_count];

        GRED_TRY(axis_of_problem(axis, problem, order[i], visitor->error));
        if (gred_problem_reduces(problem, order[i]))
            GRED_TRY(add_reduced_axis(&splitter, problem, axis));
        else
            splitter.kept_count++;
    }

    if (problem->k)
        GRED_TRY(add_k_axis(&splitter, problem));

    bool chunked = problem->k || problem->is_grouped ||
                   (recipe->row != GRED_ROW_NONE && problem->views[GRED_X].dtype != GRED_STATE);

    splitter.pass.work.positions = number_positions(&splitter, !chunked);
    if (recipe->params.count == 0)
        splitter.pass.work.positions = splitter.reduced[0].valid = 0;
    return split(&splitter, 0, &(struct box){0});
}

gred_status gred_visit_padding(const struct gred_problem *problem, int operand,
                               struct gred_box_visitor *visitor)
{
    const struct gred_view *view = &problem->views[operand];

    if (!view->block_count || !view->count)
        return GRED_OK;

    const struct gred_view *views[GRED_SLOTS] = {[GRED_OUT] = view};
    struct splitter splitter = {.visitor = visitor, .kept_count = view->rank};

    bind(&splitter.pass, GRED_OUT, problem, operand);
    splitter.pass.work.positions = number_positions(&splitter, false);
    for (int axis = 0; axis < view->rank; axis++)
        GRED_TRY(make_axis(&splitter.kept[axis], views, (int[GRED_SLOTS]){[GRED_OUT] = axis},
                           gred_view_padded(view, axis), visitor->error));

    /* A corner that is padding on two axes is simply zeroed twice. */
    for (int axis = 0; axis < view->rank; axis++) {
        splitter.kept[axis].begin = view->shape[axis];
        GRED_TRY(split(&splitter, 0, &(struct box){0}));
        splitter.kept[axis].begin = 0;
    }
    return GRED_OK;
}
