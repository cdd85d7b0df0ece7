/* Cuts a pass into chunks and slices for the CPU. */
#include "kernels/cpu/groups.h"

/* Below this, waking another thread costs more than it saves. */
#define LEAST_SLICE_ELEMENTS (1 << 16)

/* With shorter chunks the states in the workspace would be a noticeable share of the traffic. */
#define LEAST_CHUNK 256
#define LEAST_INPUT_PER_STATE_BYTE 64
#define LEAST_INPUT_PER_CANDIDATE 16

/* If each row of an inner reduction has many runs, it is best read with this many neighbours. */
#define NEIGHBOURS 32

/* The rows that are read together: CPU_PARTS lines if those are short, and otherwise one. */
static int64_t rows_in_parts(const struct gred_pass *pass)
{
    int64_t line = pass->work.dims[0].extent, in_parts = CPU_PARTS * line;

    return cpu_short_line_bytes(pass) && in_parts <= pass->work.rows ? in_parts : line;
}

/* The rows in a band of a row operator, or fewer if that would leave a thread without work. */
static int64_t rows_to_normalize(const struct gred_work *work, int threads)
{
    int64_t chunks = gred_max(work->positions / GRED_ROW_CHUNK, 1);

    return gred_clamp(gred_round_up(work->rows * chunks / threads, NEIGHBOURS), NEIGHBOURS,
                      cpu_row_band(work));
}

/* The fewest rows that a slice should have, if it has `length` positions of each. */
static int64_t wanted_rows(const struct gred_pass *pass, int threads, int64_t budget,
                           int64_t length)
{
    const struct gred_work *work = &pass->work;
    int64_t line = work->dims[0].extent, in_step = rows_in_parts(pass);

    if (!pass->is_outer && work->reduced_rank == 1 && cpu_pass_chooses(pass) && !work->groups)
        return gred_min(CPU_MOST_LANES, line); /* which may share their mask and weights */
    if (!pass->is_outer)
        return work->reduced_rank > 1 && !pass->row && !work->k ? gred_min(NEIGHBOURS, line) : 1;
    if (work->k)
        return gred_min(2 * NEIGHBOURS, line);
    if (pass->row)
        return gred_min(rows_to_normalize(work, threads), line);
    if (in_step > line && in_step * length <= budget)
        return in_step;
    return gred_min(gred_clamp(budget / length, 256, CPU_BAND_ROWS), line);
}

/*
 * topk's state is k candidates, and its chunks are long to match. Only a job that would then have
 * too few slices for its threads gets shorter ones, and there are few of those.
 */
static int64_t least_chunk_to_select(const struct gred_pass *pass, int threads, int64_t band)
{
    const struct gred_work *work = &pass->work;
    int64_t state_bytes = work->k * (int64_t)sizeof(struct gred_candidate);
    int64_t for_states = LEAST_INPUT_PER_STATE_BYTE * state_bytes / work->size[GRED_X];
    int64_t for_threads = work->rows / band * work->positions / (2 * threads);

    return gred_pow2_ceil(
        gred_max(gred_min(for_states, for_threads), LEAST_INPUT_PER_CANDIDATE * work->k));
}

static int64_t least_chunk(const struct gred_pass *pass, int threads, int64_t budget)
{
    int64_t state_bytes = gred_folds[pass->fold].fields * pass->word;
    int64_t for_states =
        LEAST_INPUT_PER_STATE_BYTE * state_bytes / gred_max(pass->work.size[GRED_X], 1);
    int64_t states = gred_pass_is_grouped(pass) ? 2 : 1; /* for each chunk */

    if (pass->kind == GRED_PASS_SELECT)
        return least_chunk_to_select(pass, threads, wanted_rows(pass, threads, budget, 1));
    if (pass->row)
        return GRED_ROW_CHUNK;
    if (pass->kind == GRED_PASS_PAIRS)
        return GRED_PAIR_BLOCK;
    return gred_clamp(gred_pow2_floor(budget), 2,
                      states * gred_pow2_ceil(gred_max(for_states, LEAST_CHUNK)));
}

/*
 * Rounds to whole lines of the input. Failing that, it rounds to whole vectors of rows, so that no
 * two slices share a cache line of the output.
 */
static int64_t round_rows(const struct gred_pass *pass, int64_t rows)
{
    int64_t line = rows >= rows_in_parts(pass) ? rows_in_parts(pass) : pass->work.dims[0].extent;

    if (pass->is_outer && rows >= line)
        return rows / line * line;
    return rows > 64 ? gred_round_up(rows, 64) : rows >= 8 ? gred_pow2_floor(rows) : rows;
}

static void partition(const struct gred_partitioner *base, struct gred_pass *pass)
{
    const struct cpu_partitioner *partitioner = cpu_partitioner_of(base);
    struct gred_work *work = &pass->work;
    int64_t positions = gred_max(work->positions, 1);
    int64_t weight = pass->weight = cpu_weight_of(pass);
    int64_t fair_share = gred_max(work->rows * positions / (8 * partitioner->threads),
                                  LEAST_SLICE_ELEMENTS / weight);
    int64_t budget = gred_max(gred_min(fair_share, partitioner->slice_elements / weight), 2);
    int64_t least = least_chunk(pass, partitioner->threads, partitioner->slice_elements);
    int64_t band = wanted_rows(pass, partitioner->threads, budget, gred_min(least, positions));

    work->chunk = pass->keeps_chunks ? least : gred_max(gred_pow2_floor(budget / band), least);
    if (pass->kind == GRED_PASS_NORMALIZE)
        work->chunk =
            gred_max(gred_pow2_floor(gred_min(CPU_SAVED_WORDS, partitioner->slice_elements) / band),
                     GRED_ROW_CHUNK);
    work->chunk = gred_min(work->chunk, gred_max(gred_pow2_ceil(positions), least));

    pass->slice_rows = gred_max(round_rows(pass, budget / gred_min(work->chunk, positions)), band);
    pass->slice_chunks = 1;

    /* A band of columns cannot be cut smaller without slowing it, and topk's work depends on the
     * data. */
    pass->is_long = pass->kind == GRED_PASS_SELECT || (pass->row && pass->is_outer) ||
                    gred_pass_slice_work(pass) > 2 * partitioner->slice_elements;
}

static const char *strategy_name(const struct gred_pass *pass)
{
    if (pass->kind == GRED_PASS_SORT || pass->kind == GRED_PASS_GROUPS)
        return cpu_group_strategy(pass);
    if (pass->kind == GRED_PASS_ORDER || pass->kind == GRED_PASS_TALLY)
        return cpu_order_strategy(pass);
    return pass->is_outer ? "columns" : "rows";
}

struct cpu_partitioner cpu_partitioner(int threads, int64_t slice_elements)
{
    return (struct cpu_partitioner){{.partition = partition,
                                     .strategy_name = strategy_name,
                                     .plan_check = cpu_plan_check,
                                     .plan_groups = cpu_plan_groups,
                                     .plan_quantiles = cpu_plan_quantiles,
                                     .plan_histogram = cpu_plan_histogram,
                                     .plan_search = cpu_plan_search},
                                    threads,
                                    slice_elements};
}
