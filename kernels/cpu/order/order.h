/*
 * Quantiles and histograms.
 *
 *   plan.c       chooses their passes
 *   reading.c    takes bands of rows, and reads their elements as keys
 *   quantiles.c  runs the rows and groups of a slice, and selects from those that scratch can hold
 *   search.c     finds the ranks of longer rows in a few sweeps over the input
 *   results.c    turns the keys that were found into results
 *   histogram.c  counts
 */
#ifndef GRED_CPU_ORDER_H
#define GRED_CPU_ORDER_H

#include "kernels/cpu/run.h"
#include "kernels/cpu/simd/order/tables.h"
#include "kernels/math/ranks.h"

/*
 * The phases of an ORDER pass. The first does it all. The others share a few long rows among the
 * threads, and GRED_PER_ROW then has the search of each row.
 */
enum { CPU_ORDER_ROWS, CPU_ORDER_SAMPLE, CPU_ORDER_SWEEP, CPU_ORDER_NARROW, CPU_ORDER_FINISH };

/* What it has in work.own. */
enum {
    CPU_ORDER_LENGTH,    /* of a row, or of the axis that has the groups */
    CPU_ORDER_MOST_HELD, /* the longest row whose keys are held in scratch */

    /*
     * Where the members of all groups would take too much memory, each pass has those of a batch:
     * the groups that begin in its cells. GRED_Y then has the labels. A group that has no room is
     * read as a whole row, in which the other groups are left out.
     */
    CPU_ORDER_FIRST_CELL
};

/* The phases of a TALLY pass. Rows of several chunks are cleared, and each chunk adds to them. */
enum { CPU_TALLY_ROWS, CPU_TALLY_CLEAR, CPU_TALLY_ADD };

/* The most rows that are searched at once. */
#define CPU_SEARCH_LANES 32

#define CPU_MOST_RANKS (2 * GRED_MAX_QUANTILES)

/* The ranks that the quantiles of `count` elements need: ascending, and each only once. */
struct cpu_ranks {
    int64_t count;
    int wanted;
    int64_t ranks[CPU_MOST_RANKS];
    struct quantile_place places[GRED_MAX_QUANTILES]; /* with indices into `ranks` */
};

/* One slice in progress. Only the first four members are for histograms too. */
struct cpu_order {
    struct cpu_run run;
    int64_t row;   /* the first of the band, or -1 */
    int64_t line;  /* how many rows from that one on lie at one stride */
    int64_t ahead; /* bytes from a line that is read to one that is prefetched, or 0 */

    const struct cpu_key_kernels *keys;
    int64_t word;
    int64_t unpaused; /* elements since the latest offer to pause */

    int k;
    double q[GRED_MAX_QUANTILES];          /* ascending */
    int64_t q_offsets[GRED_MAX_QUANTILES]; /* in the output */
    struct cpu_ranks ranks;                /* of the latest row */

    /* The positions of each row, or of its group, and where that lies in the output. */
    int64_t first, length, group_offset;
    int64_t label; /* of the only positions that are chosen, or -1 */
};

static inline const struct cpu_order *cpu_order_of(const struct cpu_run *run)
{
    return GRED_OWNER(run, const struct cpu_order, run);
}

static inline int64_t cpu_get_key(const struct cpu_order *order, const void *keys, int64_t at)
{
    return order->word == 4 ? ((const int32_t *)keys)[at] : ((const int64_t *)keys)[at];
}

static inline void cpu_put_key(const struct cpu_order *order, void *keys, int64_t at, int64_t key)
{
    if (order->word == 4)
        ((int32_t *)keys)[at] = (int32_t)key;
    else
        ((int64_t *)keys)[at] = key;
}

/* ---- reading.c ---- */

/* Makes the band as many of the `most` rows from `row` on as lie at one stride. */
void cpu_take_band(struct cpu_order *order, int64_t row, int64_t most);

/* Whether the band is best read as inner tiles. It also sets order->ahead for that. */
bool cpu_reads_inner(struct cpu_order *order);

/* Prefetches for a line that is being read. */
void cpu_fetch_ahead(const struct cpu_order *order, const char *elements, int64_t bytes);

/* Returns the mask of a tile at `first`, in scratch and with the tile's pitch; or NULL. */
uint8_t *cpu_read_mask(struct cpu_run *run, int64_t first, const struct cpu_tile *tile);

/* A tile in scratch for `count` keys of each row of the band. */
struct cpu_tile cpu_take_keys(struct cpu_order *order, int64_t count, bool is_inner);

/* Fills such a tile from position `first` on. Adds to `absent` what each row's mask leaves out. */
void cpu_read_keys(struct cpu_order *order, int64_t first, const struct cpu_tile *tile,
                   int64_t *absent);

/* Counts work, and now and then offers a pause. */
void cpu_count_work(struct cpu_order *order, int64_t elements);

/* ---- results.c ---- */

void cpu_read_q(struct cpu_order *order);

/* How many of a row's elements are ranked; see count_ranked(). */
static inline int64_t cpu_count_ranked(const struct cpu_order *order, int64_t absent, int64_t tops)
{
    return count_ranked(order->run.params, order->run.reads == GRED_I64, order->length, absent,
                        tops);
}

/* Valid until the next call. */
const struct cpu_ranks *cpu_ranks_for(struct cpu_order *order, int64_t count);

/* The two neighbours of some quantiles, for each row of the band. A fraction of NaN gives NaN. */
struct cpu_neighbours {
    char *lower, *upper;
    double *fractions;
};

struct cpu_neighbours cpu_take_neighbours(struct cpu_order *order, int quantiles);

/* Sets all k of one row, from the keys that were found at its ranks. */
void cpu_set_neighbours(const struct cpu_order *order, struct cpu_neighbours to, int64_t lane,
                        const struct cpu_ranks *ranks, const int64_t *found);

/* Writes the band's results for the `count` quantiles from `first` on. */
void cpu_write_quantiles(struct cpu_order *order, int first, int count, struct cpu_neighbours from);

/* ---- search.c ---- */

/* The bytes of one row's search, in a band of up to `lanes` rows. */
int64_t cpu_search_bytes(const struct gred_pass *pass, int64_t length, int64_t lanes);

/* Runs a whole search for each row of the band. */
void cpu_search_alone(struct cpu_order *order);

/* Runs the pass's phase of the band's searches in the workspace. */
void cpu_search_together(struct cpu_order *order, int64_t chunk);

#endif
