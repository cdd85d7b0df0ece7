/* The means with which a device adds passes of its own to a plan; see struct gred_partitioner. */
#ifndef GRED_PLANNER_H
#define GRED_PLANNER_H

#include "lib/boxes.h"

struct gred_planner {
    struct gred_box_visitor visitor;
    const struct gred_problem *problem;
    const struct gred_partitioner *partitioner;
    struct gred_plan *plan;

    /* Boxes run one after another, and each uses the workspace again from `workspace_kept` on. */
    int64_t workspace_kept, workspace_used;
};

/* Appends a copy of a pass that has all the device's choices. */
gred_status gred_planner_append(struct gred_planner *planner, const struct gred_pass *pass);

/* Returns the offset of `bytes` of the workspace, which is aligned to 256. */
int64_t gred_planner_reserve(struct gred_planner *planner, int64_t bytes);

/* Folds the rows of `pass` into its outputs, through as many levels of states as it takes. */
gred_status gred_planner_add_fold(struct gred_planner *planner, struct gred_pass *pass);

/* Likewise selects the k best of each row, through as many levels of candidates as it takes. */
gred_status gred_planner_add_select(struct gred_planner *planner, struct gred_pass *pass);

/* Gives `slot` of `to` the memory, and the strides from row to row, of `from_slot` of `from`. */
void gred_pass_take_operand(struct gred_pass *to, int slot, const struct gred_pass *from,
                            int from_slot);
void gred_pass_drop_operand(struct gred_pass *pass, int slot);

/* Puts an operand with elements of `size` bytes in the workspace. All its strides become 0. */
void gred_pass_use_workspace(struct gred_pass *pass, int slot, int64_t offset, gred_dtype dtype,
                             int32_t size);

/*
 * Gives a pass over groups a GRED_PER_ROW with room for the states of two pieces in each chunk of
 * each row. Returns the bytes between a row's states.
 */
int64_t gred_planner_add_piece_states(struct gred_planner *planner, struct gred_pass *pass);

#endif
