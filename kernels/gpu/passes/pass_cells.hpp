/*
 * Finds the groups and the pieces of each cell; see groups.h. Whatever the offsets hold, these lie
 * within the axis, and so do all the pieces of their groups.
 */
#include "kernels/gpu/groups.h"
#include "kernels/gpu/kernel/lists.hpp"

#if defined(PASS_GROUPS) && PHASE == GPU_GROUPS_CELLS

GRED_INLINE int64_t count_groups_before(const thread_context &self, int64_t key)
{
    int64_t groups = self.work->groups;
    int64_t low = saturate(key - self.inner.valid, 0, groups), high = saturate(key, 0, groups);

    while (low < high) {
        int64_t middle = (low + high) / 2;

        if (group_start(self, middle) + middle < key)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

GRED_INLINE gpu_piece find_piece(const thread_context &self, int64_t cell, int64_t group,
                                 bool is_first)
{
    int64_t keys = self.work->own[GPU_CELL_KEYS], first = group_start(self, group);
    int64_t length = group_start(self, group + 1) - first;
    int bits = __ffsll(keys) - 1;
    int64_t first_cell = (first + group) >> bits, skipped = (cell - first_cell) * keys;

    if (length <= keys || skipped < 0 || skipped >= length || is_first != (skipped == 0))
        return {};
    return {first + skipped, saturate(length - skipped, 0, keys), group, first_cell,
            (length + keys - 1) >> bits};
}

GRED_INLINE void run(params p, const thread_context &self)
{
    int64_t number = self.chunk * BLOCK + threadIdx.x, keys = self.work->own[GPU_CELL_KEYS];
    gpu_cell cell = {};

    if (number >= self.positions)
        return;
    cell.first_group = count_groups_before(self, number * keys);
    cell.end_group = saturate(count_groups_before(self, (number + 1) * keys), cell.first_group,
                              cell.first_group + keys);
    if (cell.first_group)
        cell.pieces[GPU_LATER_PIECE] = find_piece(self, number, cell.first_group - 1, false);
    if (cell.end_group > cell.first_group)
        cell.pieces[GPU_FIRST_PIECE] = find_piece(self, number, cell.end_group - 1, true);
    cell.end_group -= cell.pieces[GPU_FIRST_PIECE].length != 0;
    *GRED_GLOBAL(gpu_cell, self.row[GRED_LEVELS] + number * sizeof cell) = cell;
}

#endif
