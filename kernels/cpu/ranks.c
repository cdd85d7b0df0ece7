/*
 * topk of many rows at once, one in each lane. That has no branches and no cost for each row, so it
 * beats the heaps of select.c if the rows are short, or lie side by side and k is small.
 */
#include "kernels/cpu/run.h"

#define LONGEST_INNER_ROW 256
#define MOST_K_OF_LONG_ROWS 16
#define LEAST_ROWS 8

/* A band has a multiple of this many rows. */
#define BAND_STEP 32

bool cpu_ranks_in_lanes(const struct gred_pass *pass)
{
    const struct gred_work *work = &pass->work;

    return pass->kind == GRED_PASS_SELECT && !pass->row && !work->dtype[GRED_WHERE] &&
           !work->dtype[GRED_TEMPERATURES] && work->dtype[GRED_X] != GRED_STATE &&
           work->dtype[GRED_OUT] != GRED_STATE && work->reduced_rank == 1 &&
           work->dims[0].extent >= LEAST_ROWS &&
           (work->positions <= LONGEST_INNER_ROW ||
            (pass->is_outer && work->k <= MOST_K_OF_LONG_ROWS));
}

static void write_ranks(struct cpu_run *run, struct cpu_panel ranks)
{
    char *out = run->band[GRED_OUT], *indices = run->band[GRED_INDICES], *mark = run->scratch;
    const struct gred_params *given = run->params;
    struct gred_params own = *given;

    own.step = own.smallest ? GRED_STEP_MIN : GRED_STEP_PLAIN;
    run->params = &own;
    for (int rank = 0; rank < run->work->k; rank++, run->scratch = mark) {
        struct gred_place at = gred_locate_on_k_axis(run->work, rank);

        run->band[GRED_OUT] = out + at.offset[GRED_OUT];
        run->band[GRED_INDICES] = indices ? indices + at.offset[GRED_INDICES] : NULL;
        cpu_write_states(run, 0, cpu_rank_of(ranks, rank));
    }
    run->params = given;
}

static void rank_band(struct cpu_run *run, int64_t chunk)
{
    const struct gred_work *work = run->work;
    struct cpu_panel ranks = cpu_take_panel(run, 2 * work->k, run->lanes);
    int64_t first = 0;
    char *mark = run->scratch;

    (void)chunk;
    for (struct cpu_tile tile; first < work->positions && !run->is_abandoned;
         first += tile.count, run->scratch = mark) {
        cpu_read_tile(run, GRED_X, first, gred_min(run->leaf, work->positions - first), &tile);
        tile.weight = gred_reduced_dims(work)->weight;
        tile.index = first * tile.weight + run->params->index_offset;
        run->fold->rank(run->params, &tile, first, work->k, ranks);
    }
    if (!run->is_abandoned)
        write_ranks(run, ranks);
}

/* The ranks of a band, and its tile if that is transposed, should stay in the first-level cache. */
void cpu_rank_in_lanes(struct cpu_run *run, struct gred_slice slice)
{
    const struct gred_work *work = run->work;
    int64_t words = 2 * work->k + (run->pass->is_outer ? 0 : work->positions);

    run->transposed = !run->pass->is_outer && work->positions > 1;
    run->most_lanes =
        gred_max(2 * CPU_TILE_BYTES / run->pass->word / words / BAND_STEP, 1) * BAND_STEP;
    run->leaf = run->transposed ? work->positions
                                : gred_max(CPU_TILE_BYTES / run->pass->word /
                                               gred_min(run->most_lanes, work->dims[0].extent),
                                           4);
    cpu_for_each_band(run, slice, rank_band);
}
