/* The members of each group of a trial, in the order of their indices. */
#ifndef CONFORMANCE_GROUPING_H
#define CONFORMANCE_GROUPING_H

#include "trial.h"

struct grouping {
    int64_t groups;
    int64_t *starts; /* group g has members[starts[g]] up to members[starts[g + 1]] */
    int64_t *members;
};

/* The trial's list must be valid. Without one, the whole row is one group. */
struct grouping grouping_of(const struct trial *trial);
void grouping_free(struct grouping *grouping);

static inline int64_t group_size(const struct grouping *grouping, int64_t group)
{
    return grouping->starts[group + 1] - grouping->starts[group];
}

static inline const int64_t *group_members(const struct grouping *grouping, int64_t group)
{
    return grouping->members + grouping->starts[group];
}

#endif
