/* Cuts a pass into chunks and slices for the GPU. */
#include "kernels/gpu/own_passes.h"

/* How many (row, chunk) cells a slice may have. */
static int64_t cells_per_slice(const struct gpu_partitioner *partitioner,
                               const struct gred_pass *pass)
{
    int64_t positions = gred_clamp(pass->work.positions, 1, pass->work.chunk);
    int64_t cells = partitioner->slice_elements / pass->weight / positions;

    if (!partitioner->piece_bytes)
        return cells;

    /* A packed row may be padded to a whole number of packets. */
    int64_t padded =
        positions > GPU_PACKET_BYTES ? gred_round_up(positions, GPU_PACKET_BYTES) : positions;
    int64_t bytes = gred_pass_bytes(pass, 1, padded);

    return gred_min(cells, (partitioner->piece_bytes - GRED_SLOTS * GPU_PIECE_ALIGNMENT) / bytes);
}

void gpu_cut_into_slices(const struct gpu_partitioner *partitioner, struct gred_pass *pass,
                         const struct gpu_spec *spec)
{
    int64_t cells = gred_max(cells_per_slice(partitioner, pass), spec->width);
    int64_t chunks = gred_pass_chunks(pass);

    if (pass->is_outer) {
        pass->slice_rows = gred_min(cells, pass->work.rows) / spec->width * spec->width;
        pass->slice_chunks = gred_min(cells / pass->slice_rows, chunks);
    } else {
        pass->slice_chunks = gred_min(cells, chunks);
        pass->slice_rows = cells / pass->slice_chunks;
    }
}

static void partition(const struct gred_partitioner *base, struct gred_pass *pass)
{
    const struct gpu_partitioner *partitioner =
        GRED_OWNER(base, const struct gpu_partitioner, base);
    bool small = partitioner->generic && pass->kind != GRED_PASS_MERGE &&
                 pass->kind != GRED_PASS_SELECT && pass->kind != GRED_PASS_PAIRS;

    pass->strategy = (int)(small || pass->kind == GRED_PASS_ZERO
                               ? GPU_GENERIC
                               : gpu_choose_strategy(pass, partitioner->piece_bytes));

    struct gpu_spec spec = gpu_spec_of(pass);

    /* Sorting k winners is the only work here that far outlasts reading. The figure is a guess. */
    if (pass->kind == GRED_PASS_SELECT)
        pass->weight += pass->work.k / 32;
    pass->work.chunk = gred_max(gpu_tile_positions(&spec) * spec.tiles,
                                pass->kind == GRED_PASS_PAIRS ? GRED_PAIR_BLOCK : 2);
    gpu_cut_into_slices(partitioner, pass, &spec);
}

static const char *strategy_name(const struct gred_pass *pass)
{
    const struct gpu_own_kind *own = gpu_own_kinds[pass->kind];

    return own ? own->strategy_name(pass) : gpu_strategy_names[pass->strategy];
}

struct gpu_partitioner gpu_partitioner(const struct gred_problem *problem, int64_t slice_elements,
                                       int64_t piece_bytes)
{
    int64_t positions = problem->recipe.params.count;
    int64_t rows =
        problem->views[GRED_OUT].count /
        (gred_problem_applies(problem) ? gred_max(positions, 1) : gred_max(problem->k, 1));
    unsigned on_host = 0;

    for (int slot = 0; piece_bytes && slot < GRED_SLOTS; slot++)
        on_host |= (unsigned)(problem->views[slot].count != 0) << slot;
    return (struct gpu_partitioner){.base =
                                        {
                                            .partition = partition,
                                            .strategy_name = strategy_name,
                                            .plan_check = gpu_plan_check,
                                            .plan_groups = gpu_plan_groups,
                                            .plan_quantiles = gpu_plan_quantiles,
                                            .plan_histogram = gpu_plan_histogram,
                                            .plan_search = gpu_plan_search,
                                            .finish = gpu_finish_plan,
                                        },
                                    .slice_elements = slice_elements,
                                    .piece_bytes = piece_bytes,
                                    .generic = rows <= gpu_tuning.generic_rows_up_to &&
                                               positions <= GRED_ROW_CHUNK,
                                    .on_host = on_host};
}
