#include "grouping.h"

static void sort_by_labels(struct grouping *grouping, const struct tensor *labels)
{
    int64_t length = labels->shape.extents[0], *starts = grouping->starts;

    /* Each start is first the end of its group, and moves down as the group fills from the back. */
    for (int64_t i = 0; i < length; i++)
        if (tensor_get(labels, i) >= 0)
            starts[(int64_t)tensor_get(labels, i)]++;
    for (int64_t group = 1; group <= grouping->groups; group++)
        starts[group] += starts[group - 1];
    for (int64_t i = length - 1; i >= 0; i--)
        if (tensor_get(labels, i) >= 0)
            grouping->members[--starts[(int64_t)tensor_get(labels, i)]] = i;
}

struct grouping grouping_of(const struct trial *trial)
{
    int64_t length = shape_count(&trial->tensors[X].shape, trial->reduced);
    struct grouping grouping = {.groups = trial_groups(trial)};

    grouping.starts = needed(calloc(grouping.groups + 1, sizeof *grouping.starts));
    grouping.members = allocate(length * (int64_t)sizeof *grouping.members);
    for (int64_t i = 0; i < length; i++)
        grouping.members[i] = i;
    if (trial_has(trial, LABELS))
        sort_by_labels(&grouping, &trial->tensors[LABELS]);
    else if (trial_has(trial, OFFSETS))
        for (int64_t group = 0; group <= grouping.groups; group++)
            grouping.starts[group] = (int64_t)tensor_get(&trial->tensors[OFFSETS], group);
    else
        grouping.starts[1] = length;
    return grouping;
}

void grouping_free(struct grouping *grouping)
{
    free(grouping->starts);
    free(grouping->members);
}
