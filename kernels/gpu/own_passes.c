#include "kernels/gpu/own_passes.h"

const struct gpu_own_kind *const gpu_own_kinds[GRED_PASS_KINDS] = {
    [GRED_PASS_CHECK] = &gpu_check_kind,   [GRED_PASS_COPY] = &gpu_copy_kind,
    [GRED_PASS_SORT] = &gpu_sort_kind,     [GRED_PASS_GROUPS] = &gpu_groups_kind,
    [GRED_PASS_ORDER] = &gpu_order_kind,   [GRED_PASS_TALLY] = &gpu_tally_kind,
    [GRED_PASS_SEARCH] = &gpu_search_kind,
};

struct gred_pass gpu_line_pass(enum gred_pass_kind kind, int phase, int64_t length, int64_t chunk)
{
    return (struct gred_pass){.kind = kind,
                              .word = 4,
                              .work = {.rows = 1,
                                       .positions = length,
                                       .chunk = chunk,
                                       .kept_rank = 1,
                                       .reduced_rank = 1,
                                       .phase = phase,
                                       .dims = {gred_plain_dim(1), gred_plain_dim(length)}}};
}

struct gpu_spec gpu_bare_spec(const struct gred_pass *pass)
{
    return (struct gpu_spec){.kind = pass->kind,
                             .phase = (int32_t)pass->work.phase,
                             .word = 4,
                             .kept = pass->work.kept_rank == 1 ? GPU_FLAT : GPU_GENERAL,
                             .block = GPU_LINE_BLOCK,
                             .columns = 1,
                             .width = 1,
                             .threads_per_row = GPU_LINE_BLOCK,
                             .run = 1,
                             .steps = 1,
                             .packet = 1,
                             .rounds = 1,
                             .tiles = 1};
}

gred_status gpu_append(struct gred_planner *planner, struct gred_pass *pass)
{
    struct gpu_partitioner partitioner = *gpu_partitioner_of(planner);
    struct gpu_spec spec = gpu_spec_of(pass);
    bool staged = false;

    for (int slot = 0; slot < GRED_SLOTS; slot++)
        staged |= pass->work.dtype[slot] && gpu_is_on_host(&partitioner, pass, slot);
    if (!staged)
        partitioner.piece_bytes = 0;
    pass->weight = gred_max(pass->weight, 1);

    /* However little a block does, a slice must not have more threads than a launch can. */
    partitioner.slice_elements =
        gred_min(partitioner.slice_elements,
                 INT32_MAX / spec.block * gred_clamp(pass->work.positions, 1, pass->work.chunk));
    gpu_cut_into_slices(&partitioner, pass, &spec);
    planner->plan->needs_device_memory = true;
    return gred_planner_append(planner, pass);
}
