/* Moves tiles whose positions are scattered over the reduced axis: the members of a group. */
#include "kernels/cpu/run.h"

#define BLOCK_ELEMENTS 512

struct scattered {
    char *row;
    const int32_t *members;
    int64_t count, step;
};

static inline __attribute__((always_inline)) void copy_as(struct scattered line, char *packed,
                                                          int64_t size, bool scatters)
{
    for (int64_t i = 0; i < line.count; i++)
        if (scatters)
            memcpy(line.row + line.members[i] * line.step, packed + i * size, (size_t)size);
        else
            memcpy(packed + i * size, line.row + line.members[i] * line.step, (size_t)size);
}

static void copy_elements(struct scattered line, char *packed, int64_t size, bool scatters)
{
    if (size == 1)
        copy_as(line, packed, 1, scatters);
    else if (size == 2)
        copy_as(line, packed, 2, scatters);
    else if (size == 4)
        copy_as(line, packed, 4, scatters);
    else
        copy_as(line, packed, 8, scatters);
}

/* The mover works on a packed copy of each block of the line. */
static void move_scattered(const struct cpu_run *run, int slot, char *values, struct scattered line,
                           int64_t item, cpu_line_mover *move)
{
    uint64_t packed[BLOCK_ELEMENTS];
    int64_t size = run->work->size[slot];
    bool writes = gred_slot_is_output(slot);

    for (int64_t done = 0; done < line.count; done += BLOCK_ELEMENTS) {
        struct scattered block = {line.row, line.members + done,
                                  gred_min(BLOCK_ELEMENTS, line.count - done), line.step};

        if (!writes || run->params->beta != 0)
            copy_elements(block, (char *)packed, size, false);
        move(run, slot, values + done * item, (char *)packed, size, block.count);
        if (writes)
            copy_elements(block, (char *)packed, size, true);
    }
}

void cpu_move_members(const struct cpu_run *run, int slot, int64_t first,
                      const struct cpu_tile *tile, int64_t item, cpu_line_mover *move)
{
    const int32_t *members = run->members + first;
    int64_t lane_stride = run->lane_stride[slot], step = gred_reduced_dims(run->work)->stride[slot];

    if (!tile->count) /* an empty input has no memory */
        return;
    for (int64_t line = 0; line < (tile->is_inner ? tile->lanes : tile->count); line++) {
        char *values = (char *)tile->data + line * tile->pitch * item;

        if (tile->is_inner)
            move_scattered(run, slot, values,
                           (struct scattered){run->band[slot] + line * lane_stride, members,
                                              tile->count, step},
                           item, move);
        else
            move(run, slot, values, run->band[slot] + members[line] * step, lane_stride,
                 tile->lanes);
    }
}
