/* The fixed order above the kernels: a range is its first half merged with its second. */
#include "kernels/cpu/run.h"

/* Takes one row as `lanes` equal pieces, and then merges neighbours until one state is left. */
static void spread(struct cpu_run *run, enum gred_fold fold, const struct cpu_tile *tile,
                   struct cpu_panel out)
{
    const struct cpu_fold_kernels *kernels = &run->kernels->folds[fold];
    struct cpu_tile pieces = *tile;
    int fields = gred_folds[fold].fields, word = run->pass->word;
    struct cpu_panel states = cpu_take_panel(run, fields, run->kernels->lanes);

    pieces.lanes = run->kernels->lanes;
    pieces.pitch = pieces.count = tile->count / pieces.lanes;
    kernels->fold(run->params, &pieces, states);
    for (int64_t step = 1; step < pieces.lanes; step *= 2)
        kernels->merge(run->params, states,
                       (struct cpu_panel){states.data + step * word, states.pitch}, 1);
    for (int f = 0; f < fields; f++)
        memcpy(out.data + f * out.pitch, states.data + f * states.pitch, 64);
}

void cpu_fold_tile(struct cpu_run *run, enum gred_fold fold, const struct cpu_tile *tile,
                   struct cpu_panel out)
{
    const struct cpu_fold_kernels *kernels = &run->kernels->folds[fold];
    int64_t lanes = run->kernels->lanes, head = gred_pow2_floor(tile->count);
    char *mark = run->scratch;

    if (!tile->along || tile->lanes > 1 || head < 2 * lanes * lanes ||
        gred_folds[fold].traits & GRED_ANY_ORDER) {
        kernels->fold(run->params, tile, out);
        return;
    }

    struct cpu_tile part = *tile;

    part.count = head;
    spread(run, fold, &part, out);
    if (head < tile->count) {
        struct cpu_panel rest = cpu_take_panel(run, gred_folds[fold].fields, 1);

        part.data = (char *)tile->data + head * run->pass->word;
        part.ahead += head * part.ahead_item;
        part.count = tile->count - head;
        cpu_fold_tile(run, fold, &part, rest);
        kernels->merge(run->params, out, rest, 1);
    }
    run->scratch = mark;
}

static void fold_leaf(struct cpu_run *run, int64_t first, int64_t length, struct cpu_panel out)
{
    struct gred_place place = gred_locate_position(run->work, first);
    char *mark = run->scratch;

    if (!place.left) {
        struct cpu_tile nothing = {.data = mark, .lanes = run->lanes, .ahead = mark};

        run->kernels->folds[run->pass->fold].fold(run->params, &nothing, out);
    } else if (run->pass->kind == GRED_PASS_MERGE) {
        cpu_read_states(run, GRED_X, place.offset[GRED_X], out);
    } else if (run->pass->row) {
        cpu_fold_chunk(run, first, out);
    } else {
        struct cpu_tile tile = cpu_read_tile(run, GRED_X, first, gred_min(length, place.left));

        tile.index = place.index + run->params->index_offset;
        tile.weight = gred_reduced_dims(run->work)->weight;
        cpu_fold_tile(run, run->pass->fold, &tile, out);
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
