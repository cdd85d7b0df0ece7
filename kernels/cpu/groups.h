/*
 * Jobs with groups.
 *
 *   group_plan.c  chooses their passes
 *   labels.c      sorts positions by their labels, after which labels are handled like offsets
 *   groups.c      finds the groups of a slice, and runs each as if it were a whole row
 *   segments.c    runs many short groups of one row at once, each in a lane
 *   buckets.c     folds a row by its labels without sorting them, where that would take much memory
 *
 * A plan cannot depend on the offsets, so slices are cut in a way that suits any. Group g begins at
 * the *key* offsets[g] + g, and the keys are cut into *cells* of one size, a power of two. The
 * groups that begin in a cell are then a bounded amount of work, however short they are.
 *
 * A group that is longer than a cell is cut into *pieces* of a cell's size. Each belongs to the
 * cell that has its first key. So a cell has at most two pieces: a later one of a group that began
 * before it, and the first one of its own last group. Their states go to the workspace.
 */
#ifndef GRED_CPU_GROUPS_H
#define GRED_CPU_GROUPS_H

#include "kernels/cpu/run.h"

/* The phases of a GROUPS pass. Its chunks are cells, and GRED_PER_ROW has the states of pieces. */
enum {
    CPU_GROUPS_FOLD,   /* finishes the groups that fit a cell, and folds the pieces of others */
    CPU_GROUPS_MERGE,  /* merges the pieces of each long group, into a result or into the first */
    CPU_GROUPS_APPLY,  /* writes a row operator's outputs for each piece */
    CPU_GROUPS_BUCKETS /* does it all, as buckets.c; its chunks are ranges of groups */
};

/* What it has in work.own. */
enum {
    CPU_MAPS_ELEMENTS, /* whether each element has an output */
    CPU_CELL,          /* the keys in a cell, or the groups in a range */
    CPU_PIECE_STRIDE   /* bytes between a row's piece states, of which each cell has two */
};

/*
 * The phases of a SORT pass. Its chunks are parts of the labels. GRED_PER_ROW has a count for each
 * group in each part, GRED_OUT gets the members, and GRED_OFFSETS where those of each group begin.
 */
enum { CPU_SORT_COUNT, CPU_SORT_SCAN, CPU_SORT_SCATTER };

/* What it has in work.own. */
enum {
    CPU_SORT_PARTS,
    CPU_SORT_ROOM, /* for members */

    /* If the second is set, it scatters only the groups that begin at these keys, as far as they
       fit. */
    CPU_SORT_FIRST_KEY,
    CPU_SORT_END_KEY
};

/* ---- group_plan.c ---- */

gred_stage_planner cpu_plan_groups;

/*
 * Appends the passes that sort a box's labels, and gives the box their results: GRED_OFFSETS, and
 * in GRED_LABELS the i32 members. Positions that are in no group come after the last group's.
 */
gred_stage_planner cpu_plan_members;

/* The same with room for fewer members. The caller appends the last pass, once for each batch. */
gred_status cpu_plan_ranks(struct gred_planner *planner, struct gred_pass *box, int64_t room,
                           struct gred_pass *scatter);

const char *cpu_group_strategy(const struct gred_pass *pass);

/* Whether a band is one row, whose groups then fill the lanes. */
bool cpu_groups_fill_lanes(const struct gred_pass *pass);

/* ---- labels.c ---- */

void cpu_sort_labels(struct cpu_run *run, struct gred_slice slice);

/* ---- groups.c ---- */

void cpu_run_groups(struct cpu_run *run, struct gred_slice slice);

/* Where a group begins, clamped to an axis of `length`. Group G begins where the last one ends. */
int64_t cpu_group_start(const struct cpu_run *run, int64_t group, int64_t length);

/* How many groups begin before a key. */
int64_t cpu_groups_before(const struct cpu_run *run, int64_t key, int64_t length);

/* ---- segments.c. The band is one row. ---- */

#define CPU_MOST_SEGMENTS 512

/* Groups that follow each other. Number i is from `first + starts[i]` up to the next. */
struct cpu_segments {
    int64_t first, count;
    int32_t starts[CPU_MOST_SEGMENTS + 1 + CPU_MEMBER_SLACK];
};

/* The most positions that they may have in all, and in one. */
int64_t cpu_segments_room(const struct cpu_run *run);
int64_t cpu_longest_segment(const struct cpu_run *run);

/* Returns a state for each, in scratch. */
struct cpu_panel cpu_fold_segments(struct cpu_run *run, const struct cpu_segments *segments);
void cpu_normalize_segments(struct cpu_run *run, const struct cpu_segments *segments);

/* Writes the results of a group for each row of the band, or of `count` groups of a single row. */
void cpu_write_groups(const struct cpu_run *run, int64_t group, int64_t count,
                      struct cpu_panel states);

/* ---- buckets.c ---- */

/* The most groups that one slice has room for. */
int64_t cpu_most_buckets(const struct gred_pass *pass);
void cpu_fold_buckets(struct cpu_run *run, int64_t first_group, int64_t groups);

#endif
