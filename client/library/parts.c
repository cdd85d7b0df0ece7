/*
 * What belongs to a window of each of a job's tensors. Nearly always that is a view. There are two
 * exceptions, which are written out for one window at a time: offsets, which must count from the
 * window's start, and a tangled operand in a window that begins or ends inside one of its lines.
 */
#include <stdlib.h>

#include "client/library/client.h"
#include "client/library/tiling.h"

/* No joined axis is left in a box. */
#define NONE (-1)

static int64_t item_of(const gred_tensor *tensor)
{
    return (int64_t)gred_dtype_size(tensor->dtype);
}

/* Sets the largest box with which a range of a joined axis begins, and returns its length. */
static int64_t leading_box(const struct gred_tiling *tiling, int axis, int64_t start,
                           int64_t length, struct gred_window *box)
{
    int64_t taken = 1;

    for (bool is_full = true; axis >= 0; axis = tiling->outer[axis]) {
        int64_t extent = tiling->tensors[GRED_X].shape[axis];

        box->starts[axis] = start % extent;
        box->extents[axis] = is_full ? gred_min(extent - start % extent, length / taken) : 1;
        is_full = box->extents[axis] == extent;
        taken *= box->extents[axis];
        start /= extent;
    }
    return taken;
}

/*
 * Puts a window in the axes of x, and returns the one axis that stays joined because its range is
 * no box. With `any_cut`, it answers for every window that has the same extents.
 */
static int unjoin(const struct gred_tiling *tiling, const struct gred_window *window, bool any_cut,
                  struct gred_window *box)
{
    int joined = NONE;

    *box = *window;
    for (int i = 0; i < tiling->count; i++) {
        int axis = tiling->order[i];
        int64_t length = window->extents[axis];
        struct gred_window tried = *box;

        if (tiling->outer[axis] < 0)
            continue;
        if (leading_box(tiling, axis, window->starts[axis], length, &tried) < length ||
            (any_cut && length > 1 && length < tiling->shape[axis]))
            joined = axis;
        else
            *box = tried;
    }
    return joined;
}

static gred_tensor view_of(const struct gred_tiling *tiling, int slot,
                           const struct gred_window *box)
{
    const struct gred_problem *problem = tiling->problem;
    const gred_role_info *role = problem->op->operands[slot];
    const int64_t *strides = tiling->tensors[slot].strides;
    gred_tensor view = tiling->tensors[slot];
    int64_t offset = 0;

    for (int axis = 0; axis < tiling->job.x->rank; axis++) {
        int own = !role->broadcasts ? gred_axis_in(problem, slot, axis) : strides[axis] ? axis : -1;

        if (own >= 0) {
            view.shape[own] = box->extents[axis];
            offset += box->starts[axis] * strides[own];
        } else if (role->is_output && problem->is_grouped) {
            view.shape[axis] = box->groups;
            offset += box->first_group * strides[axis];
        }
    }
    gred_tensor_move(&view, offset * item_of(&view));
    return view;
}

static bool is_written_out(const struct gred_tiling *tiling, int slot, int joined)
{
    if (slot == GRED_OFFSETS)
        return gred_tiling_group_axis(tiling) >= 0;
    return joined != NONE && tiling->tangled[slot] >> joined & 1;
}

/* Without memory. A tangled operand stays a broadcast on its other axes, and lies as x does. */
static gred_tensor written_form(const struct gred_tiling *tiling, int slot,
                                const struct gred_window *box, int joined)
{
    if (slot == GRED_OFFSETS)
        return gred_dense(GRED_I64, 1, (int64_t[]){box->groups + 1}, NULL);

    gred_tensor form = view_of(tiling, slot, box);
    int64_t stride = 1;

    form.shape[joined] = box->extents[joined];
    for (int i = 0; i < tiling->count; i++)
        for (int axis = tiling->order[i]; axis >= 0; axis = tiling->outer[axis]) {
            form.strides[axis] = stride;
            stride *= form.shape[axis];
        }
    return form;
}

static void write_out_tangled(const struct gred_tiling *tiling, int slot,
                              const struct gred_window *window, int joined, const gred_tensor *form)
{
    int64_t length = window->extents[joined], step = form->strides[joined];

    for (int64_t done = 0, taken; done < length; done += taken) {
        struct gred_window box = *window;

        taken = leading_box(tiling, joined, window->starts[joined] + done, length - done, &box);

        gred_tensor from = view_of(tiling, slot, &box), to = *form;
        struct gred_view from_view, to_view;
        struct gred_error unused;
        int64_t stride = step;

        for (int axis = joined; axis >= 0; axis = tiling->outer[axis]) {
            to.strides[axis] = stride;
            stride *= to.shape[axis] = from.shape[axis] = box.extents[axis];
        }
        if (!gred_view_make(&from_view, &from, "", &unused) &&
            !gred_view_make(&to_view, &to, "", &unused))
            gred_view_copy(&to_view, (char *)to.data + done * step * to_view.item, &from_view,
                           from.data);
    }
}

int64_t gred_tiling_offset(const struct gred_tiling *tiling, int64_t position)
{
    const struct gred_view *list = &tiling->problem->views[GRED_OFFSETS];
    const char *entry = (const char *)tiling->job.offsets->data + position * list->strides[0];

    /* The caller's memory need not be aligned. */
#define READ(type) *(type *)memcpy(&(type){0}, entry, sizeof(type))
    switch (list->dtype) {
    case GRED_I8:
        return READ(int8_t);
    case GRED_U8:
        return READ(uint8_t);
    case GRED_I16:
        return READ(int16_t);
    case GRED_U16:
        return READ(uint16_t);
    case GRED_I32:
        return READ(int32_t);
    case GRED_U32:
        return READ(uint32_t);
    default:
        return READ(int64_t);
    }
}

/* Offsets that have changed since they were checked are for the daemon to refuse. */
static void write_out_offsets(const struct gred_tiling *tiling, const struct gred_window *window,
                              uint64_t *offsets)
{
    uint64_t start = (uint64_t)window->starts[gred_tiling_group_axis(tiling)];

    for (int64_t i = 0; i <= window->groups; i++)
        offsets[i] = window->groups
                         ? (uint64_t)gred_tiling_offset(tiling, window->first_group + i) - start
                         : 0;
}

/* Makes the indices of a window count in the whole. */
static void place_indices(gred_job *job, const struct gred_tiling *tiling,
                          const struct gred_window *box, int joined)
{
    if (!(tiling->problem->op->info.option_groups & GRED_TAKES_TIES) || job->state_source)
        return;
    if (!gred_has_whole_shape(job))
        memcpy(job->whole_shape, tiling->job.x->shape, (size_t)job->x->rank * sizeof(int64_t));
    for (int axis = 0; axis < job->x->rank; axis++)
        job->index_offset += box->starts[axis] * tiling->problem->weights[axis];
    for (int axis = joined; axis != NONE && (axis = tiling->outer[axis]) >= 0;) {
        job->whole_shape[joined] *= job->whole_shape[axis];
        job->whole_shape[axis] = 1;
    }
}

static void take_views(struct gred_part *part, const struct gred_tiling *tiling,
                       const struct gred_window *box, int first_slot)
{
    part->job = tiling->job;
    for (int slot = 0; slot < GRED_SLOTS; slot++) {
        part->scratch[slot] = NULL;
        if (!gred_job_tensor(&part->job, slot))
            continue;
        if (slot >= first_slot)
            part->tensors[slot] = view_of(tiling, slot, box);
        gred_job_set_tensor(&part->job, slot, slot >= first_slot ? &part->tensors[slot] : NULL);
    }
}

gred_status gred_part_make(struct gred_part *part, const struct gred_tiling *tiling,
                           const struct gred_window *window, struct gred_error *error)
{
    struct gred_window box;
    int joined = unjoin(tiling, window, false, &box);

    take_views(part, tiling, &box, GRED_X);
    place_indices(&part->job, tiling, &box, joined);
    if (part->job.groups)
        part->job.groups = box.groups;
    for (int slot = 0; slot < GRED_OUT; slot++) {
        gred_tensor *tensor = &part->tensors[slot];

        if (!is_written_out(tiling, slot, joined))
            continue;
        *tensor = written_form(tiling, slot, &box, joined);
        if (!(tensor->data = part->scratch[slot] = malloc((size_t)gred_tensor_bytes(tensor))))
            return gred_no_memory(error);
        if (slot == GRED_OFFSETS)
            write_out_offsets(tiling, &box, tensor->data);
        else
            write_out_tangled(tiling, slot, &box, joined, tensor);
    }
    return GRED_OK;
}

void gred_part_free(struct gred_part *part)
{
    for (int slot = 0; slot < GRED_SLOTS; slot++)
        free(part->scratch[slot]);
}

void gred_part_of_results(struct gred_part *part, const struct gred_tiling *tiling,
                          const struct gred_window *window)
{
    take_views(part, tiling, window, GRED_OUT);
}

int64_t gred_part_bytes(const struct gred_tiling *tiling, int slot,
                        const struct gred_window *window)
{
    if (!tiling->copied[slot])
        return 0;

    struct gred_window box;
    int joined = unjoin(tiling, window, true, &box);
    gred_tensor part = is_written_out(tiling, slot, joined)
                           ? written_form(tiling, slot, &box, joined)
                           : view_of(tiling, slot, &box);

    return gred_mirror_size(&part, gred_slot_is_output(slot));
}
