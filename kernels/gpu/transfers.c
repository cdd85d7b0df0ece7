/*
 * Moves operands between host memory and the workspace, for passes that cannot have them staged.
 *
 * The host's side of a COPY pass is staged like any operand, which packs it. The copy in the
 * workspace is packed in the same order, so the kernel moves plain bytes.
 */
#include "kernels/gpu/own_passes.h"

#define CHUNK_BYTES 16384

/* A band has this share of what is copied, but at least and at most so many staged pieces. */
#define USUAL_BANDS 8
#define LEAST_BAND_PIECES 4
#define MOST_BAND_PIECES 64
#define MOST_BANDS 256

/* ---- The elements of an operand ---- */

/* The digits from one that has a span up to the next, with the places of their strides. */
struct axis {
    int count;
    int64_t valid;
    struct digit {
        int64_t extent, *stride;
    } digits[GRED_MAX_DIMS];
};

struct axes {
    int count;
    struct axis at[GRED_MAX_DIMS + 1];
};

/* Keeps them in the order of memory, and leaves out those along which the operand repeats. */
static void add_axis(struct axes *axes, struct axis axis)
{
    int64_t step = gred_abs(*axis.digits->stride);
    int at = axes->count;

    if (axis.count == 1 && (!step || axis.valid <= 1))
        return;
    for (axes->count++; at > 0 && step < gred_abs(*axes->at[at - 1].digits->stride); at--)
        axes->at[at] = axes->at[at - 1];
    axes->at[at] = axis;
}

/* Digits are independent of each other, unless the axis ends inside a block. */
static void add_dims(struct axes *axes, struct gred_dim *dims, int count, int slot)
{
    struct axis whole = {count, dims->valid, {{0}}};
    int64_t numbers = 1, strides = 0;

    for (int d = 0; d < count; d++) {
        whole.digits[d] = (struct digit){dims[d].extent, &dims[d].stride[slot]};
        numbers *= dims[d].extent;
        strides |= dims[d].stride[slot];
    }
    if (strides && numbers != whole.valid) {
        add_axis(axes, whole);
        return;
    }
    for (int d = 0; d < count; d++)
        add_axis(axes, (struct axis){1, dims[d].extent, {whole.digits[d]}});
}

static void find_axes(struct axes *axes, struct gred_pass *pass, int slot)
{
    struct gred_work *work = &pass->work;
    int rank = gpu_rank_of(pass);
    int64_t *group_stride = slot == GRED_OUT ? &work->group_stride : &work->index_group_stride;

    axes->count = 0;
    for (int first = 0, end = 1; first < rank; first = end++) {
        while (end < rank && !work->dims[end].span && work->dims[end].extent)
            end++;
        add_dims(axes, work->dims + first, end - first, slot);
    }
    if (gred_slot_is_output(slot))
        add_axis(axes, (struct axis){1, work->groups, {{work->groups, group_stride}}});
}

/* ---- COPY passes ---- */

static struct gred_pass copy_of(int phase, int64_t elements, int32_t size)
{
    return gpu_line_pass(GRED_PASS_COPY, phase, elements, CHUNK_BYTES / gred_pow2_ceil(size));
}

/* Returns false if the pass has no room for the dimension. */
static bool add_to_copy(struct gred_work *copy, struct gred_dim dim)
{
    struct gred_dim *last = copy->dims + copy->reduced_rank;

    if (copy->reduced_rank && dim.span == dim.extent && last->span == last->extent &&
        dim.stride[GRED_X] == last->stride[GRED_X] * last->extent) {
        last->span = last->valid = last->extent *= dim.extent;
        return true;
    }
    if (copy->reduced_rank + 1 == GRED_MAX_DIMS)
        return false;
    copy->dims[++copy->reduced_rank] = dim;
    return true;
}

/* Moves an operand of `pass` to the workspace, and makes the pass that would copy it there. */
static gred_status relocate(struct gred_planner *planner, struct gred_pass *pass, int slot,
                            struct gred_pass *upload)
{
    struct gred_work *copy = &upload->work;
    int32_t size = pass->work.size[slot];
    struct axes axes;

    *upload = copy_of(GPU_COPY_BYTES, 1, size);
    copy->reduced_rank = 0;
    find_axes(&axes, pass, slot);
    for (const struct axis *axis = axes.at; axis < axes.at + axes.count; axis++) {
        int64_t packed = copy->positions * size;

        for (int d = 0; d < axis->count; d++) {
            struct digit digit = axis->digits[d];
            struct gred_dim dim = {.extent = digit.extent, .stride[GRED_X] = *digit.stride};

            dim.span = dim.valid = d ? 0 : axis->valid;
            if (!add_to_copy(copy, dim))
                return gred_fail(planner->visitor.error, GRED_ERR_LIMIT,
                                 "the GPU cannot copy a tensor with so many dimensions");
            *digit.stride = packed;
            packed *= digit.extent;
        }
        copy->positions *= axis->valid;
    }
    copy->reduced_rank += !copy->reduced_rank;
    upload->operands[GRED_X] = pass->operands[slot];
    copy->dtype[GRED_X] = pass->work.dtype[slot];
    copy->size[GRED_X] = size;
    gred_pass_use_workspace(upload, GRED_OUT, gred_planner_reserve(planner, copy->positions * size),
                            (gred_dtype)copy->dtype[GRED_X], size);
    pass->operands[slot] = upload->operands[GRED_OUT];
    return GRED_OK;
}

static gred_status append_reversed(struct gred_planner *planner, const struct gred_pass *upload)
{
    struct gred_pass download = *upload;

    download.operands[GRED_X] = upload->operands[GRED_OUT];
    download.operands[GRED_OUT] = upload->operands[GRED_X];
    for (struct gred_dim *dim = download.work.dims; dim < download.work.dims + GRED_MAX_DIMS;
         dim++) {
        dim->stride[GRED_OUT] = dim->stride[GRED_X];
        dim->stride[GRED_X] = 0;
    }
    return gpu_append(planner, &download);
}

static bool must_move(const struct gred_planner *planner, const struct gred_pass *pass, int slot)
{
    return pass->work.dtype[slot] && gpu_is_on_host(gpu_partitioner_of(planner), pass, slot);
}

gred_status gpu_plan_upload(struct gred_planner *planner, struct gred_pass *pass, int slot)
{
    struct gred_pass upload;

    if (!must_move(planner, pass, slot))
        return GRED_OK;
    GRED_TRY(relocate(planner, pass, slot, &upload));
    return gpu_append(planner, &upload);
}

gred_status gpu_plan_clear(struct gred_planner *planner, int64_t offset, int64_t bytes)
{
    struct gred_pass clear = copy_of(GPU_COPY_ZEROS, gred_ceil_div(bytes, 8), 8);

    gred_pass_use_workspace(&clear, GRED_OUT, offset, GRED_I64, 8);
    return bytes ? gpu_append(planner, &clear) : GRED_OK;
}

/* ---- Bands ---- */

struct banding {
    struct gred_planner *planner;
    unsigned moved; /* a bit for each slot */
    gred_stage_planner *stage;
    int64_t workspace_used;
};

static gred_status plan_band(const struct banding *banding, struct gred_pass *band)
{
    struct gred_planner *planner = banding->planner;
    struct gred_pass uploads[GRED_SLOTS - GRED_OUT];

    planner->workspace_used = banding->workspace_used;
    for (int slot = 0; slot < GRED_OUT; slot++)
        if (banding->moved >> slot & 1)
            GRED_TRY(gpu_plan_upload(planner, band, slot));
    for (int slot = GRED_OUT; slot < GRED_SLOTS; slot++)
        if (banding->moved >> slot & 1)
            GRED_TRY(relocate(planner, band, slot, &uploads[slot - GRED_OUT]));
    if (banding->moved >> GRED_OUT & 1 && band->work.params.beta != 0)
        GRED_TRY(gpu_append(planner, &uploads[0]));
    GRED_TRY(banding->stage(planner, band));
    for (int slot = GRED_OUT; slot < GRED_SLOTS; slot++)
        if (banding->moved >> slot & 1)
            GRED_TRY(append_reversed(planner, &uploads[slot - GRED_OUT]));
    return GRED_OK;
}

/* Cuts the kept dimension `d`, and those inside it if that gives too few bands. */
static gred_status plan_bands(const struct banding *banding, struct gred_pass *box, int d,
                              int64_t bands)
{
    if (bands <= 1 || d < 0)
        return plan_band(banding, box);

    const struct gred_dim *whole = &box->work.dims[d];
    int64_t step = gred_max(whole->extent / bands, 1);

    for (int64_t first = 0; first < whole->extent; first += step) {
        struct gred_pass band = *box;
        struct gred_dim *dim = &band.work.dims[d];

        dim->span = dim->valid = dim->extent = gred_min(step, whole->extent - first);
        band.work.rows = box->work.rows / whole->extent * dim->extent;
        for (int slot = 0; slot < GRED_SLOTS; slot++)
            band.operands[slot].offset += first * whole->stride[slot];
        GRED_TRY(plan_bands(banding, &band, d - 1, gred_ceil_div(bands, whole->extent)));
    }
    return GRED_OK;
}

static int64_t bytes_of(struct gred_pass *pass, int slot)
{
    int64_t bytes = pass->work.size[slot];
    struct axes axes;

    find_axes(&axes, pass, slot);
    for (int i = 0; i < axes.count; i++)
        bytes *= axes.at[i].valid;
    return bytes;
}

void gpu_disown_empty_tensors(const struct gred_planner *planner, struct gred_pass *box)
{
    for (int slot = 0; slot < GRED_SLOTS; slot++) {
        int memory = box->operands[slot].memory;

        if (box->work.dtype[slot] && memory < GRED_SLOTS && !planner->problem->views[memory].count)
            box->operands[slot].memory = GRED_WORKSPACE;
    }
}

gred_status gpu_plan_resident(struct gred_planner *planner, struct gred_pass *box,
                              unsigned streamed, gred_stage_planner *stage)
{
    struct banding banding = {planner, 0, stage, planner->workspace_used};
    int64_t piece = gred_max(gpu_partitioner_of(planner)->piece_bytes, 1), bytes = 0;

    for (int slot = GRED_OFFSETS; slot < GRED_OUT; slot++)
        gpu_use_checked_list(planner, box, slot);
    gpu_disown_empty_tensors(planner, box);
    for (int slot = 0; slot < GRED_SLOTS; slot++) {
        if (must_move(planner, box, slot) && !(streamed >> slot & 1)) {
            banding.moved |= 1u << slot;
            bytes += bytes_of(box, slot);
        }
    }
    if (!planner->plan->workspace_bytes)
        gred_planner_reserve(planner, 1);

    int64_t band_bytes =
        gred_clamp(bytes / USUAL_BANDS, LEAST_BAND_PIECES * piece, MOST_BAND_PIECES * piece);

    return plan_bands(&banding, box, box->work.kept_rank - 1,
                      gred_min(gred_ceil_div(bytes, band_bytes), MOST_BANDS));
}

/* ---- The start and the end of a plan ---- */

gred_status gpu_finish_plan(struct gred_planner *planner)
{
    struct gred_plan *plan = planner->plan;
    struct gred_pass fetch = copy_of(GPU_COPY_BYTES, plan->verdicts, sizeof(int64_t));

    if (!plan->needs_zeros)
        return GRED_OK;
    GRED_TRY(gpu_plan_clear(planner, 0, plan->workspace_bytes));

    struct gred_pass clear = plan->passes[plan->count - 1];

    memmove(plan->passes + 1, plan->passes, (size_t)(plan->count - 1) * sizeof clear);
    plan->passes[0] = clear;
    if (!plan->verdicts)
        return GRED_OK;

    gred_pass_use_workspace(&fetch, GRED_X, 0, GRED_I64, sizeof(int64_t));
    gred_pass_use_workspace(&fetch, GRED_OUT, 0, GRED_I64, sizeof(int64_t));
    fetch.operands[GRED_OUT].memory = GRED_VERDICTS;
    fetch.work.dims[1].stride[GRED_OUT] = sizeof(int64_t);
    return gpu_append(planner, &fetch);
}

static void shape(struct gpu_spec *spec, const struct gred_pass *pass)
{
    *spec = gpu_bare_spec(pass);
}

static const char *strategy_name(const struct gred_pass *pass)
{
    if (pass->work.phase == GPU_COPY_ZEROS)
        return "clear";
    return pass->operands[GRED_OUT].memory == GRED_WORKSPACE ? "upload" : "download";
}

const struct gpu_own_kind gpu_copy_kind = {shape, strategy_name};
