#include "client/library/tiling.h"

#include "client/library/client.h"
#include "lib/dtype.h"

/* All the states take at most this many windows' worth of memory. Counting this many levels at
 * least also keeps one set of states an eighth of the data that it is made from. */
#define STATE_WINDOWS 3
#define LEAST_LEVELS 12

/* The number of an axis of x in another tensor; -1 if a window has all of that or it is gone. */
static int axis_in(const struct gred_tiling *tiling, int slot, int axis)
{
    int rank = tiling->tensors[GRED_X].rank, own_rank = tiling->tensors[slot].rank;
    int dropped = __builtin_popcount(tiling->reduced & ((1U << axis) - 1));

    if (gred_tiling_reduces(tiling, axis))
        return slot == GRED_X ? axis : -1;

    /* The outputs of topk have k in place of the last reduced axis. */
    return own_rank == rank          ? axis
           : tiling->reduced >> axis ? axis - dropped
                                     : axis - (rank - own_rank);
}

gred_tensor gred_tiling_part(const struct gred_tiling *tiling, int slot,
                             const struct gred_window *window)
{
    gred_tensor part = tiling->tensors[slot];
    int64_t offset = 0;

    for (int i = 0; i < tiling->count; i++) {
        int axis = tiling->order[i], own = axis_in(tiling, slot, axis);

        if (own < 0)
            continue;
        part.shape[own] = window->extents[axis];
        offset += window->starts[axis] * part.strides[own] * (int64_t)gred_dtype_size(part.dtype);
    }
    if (part.buffer)
        part.offset += (uint64_t)offset;
    else
        part.data = (char *)part.data + offset;
    return part;
}

static int64_t copied_bytes(const struct gred_tiling *tiling)
{
    struct gred_window window = {{0}, {0}};
    int64_t bytes = 0;

    memcpy(window.extents, tiling->steps, sizeof window.extents);
    for (int slot = 0; slot < GRED_SLOTS; slot++) {
        struct gred_error unused;
        struct gred_view view;
        struct gred_mirror mirror;

        if (!tiling->copied[slot])
            continue;

        gred_tensor part = gred_tiling_part(tiling, slot, &window);

        if (gred_view_make(&view, &part, "", &unused) == GRED_OK) {
            gred_mirror_plan(&mirror, &view, part.data, gred_slot_is_output(slot));
            bytes += gred_mirror_bytes(&mirror);
        }
    }
    return bytes;
}

static struct gred_reduced_axis reduced_axis(const gred_tensor *x,
                                             const struct gred_problem *problem, int axis)
{
    return (struct gred_reduced_axis){x->shape[axis], x->strides[axis], problem->weights[axis]};
}

/* Merges the reduced axes that the planner would. Returns how many are left. */
static int join_reduced_axes(struct gred_tiling *tiling, const struct gred_problem *problem)
{
    gred_tensor *x = &tiling->tensors[GRED_X];
    int64_t *whole = tiling->job.whole_shape;
    int inner = -1, left = 0, count = 0;

    for (int i = 0; i < tiling->count; i++) {
        int axis = tiling->order[i];
        bool reduced = gred_tiling_reduces(tiling, axis);

        if (reduced && inner >= 0 &&
            gred_axes_merge(problem, reduced_axis(x, problem, inner),
                            reduced_axis(x, problem, axis))) {
            x->shape[inner] *= x->shape[axis];
            whole[inner] *= whole[axis];
            x->shape[axis] = whole[axis] = 1;
            continue;
        }
        inner = reduced ? axis : inner;
        left += reduced;
        tiling->order[count++] = axis;
    }
    tiling->count = count;
    return left;
}

static void copy_job(struct gred_tiling *tiling, const gred_job *given,
                     const struct gred_problem *problem)
{
    gred_job *job = &tiling->job;

    *job = *given;
    tiling->reduced = problem->reduced;
    tiling->count = gred_view_order(&problem->views[GRED_X], tiling->order);
    for (int slot = 0; slot < GRED_SLOTS; slot++) {
        if (!gred_job_tensor(given, slot))
            continue;
        tiling->tensors[slot] = *gred_job_tensor(given, slot);
        gred_job_set_tensor(job, slot, &tiling->tensors[slot]);
    }
    job->axis_count = 0;
    for (int axis = 0; axis < job->x->rank; axis++)
        if (gred_tiling_reduces(tiling, axis))
            job->axes[job->axis_count++] = axis;
}

/*
 * Halves the axes, outermost first, until a window is small enough. No reduced axis gets shorter
 * than `least_reduced`, or is cut at all if that is 0.
 */
static void shrink(struct gred_tiling *tiling, int64_t least_reduced, int64_t window_bytes)
{
    const int64_t *shape = tiling->tensors[GRED_X].shape;
    int64_t results = 1;

    /* Or a few bytes of output would halve a window that fits exactly. */
    window_bytes += window_bytes / 8;
    tiling->depth = 0;
    for (int i = tiling->count - 1; i >= 0; i--) {
        int axis = tiling->order[i];
        bool reduced = gred_tiling_reduces(tiling, axis);
        int64_t *step = &tiling->steps[axis], least = reduced ? least_reduced : 1;

        while (least && *step > least && copied_bytes(tiling) > window_bytes)
            *step = gred_pow2_floor(*step - 1);
        if (reduced)
            tiling->depth +=
                __builtin_ctzll((uint64_t)gred_pow2_ceil(gred_ceil_div(shape[axis], *step)));
        else
            results *= *step;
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
                tiling->steps[other] = tiling->tensors[GRED_X].shape[other];
        return true;
    }
    return false;
}

static bool has_strides(const gred_tensor *tensor, const struct gred_view *view)
{
    return view->count && !(tensor->layout && *tensor->layout);
}

bool gred_tiling_make(struct gred_tiling *tiling, const gred_job *job,
                      const struct gred_problem *problem, const bool copied[GRED_SLOTS],
                      int64_t window_bytes)
{
    const gred_tensor *x = &tiling->tensors[GRED_X];
    bool indexed = problem->op->info.option_groups & GRED_TAKES_TIES;
    int64_t least_reduced = 0;

    for (int slot = 0; slot < GRED_SLOTS; slot++)
        if (gred_job_tensor(job, slot) &&
            !has_strides(gred_job_tensor(job, slot), &problem->views[slot]))
            return false;
    *tiling = (struct gred_tiling){.state = gred_state_dtype(problem->op)};
    memcpy(tiling->copied, copied, sizeof tiling->copied);
    copy_job(tiling, job, problem);

    if (tiling->state) {
        if (!job->whole_shape[0])
            memcpy(tiling->job.whole_shape, x->shape, (size_t)x->rank * sizeof *x->shape);

        /* logsumexp counts its chunks in elements, across the ends of axes. */
        int axes = join_reduced_axes(tiling, problem);

        least_reduced = problem->recipe.row == GRED_ROW_NONE ? 1 : axes == 1 ? GRED_ROW_CHUNK : 0;
        if (!indexed || gred_dtype_info(x->dtype)->state)
            memset(tiling->job.whole_shape, 0, sizeof tiling->job.whole_shape);
    }
    memcpy(tiling->steps, x->shape, sizeof tiling->steps);
    do
        shrink(tiling, least_reduced, window_bytes);
    while (tiling->depth &&
           2 * gred_max(tiling->depth, LEAST_LEVELS) * tiling->state_bytes >
               STATE_WINDOWS * window_bytes &&
           take_fewer_results(tiling));
    return memcmp(tiling->steps, x->shape, sizeof tiling->steps) != 0;
}
