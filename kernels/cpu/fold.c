/*
 * The levels of the pairwise tree above a tile: a range is its first half merged with its second.
 */
#include "kernels/cpu/run.h"

#define MOST_PIECES 256

static void fold_leaf_in_parts(struct cpu_run *run, int64_t first, int64_t count,
                               const struct gred_place *place, struct cpu_panel out)
{
    struct gred_place next =
        gred_locate_position(run->work, first + gred_reduced_dims(run->work)->span);
    struct cpu_tile tile = {.data = run->band[GRED_X] + place->offset[GRED_X],
                            .pitch = run->lanes / CPU_PARTS,
                            .lanes = run->lanes / CPU_PARTS,
                            .count = count,
                            .lead = run->lead};

    /*
     * Touch the pages that the streams will jump to, so that their addresses are translated in
     * time.
     */
    for (int part = 0; next.left && part < CPU_PARTS; part++)
        __builtin_prefetch(run->band[GRED_X] + next.offset[GRED_X] + run->parts[part], 0, 2);
    run->fold->fold_parts[run->source](run->params, &tile, run->parts, out, run->scratch);
}

static void read_indexed_tile(struct cpu_run *run, int64_t first, int64_t count, int64_t index,
                              struct cpu_tile *tile)
{
    cpu_read_tile(run, GRED_X, first, count, tile);
    tile->index = index + run->params->index_offset;
    tile->weight = gred_reduced_dims(run->work)->weight;
    tile->lane_weight = run->lane_weight;
}

void cpu_fold_chosen(struct cpu_run *run, int64_t first, int64_t count, struct cpu_choice choice,
                     struct cpu_panel out)
{
    int64_t index = run->members ? 0 : gred_locate_position(run->work, first).index;
    char *mark = run->scratch;
    struct cpu_tile tile;

    read_indexed_tile(run, first, count, index, &tile);
    choice.mask = cpu_read_side(run, GRED_WHERE, first, &tile);
    choice.weights = cpu_read_side(run, GRED_Y, first, &tile);
    choice.members = run->members ? run->members + first : NULL;
    run->fold->fold_chosen(run->params, &tile, &choice, out, run->scratch);
    run->scratch = mark;
}

static void fold_leaf(struct cpu_run *run, int64_t first, int64_t length, struct cpu_panel out)
{
    struct gred_place place = gred_locate_position(run->work, first);
    char *mark = run->scratch;

    if (!place.left) {
        run->fold->clear(out, run->lanes);
    } else if (run->pass->kind == GRED_PASS_MERGE) {
        cpu_read_states(run, GRED_X, place.offset[GRED_X], out);
    } else if (run->pass->kind == GRED_PASS_PAIRS) {
        cpu_fold_contrast(run, first, length, out);
    } else if (run->row) {
        cpu_fold_chunk(run, first, out);
    } else if (run->parts) {
        cpu_offer_pause(run, run->lanes * length);
        fold_leaf_in_parts(run, first, gred_min(length, place.left), &place, out);
    } else if (run->chooses) {
        cpu_fold_chosen(run, first, gred_min(length, place.left), (struct cpu_choice){0}, out);
    } else {
        struct cpu_tile tile;

        read_indexed_tile(run, first, gred_min(length, place.left), place.index, &tile);
        run->fold->fold[tile.source](run->params, &tile, out, run->scratch);
    }
    run->scratch = mark;
}

/*
 * A single row may be cut into pieces, each of which gets a lane. If that pays, this sets `pieces`
 * up and returns the positions in each piece. Otherwise it returns 0.
 */
static int64_t choose_pieces(const struct cpu_run *run, int64_t first, int64_t length,
                             struct cpu_run *pieces)
{
    const struct gred_dim *dims = gred_reduced_dims(run->work), *dim = &dims[run->piece_dim];
    int64_t lanes = run->kernels->lanes, most = MOST_PIECES, unit = 1, steps = 1;

    if (run->piece_dim) {
        /* Short runs would leave most lanes idle. */
        for (const struct gred_dim *inner = dims; inner < dim; inner++)
            unit *= gred_max(inner->span, 1);
        most = gred_max(CPU_TILE_BYTES / run->pass->word / run->leaf, lanes);
    } else if (run->in_place && run->is_inner && cpu_sides_are_small(run, dims->stride)) {
        /* A long run is read more quickly as several streams than as one. */
        steps = CPU_SINGLE_ROW_POSITIONS;
    } else {
        return 0;
    }

    int64_t count = length / (unit * steps);

    if (count < lanes || count > most ||
        gred_locate(dim, run->work->reduced_rank - run->piece_dim, first / unit).run <
            count * steps)
        return 0;
    *pieces = *run;
    pieces->lanes = count;
    for (int slot = 0; slot < GRED_PER_ROW; slot++)
        pieces->lane_stride[slot] = dim->stride[slot] * steps;
    pieces->band_step[GRED_X] = count * pieces->lane_stride[GRED_X];
    pieces->lane_weight = dim->weight * steps;
    return unit * steps;
}

static bool fold_in_pieces(struct cpu_run *run, int64_t first, int64_t length, struct cpu_panel out)
{
    struct cpu_run pieces;
    int64_t piece = run->lanes == 1 ? choose_pieces(run, first, length, &pieces) : 0;
    int64_t word = run->pass->word;

    if (!piece)
        return false;

    struct cpu_panel states = cpu_take_states(&pieces);

    cpu_fold_range(&pieces, first, piece, states);
    for (int64_t step = 1; step < pieces.lanes; step *= 2)
        run->fold->merge(run->params, states,
                         (struct cpu_panel){states.data + step * word, states.pitch},
                         pieces.lanes - step);
    for (int f = 0; f < gred_folds[run->pass->fold].fields; f++)
        memcpy(out.data + f * out.pitch, states.data + f * states.pitch, (size_t)word);
    return true;
}

struct cpu_panel cpu_fold_parts(struct cpu_run *run, const int64_t offsets[CPU_PARTS],
                                int64_t first, int64_t length)
{
    struct cpu_panel states =
        cpu_take_panel(run, gred_folds[run->pass->fold].fields, CPU_PARTS * run->lanes);
    struct cpu_run parts = *run;

    parts.parts = offsets;
    parts.lanes *= CPU_PARTS;
    parts.leaf = gred_min(gred_reduced_dims(run->work)->span, CPU_TILE_POSITIONS);
    cpu_fold_range(&parts, first, length, states);
    return states;
}

/* Folds a long range of short lines by reading its four quarters at once, if that applies. */
static bool fold_in_quarters(struct cpu_run *run, int64_t first, int64_t length,
                             struct cpu_panel out)
{
    int64_t bytes = length / CPU_PARTS * run->short_line, part = run->lanes * run->pass->word;
    char *mark = run->scratch;

    if (run->parts || run->lanes != run->work->dims[0].extent || bytes < CPU_STREAM_BYTES ||
        gred_locate_position(run->work, first).run < length)
        return false;

    struct cpu_panel states = cpu_fold_parts(
        run, (int64_t[CPU_PARTS]){0, bytes, 2 * bytes, 3 * bytes}, first, length / CPU_PARTS);

    /* One call merges the first quarter with the second, and the third with the fourth. */
    run->fold->merge(run->params, states, (struct cpu_panel){states.data + part, 0},
                     3 * run->lanes);
    run->fold->merge(run->params, states, (struct cpu_panel){states.data + 2 * part, 0},
                     run->lanes);
    memcpy(out.data, states.data, (size_t)part);
    run->scratch = mark;
    return true;
}

void cpu_fold_range(struct cpu_run *run, int64_t first, int64_t length, struct cpu_panel out)
{
    if (run->short_line && fold_in_quarters(run, first, length, out))
        return;
    if (length <= run->leaf &&
        (length <= CPU_SINGLE_ROW_POSITIONS || run->lanes > 1 || !run->is_inner)) {
        fold_leaf(run, first, length, out);
        return;
    }
    if (fold_in_pieces(run, first, length, out))
        return;

    int64_t half = length / 2;

    cpu_fold_range(run, first, half, out);

    /* An aligned range that begins with filler holds nothing but filler. */
    if (first + half < run->work->positions && gred_locate_position(run->work, first + half).left) {
        char *mark = run->scratch;
        struct cpu_panel later = cpu_take_states(run);

        cpu_fold_range(run, first + half, half, later);
        run->fold->merge(run->params, out, later, run->lanes);
        run->scratch = mark;
    }
}
