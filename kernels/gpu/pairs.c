/* The geometry of the kernels for pairs; see passes/pass_pairs.hpp and pass_contrast.hpp. */
#include "kernels/gpu/strategy.h"
#include "lib/util.h"

/* With more threads, the inputs of a chunk might not fit the least gpu-piece-bytes. */
#define BLOCK 256
#define MOST_CHAINS 8 /* in a thread */
#define LINE_BYTES 128

/* Small passes have only three lengths, so that they need few kernels. */
static int64_t blocks_in_row(const struct gred_pass *pass, bool is_bulk)
{
    int64_t blocks = gred_pow2_ceil(gred_ceil_div(pass->work.positions, GRED_PAIR_BLOCK));

    return is_bulk || blocks <= 1 ? gred_max(blocks, 1) : blocks <= 8 ? 8 : BLOCK;
}

void gpu_shape_pairs(struct gpu_spec *spec, const struct gred_pass *pass)
{
    const struct gred_work *work = &pass->work;
    bool is_bulk = spec->alone;
    int64_t size = gred_max(work->size[GRED_X], work->size[GRED_Y]);
    bool contrasts = gred_is_contrast(pass->fold);
    int all = contrasts ? GRED_CONTRAST_CHAINS : GRED_CHAINS;
    int64_t packet = contrasts ? 1 : gred_min(GPU_PACKET_BYTES / size, MOST_CHAINS);
    int64_t chains = is_bulk ? gred_min(gred_pow2_ceil(work->positions), all) : all;

    spec->phase = work->params.metric;
    spec->replaces_nan =
        (work->params.replace_nan || work->params.omit_nan) && !gred_pass_is_exact(pass);
    spec->block = BLOCK;
    spec->steps = is_bulk && work->positions <= all ? 1 : GRED_PAIR_BLOCK / all;
    spec->addressing = work->reduced_rank == 1 ? GPU_FLAT : GPU_GENERAL;
    if (pass->strategy == GPU_PAIR_COLUMNS) {
        int64_t side_by_side = work->dims[0].extent;

        spec->width = spec->packet = side_by_side % packet ? 1 : (int)packet;
        spec->columns = (int)gred_min(
            gred_min(gred_pow2_ceil(side_by_side / spec->width), LINE_BYTES / (spec->width * size)),
            BLOCK / chains);
        spec->columns = (int)gred_min(spec->columns, 32);
    } else {
        spec->run = spec->packet = (int)gred_min(packet, chains);
    }
    spec->threads_per_row =
        (int)gred_min(chains / spec->run * blocks_in_row(pass, is_bulk), BLOCK / spec->columns);
}
