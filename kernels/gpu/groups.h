/*
 * Jobs with groups on a GPU. Shared by the host and the GPU source.
 *
 * A plan cannot depend on the offsets. So group g begins at the *key* offsets[g] + g, and the keys
 * are cut into *cells* of one size. The groups that begin in a cell are a bounded amount of work,
 * however short they are, and one block takes them.
 *
 * A group that is longer than a cell is cut into *pieces* of a cell's size. Each belongs to the
 * cell that has its first key, so a cell has at most two: a later one of a group that began before
 * it, and the first one of its own last group. Their states go to the workspace.
 *
 * Labels are sorted first. That gives offsets, and the *members*: the positions in the order of
 * their groups. Offsets then count *ranks* among the members, rather than positions.
 */
#ifndef GRED_GPU_GROUPS_H
#define GRED_GPU_GROUPS_H

#include "lib/work.h"

/* The phases of a GROUPS pass. GRED_LEVELS has the cells, and GRED_PER_ROW the pieces' states. */
#define GPU_GROUPS_CELLS 0     /* finds what each cell has */
#define GPU_GROUPS_FOLD 1      /* finishes the groups that fit a cell, and folds the pieces */
#define GPU_GROUPS_NORMALIZE 2 /* the same, where each element has an output */
#define GPU_GROUPS_MERGE 3     /* merges a long group's pieces into the first, and finishes that */
#define GPU_GROUPS_APPLY 4     /* writes a row operator's outputs for each piece */

/* What it has in work.own. */
enum {
    GPU_CELL_KEYS,
    GPU_GROUP_COLUMNS, /* rows that a block takes side by side */
    GPU_GROUP_WORKERS, /* threads that share each of them */
    GPU_PIECE_STRIDE   /* bytes between a row's piece states */
};

enum { GPU_LATER_PIECE, GPU_FIRST_PIECE, GPU_CELL_PIECES };

struct gpu_piece {
    int64_t first, length;             /* in ranks; the length is 0 if there is no piece */
    int64_t group, first_cell, pieces; /* of the whole group */
};

struct gpu_cell {
    int64_t first_group, end_group; /* those that begin in it, and are not long */
    struct gpu_piece pieces[GPU_CELL_PIECES];
};

/*
 * The phases of a SORT pass, which is a stable radix sort by one digit of the labels after another.
 * Its chunks are parts of the labels. GRED_X has the members as the earlier digits left them, if
 * there are any, and GRED_OUT gets them anew. GRED_PER_ROW has a count for each value of the digit
 * in each part, and GRED_Y their totals.
 */
#define GPU_SORT_COUNT 0
#define GPU_SORT_SCAN 1    /* turns the counts into sums over earlier parts; a chunk is a value */
#define GPU_SORT_SCATTER 2 /* also writes GRED_OFFSETS, if the pass has that */
#define GPU_SORT_BOUNDS 3  /* finds the offsets among the members, after several digits */

/* What it has in work.own. */
enum { GPU_DIGIT_SHIFT, GPU_DIGIT_MASK, GPU_DIGIT_VALUES, GPU_SORT_PARTS };

#define GPU_MOST_DIGIT_BITS 10

#endif
