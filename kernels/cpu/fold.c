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

void cpu_fold_range(struct cpu_run *run, int64_t first, int64_t length, struct cpu_panel out)
{
    if (length <= run->leaf) {
        fold_leaf(run, first, length, out);
        return;
    }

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
