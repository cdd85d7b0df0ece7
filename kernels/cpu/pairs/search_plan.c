/* Cuts a search into passes and slices. */
#include <math.h>

#include "kernels/cpu/pairs/search.h"
#include "lib/planner.h"

/* Below this, waking another thread costs more than it saves. */
#define LEAST_CHUNK_ELEMENTS (1 << 16)

/* Scoring a row against this many queries takes about as long as reading it from memory. */
#define QUERIES_PER_READ 16

/* The most queries of a slice, and of the slices that share a chunk. More would gain little. */
#define MOST_QUERIES 256
#define MOST_SHARING_QUERIES 64

/* The words of all those queries must fit this part of the scratch memory. */
#define MOST_QUERY_WORDS (GRED_MAX_DEPTH + GRED_CHAINS)

/* If the shortlists of all queries would be larger, they are used again by several passes. */
#define USUAL_WORKSPACE (16 * GRED_MIB)
#define MOST_PASSES 64

/* The work of a row that enters a shortlist, in elements of the weight 1. */
#define FIND_WORK 40

static int64_t queries_that_fit(const struct gred_work *work)
{
    return MOST_QUERY_WORDS / cpu_query_words(work);
}

bool cpu_can_share(const struct gred_pass *pass, int64_t rows)
{
    return rows <= gred_min(MOST_SHARING_QUERIES, queries_that_fit(&pass->work));
}

/* It depends on the table alone, so that all searches of a table have the same chunks. */
static int64_t rows_per_chunk(const struct cpu_partitioner *cpu, const struct gred_work *work)
{
    int64_t depth = gred_max(work->dims[GRED_DEPTH_DIM].extent, GRED_CHAINS);
    int64_t share = gred_max(work->positions * depth / (8 * cpu->threads), LEAST_CHUNK_ELEMENTS);
    int64_t rows = gred_max(gred_min(share, cpu->slice_elements) / depth, 1);

    return gred_round_up(rows, rows > CPU_LINES_AT_ONCE ? CPU_LINES_AT_ONCE : CPU_PARTS);
}

/* Bands are equal, and are made smaller only if a thread would otherwise have nothing to do. */
static int64_t queries_per_slice(const struct cpu_partitioner *cpu, const struct gred_pass *pass)
{
    int64_t rows = pass->work.rows, most = gred_min(MOST_QUERIES, queries_that_fit(&pass->work));
    int64_t for_threads =
        gred_min(cpu->threads / gred_pass_chunks(pass), rows / MOST_SHARING_QUERIES);

    return gred_ceil_div(rows, gred_max(gred_ceil_div(rows, most), for_threads));
}

/* The work for one query and one row of the table. In random order, few rows enter a shortlist. */
static int64_t weight_of(const struct gred_pass *pass, bool reads)
{
    const struct gred_work *work = &pass->work;
    const struct gred_dim *depth = &work->dims[GRED_DEPTH_DIM];
    double rows = (double)gred_max(work->positions, 1), k = fmin(work->k, rows);
    double reading = !reads ? 0 : depth->stride[GRED_X] == work->size[GRED_X] ? 1 : 8;
    double per_element = reading / (double)pass->slice_rows + pass->word / 4.0 / QUERIES_PER_READ;

    return (int64_t)ceil((double)gred_max(depth->extent, GRED_CHAINS) * per_element +
                         FIND_WORK * (work->k + k * log2(rows / k)) / rows);
}

gred_status cpu_plan_search(struct gred_planner *planner, struct gred_pass *box)
{
    const struct cpu_partitioner *cpu = cpu_partitioner_of(planner->partitioner);
    struct gred_work *work = &box->work;
    struct gred_dim *queries = &work->dims[GRED_QUERY_DIM];
    int64_t all = work->rows, bytes = cpu_shortlist_bytes(work->k);
    int64_t passes = gred_min(gred_ceil_div(all * bytes, USUAL_WORKSPACE), MOST_PASSES);
    int64_t step = gred_ceil_div(all, passes);

    gred_pass_use_workspace(box, GRED_PER_ROW, gred_planner_reserve(planner, step * bytes),
                            GRED_STATE, 0);
    queries->stride[GRED_PER_ROW] = bytes;
    planner->plan->needs_zeros = true;
    work->chunk = rows_per_chunk(cpu, work);
    box->slice_chunks = 1;
    box->is_shareable = true;
    for (int64_t first = 0; first < all; first += step) {
        work->rows = queries->span = queries->valid = queries->extent = gred_min(step, all - first);
        box->slice_rows = queries_per_slice(cpu, box);
        box->weight = weight_of(box, true);
        box->rider_weight = weight_of(box, false);
        box->is_long = gred_pass_slice_work(box) > 2 * cpu->slice_elements;
        GRED_TRY(gred_planner_append(planner, box));
        for (int slot = 0; slot < GRED_SLOTS; slot++)
            box->operands[slot].offset += slot == GRED_PER_ROW ? 0 : step * queries->stride[slot];
    }
    return GRED_OK;
}
