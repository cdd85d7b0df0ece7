/*
 * The passes that the GPU plans itself: the kinds from GRED_PASS_CHECK on.
 *
 * Such a pass is launched like any other, with a block for each of its chunks in each
 * gpu_block_rows() rows. What a chunk is, and what the block does with it, is up to its kind. A
 * plan that has one needs its workspace in the GPU's memory.
 *
 * The inputs that have an element at each position may stay in host memory, if a chunk reads only
 * its own positions of them. They are then staged slice by slice. Every other operand must be
 * brought to the GPU first; see transfers.c.
 */
#ifndef GRED_GPU_OWN_PASSES_H
#define GRED_GPU_OWN_PASSES_H

#include "kernels/gpu/strategy.h"
#include "lib/planner.h"
#include "lib/util.h"

struct gpu_own_kind {
    /* Gets a spec with the pass's types and options, and a geometry of ones. */
    void (*shape)(struct gpu_spec *spec, const struct gred_pass *pass);
    const char *(*strategy_name)(const struct gred_pass *pass);
};

extern const struct gpu_own_kind *const gpu_own_kinds[GRED_PASS_KINDS];
extern const struct gpu_own_kind gpu_check_kind, gpu_copy_kind, gpu_sort_kind, gpu_groups_kind;
extern const struct gpu_own_kind gpu_order_kind, gpu_tally_kind, gpu_search_kind;

static inline const struct gpu_partitioner *gpu_partitioner_of(const struct gred_planner *planner)
{
    return GRED_OWNER(planner->partitioner, const struct gpu_partitioner, base);
}

/* A pass over one row of `length` positions, without operands. */
struct gred_pass gpu_line_pass(enum gred_pass_kind kind, int phase, int64_t length, int64_t chunk);

/* A kernel with GPU_LINE_BLOCK threads for each row, which knows only its kind and its phase. */
struct gpu_spec gpu_bare_spec(const struct gred_pass *pass);

/* Cuts a pass that has its chunk into slices, and appends it. A weight of 0 counts as 1. */
gred_status gpu_append(struct gred_planner *planner, struct gred_pass *pass);

/* ---- check.c ---- */

gred_stage_planner gpu_plan_check;

/* Where the list in `slot` of a box lies in host memory, points the box at the copy that was
 * checked. */
void gpu_use_checked_list(struct gred_planner *planner, struct gred_pass *box, int slot);

/* ---- sort_plan.c ---- */

/*
 * Appends the passes that sort a box's labels, and gives the box their results: GRED_OFFSETS, and
 * in GRED_LABELS the i32 members. Positions that are in no group come after the last group's.
 */
gred_stage_planner gpu_plan_members;

/* ---- group_plan.c ---- */

gred_stage_planner gpu_plan_groups;

/* Appends the pass that finds a box's cells, which are its chunks, and puts them in GRED_LEVELS. */
gred_stage_planner gpu_plan_cells;

/* ---- order_plan.c, tally_plan.c and search_plan.c ---- */

gred_stage_planner gpu_plan_quantiles, gpu_plan_histogram, gpu_plan_search;

/* ---- transfers.c ---- */

/* Appends a pass that zeroes a part of the workspace that gred_planner_reserve() has given. */
gred_status gpu_plan_clear(struct gred_planner *planner, int64_t offset, int64_t bytes);

/* A tensor without elements has no memory, and must not be taken for the host's. */
void gpu_disown_empty_tensors(const struct gred_planner *planner, struct gred_pass *box);

/* If an input of the pass lies in host memory, copies it to the workspace and uses that. */
gred_status gpu_plan_upload(struct gred_planner *planner, struct gred_pass *pass, int slot);

/*
 * Calls `stage` on a box whose operands all lie in the GPU's memory, except those with a bit in
 * `streamed`. Outputs are copied back after its passes.
 *
 * If much has to be copied, `stage` is called for one band of rows after another. Each uses the
 * same workspace again, and so must clear whatever it expects to be zero.
 */
gred_status gpu_plan_resident(struct gred_planner *planner, struct gred_pass *box,
                              unsigned streamed, gred_stage_planner *stage);

/* Zeroes the workspace first and fetches the verdicts last, in a plan that has any. */
gred_status gpu_finish_plan(struct gred_planner *planner);

#endif
