/*
 * Runs the cells of a slice; see groups.h. The other drivers are shown a plain pass, whose one
 * reduced axis is narrowed to a group or a piece at a time.
 *
 * The client may change the offsets at any time. So each is clamped as it is read, and nothing
 * relies on reading the same one twice.
 */
#include "kernels/cpu/groups.h"
#include "lib/copy.h"

enum { LATER_PIECE, FIRST_PIECE, PIECES_IN_CELL };

/* A group that is longer than a cell, and one of its pieces. Without one, `pieces` is 0. */
struct piece {
    int64_t group, first_cell, pieces;
    int64_t number, first, length;
};

struct walk {
    struct cpu_run run;
    struct gred_pass plain;
    int64_t length, cell_keys;
    int64_t origin; /* the position that the axis now begins at */

    int64_t cell;
    int64_t first_group, end_group; /* those that begin in the cell */
    struct piece pieces[PIECES_IN_CELL];
};

static struct walk *walk_of(struct cpu_run *run)
{
    return GRED_OWNER(run, struct walk, run);
}

static bool maps_elements(const struct walk *walk)
{
    return gred_pass_maps_elements(&walk->plain);
}

int64_t cpu_group_start(const struct cpu_run *run, int64_t group, int64_t length)
{
    int64_t start;

    cpu_read_list(run, GRED_OFFSETS, group, 1, GRED_I64, &start);
    return gred_clamp(start, 0, length);
}

/* ---- What a cell has ---- */

int64_t cpu_groups_before(const struct cpu_run *run, int64_t key, int64_t length)
{
    int64_t low = gred_clamp(key - length, 0, run->work->groups);
    int64_t high = gred_min(run->work->groups, key);

    while (low < high) {
        int64_t middle = (low + high) / 2;

        if (cpu_group_start(run, middle, length) + middle < key)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

/* The piece of a group that belongs to the cell. */
static struct piece find_piece(const struct walk *walk, int64_t group)
{
    int64_t first = cpu_group_start(&walk->run, group, walk->length), size = walk->cell_keys;
    int64_t length = cpu_group_start(&walk->run, group + 1, walk->length) - first;
    struct piece piece = {.group = group, .first_cell = (first + group) / size};

    piece.number = walk->cell - piece.first_cell;
    if (length <= size || piece.number < 0 || piece.number * size >= length)
        return (struct piece){0};
    piece.pieces = gred_ceil_div(length, size);
    piece.first = first + piece.number * size;
    piece.length = gred_min(size, length - piece.number * size);
    return piece;
}

static void open_cell(struct walk *walk, int64_t cell)
{
    walk->cell = cell;
    walk->first_group = cpu_groups_before(&walk->run, cell * walk->cell_keys, walk->length);
    walk->end_group = cpu_groups_before(&walk->run, (cell + 1) * walk->cell_keys, walk->length);
    memset(walk->pieces, 0, sizeof walk->pieces);
    if (!walk->plain.work.dtype[GRED_PER_ROW])
        return;
    if (walk->first_group)
        walk->pieces[LATER_PIECE] = find_piece(walk, walk->first_group - 1);
    if (walk->end_group > walk->first_group)
        walk->pieces[FIRST_PIECE] = find_piece(walk, walk->end_group - 1);
}

/* ---- A range of positions as a whole row ---- */

static void narrow_to(struct walk *walk, int64_t first, int64_t length)
{
    struct gred_work *work = &walk->plain.work;
    struct gred_dim *axis = &work->dims[work->kept_rank];
    struct cpu_run *run = &walk->run;
    int64_t shift = first - walk->origin;

    walk->origin = first;
    work->positions = axis->valid = length;
    work->chunk = gred_pow2_ceil(length);
    if (run->members) {
        run->members += shift;
        return;
    }
    for (int slot = 0; slot < GRED_SLOTS; slot++)
        if (axis->stride[slot])
            run->band[slot] += shift * axis->stride[slot];
    work->params.index_offset += shift * axis->weight;
    run->band_step[GRED_X] = length * axis->stride[GRED_X];
}

static void widen(struct walk *walk)
{
    narrow_to(walk, 0, walk->length);
}

static struct cpu_panel fold_range(struct walk *walk, int64_t first, int64_t length)
{
    struct cpu_panel states = cpu_take_states(&walk->run);

    narrow_to(walk, first, length);
    cpu_fold_range(&walk->run, 0, walk->plain.work.chunk, states);
    widen(walk);
    return states;
}

/* ---- Groups that fit a cell ---- */

static void run_group(struct walk *walk, int64_t group, int64_t first, int64_t length)
{
    struct cpu_run *run = &walk->run;
    char *mark = run->scratch;

    if (!maps_elements(walk)) {
        cpu_write_groups(run, group, 1, fold_range(walk, first, length));
    } else if (length) {
        narrow_to(walk, first, length);
        cpu_normalize(run);
        widen(walk);
    }
    run->scratch = mark;
    cpu_offer_pause(run, run->lanes);
}

/* `next_group` is the one after the last of the segments. They then begin anew after it. */
static void run_segments(struct walk *walk, struct cpu_segments *segments, int64_t next_group)
{
    struct cpu_run *run = &walk->run;
    char *mark = run->scratch;

    if (!segments->count)
        return;
    if (maps_elements(walk))
        cpu_normalize_segments(run, segments);
    else
        cpu_write_groups(run, next_group - segments->count, segments->count,
                         cpu_fold_segments(run, segments));
    cpu_offer_pause(run, segments->count);
    run->scratch = mark;
    segments->first += segments->starts[segments->count];
    segments->count = 0;
}

/*
 * Adds groups to the segments for as long as they are short and end within `room` positions.
 * Returns how many it has added. An end that is out of order makes a group very long.
 */
static int64_t add_segments(struct cpu_segments *segments, const int64_t *ends, int64_t count,
                            int64_t room, int64_t longest)
{
    int32_t *starts = segments->starts + segments->count;
    uint64_t first = (uint64_t)segments->first, previous = (uint64_t)starts[0];
    int64_t i = 0;

    for (count = gred_min(count, CPU_MOST_SEGMENTS - segments->count); i < count; i++) {
        uint64_t end = (uint64_t)ends[i] - first;

        if (end - previous > (uint64_t)longest || end > (uint64_t)room)
            break;
        starts[i + 1] = (int32_t)(previous = end);
    }
    segments->count += i;
    return i;
}

/* The groups follow each other, and none is longer than a cell, so this is bounded work. */
static void run_short_groups(struct walk *walk)
{
    struct cpu_run *run = &walk->run;
    int64_t room = gred_min(cpu_segments_room(run), walk->cell_keys), group = walk->first_group;
    int64_t end_group = gred_min(walk->end_group, group + walk->cell_keys);
    int64_t ends[CPU_MOST_SEGMENTS];
    struct cpu_segments segments = {.first = cpu_group_start(run, group, walk->length)};
    int64_t limit = gred_min(segments.first + 2 * walk->cell_keys, walk->length);

    end_group -= walk->pieces[FIRST_PIECE].pieces != 0;
    while (group < end_group && !run->is_abandoned) {
        int64_t count = gred_min(CPU_MOST_SEGMENTS, end_group - group);

        cpu_read_list(run, GRED_OFFSETS, group + 1, count, GRED_I64, ends);
        for (int64_t i = 0; i < count;) {
            int64_t first = segments.first;

            if (run->single_rows)
                i += add_segments(&segments, ends + i, count - i, gred_min(room, limit - first),
                                  cpu_longest_segment(run));
            if (i == count)
                break;
            if (segments.count) {
                run_segments(walk, &segments, group + i);
                continue;
            }
            segments.first = gred_clamp(ends[i], first, gred_min(first + walk->cell_keys, limit));
            run_group(walk, group + i++, first, segments.first - first);
        }
        group += count;
    }
    run_segments(walk, &segments, group);
}

/* Writes a row operator's outputs for the positions of a range that the cell's number stands for.
 */
static void write_ungrouped(struct walk *walk, int64_t first, int64_t end)
{
    struct cpu_run *run = &walk->run;
    int64_t word = run->pass->word, most = gred_max(CPU_TILE_BYTES / word / run->lanes, 1);

    first = gred_max(first, walk->cell * walk->cell_keys);
    end = gred_min(end, (walk->cell + 1) * walk->cell_keys);
    if (first >= end)
        return;

    struct cpu_tile tile = {.data = cpu_take_words(run, run->lanes * most),
                            .lanes = run->lanes,
                            .is_inner = run->single_rows || !run->pass->is_outer};

    run->row->left_out(run->params, NULL, tile.data, run->lanes * most);
    for (; first < end; first += tile.count) {
        tile.count = gred_min(most, end - first);
        tile.pitch = tile.is_inner ? tile.count : tile.lanes;
        cpu_move_tile(run, GRED_OUT, first, &tile, word, cpu_write_line);
        cpu_offer_pause(run, tile.lanes * tile.count);
    }
}

/* ---- Pieces ---- */

/* Where the states of piece `number` of a group lie. */
static int64_t piece_offset(const struct walk *walk, const struct piece *piece, int64_t number)
{
    int64_t place =
        (piece->first_cell + number) * PIECES_IN_CELL + (number ? LATER_PIECE : FIRST_PIECE);

    return place * walk->plain.work.own[CPU_PIECE_STRIDE];
}

/* Merges the pieces [first, first + count) of a group. `count` is a power of two. */
static void merge_pieces(struct walk *walk, const struct piece *piece, int64_t first, int64_t count,
                         struct cpu_panel out)
{
    struct cpu_run *run = &walk->run;
    char *mark = run->scratch;

    if (count == 1) {
        cpu_read_states(run, GRED_PER_ROW, piece_offset(walk, piece, first), out);
        cpu_offer_pause(run, run->lanes);
        return;
    }
    merge_pieces(walk, piece, first, count / 2, out);
    if (first + count / 2 < piece->pieces && !run->is_abandoned) {
        struct cpu_panel later = cpu_take_states(run);

        merge_pieces(walk, piece, first + count / 2, count / 2, later);
        run->fold->merge(run->params, out, later, run->lanes);
    }
    run->scratch = mark;
}

/* ---- The phases, for one band ---- */

static void fold_band(struct cpu_run *run, int64_t chunk)
{
    struct walk *walk = walk_of(run);

    (void)chunk;
    for (const struct piece *piece = walk->pieces; piece < walk->pieces + PIECES_IN_CELL; piece++)
        if (piece->pieces)
            cpu_store_states(run, GRED_PER_ROW, piece_offset(walk, piece, piece->number),
                             fold_range(walk, piece->first, piece->length));
    run_short_groups(walk);
    if (maps_elements(walk)) {
        write_ungrouped(walk, 0, cpu_group_start(run, 0, walk->length));
        write_ungrouped(walk, cpu_group_start(run, run->work->groups, walk->length), walk->length);
    }
}

static void merge_band(struct cpu_run *run, int64_t chunk)
{
    struct walk *walk = walk_of(run);
    const struct piece *piece = &walk->pieces[FIRST_PIECE];
    struct cpu_panel states = cpu_take_states(run);

    (void)chunk;
    merge_pieces(walk, piece, 0, gred_pow2_ceil(piece->pieces), states);
    if (maps_elements(walk))
        cpu_store_states(run, GRED_PER_ROW, piece_offset(walk, piece, 0), states);
    else
        cpu_write_groups(run, piece->group, 1, states);
}

static void apply_band(struct cpu_run *run, int64_t chunk)
{
    struct walk *walk = walk_of(run);
    char *states = run->band[GRED_PER_ROW];

    (void)chunk;
    for (const struct piece *piece = walk->pieces; piece < walk->pieces + PIECES_IN_CELL; piece++) {
        if (!piece->pieces)
            continue;
        run->band[GRED_PER_ROW] = states + piece_offset(walk, piece, 0);
        narrow_to(walk, piece->first, piece->length);
        cpu_apply(run, 0, piece->length);
        widen(walk);
    }
}

static void fold_row_in_buckets(struct cpu_run *run, int64_t chunk)
{
    int64_t range = run->work->own[CPU_CELL];

    cpu_fold_buckets(run, chunk * range, gred_min(range, run->work->groups - chunk * range));
}

/* ---- Slices ---- */

static void start_walk(struct walk *walk, const struct cpu_run *run, int64_t rows)
{
    struct gred_work *work = &walk->plain.work;

    walk->run = *run;
    walk->plain = *run->pass;
    walk->plain.kind = work->own[CPU_MAPS_ELEMENTS] ? GRED_PASS_NORMALIZE : GRED_PASS_FOLD;
    walk->length = work->positions = gred_reduced_dims(work)->valid;
    walk->cell_keys = work->own[CPU_CELL];
    walk->origin = 0;
    cpu_set_pass(&walk->run, &walk->plain);
    walk->run.single_rows = work->phase == CPU_GROUPS_BUCKETS || cpu_groups_fill_lanes(run->pass);
    if (work->dtype[GRED_LABELS]) {
        walk->run.members = (const void *)cpu_operand(run, GRED_LABELS);
        walk->run.bypasses_cache &= !walk->run.single_rows && run->pass->is_outer;
    }
    cpu_choose_tiling(&walk->run, rows);
}

void cpu_run_groups(struct cpu_run *run, struct gred_slice slice)
{
    const struct gred_work *work = run->work;
    int64_t first = slice.first_chunk * work->chunk;
    struct walk walk;

    start_walk(&walk, run, slice.rows);
    if (work->phase == CPU_GROUPS_BUCKETS) {
        cpu_for_each_band(&walk.run, slice, fold_row_in_buckets);
    } else if (work->phase == CPU_GROUPS_MERGE) {
        for (int64_t cell = first; cell < gred_min(first + work->chunk, work->positions); cell++) {
            open_cell(&walk, cell);
            if (walk.pieces[FIRST_PIECE].pieces)
                cpu_for_each_band(&walk.run, slice, merge_band);
        }
    } else {
        open_cell(&walk, slice.first_chunk);
        cpu_for_each_band(&walk.run, slice,
                          work->phase == CPU_GROUPS_FOLD ? fold_band : apply_band);
    }
    run->bypasses_cache = walk.run.bypasses_cache;
}
