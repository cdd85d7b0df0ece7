/*
 * Search. A slice scores one chunk of the table against a band of queries, a tile at a time, and
 * the slices of several jobs can do that together. Few scores come near the best k, and only those
 * are looked at one by one. The slice that is the last to end writes the results.
 *
 *   search_plan.c  cuts a search into passes and slices
 *   search.c       scores the tiles of a chunk
 *   seekers.c      takes one query from its scores to its results
 *   shortlist.c    keeps the best rows of a query from slice to slice
 */
#ifndef GRED_CPU_SEARCH_H
#define GRED_CPU_SEARCH_H

#include "kernels/cpu/pairs/pairs.h"
#include "kernels/cpu/pairs/shortlist.h"

/* The most lines in a tile. */
#define CPU_SEARCH_LINES 256

/* What a seeker holds before it takes the lock of its shortlist. */
#define CPU_HELD_FINDS 64

/* A query during one slice. */
struct cpu_seeker {
    /*
     * A sum that fails the first of these cannot beat the bar. The second is for the rows after the
     * bar's own, which lose a tie with it.
     */
    double bound, later_bound;
    int64_t bar_row;
    double squares; /* for a cosine: the query's sum of y y */

    const struct cpu_share *share;
    int64_t row;      /* in its pass */
    const char *mask; /* from the table's first row on; or NULL */
    int found;
    candidate *finds;
};

/* The sums of a tile for one query. They are words of the query's pass. */
struct cpu_scores {
    struct cpu_quads quads; /* in the whole table */
    const char *sums;
    const char *squares, *inverse_norms; /* of the rows, for a cosine */
};

/* The words that a query takes in scratch memory. The extra ones spread queries over the cache. */
static inline int64_t cpu_query_words(const struct gred_work *work)
{
    return gred_round_up(work->dims[GRED_DEPTH_DIM].extent, 2 * GRED_CHAINS) + GRED_CHAINS;
}

/* An operand of a share, at one of its queries; NULL if it has no elements. */
static inline char *cpu_share_operand(const struct cpu_share *share, int slot, int64_t row)
{
    const struct gred_pass *pass = share->pass;
    char *base = pass->work.dtype[slot] ? share->memory[pass->operands[slot].memory] : NULL;

    return base ? base + pass->operands[slot].offset +
                      row * pass->work.dims[GRED_QUERY_DIM].stride[slot]
                : NULL;
}

/* ---- seekers.c ---- */

/* For a seeker that has its share, row, squares and room for its finds. */
void cpu_seeker_begin(struct cpu_seeker *seeker);

/* Whether its mask chooses any of the rows. */
bool cpu_seeker_wants(const struct cpu_seeker *seeker, struct cpu_quads quads);

void cpu_seeker_look(struct cpu_seeker *seeker, const struct cpu_pair_kernels *kernels,
                     const struct cpu_scores *scores);

/* After the slice's last tile. */
void cpu_seeker_end(struct cpu_seeker *seeker, struct cpu_run *run);

#endif
