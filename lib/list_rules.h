/*
 * The rules for the entries of a job's lists. Shared by the host and the GPU source.
 *
 * A list may lie in a GPU's memory, so it is a device that checks it, in a pass before all others.
 * That pass leaves its verdict in the workspace. A client can still rewrite the list afterwards, so
 * every kernel that uses an entry must read it only once, and clamp what it has read.
 */
#ifndef GRED_LIST_RULES_H
#define GRED_LIST_RULES_H

#include "lib/locate.h"

enum gred_list_rule {
    GRED_RULE_OFFSETS, /* they ascend, from 0 at least to `limit` at most */
    GRED_RULE_LABELS,  /* each is below `limit` */
    GRED_RULE_Q,       /* each is from 0 to 1 */
    GRED_RULE_EDGES    /* they ascend, and none is NaN */
};

/*
 * A CHECK pass reads one list as its GRED_X: a single row, with an entry at each position. Its
 * `phase` is the rule, and own[GRED_CHECK_LIMIT] the limit. Its GRED_OUT is a verdict.
 */
enum { GRED_CHECK_LIMIT };

/* A verdict is 0 at first. Each bad entry raises it to this, so that the first of them prevails. */
GRED_INLINE int64_t gred_verdict_on(int64_t position, int64_t length)
{
    return length - position;
}

/* The first entry is its own `previous`. */
GRED_INLINE int gred_integer_breaks(int rule, int64_t previous, int64_t entry, int64_t limit)
{
    if (rule == GRED_RULE_LABELS)
        return entry >= limit;
    return (entry < previous) | (entry < 0) | (entry > limit);
}

GRED_INLINE int gred_real_breaks(int rule, double previous, double entry)
{
    return rule == GRED_RULE_Q ? !(entry >= 0 && entry <= 1) : !(entry >= previous);
}

#endif
