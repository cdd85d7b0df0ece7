/* Chooses the strategy for a pass, and from that the geometry of its kernel. */
#include "kernels/gpu/strategy.h"

#include "kernels/gpu/own_passes.h"

#define LINE_BYTES 128
#define MOST_BLOCK 1024
#define MOST_ELEMENTS 64 /* in a thread */
#define TOP_K_BLOCK (GRED_MAX_K / GPU_LIST_PER_THREAD)
#define SUMMARY_ELEMENTS 16 /* stats holds them as f64 through several folds; more would spill */
#define RECORD_STATES 2     /* in a thread; more would spill */
#define RECORD_COLUMNS 16   /* more might not fit the shared memory */
#define LARGE_STATE_BYTES 32
#define MOST_ROUNDS 8
#define MOST_TILES 32 /* one for each lane of a warp */
#define MOST_FOLD_TILES 8
#define MOST_FOLD_BYTES (1020 * GRED_KIB) /* padded, it must fit the least gpu-piece-bytes */
#define INPUT_PER_CANDIDATE_BYTE 32
#define SHARED_BYTES 32768 /* for one use; a block may have 48 KiB in all */

const char *const gpu_strategy_names[GPU_STRATEGY_COUNT] = {
    [GPU_THREAD_ROWS] = "thread-rows",   [GPU_LANE_ROWS] = "lane-rows",
    [GPU_WARP_ROWS] = "warp-rows",       [GPU_BLOCK_ROWS] = "block-rows",
    [GPU_WIDE_COLUMNS] = "wide-columns", [GPU_NARROW_COLUMNS] = "narrow-columns",
    [GPU_PACKED_ROWS] = "packed-rows",   [GPU_LONG_ROWS] = "long-rows",
    [GPU_TOP_K] = "shortlists",          [GPU_GENERIC] = "generic",
    [GPU_PAIR_ROWS] = "pair-rows",       [GPU_PAIR_COLUMNS] = "pair-columns",
};

/* ---- What a thread and a block can hold ---- */

static bool has_record_states(const struct gred_pass *pass)
{
    return gred_folds[pass->fold].traits & GRED_YIELDS_RECORD;
}

/*
 * In a long row of small states a thread takes more of them, so that one block can merge the row.
 */
static int states_per_thread(const struct gred_pass *pass)
{
    int64_t usual = gpu_tuning.thread_states;
    int64_t room = gpu_tuning.thread_bytes / (gred_folds[pass->fold].fields * pass->word);

    if (has_record_states(pass))
        return (int)gred_min(usual, RECORD_STATES);
    if (pass->work.positions <= gpu_tuning.block * usual || room <= usual)
        return (int)usual;
    return (int)gred_min(gred_pow2_floor(room), gpu_tuning.thread_elements);
}

static int elements_per_thread(const struct gred_pass *pass)
{
    if (pass->kind == GRED_PASS_MERGE)
        return states_per_thread(pass);

    /* A row operator holds its inputs as words until the end. A fold frees each once it enters. */
    int64_t bytes = pass->row ? gred_max(pass->word, pass->work.size[GRED_X]) *
                                    gred_row_operators[pass->row].inputs
                              : pass->work.size[GRED_X];

    /* Only weights that are widened to f64 or come as such crowd the registers. */
    if (gpu_is_side(pass, GRED_Y) && pass->word == 8)
        bytes = gred_pow2_ceil(bytes + pass->work.size[GRED_Y]);

    int most = gred_is_summary(pass->fold) ? SUMMARY_ELEMENTS : gpu_tuning.thread_elements;

    return (int)gred_min(gpu_tuning.thread_bytes / bytes, most);
}

/* Lengths are rounded up to powers of two. Merges are cheap, and have only three lengths. */
static int64_t bucket_of(const struct gred_pass *pass)
{
    int64_t span = gred_max(gred_pow2_ceil(pass->work.positions), 2);

    if (pass->kind != GRED_PASS_MERGE)
        return span;

    int64_t states = states_per_thread(pass);

    return span <= states ? states : span <= 32 * states ? 32 * states : gpu_tuning.block * states;
}

/*
 * A row operator widens a whole packet at once, and 16 single bytes would take too many registers.
 */
static int packet_of(const struct gred_pass *pass)
{
    if (pass->kind == GRED_PASS_MERGE)
        return 1;
    return GPU_PACKET_BYTES / (int)gred_max(pass->work.size[GRED_X], pass->row ? 2 : 1);
}

/* A packet along a row must not straddle two runs of the innermost dimension. */
static int inner_packet(const struct gred_pass *pass)
{
    const struct gred_dim *inner = gred_reduced_dims(&pass->work);
    int64_t packet =
        gred_min(gred_min(packet_of(pass), elements_per_thread(pass)), bucket_of(pass));
    bool blocked = inner->extent < inner->valid;

    if (!gpu_has_one_stride(pass) && (inner->span % packet || (blocked && inner->extent % packet)))
        return 1;
    return (int)packet;
}

/*
 * A smaller pass spends most of its time on the launch, and does better to share a general kernel.
 */
static bool is_bulk(const struct gred_pass *pass)
{
    return pass->kind != GRED_PASS_MERGE &&
           pass->work.rows * pass->work.positions >= gpu_tuning.bulk_from;
}

/* What holds for the rows of every operand that has an element at each position, but the sides. */
struct row_layout {
    bool contiguous; /* each row is one run of memory */
    bool gapless;    /* and follows the one before; all operands have elements of one size */
    bool aligned;    /* if one row begins on a whole packet, all do */
};

static struct row_layout layout_of(const struct gred_pass *pass)
{
    const struct gred_work *work = &pass->work;
    struct row_layout layout = {gpu_has_one_stride(pass) && !pass->is_outer, work->kept_rank == 1,
                                true};

    for (int slot = 0; slot < GRED_SLOTS; slot++) {
        int64_t size = work->size[slot];

        if (!work->dtype[slot] || gpu_is_side(pass, slot) ||
            gred_pass_reach(pass, slot) != GRED_BY_POSITION)
            continue;
        layout.contiguous &= gred_reduced_dims(work)->stride[slot] == size;
        layout.gapless &=
            work->dims[0].stride[slot] == work->positions * size && size == work->size[GRED_X];
        for (int d = 0; d < work->kept_rank; d++)
            layout.aligned &= work->dims[d].extent == 1 ||
                              work->dims[d].stride[slot] % (inner_packet(pass) * size) == 0;
    }
    layout.gapless &= layout.contiguous;
    return layout;
}

/*
 * To keep a long softmax row on chip, each thread holds twice as many elements. Doubling the
 * threads instead would spill registers, and so would a mask, or elements that are widened to f64.
 */
static int64_t inner_elements(const struct gred_pass *pass)
{
    int64_t held = elements_per_thread(pass);

    if (pass->kind != GRED_PASS_NORMALIZE || pass->work.positions <= gpu_tuning.row_block * held ||
        pass->work.dtype[GRED_WHERE] || (pass->word == 8 && pass->work.size[GRED_X] < 8))
        return held;
    return gred_min(2 * held, MOST_ELEMENTS);
}

/* The most positions of a row that a block holds at once. */
static int64_t longest_tile(const struct gred_pass *pass)
{
    int64_t held = inner_elements(pass);

    if (pass->kind == GRED_PASS_NORMALIZE)
        return gred_max(gpu_tuning.row_block * held, GRED_ROW_CHUNK);
    return pass->row ? GRED_ROW_CHUNK : gpu_tuning.block * held;
}

/* Whether the kernel can take rows in several rounds, or as packed rows. */
static bool takes_rounds(const struct gred_pass *pass)
{
    return pass->kind == (pass->row ? GRED_PASS_NORMALIZE : GRED_PASS_FOLD) &&
           !gred_is_summary(pass->fold);
}

/* ---- The strategy ---- */

/* Each thread moves its share of the rows in whole packets, so it must hold at least one. */
static bool suits_packed_rows(const struct gred_pass *pass)
{
    struct row_layout layout = layout_of(pass);

    return layout.gapless && !layout.aligned && bucket_of(pass) <= gpu_tuning.lane_rows_up_to &&
           takes_rounds(pass) &&
           elements_per_thread(pass) * pass->work.size[GRED_X] >= GPU_PACKET_BYTES;
}

static bool suits_long_rows(const struct gred_pass *pass)
{
    const struct gred_work *work = &pass->work;
    int64_t tiles = gred_ceil_div(work->positions, longest_tile(pass));

    return pass->kind == GRED_PASS_NORMALIZE && layout_of(pass).contiguous && tiles > 1 &&
           tiles <= MOST_TILES && work->rows >= gpu_tuning.long_rows_from &&
           work->positions * (work->size[GRED_X] + work->size[GRED_Y]) <= gpu_tuning.long_row_bytes;
}

enum gpu_strategy gpu_choose_strategy(const struct gred_pass *pass, bool staged)
{
    int64_t bucket = bucket_of(pass);

    if (pass->kind == GRED_PASS_SELECT)
        return GPU_TOP_K;
    if (pass->kind == GRED_PASS_PAIRS)
        return pass->is_outer && is_bulk(pass) ? GPU_PAIR_COLUMNS : GPU_PAIR_ROWS;
    if (!staged && is_bulk(pass) && suits_packed_rows(pass))
        return GPU_PACKED_ROWS;
    if (!staged && is_bulk(pass) && suits_long_rows(pass))
        return GPU_LONG_ROWS;
    if (pass->is_outer && pass->work.dims[0].extent >= gpu_tuning.wide_columns_from)
        return GPU_WIDE_COLUMNS;
    if (pass->is_outer && pass->kind != GRED_PASS_MERGE)
        return GPU_NARROW_COLUMNS;
    if (bucket <= (pass->kind == GRED_PASS_MERGE ? gpu_tuning.thread_states : inner_packet(pass)))
        return GPU_THREAD_ROWS;
    if (bucket <= gpu_tuning.lane_rows_up_to)
        return GPU_LANE_ROWS;
    return bucket <= 32 * elements_per_thread(pass) ? GPU_WARP_ROWS : GPU_BLOCK_ROWS;
}

/* ---- The geometry ---- */

/*
 * Gives each thread `positions` of a row, in at most as many steps as the row has lanes in a warp.
 */
static void interleave(struct gpu_spec *spec, int64_t positions)
{
    spec->steps = (int)gred_min(positions * spec->width / spec->packet,
                                gred_min(spec->threads_per_row, 32 / spec->columns));
    spec->run = (int)positions / spec->steps;
}

static void shape_generic(struct gpu_spec *spec, const struct gred_pass *pass)
{
    spec->addressing = GPU_GENERAL;
    spec->threads_per_row = gpu_tuning.block;
    interleave(spec, GRED_ROW_CHUNK / gpu_tuning.block);

    /* With a state for each step, the widest summary would not fit the registers. */
    if (pass->fold == GRED_FOLD_wide_summary) {
        spec->steps /= 2;
        spec->run *= 2;
    }
}

/*
 * Lanes that take neighbouring positions exchange a state for each, which is slow for large ones.
 */
static bool swaps_cheaply(const struct gred_pass *pass)
{
    const struct gred_fold_info *fold = &gred_folds[pass->fold];

    return pass->row || fold->fields == 1 || fold->traits & GRED_ANY_ORDER;
}

static bool goes_by_elements(const struct gred_pass *pass, struct row_layout layout)
{
    return layout.contiguous && !layout.aligned && bucket_of(pass) > gpu_tuning.lane_rows_up_to &&
           swaps_cheaply(pass);
}

static void shape_rows(struct gpu_spec *spec, const struct gred_pass *pass)
{
    struct row_layout layout = layout_of(pass);
    int64_t held = inner_elements(pass), span = gred_min(bucket_of(pass), longest_tile(pass));
    bool by_elements = is_bulk(pass) && goes_by_elements(pass, layout);

    spec->packet = by_elements ? 1 : inner_packet(pass);
    if (is_bulk(pass) && layout.contiguous)
        spec->access = GPU_CONTIGUOUS;

    if (pass->strategy == GPU_LANE_ROWS)
        spec->threads_per_row = (int)gred_clamp(span / spec->packet / 2, 2, 16);
    else if (pass->strategy == GPU_WARP_ROWS)
        spec->threads_per_row = (int)gred_min(span / spec->packet, 32);
    else if (pass->strategy != GPU_THREAD_ROWS)
        spec->threads_per_row = (int)(span / held);
    if (by_elements)
        spec->steps = (int)(span / spec->threads_per_row);
    else
        interleave(spec, span / spec->threads_per_row);

    if (pass->strategy == GPU_LONG_ROWS) {
        spec->tiles = MOST_TILES;
        spec->block = spec->threads_per_row;
    } else if (spec->access == GPU_CONTIGUOUS && spec->kept == GPU_FLAT && takes_rounds(pass)) {
        spec->rounds = (int)gred_clamp(held / (span / spec->threads_per_row), 1, MOST_ROUNDS);
    }
}

static void shape_packed_rows(struct gpu_spec *spec, const struct gred_pass *pass)
{
    int64_t held = elements_per_thread(pass), span = bucket_of(pass);

    spec->access = GPU_PACKED;
    spec->block = (int)gred_min(spec->block, SHARED_BYTES / gpu_tuning.thread_bytes);
    spec->threads_per_row = (int)gred_max(span / held, 1);
    spec->rounds = (int)gred_clamp(held / span, 1, MOST_ROUNDS);
    interleave(spec, span / spec->threads_per_row);
}

static void shape_columns(struct gpu_spec *spec, const struct gred_pass *pass)
{
    int64_t held = elements_per_thread(pass), side_by_side = pass->work.dims[0].extent;
    int64_t columns = gred_min(gred_pow2_ceil(side_by_side), 32);
    bool wide = pass->strategy == GPU_WIDE_COLUMNS, streams = !wide && !pass->row && is_bulk(pass);

    if (wide || streams) {
        /* The states of a thread's rows must fit its registers, and a block's its shared memory. */
        int64_t state_bytes = gred_min(gpu_tuning.thread_bytes, SHARED_BYTES / gpu_tuning.block);
        int64_t one_state = gred_folds[pass->fold].fields * pass->word;
        /*
         * Merging the warps' states holds several of each at once, so large states get less room.
         */
        int64_t room = one_state >= LARGE_STATE_BYTES ? state_bytes / 2 : state_bytes;
        int64_t most_rows = gred_pow2_floor(gred_max(room / one_state, 1));
        int64_t line_bytes = pass->row ? LINE_BYTES : gpu_tuning.line_bytes;
        int64_t packet = gred_min(gred_min(packet_of(pass), gred_max(held / 4, 1)), most_rows);
        int64_t size = gred_max(pass->work.size[GRED_X], pass->row ? pass->word / 2 : 1);

        /* A thread has one set of options, and so one temperature. */
        bool is_narrow = side_by_side % packet || pass->work.dtype[GRED_TEMPERATURES];

        spec->width = spec->packet = is_narrow ? 1 : (int)packet;
        if (streams)
            columns /= spec->width;
        else if (pass->kind != GRED_PASS_MERGE)
            columns = gred_min(line_bytes / (spec->width * size), 32);
    }

    int64_t loads = held / spec->width;
    int64_t span =
        gred_min(bucket_of(pass), pass->row ? GRED_ROW_CHUNK : gpu_tuning.block / columns * loads);

    loads = gred_min(loads, span);
    spec->threads_per_row = (int)(span / loads);
    if (wide)
        columns = gred_clamp(gpu_tuning.block / spec->threads_per_row, columns, 32);
    if (has_record_states(pass))
        columns = gred_min(columns, RECORD_COLUMNS);
    spec->columns = (int)gred_min(columns, MOST_BLOCK / spec->threads_per_row);

    /* Whole lines are read either way, so consecutive positions save shuffles at no cost. */
    if (wide)
        spec->run = (int)loads;
    else if (streams && swaps_cheaply(pass))
        spec->steps = (int)loads;
    else
        interleave(spec, loads);
}

/*
 * Takes the fewest threads for a row whose list holds k and who can scan the whole row. In an outer
 * reduction, a team that suits columns need not scan it all.
 */
static void shape_top_k(struct gpu_spec *spec, const struct gred_pass *pass)
{
    static const struct {
        int threads_per_row, run;
        bool suits_columns;
    } teams[] = {{4, 32, false}, {32, 128, true}, {TOP_K_BLOCK, 64, true}};
    const struct gred_work *work = &pass->work;
    size_t i = 0;

    while (i + 1 < GRED_COUNT(teams) &&
           (work->k > GPU_LIST_PER_THREAD * teams[i].threads_per_row ||
            (work->positions > teams[i].threads_per_row * teams[i].run &&
             !(pass->is_outer && teams[i].suits_columns))))
        i++;
    spec->block = TOP_K_BLOCK;
    spec->threads_per_row = teams[i].threads_per_row;
    spec->run = teams[i].run;
    spec->columns = pass->is_outer ? (int)gred_min(TOP_K_BLOCK / spec->threads_per_row, 32) : 1;
    if (work->dtype[GRED_X] == GRED_STATE)
        spec->addressing = GPU_FLAT;

    /* Where blocks are plenty, longer chunks keep the candidates a small share of the input. */
    int64_t row_blocks = gred_ceil_div(work->rows, gpu_block_rows(spec));
    int64_t wanted = INPUT_PER_CANDIDATE_BYTE * work->k * (int64_t)sizeof(struct gred_candidate);

    for (int64_t chunk = spec->threads_per_row * spec->run;
         chunk < work->positions && chunk * work->size[GRED_X] < wanted &&
         chunk * (work->size[GRED_X] + work->size[GRED_WHERE]) * 2 <= MOST_FOLD_BYTES &&
         row_blocks * (work->positions / chunk) >= 2 * gpu_tuning.few_blocks;
         chunk *= 2)
        spec->run *= 2;
}

/* Wider states would need more registers or shared memory than a larger block has. */
static bool can_double(const struct gpu_spec *spec)
{
    return !spec->row && spec->word == 4 && 2 * spec->block <= gpu_tuning.row_block &&
           2 * spec->block * spec->width * gred_folds[spec->fold].fields * spec->word <=
               SHARED_BYTES;
}

/*
 * A pass that would leave only a few states for each row gives whole rows to its blocks instead,
 * which fold them a tile at a time. If that leaves few blocks, each gets twice the threads.
 */
static void take_few_tiles_whole(struct gpu_spec *spec, const struct gred_pass *pass)
{
    const struct gred_work *work = &pass->work;
    int64_t tiles = gred_ceil_div(work->positions, gpu_tile_positions(spec));

    if (tiles <= 1 || pass->keeps_chunks || has_record_states(pass) ||
        tiles > gpu_tuning.few_states ||
        spec->width * gred_pass_bytes(pass, 1, work->positions) > MOST_FOLD_BYTES)
        return;
    if (gred_ceil_div(work->rows, gpu_block_rows(spec)) < gpu_tuning.few_blocks &&
        can_double(spec)) {
        spec->block *= 2;
        spec->threads_per_row *= 2;
    }
    if (work->positions > gpu_tile_positions(spec))
        spec->tiles = MOST_FOLD_TILES;
}

static int addressing_of(const struct gred_pass *pass)
{
    const struct gred_work *work = &pass->work;
    const struct gred_dim *dims = gred_reduced_dims(work);

    if (gpu_has_one_stride(pass))
        return GPU_FLAT;
    if (work->reduced_rank == 2 && dims[1].span && dims[0].span == gred_pow2_ceil(dims[0].span))
        return GPU_NESTED;
    return GPU_GENERAL;
}

/*
 * How the kernel finds a row. GPU_GENERAL costs more instructions than summing its elements does.
 */
static int kept_addressing_of(const struct gred_pass *pass)
{
    const struct gred_work *work = &pass->work;

    if (!is_bulk(pass) || pass->strategy == GPU_GENERIC || work->kept_rank > 2)
        return GPU_GENERAL;
    if (work->kept_rank == 1)
        return GPU_FLAT;
    return work->dims[0].span == work->dims[0].extent && work->dims[1].span &&
                   work->rows <= INT32_MAX
               ? GPU_NESTED
               : GPU_GENERAL;
}

struct gpu_spec gpu_spec_of(const struct gred_pass *pass)
{
    const struct gred_work *work = &pass->work;
    struct gpu_spec spec = {
        .kind = pass->kind,
        .phase = (int32_t)work->phase,
        .fold = pass->fold,
        .row = pass->row,
        .word = pass->word,
        .scaled = work->params.scaled && work->dtype[GRED_OUT] != GRED_STATE,
        .tempered = work->params.temperature != 1 && !work->dtype[GRED_TEMPERATURES],
        .smallest = work->params.smallest && pass->kind == GRED_PASS_SELECT,
        .replaces_nan = work->params.replace_nan && pass->kind != GRED_PASS_MERGE,
        .addressing = addressing_of(pass),
        .kept = kept_addressing_of(pass),
        .alone = is_bulk(pass) && pass->strategy != GPU_GENERIC,
        .block = gpu_tuning.block,
        .columns = 1,
        .width = 1,
        .threads_per_row = 1,
        .run = 1,
        .steps = 1,
        .packet = 1,
        .rounds = 1,
        .tiles = 1};

    memcpy(spec.dtype, work->dtype, sizeof spec.dtype);
    if (gpu_own_kinds[pass->kind]) {
        gpu_own_kinds[pass->kind]->shape(&spec, pass);
    } else if (pass->kind == GRED_PASS_ZERO) {
        spec.addressing = GPU_FLAT;
    } else if (pass->kind == GRED_PASS_PAIRS) {
        gpu_shape_pairs(&spec, pass);
    } else if (pass->strategy == GPU_TOP_K) {
        shape_top_k(&spec, pass);
    } else if (pass->strategy == GPU_GENERIC) {
        shape_generic(&spec, pass);
    } else if (pass->strategy == GPU_WIDE_COLUMNS || pass->strategy == GPU_NARROW_COLUMNS) {
        shape_columns(&spec, pass);
    } else if (pass->strategy == GPU_PACKED_ROWS) {
        shape_packed_rows(&spec, pass);
    } else {
        shape_rows(&spec, pass);
    }
    spec.block = (int)gred_max(spec.block, spec.columns * spec.threads_per_row);
    if (pass->kind == GRED_PASS_FOLD || pass->kind == GRED_PASS_MERGE)
        take_few_tiles_whole(&spec, pass);
    if (pass->kind != GRED_PASS_PAIRS && pass->kind != GRED_PASS_SEARCH)
        gpu_shape_sides(&spec, pass);
    return spec;
}
