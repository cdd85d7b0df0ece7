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

/* The same for a batch of groups, whose first member goes first. Most labels are of others. */
static void scatter_batch(struct cpu_run *run, int64_t part, int32_t *members)
{
    const struct gred_work *work = run->work;
    int64_t length = work->positions, first = part * work->chunk;
    int64_t end = gred_min(first + work->chunk, length);
    int64_t first_group = cpu_groups_before(run, work->own[CPU_SORT_FIRST_KEY], length);
    uint64_t groups =
        (uint64_t)(cpu_groups_before(run, work->own[CPU_SORT_END_KEY], length) - first_group);
    uint32_t first_rank = (uint32_t)cpu_group_start(run, first_group, length);
    uint32_t *counts = counts_of_part(run, part), room = (uint32_t)work->own[CPU_SORT_ROOM];
    uint64_t labels[BLOCK_LABELS];
    int32_t places[BLOCK_LABELS];

    for (; groups && first < end && !run->is_abandoned; first += BLOCK_LABELS) {
        int64_t count = gred_min(BLOCK_LABELS, end - first), found = 0;

        cpu_read_list(run, GRED_LABELS, first, count, GRED_I64, labels);
        for (int32_t i = 0; i < count; i++) {
            places[found] = i;
            found += labels[i] - (uint64_t)first_group < groups;
        }
        for (int64_t i = 0; i < found; i++) {
            uint32_t rank = counts[labels[places[i]]]++ - first_rank;

            if (rank < room)
                __atomic_store_n(&members[rank], (int32_t)first + places[i], __ATOMIC_RELAXED);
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
    else if (run->work->own[CPU_SORT_END_KEY])
        scatter_batch(run, slice.first_chunk, (int32_t *)(void *)cpu_operand(run, GRED_OUT));
    else
        walk_part(run, slice.first_chunk, (int32_t *)(void *)cpu_operand(run, GRED_OUT));
}
