/* Chooses the passes of a job with groups, and their geometry; see groups.h. */
#include "kernels/gpu/groups.h"
#include "kernels/gpu/own_passes.h"

#define BLOCK 256
#define SMALL_BLOCK 64
#define RUN 8 /* the members that a thread loads at once */

/* Rows that are no longer than this are too short to pay for a block each. */
#define SHORT_ROW 256

/* The members that a thread takes of its own column, unless a row operator's chunk needs more. */
#define COLUMN_SHARE 128

/* What a block may hold of one row in shared memory. Only a row operator's f64 takes more. */
#define TILE_BYTES 16384

/* A member costs several times the instructions of an element in a plain fold. */
#define MEMBER_WEIGHT 2

static int64_t length_of(const struct gred_pass *pass)
{
    return gred_reduced_dims(&pass->work)->valid;
}

/* A row operator's piece must be one of its chunks, unless no group can be longer than a cell. */
static void choose_cells(struct gred_pass *box)
{
    struct gred_work *work = &box->work;
    int64_t length = length_of(box), columns = 1, workers, keys;

    if (box->is_outer || (length <= SHORT_ROW && work->rows >= 32)) {
        columns = gred_min(gred_pow2_ceil(work->rows), 32);
        workers = BLOCK / columns;
        keys = gred_min(workers * COLUMN_SHARE, GRED_ROW_CHUNK);
    } else {
        int64_t share = TILE_BYTES / BLOCK / box->word;

        workers = length + work->groups <= SMALL_BLOCK * share ? SMALL_BLOCK : BLOCK;
        keys = workers * (work->dtype[GRED_Y] ? RUN : share);
    }
    work->own[GPU_GROUP_COLUMNS] = columns;
    work->own[GPU_GROUP_WORKERS] = workers;
    work->own[GPU_CELL_KEYS] = work->chunk = box->row && length > keys ? GRED_ROW_CHUNK : keys;
    work->positions = length + work->groups;
}

gred_status gpu_plan_cells(struct gred_planner *planner, struct gred_pass *box)
{
    int64_t cells = gred_pass_chunks(box), size = sizeof(struct gpu_cell);
    struct gred_pass find =
        gpu_line_pass(GRED_PASS_GROUPS, GPU_GROUPS_CELLS, length_of(box), GPU_LINE_BLOCK);

    gpu_use_checked_list(planner, box, GRED_OFFSETS);
    gred_pass_use_workspace(box, GRED_LEVELS, gred_planner_reserve(planner, cells * size),
                            GRED_STATE, (int32_t)size);
    find.fold = box->fold;
    find.row = box->row;
    find.word = box->word;
    find.work.positions = cells;
    find.work.groups = box->work.groups;
    find.work.own[GPU_CELL_KEYS] = box->work.chunk;
    *gred_list_in(&find.work, GRED_OFFSETS) = *gred_list_in(&box->work, GRED_OFFSETS);
    gred_pass_take_operand(&find, GRED_OFFSETS, box, GRED_OFFSETS);
    gred_pass_take_operand(&find, GRED_LEVELS, box, GRED_LEVELS);
    return gpu_append(planner, &find);
}

static gred_status add_merge(struct gred_planner *planner, const struct gred_pass *fold)
{
    struct gred_pass merge = *fold;

    merge.work.phase = GPU_GROUPS_MERGE;
    merge.work.positions = gred_pass_chunks(fold);
    merge.work.chunk = 1;
    merge.work.params.replace_nan = false;
    for (int slot = GRED_X; slot < GRED_PER_ROW; slot++)
        gred_pass_drop_operand(&merge, slot);
    if (fold->work.phase == GPU_GROUPS_NORMALIZE)
        gred_pass_drop_operand(&merge, GRED_OUT);
    return gpu_append(planner, &merge);
}

static gred_status plan_band(struct gred_planner *planner, struct gred_pass *band)
{
    if (length_of(band) <= band->work.chunk)
        return gpu_append(planner, band);
    band->work.own[GPU_PIECE_STRIDE] = gred_planner_add_piece_states(planner, band);
    GRED_TRY(gpu_append(planner, band));
    GRED_TRY(add_merge(planner, band));
    if (band->work.phase != GPU_GROUPS_NORMALIZE)
        return GRED_OK;
    band->work.phase = GPU_GROUPS_APPLY;
    return gpu_append(planner, band);
}

gred_status gpu_plan_groups(struct gred_planner *planner, struct gred_pass *box)
{
    if (box->work.dtype[GRED_LABELS])
        GRED_TRY(gpu_plan_members(planner, box));
    box->kind = GRED_PASS_GROUPS;
    box->weight = MEMBER_WEIGHT;
    box->work.phase =
        gred_problem_applies(planner->problem) ? GPU_GROUPS_NORMALIZE : GPU_GROUPS_FOLD;
    choose_cells(box);
    GRED_TRY(gpu_plan_cells(planner, box));
    return gpu_plan_resident(planner, box, 0, plan_band);
}

static void shape(struct gpu_spec *spec, const struct gred_pass *pass)
{
    const struct gred_work *work = &pass->work;

    if (work->phase == GPU_GROUPS_CELLS) {
        *spec = gpu_bare_spec(pass);
        spec->dtype[GRED_OFFSETS] = work->dtype[GRED_OFFSETS];
        return;
    }
    spec->dtype[GRED_PER_ROW] = 0; /* one kernel serves rows with long groups and without */
    spec->columns = (int)work->own[GPU_GROUP_COLUMNS];
    spec->threads_per_row = (int)work->own[GPU_GROUP_WORKERS];
    spec->block = spec->columns * spec->threads_per_row;
    if (work->phase == GPU_GROUPS_MERGE) {
        /* It reads only the cells, and the members if it has indices to give. */
        spec->dtype[GRED_OFFSETS] = 0;
        if (!work->dtype[GRED_INDICES] && !gred_is_summary(pass->fold))
            spec->dtype[GRED_LABELS] = 0;
    } else {
        spec->run = RUN;
        spec->steps = (int)work->chunk / spec->threads_per_row / RUN;
    }
}

static const char *strategy_name(const struct gred_pass *pass)
{
    static const char *const names[] = {[GPU_GROUPS_CELLS] = "cells",
                                        [GPU_GROUPS_MERGE] = "merge-pieces",
                                        [GPU_GROUPS_APPLY] = "apply-pieces"};

    if (names[pass->work.phase])
        return names[pass->work.phase];
    return pass->work.own[GPU_GROUP_COLUMNS] > 1 ? "group-columns" : "group-rows";
}

const struct gpu_own_kind gpu_groups_kind = {shape, strategy_name};
