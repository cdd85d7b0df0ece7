#include "client/library/tiling.h"

#include "client/library/client.h"
#include "lib/dtype.h"
#include "lib/lists.h"
#include "lib/util.h"

/* All the states take at most this many windows' worth of memory. Counting this many levels at
 * least also keeps one set of states an eighth of the data that it is made from. */
#define STATE_WINDOWS 3
#define LEAST_LEVELS 12

/* A window may be this many times as large as what goes whole with each one, as labels do. */
#define UNCUT_FACTOR 3

/* ---- The job and its axes ---- */

/* Gives a broadcast operand the rank of x, with the extent 1 wherever it has no stride. */
static void align_with_x(gred_tensor *tensor, int rank)
{
    int lacking = rank - tensor->rank;

    for (int axis = rank - 1; axis >= 0; axis--) {
        int own = axis - lacking;
        bool varies = own >= 0 && tensor->shape[own] > 1 && tensor->strides[own];

        tensor->shape[axis] = varies ? tensor->shape[own] : 1;
        tensor->strides[axis] = varies ? tensor->strides[own] : 0;
    }
    tensor->rank = rank;
}

/* Gives x the shape of both inputs. Returns a view in that shape of x or, if the two can change
 * places, of the larger one. */
static struct gred_view join_pair(struct gred_tiling *tiling)
{
    struct gred_view both = tiling->problem->views[GRED_X];
    const struct gred_view *y = &tiling->problem->views[GRED_Y];
    gred_tensor *x = &tiling->tensors[GRED_X];
    bool y_leads = gred_sums_pairs(tiling->problem->op) && y->high - y->low > both.high - both.low;

    x->rank = both.rank;
    for (int axis = 0; axis < both.rank; axis++) {
        x->shape[axis] = both.shape[axis];
        x->strides[axis] = both.strides[axis] / both.item;
        if (y_leads)
            both.strides[axis] = tiling->tensors[GRED_Y].strides[axis];
    }
    return both;
}

static void copy_job(struct gred_tiling *tiling, const gred_job *given)
{
    struct gred_view leading = tiling->problem->views[GRED_X];
    gred_job *job = &tiling->job;

    *job = *given;
    for (int slot = 0; slot < GRED_SLOTS; slot++) {
        if (!gred_job_tensor(given, slot))
            continue;
        tiling->tensors[slot] = *gred_job_tensor(given, slot);
        gred_job_set_tensor(job, slot, &tiling->tensors[slot]);
        if (gred_job_role(job, slot)->broadcasts)
            align_with_x(&tiling->tensors[slot], leading.rank);
    }
    if (job->y)
        leading = join_pair(tiling);
    tiling->count = gred_view_order(&leading, tiling->order);
    job->axis_count = 0;
    for (int axis = 0; axis < job->x->rank; axis++) {
        tiling->steps[axis] = tiling->shape[axis] = job->x->shape[axis];
        tiling->outer[axis] = -1;
        if (gred_tiling_reduces(tiling, axis))
            job->axes[job->axis_count++] = axis;
    }
}

static struct gred_reduced_axis reduced_axis(const struct gred_tiling *tiling, int axis)
{
    return (struct gred_reduced_axis){tiling->shape[axis], tiling->job.x->strides[axis],
                                      tiling->problem->weights[axis]};
}

static void join(struct gred_tiling *tiling, int inner, int axis)
{
    int last = inner;

    for (int slot = 0; slot < GRED_OUT; slot++) {
        const int64_t *strides = tiling->tensors[slot].strides;
        int64_t next;

        if (gred_job_tensor(&tiling->job, slot) &&
            (__builtin_mul_overflow(strides[inner], tiling->shape[inner], &next) ||
             strides[axis] != next))
            tiling->tangled[slot] |= 1U << inner;
    }
    while (tiling->outer[last] >= 0)
        last = tiling->outer[last];
    tiling->outer[last] = axis;
    tiling->steps[inner] = tiling->shape[inner] *= tiling->shape[axis];
    tiling->steps[axis] = tiling->shape[axis] = 1;
}

/* Joins the reduced axes that the planner would. Returns how many are left. */
static int join_reduced_axes(struct gred_tiling *tiling)
{
    int inner = -1, left = 0, count = 0;

    for (int i = 0; i < tiling->count; i++) {
        int axis = tiling->order[i];
        bool reduced = gred_tiling_reduces(tiling, axis);

        if (reduced && inner >= 0 &&
            gred_axes_merge(tiling->problem, reduced_axis(tiling, inner),
                            reduced_axis(tiling, axis))) {
            join(tiling, inner, axis);
            continue;
        }
        inner = reduced ? axis : inner;
        left += reduced;
        tiling->order[count++] = axis;
    }
    tiling->count = count;
    return left;
}

/* The least length of a piece of a reduced axis, in a job with states; 0 if it cannot be cut. */
static int64_t least_with_states(struct gred_tiling *tiling)
{
    const struct gred_recipe *recipe = &tiling->problem->recipe;

    if (gred_folds[recipe->fold].traits & GRED_ANY_ORDER && !tiling->job.y)
        return 1;

    int axes = join_reduced_axes(tiling);

    /* A tangled operand is read here, but a job in flight may still write to a buffer. */
    for (int slot = 0; slot < GRED_OUT; slot++)
        if (tiling->tangled[slot] && !tiling->copied[slot])
            return 0;

    if (tiling->job.y)
        return GRED_PAIR_BLOCK;

    /* logsumexp counts its chunks in elements, across the ends of axes. */
    return recipe->row == GRED_ROW_NONE ? 1 : axes == 1 ? GRED_ROW_CHUNK : 0;
}

/* ---- Offsets ---- */

/* The daemon sees only those of one window, and could not give the position of a bad one. */
static gred_status check_offsets(const struct gred_tiling *tiling, int64_t *longest,
                                 struct gred_error *error)
{
    int64_t limit, previous = gred_tiling_offset(tiling, 0);
    enum gred_list_rule rule = gred_rule_for(tiling->problem, GRED_OFFSETS, &limit);

    *longest = 1;
    for (int64_t position = 0; position <= tiling->problem->groups; position++) {
        int64_t offset = gred_tiling_offset(tiling, position);

        if (gred_integer_breaks((int)rule, previous, offset, limit))
            return gred_refuse_entry(rule, position, limit, error);
        *longest = gred_max(*longest, offset - previous);
        previous = offset;
    }
    return GRED_OK;
}

/* Twice a window's share of the groups. Short groups must not make its results too large. */
static int64_t most_groups(const struct gred_tiling *tiling)
{
    int64_t groups = tiling->problem->groups;
    int axis = gred_tiling_group_axis(tiling);

    if (axis < 0)
        return groups;
    return gred_min(groups, 2 * gred_ceil_div(groups, tiling->shape[axis] / tiling->steps[axis]));
}

bool gred_tiling_next_groups(const struct gred_tiling *tiling, struct gred_window *window)
{
    int axis = gred_tiling_group_axis(tiling);
    int64_t start = window->starts[axis] + window->extents[axis];
    int64_t reach = gred_min(start + tiling->steps[axis], tiling->shape[axis]);
    int64_t first = window->first_group + window->groups, groups = tiling->problem->groups;
    int64_t last = first, most = gred_min(first + most_groups(tiling), groups);

    if (start == tiling->shape[axis] && first == groups)
        return false;
    while (last < most && gred_tiling_offset(tiling, last + 1) <= reach)
        last++;

    /* Elements in no group are in some window too, since softmax gives them a result. */
    int64_t end =
        last < groups ? gred_clamp(gred_tiling_offset(tiling, last), start, reach) : reach;

    window->starts[axis] = start;
    window->extents[axis] = end - start;
    window->first_group = first;

    /* The caller may have changed the offsets, so that no group fits. That must not stop us. */
    window->groups = end == start && last == first ? 1 : last - first;
    return true;
}

/* ---- The size of a window ---- */

static int64_t bytes_in(const struct gred_tiling *tiling, int slot)
{
    struct gred_window window = {.groups = most_groups(tiling)};

    memcpy(window.extents, tiling->steps, sizeof window.extents);
    return gred_part_bytes(tiling, slot, &window);
}

static int64_t copied_bytes(const struct gred_tiling *tiling)
{
    int64_t bytes = 0;

    for (int slot = 0; slot < GRED_SLOTS; slot++)
        bytes += bytes_in(tiling, slot);
    return bytes;
}

static bool fits(const struct gred_tiling *tiling, int64_t window_bytes)
{
    return gred_window_fits(copied_bytes(tiling), window_bytes);
}

static int64_t least_step(const struct gred_tiling *tiling, int axis, int64_t least_reduced)
{
    if (!gred_tiling_reduces(tiling, axis))
        return 1;

    /* A block of pairs goes on past the end of an axis, whose length counts as a power of two. */
    for (const int *inner = tiling->order; tiling->job.y && *inner != axis; inner++)
        if (gred_tiling_reduces(tiling, *inner))
            least_reduced = gred_ceil_div(least_reduced, gred_pow2_ceil(tiling->shape[*inner]));
    return least_reduced ? gred_min(least_reduced, tiling->shape[axis]) : tiling->shape[axis];
}

/* Of the tensors that are as large in the smallest window as in the whole job. */
static int64_t uncut_bytes(const struct gred_tiling *tiling, int64_t least_reduced)
{
    struct gred_tiling smallest = *tiling;
    int64_t bytes = 0;

    for (int i = 0; i < tiling->count; i++)
        smallest.steps[tiling->order[i]] = least_step(tiling, tiling->order[i], least_reduced);
    for (int slot = 0; slot < GRED_SLOTS; slot++)
        if (bytes_in(&smallest, slot) == bytes_in(tiling, slot))
            bytes += bytes_in(tiling, slot);
    return bytes;
}

static void halve(struct gred_tiling *tiling, int axis, int64_t least_reduced)
{
    tiling->steps[axis] =
        gred_max(gred_pow2_floor(tiling->steps[axis] - 1), least_step(tiling, axis, least_reduced));
}

/* The outermost axis of an operand that can still be halved, or -1. */
static int axis_to_halve(const struct gred_tiling *tiling, int slot, int64_t least_reduced)
{
    const struct gred_view *view = &tiling->problem->views[slot];
    int64_t widest = 0;
    int chosen = -1;

    for (int i = 0; i < tiling->count; i++) {
        int axis = tiling->order[i], own = gred_axis_in(tiling->problem, slot, axis);

        if (own >= 0 && gred_abs(view->strides[own]) > widest &&
            tiling->steps[axis] > least_step(tiling, axis, least_reduced)) {
            widest = gred_abs(view->strides[own]);
            chosen = axis;
        }
    }
    return chosen;
}

/*
 * Two inputs may each be large along axes on which the other repeats. Always halving the largest
 * operand keeps their parts alike in size, so that the least is copied again.
 */
static bool halve_largest(struct gred_tiling *tiling, int64_t least_reduced)
{
    int64_t largest = 0;
    int chosen = -1;

    for (int slot = 0; slot < GRED_SLOTS; slot++) {
        int64_t bytes = bytes_in(tiling, slot);
        int axis = bytes > largest ? axis_to_halve(tiling, slot, least_reduced) : -1;

        if (axis >= 0) {
            largest = bytes;
            chosen = axis;
        }
    }
    if (chosen >= 0)
        halve(tiling, chosen, least_reduced);
    return chosen >= 0;
}

/*
 * Halves the axes, outermost first, until a window is small enough. No reduced axis gets shorter
 * than `least_reduced`, or is cut at all if that is 0.
 */
static void shrink(struct gred_tiling *tiling, int64_t least_reduced, int64_t window_bytes)
{
    int64_t results = gred_max(tiling->problem->k, 1);

    /* Several reduced axes must be cut in their order, or the pieces would not be subtrees. */
    while (tiling->job.y && tiling->job.axis_count == 1 && !fits(tiling, window_bytes) &&
           halve_largest(tiling, least_reduced))
        ;
    tiling->depth = 0;
    for (int i = tiling->count - 1; i >= 0; i--) {
        int axis = tiling->order[i];
        const int64_t *step = &tiling->steps[axis];

        while (*step > least_step(tiling, axis, least_reduced) && !fits(tiling, window_bytes))
            halve(tiling, axis, least_reduced);
        if (!gred_tiling_reduces(tiling, axis))
            results *= *step;
        else if (tiling->state)
            tiling->depth += __builtin_ctzll(
                (uint64_t)gred_pow2_ceil(gred_ceil_div(tiling->shape[axis], *step)));
    }
    tiling->state_bytes = results * (int64_t)gred_dtype_size(tiling->state);
}

/* Halves the outermost kept axis that can be halved, and leaves the reduced axes whole again. */
static bool take_fewer_results(struct gred_tiling *tiling)
{
    for (int i = tiling->count - 1; i >= 0; i--) {
        int axis = tiling->order[i];

        if (gred_tiling_reduces(tiling, axis) || tiling->steps[axis] == 1)
            continue;
        tiling->steps[axis] = gred_pow2_floor(tiling->steps[axis] - 1);
        for (int other = 0; other < GRED_MAX_RANK; other++)
            if (gred_tiling_reduces(tiling, other))
                tiling->steps[other] = tiling->shape[other];
        return true;
    }
    return false;
}

static bool has_strides(const gred_tensor *tensor, const struct gred_view *view)
{
    return view->count && !(tensor->layout && *tensor->layout);
}

/* The counts of a histogram need an axis beyond those of x. */
static gred_dtype state_for(const struct gred_problem *problem)
{
    if (problem->op->info.last_stage == GRED_TALLY)
        return problem->views[GRED_X].rank < GRED_MAX_RANK ? GRED_I64 : GRED_DTYPE_DEFAULT;
    return problem->is_grouped ? GRED_DTYPE_DEFAULT : gred_state_dtype(problem->op);
}

static const char *obstacle(const struct gred_tiling *tiling)
{
    if (tiling->job.labels)
        return "the axis that the labels divide";
    if (tiling->job.offsets)
        return tiling->copied[GRED_OFFSETS] ? "a group" : "an axis whose offsets are in a buffer";
    return "a row of this job";
}

gred_status gred_tiling_make(struct gred_tiling *tiling, const gred_job *job,
                             const struct gred_problem *problem, const bool copied[GRED_SLOTS],
                             int64_t window_bytes, struct gred_error *error)
{
    int64_t least_reduced = 0;

    *tiling = (struct gred_tiling){.problem = problem, .state = state_for(problem)};
    for (int slot = 0; slot < GRED_SLOTS; slot++)
        if (gred_job_tensor(job, slot) &&
            !has_strides(gred_job_tensor(job, slot), &problem->views[slot]))
            return GRED_OK;
    memcpy(tiling->copied, copied, sizeof tiling->copied);
    copy_job(tiling, job);
    if (fits(tiling, window_bytes))
        return GRED_OK;
    if (tiling->state)
        least_reduced = least_with_states(tiling);
    else if (copied[GRED_OFFSETS])
        GRED_TRY(check_offsets(tiling, &least_reduced, error));

    int64_t allowed = gred_max(window_bytes, UNCUT_FACTOR * uncut_bytes(tiling, least_reduced));

    do
        shrink(tiling, least_reduced, allowed);
    while (tiling->depth &&
           2 * gred_max(tiling->depth, LEAST_LEVELS) * tiling->state_bytes >
               STATE_WINDOWS * allowed &&
           take_fewer_results(tiling));
    tiling->is_cut = memcmp(tiling->steps, tiling->shape, sizeof tiling->steps) != 0;
    tiling->uncut = fits(tiling, window_bytes) ? NULL : obstacle(tiling);
    return GRED_OK;
}
