/* Cuts a search into bands of queries, and the table into chunks and slices; see search.h. */
#include <inttypes.h>

#include "kernels/gpu/own_passes.h"
#include "kernels/gpu/search.h"

#define MOST_LIST_BYTES (256 * GRED_MIB) /* of all shortlists; beyond it, they are used again */
#define LEAST_ROWS_PER_LIST 512

/* A slice that may take so many elements for each of its blocks should fill the device. */
#define ELEMENTS_PER_BLOCK (1 << 20)

static int64_t depth_of(const struct gred_pass *pass)
{
    return pass->work.dims[GRED_DEPTH_DIM].extent;
}

static int seats_of(const struct gred_pass *pass)
{
    return pass->work.rows <= GPU_FEW_QUERIES ? GPU_FEW_QUERIES : GPU_MANY_QUERIES;
}

static bool is_staged(const struct gred_planner *planner, const struct gred_pass *pass, int slot)
{
    return pass->work.dtype[slot] && gpu_is_on_host(gpu_partitioner_of(planner), pass, slot);
}

/* The most that a row or a query takes once it is staged. */
static int64_t line_bytes(const struct gred_pass *pass, int slot)
{
    return gred_round_up(depth_of(pass), GPU_PACKET_BYTES) * pass->work.size[slot];
}

/* ---- Shortlists ---- */

static void size_shortlists(struct gred_pass *box)
{
    struct gred_work *work = &box->work;
    int64_t sorted = gred_min(gred_pow2_ceil(2 * work->k + GPU_SEARCH_TILE), GPU_SEARCH_SORTED);
    int64_t levels = 0;

    while (GRED_PAIR_BLOCK << levels < depth_of(box))
        levels++;
    work->own[GPU_SEARCH_FINDS] = sorted - work->k;
    work->own[GPU_SEARCH_ROOM_BYTES] =
        (sorted - work->k) * (int64_t)sizeof(struct gred_candidate) + levels * GPU_WAITING_BYTES;
    work->own[GPU_SEARCH_ROUNDS_TO_F32] = box->word == 4 || work->dtype[GRED_OUT] == GRED_F32;
    work->chunk_stride = work->k * (int64_t)sizeof(struct gred_candidate);
}

static int64_t list_bytes(const struct gred_pass *box)
{
    return box->work.chunk_stride + box->work.own[GPU_SEARCH_ROOM_BYTES];
}

/* For each query. A list sees at least twice as many rows as it can hold. */
static int64_t count_lists(const struct gred_pass *box)
{
    const struct gred_work *work = &box->work;
    int64_t held = work->k + work->own[GPU_SEARCH_FINDS], seats = seats_of(box);
    int64_t blocks = gpu_tuning.search_blocks / (seats == GPU_FEW_QUERIES ? 1 : 2);
    int64_t lists = gred_min(gred_ceil_div(blocks, gred_ceil_div(work->rows, seats)),
                             work->positions / gred_max(2 * held, LEAST_ROWS_PER_LIST));

    return gred_max(
        gred_min(lists, MOST_LIST_BYTES / (gred_min(work->rows, seats) * list_bytes(box))), 1);
}

static void add_lists(struct gred_planner *planner, struct gred_pass *scan, int slot, int64_t bytes)
{
    int64_t lists = scan->slice_chunks;
    int64_t offset = gred_planner_reserve(planner, scan->work.rows * lists * bytes);

    gred_pass_use_workspace(scan, slot, offset, GRED_STATE, 0);
    scan->work.dims[GRED_QUERY_DIM].stride[slot] = lists * bytes;
}

/* ---- One band of queries ---- */

static bool stages_own_masks(const struct gred_planner *planner, const struct gred_pass *pass)
{
    return is_staged(planner, pass, GRED_WHERE) &&
           pass->work.dims[GRED_QUERY_DIM].stride[GRED_WHERE];
}

/* Queries are staged with each slice, unless they would take more than a quarter of its room. */
static gred_status place_queries(struct gred_planner *planner, struct gred_pass *scan)
{
    if (scan->work.rows * line_bytes(scan, GRED_Y) <= gpu_partitioner_of(planner)->piece_bytes / 4)
        return GRED_OK;
    return gpu_plan_upload(planner, scan, GRED_Y);
}

/* How many of the table's rows a slice has room to stage, with their part of the mask. */
static int64_t rows_that_fit(const struct gred_planner *planner, const struct gred_pass *scan)
{
    int64_t masks =
        stages_own_masks(planner, scan) ? scan->work.rows : is_staged(planner, scan, GRED_WHERE);
    int64_t bytes = masks + (is_staged(planner, scan, GRED_X) ? line_bytes(scan, GRED_X) : 0);
    int64_t padding = GRED_SLOTS * GPU_PIECE_ALIGNMENT + masks * GPU_PACKET_BYTES;

    return bytes ? (gpu_partitioner_of(planner)->piece_bytes / 4 * 3 - padding) / bytes
                 : GRED_MAX_ELEMENTS;
}

/* Chooses slices of equal size, each with all the queries and at most `lists` chunks. */
static gred_status cut_table(struct gred_planner *planner, struct gred_pass *scan, int64_t lists)
{
    struct gred_work *work = &scan->work;
    int64_t elements = gpu_partitioner_of(planner)->slice_elements;
    int64_t rows = gred_max(work->positions, 1), fitting = rows_that_fit(planner, scan);
    int64_t seats = gred_round_up(work->rows, seats_of(scan));

    if (fitting < 1)
        return gred_fail(planner->visitor.error, GRED_ERR_LIMIT,
                         "a row of the table has %" PRId64 " bytes, but in host memory it must be "
                         "under three quarters of gpu-piece-bytes",
                         line_bytes(scan, GRED_X));

    /* Scoring a row against a few queries takes about as long as reading it. */
    int64_t per_query = gred_ceil_div(gred_max(depth_of(scan), 1), GPU_FEW_QUERIES);
    int64_t filling = gred_min(elements / ELEMENTS_PER_BLOCK * seats_of(scan) / seats, lists);
    int64_t most = gred_max(elements / (per_query * seats), gred_max(filling, 1) * GPU_SEARCH_TILE);
    int64_t in_slice = gred_ceil_div(rows, gred_ceil_div(rows, gred_min(most, fitting)));

    work->chunk = gred_min(gred_round_up(gred_ceil_div(in_slice, lists), GPU_SEARCH_TILE), fitting);
    scan->slice_chunks = gred_min(gred_ceil_div(in_slice, work->chunk), fitting / work->chunk);
    scan->slice_rows = work->rows;
    scan->weight = per_query * seats / work->rows;
    scan->rider_weight = per_query;
    return GRED_OK;
}

/* Makes the box a pass that selects from all shortlists, with the kernels of an f64 topk. */
static gred_status add_merge(struct gred_planner *planner, struct gred_pass *box,
                             const struct gred_pass *scan)
{
    gred_pass_take_operand(box, GRED_X, scan, GRED_OUT);
    gred_pass_drop_operand(box, GRED_Y);
    gred_pass_drop_operand(box, GRED_WHERE);
    box->fold = GRED_FOLD_extremum;
    box->word = 8;
    box->work.size[GRED_X] = sizeof(struct gred_candidate);
    box->work.positions = scan->slice_chunks * box->work.k;
    return gred_planner_add_select(planner, box);
}

static gred_status plan_band(struct gred_planner *planner, struct gred_pass box, int64_t lists)
{
    struct gred_pass scan = box;

    scan.is_shareable = box.work.rows <= GPU_MANY_QUERIES && !is_staged(planner, &box, GRED_X);
    GRED_TRY(place_queries(planner, &scan));
    GRED_TRY(cut_table(planner, &scan, lists));
    gred_pass_drop_operand(&scan, GRED_INDICES);
    add_lists(planner, &scan, GRED_OUT, scan.work.chunk_stride);
    add_lists(planner, &scan, GRED_PER_ROW, scan.work.own[GPU_SEARCH_ROOM_BYTES]);
    GRED_TRY(gred_planner_append(planner, &scan));
    return add_merge(planner, &box, &scan);
}

static int64_t queries_per_band(const struct gred_planner *planner, const struct gred_pass *box,
                                int64_t lists)
{
    int64_t most = MOST_LIST_BYTES / (lists * list_bytes(box) + line_bytes(box, GRED_Y));

    /* Their masks must leave a slice room for some tiles. */
    if (stages_own_masks(planner, box))
        most = gred_min(most, gpu_partitioner_of(planner)->piece_bytes / (4 * GPU_SEARCH_TILE));
    return gred_max(most / GPU_MANY_QUERIES, 1) * GPU_MANY_QUERIES;
}

gred_status gpu_plan_search(struct gred_planner *planner, struct gred_pass *box)
{
    struct gred_dim *queries = &box->work.dims[GRED_QUERY_DIM];

    gpu_disown_empty_tensors(planner, box);
    if (!box->work.positions)
        box->work.dims[GRED_TABLE_DIM] = gred_plain_dim(1); /* staging divides by its span */
    size_shortlists(box);
    planner->plan->needs_device_memory = true;

    int64_t all = box->work.rows, lists = count_lists(box), used = planner->workspace_used;
    int64_t step = queries_per_band(planner, box, lists);

    for (int64_t first = 0; first < all; first += step) {
        planner->workspace_used = used;
        box->work.rows = queries->span = queries->valid = queries->extent =
            gred_min(step, all - first);
        GRED_TRY(plan_band(planner, *box, lists));
        for (int slot = 0; slot < GRED_SLOTS; slot++)
            box->operands[slot].offset += step * queries->stride[slot];
    }
    return GRED_OK;
}

/* The metric, k, the mask and the outputs are left to the launch, so that any can share it. */
static void shape(struct gpu_spec *spec, const struct gred_pass *pass)
{
    *spec = gpu_bare_spec(pass);
    spec->word = pass->word;
    spec->dtype[GRED_X] = pass->work.dtype[GRED_X];
    spec->dtype[GRED_Y] = pass->work.dtype[GRED_Y];
    spec->block = GPU_SEARCH_BLOCK;
    spec->threads_per_row = GPU_SEARCH_BLOCK / seats_of(pass);
}

static const char *strategy_name(const struct gred_pass *pass)
{
    return seats_of(pass) == GPU_FEW_QUERIES ? "few-queries" : "many-queries";
}

const struct gpu_own_kind gpu_search_kind = {shape, strategy_name};
