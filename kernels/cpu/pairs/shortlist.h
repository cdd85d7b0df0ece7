/*
 * The best rows that one query has found so far. All the slices of a search add to the same list,
 * in the workspace, so that its size depends on neither the table nor the threads. It starts as
 * zeros.
 *
 * A list takes candidates unsorted until it is full, and then keeps the best k, or a few more. The
 * worst of those is the bar for later ones. No two candidates are equal, so the order of their
 * coming does not matter.
 */
#ifndef GRED_CPU_SHORTLIST_H
#define GRED_CPU_SHORTLIST_H

#include <stdatomic.h>

#include "kernels/math/candidates.h"

struct cpu_shortlist {
    atomic_bool is_locked;
    bool has_bar;
    int32_t count;
    int64_t chunks_done;
    candidate bar;
    candidate entries[];
};

int64_t cpu_shortlist_bytes(int k);

/* Adds some candidates, or none. Returns the bar. */
candidate cpu_shortlist_add(struct cpu_shortlist *list, int k, const candidate *found, int count);

/*
 * Notes that one of the table's chunks is done. After the last, it writes the k winners, best
 * first, leaves the list as new and returns true. `winners` must have as many bytes as a list.
 */
bool cpu_shortlist_close(struct cpu_shortlist *list, int k, int64_t chunks, candidate *winners);

#endif
