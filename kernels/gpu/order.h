/*
 * Quantiles and histograms on a GPU. Shared by the host and the GPU source.
 *
 * Quantiles treat a row and a group alike, as a *series* of elements, in one of three ways:
 *
 *   short   a block sorts several in its registers
 *   longer  a block finds the key at each rank one digit after another, by counting the digits
 *           of the keys that agree with it so far. It reads the series again for each digit.
 *   long    the same, but many blocks count, and each digit takes two launches
 *
 * A plan cannot depend on the offsets. So a job with groups has the passes of all the ways that its
 * groups might need, and each pass skips the groups of the others.
 */
#ifndef GRED_GPU_ORDER_H
#define GRED_GPU_ORDER_H

#include "lib/work.h"

/* The phases of an ORDER pass. The chunks of all but the first are cells, if there are groups. */
#define GPU_ORDER_SORT 0   /* a chunk is a few groups, or else the whole row */
#define GPU_ORDER_SELECT 1 /* takes every digit of the longer series */
#define GPU_ORDER_COUNT 2  /* counts a digit in a chunk of the long ones */
#define GPU_ORDER_NARROW 3 /* finds that digit, and after the last one writes the results */

/* What it has in work.own. A TALLY pass has the first too. */
enum {
    GPU_ORDER_COLUMNS, /* rows that a block takes side by side */
    GPU_MOST_SORTED,   /* the greatest length of a short series: a power of two, or -1 */
    GPU_MOST_SELECTED, /* likewise of a longer one: a multiple of the cell */
    GPU_FIRST_Q,       /* of those that the pass finds */
    GPU_TARGETS,       /* its ranks, two for each q; a power of two, so the last q may repeat */
    GPU_RADIX_BITS,    /* of a digit */
    GPU_BITS_LEFT,     /* those of a key that earlier passes have not found */
    GPU_KEY_TYPE       /* the type of x, for a pass that does not read it */
};

/* These operators leave the slots free for the cells of groups.h, and the searches of long series.
 */
enum { GPU_ORDER_CELLS = GRED_TEMPERATURES, GPU_ORDER_SEARCHES = GRED_PER_ROW };

/* What is known of the key at one rank. */
struct gpu_target {
    uint64_t prefix;
    int64_t rank;    /* among the keys with that prefix */
    double fraction; /* of the way between the two ranks of its q; NaN if that has no result */
};

/* A search is a count of NaN, its targets, and a count for each value of each target's digit. */
#define GPU_SEARCH_BYTES(targets, bits) \
    (8 + (targets) * ((int64_t)sizeof(struct gpu_target) + (8 << (bits))))

/* The elements that a block counts at a time, and the counters that it has in shared memory. */
#define GPU_CHUNK_ELEMENTS 32768
#define GPU_COUNTERS 8192

/* The phases of a TALLY pass. Where blocks cannot store whole counts, they add to cleared ones. */
#define GPU_TALLY_STORE 0
#define GPU_TALLY_CLEAR 1
#define GPU_TALLY_ADD 2

/* What else it has in work.own. */
enum {
    GPU_TALLY_WORKERS = GPU_ORDER_COLUMNS + 1, /* threads that share a row */
    GPU_TALLY_COPIES /* of each count in shared memory; 0 if there is no room for any */
};

#endif
