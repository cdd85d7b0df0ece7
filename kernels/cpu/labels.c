/* A stable counting sort of positions by their labels. Those in no group count as group G. */
#include "kernels/cpu/groups.h"

#define BLOCK_LABELS 1024

static uint32_t *counts_of_part(const struct cpu_run *run, int64_t part)
{
    return (uint32_t *)(void *)cpu_operand(run, GRED_PER_ROW) + part * (run->work->groups + 1);
}

/*
 * Advances the count of each label's group. With `members`, the count is where the label's position
 * goes. If the labels have changed since they were counted, that may be beyond the last member.
 */
static void walk_part(struct cpu_run *run, int64_t part, int32_t *members)
{
    const struct gred_work *work = run->work;
    uint64_t groups = (uint64_t)work->groups, labels[BLOCK_LABELS];
    uint32_t *counts = counts_of_part(run, part), length = (uint32_t)work->positions;
    int64_t first = part * work->chunk, end = gred_min(first + work->chunk, length);

    for (; first < end && !run->is_abandoned; first += BLOCK_LABELS) {
        int64_t count = gred_min(BLOCK_LABELS, end - first);

        cpu_read_list(run, GRED_LABELS, first, count, GRED_I64, labels);
        for (int64_t i = 0; i < count; i++) {
            uint32_t rank = counts[labels[i] < groups ? labels[i] : groups]++;

            if (members && rank < length) /* another part may then write it too */
                __atomic_store_n(&members[rank], (int32_t)(first + i), __ATOMIC_RELAXED);
        }
        cpu_offer_pause(run, count);
    }
}

/* Replaces each count by the rank of the first position that it stands for. */
static void scan_counts(struct cpu_run *run)
{
    uint32_t *starts = (uint32_t *)(void *)cpu_operand(run, GRED_OFFSETS), rank = 0;
    int64_t parts = run->work->own[CPU_SORT_PARTS];

    for (int64_t group = 0; group <= run->work->groups && !run->is_abandoned; group++) {
        starts[group] = rank;
        for (int64_t part = 0; part < parts; part++) {
            uint32_t *count = counts_of_part(run, part) + group, members = *count;

            *count = rank;
            rank += members;
        }
        if ((group + 1) % BLOCK_LABELS == 0)
            cpu_offer_pause(run, BLOCK_LABELS * parts);
    }
}

void cpu_sort_labels(struct cpu_run *run, struct gred_slice slice)
{
    if (run->work->phase == CPU_SORT_SCAN)
        scan_counts(run);
    else if (run->work->phase == CPU_SORT_COUNT)
        walk_part(run, slice.first_chunk, NULL);
    else
        walk_part(run, slice.first_chunk, (int32_t *)(void *)cpu_operand(run, GRED_OUT));
}
