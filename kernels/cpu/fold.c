/* The fixed order above the kernels: a range is its first half merged with its second. */
#include "kernels/cpu/run.h"

static void fold_leaf(struct cpu_run *run, int64_t first, int64_t length, struct cpu_panel out)
{
    struct gred_place place = gred_locate_position(run->work, first);
    char *mark = run->scratch;

    if (!place.left) {
        struct cpu_tile nothing = {.data = mark, .lanes = run->lanes};

        run->kernels->folds[run->pass->fold].fold(run->params, &nothing, out);
    } else if (run->pass->kind == GRED_PASS_MERGE) {
        cpu_read_states(run, GRED_X, place.offset[GRED_X], out);
    } else if (run->pass->row) {
        cpu_fold_chunk(run, first, out);
    } else {
        struct cpu_tile tile = cpu_read_tile(run, GRED_X, first, gred_min(length, place.left));

        tile.index = place.index + run->params->index_offset;
        tile.weight = gred_reduced_dims(run->work)->weight;
        run->kernels->folds[run->pass->fold].fold(run->params, &tile, out);
    }
    run->scratch = mark;
}

/* Takes a long stretch of a lone row as one piece to each lane, since several streams beat one. */
static bool fold_in_streams(struct cpu_run *run, int64_t first, int64_t length,
                            struct cpu_panel out)
{
    const struct cpu_fold_kernels *kernels = &run->kernels->folds[run->pass->fold];
    int64_t lanes = run->kernels->lanes, word = run->pass->word;

    if (run->lanes > 1 || length != lanes * CPU_TILE_POSITIONS || !cpu_streams_rows(run))
        return false;

    struct gred_place place = gred_locate_position(run->work, first);
    char *data = run->band[GRED_X] + place.offset[GRED_X];
    struct cpu_tile pieces = {.data = data,
                              .pitch = CPU_TILE_POSITIONS,
                              .lanes = lanes,
                              .count = CPU_TILE_POSITIONS,
                              .along = true,
                              .ahead.first = (uintptr_t)data};

    if (place.run < length)
        return false;

    /* A panel's slack holds a vector of states, and the one after it that each merge reads. */
    kernels->fold(run->params, &pieces, out);
    for (int64_t step = 1; step < lanes; step *= 2)
        kernels->merge(run->params, out, (struct cpu_panel){out.data + step * word, out.pitch}, 1);
    return true;
}

void cpu_fold_range(struct cpu_run *run, int64_t first, int64_t length, struct cpu_panel out)
{
    if (length <= run->leaf) {
        fold_leaf(run, first, length, out);
        return;
    }
    if (fold_in_streams(run, first, length, out))
        return;

    int64_t half = length / 2;

    cpu_fold_range(run, first, half, out);

    /* A range of this kind that begins with filler is nothing but filler. */
    if (first + half < run->work->positions && gred_locate_position(run->work, first + half).left) {
        char *mark = run->scratch;
        struct cpu_panel later = cpu_take_states(run);

        cpu_fold_range(run, first + half, half, later);
        run->kernels->folds[run->pass->fold].merge(run->params, out, later, run->lanes);
        run->scratch = mark;
    }
}
