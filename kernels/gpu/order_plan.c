/* Chooses the passes of quantiles, and their geometry; see order.h. */
#include "kernels/gpu/order_plan.h"

/* The most keys that a thread sorts. A few quantiles are selected sooner than many are sorted. */
#define MOST_STEPS 16
#define FEW_QUANTILES 4
#define MOST_SORTED_FOR_FEW 512

/* Long groups may have many tiny ones among them, which a block would select in one at a time. */
#define SORTED_AMONG_LONG_GROUPS 32

/* Wider digits save a pass, but their counts pay only in a very long row. */
#define USUAL_BITS 8
#define MOST_BITS 11
#define LEAST_LENGTH_FOR_MOST_BITS (1 << 20)

/* A long series has at least so many bytes for each byte of its search. */
#define INPUT_PER_SEARCH_BYTE 8

/* Guesses, from the instructions for each element. */
#define SORT_WEIGHT 16
#define COUNT_WEIGHT 2

static int64_t log2_of(int64_t power)
{
    return __builtin_ctzll((uint64_t)power);
}

/* ---- Short series ---- */

static int64_t most_sorted(const struct gred_pass *box)
{
    const struct gred_work *work = &box->work;
    int64_t most = BLOCK * MOST_STEPS / columns_for(box, SECTOR_BYTES);
    int64_t length = work->groups ? 2 * work->positions / work->groups : work->positions;

    /* More than half of the groups are no longer than twice the average. */
    length = gred_clamp(length, 4, gred_max(work->positions, 4));
    if (work->k <= FEW_QUANTILES)
        most = gred_min(most, MOST_SORTED_FOR_FEW);
    if (length <= most)
        return gred_pow2_ceil(length);
    return work->groups ? SORTED_AMONG_LONG_GROUPS : -1;
}

/* Along a row, at least eight threads read neighbouring elements if there are that many. */
static int64_t steps_to_sort(const struct gred_pass *pass)
{
    int64_t length = pass->work.own[GPU_MOST_SORTED];

    return gred_clamp(pass->is_outer ? length : length / 8, 4, MOST_STEPS);
}

static gred_status add_sort(struct gred_planner *planner, struct gred_pass pass)
{
    struct gred_work *work = &pass.work;
    int64_t length = work->own[GPU_MOST_SORTED], series = BLOCK * steps_to_sort(&pass) / length;
    int64_t columns = gred_min(columns_for(&pass, INT32_MAX), series);

    work->phase = GPU_ORDER_SORT;
    work->own[GPU_ORDER_COLUMNS] = columns;
    work->chunk = length * gred_min(gred_pow2_ceil(work->groups), series / columns);
    if (work->groups)
        work->positions = work->groups * length;
    pass.weight = SORT_WEIGHT;
    gred_pass_drop_operand(&pass, GPU_ORDER_CELLS);
    return gpu_append(planner, &pass);
}

/* ---- The others ---- */

static int64_t key_bits(const struct gred_pass *box)
{
    return 8 * (int64_t)box->work.size[GRED_X];
}

static int64_t search_bytes(const struct gred_work *work)
{
    return GPU_SEARCH_BYTES(work->own[GPU_TARGETS], work->own[GPU_RADIX_BITS]);
}

/* Each target has a thread, and a share of the counters. */
static void choose_digits(struct gred_pass *box)
{
    struct gred_work *work = &box->work;
    int64_t columns = columns_for(box, work->k == 1 ? 2 * SECTOR_BYTES : SECTOR_BYTES);
    int64_t targets = gred_min(2 * gred_pow2_ceil(work->k), BLOCK / columns);
    bool is_huge = !work->groups && work->positions >= LEAST_LENGTH_FOR_MOST_BITS;
    int64_t most =
        gred_min(log2_of(GPU_COUNTERS / columns / targets), is_huge ? MOST_BITS : USUAL_BITS);

    work->own[GPU_ORDER_COLUMNS] = columns;
    work->own[GPU_TARGETS] = targets;
    work->own[GPU_RADIX_BITS] = gred_ceil_div(key_bits(box), gred_ceil_div(key_bits(box), most));
    work->chunk = GPU_CHUNK_ELEMENTS / columns;
    work->own[GPU_MOST_SELECTED] = gred_max(
        gred_round_up(INPUT_PER_SEARCH_BYTE * search_bytes(work) / work->size[GRED_X], work->chunk),
        2 * work->chunk);
}

static gred_status add_select(struct gred_planner *planner, struct gred_pass pass)
{
    struct gred_work *work = &pass.work;

    work->phase = GPU_ORDER_SELECT;
    work->positions += work->groups;
    if (!work->groups)
        work->chunk = work->own[GPU_MOST_SELECTED];
    pass.weight = COUNT_WEIGHT * gred_ceil_div(key_bits(&pass), work->own[GPU_RADIX_BITS]);
    for (; work->own[GPU_FIRST_Q] < work->k; work->own[GPU_FIRST_Q] += work->own[GPU_TARGETS] / 2)
        GRED_TRY(gpu_append(planner, &pass));
    return GRED_OK;
}

/* No two long groups begin within GPU_MOST_SELECTED keys, so that many can share a search. */
static gred_status add_searches(struct gred_planner *planner, struct gred_pass *pass)
{
    struct gred_work *work = &pass->work;
    int64_t per_row = work->groups ? work->positions / work->own[GPU_MOST_SELECTED] + 1 : 1;
    int64_t stride = per_row * search_bytes(work), bytes = work->rows * stride;
    int64_t offset = gred_planner_reserve(planner, bytes);

    gred_pass_use_workspace(pass, GPU_ORDER_SEARCHES, offset, GRED_STATE,
                            (int32_t)search_bytes(work));
    for (int d = 0; d < work->kept_rank; stride *= work->dims[d++].extent)
        work->dims[d].stride[GPU_ORDER_SEARCHES] = stride;
    return gpu_plan_clear(planner, offset, bytes);
}

static gred_status add_digits(struct gred_planner *planner, struct gred_pass count)
{
    count.work.positions += count.work.groups;
    GRED_TRY(add_searches(planner, &count));

    struct gred_pass narrow = count;
    int64_t *own = count.work.own, bits = key_bits(&count);

    count.work.phase = GPU_ORDER_COUNT;
    count.weight = COUNT_WEIGHT;
    gred_pass_drop_operand(&count, GRED_LEVELS);
    gred_pass_drop_operand(&count, GRED_OUT);

    narrow.work.phase = GPU_ORDER_NARROW;
    narrow.work.positions = count.work.groups ? gred_pass_chunks(&count) : 1;
    narrow.work.chunk = 1;
    gred_pass_drop_operand(&narrow, GRED_X);
    gred_pass_drop_operand(&narrow, GRED_WHERE);
    gred_pass_drop_operand(&narrow, GRED_LABELS);
    for (; own[GPU_FIRST_Q] < count.work.k; own[GPU_FIRST_Q] += own[GPU_TARGETS] / 2) {
        for (int64_t left = bits; left > 0; left -= own[GPU_RADIX_BITS]) {
            own[GPU_BITS_LEFT] = left;
            memcpy(narrow.work.own, own, sizeof narrow.work.own);
            GRED_TRY(gpu_append(planner, &count));
            GRED_TRY(gpu_append(planner, &narrow));
        }
    }
    return GRED_OK;
}

/* ---- Jobs ---- */

static bool may_be_long(const struct gred_pass *box)
{
    return box->work.positions > box->work.own[GPU_MOST_SELECTED];
}

static gred_status plan_quantile_band(struct gred_planner *planner, struct gred_pass *band)
{
    const struct gred_work *work = &band->work;

    if (work->own[GPU_MOST_SORTED] > 0)
        GRED_TRY(add_sort(planner, *band));
    if (work->positions > work->own[GPU_MOST_SORTED] && (work->groups || !may_be_long(band)))
        GRED_TRY(add_select(planner, *band));
    return may_be_long(band) ? add_digits(planner, *band) : GRED_OK;
}

static gred_status add_cells(struct gred_planner *planner, struct gred_pass *box)
{
    struct gred_pass with_cells = *box;

    with_cells.work.positions += box->work.groups;
    GRED_TRY(gpu_plan_cells(planner, &with_cells));
    gred_pass_take_operand(box, GPU_ORDER_CELLS, &with_cells, GRED_LEVELS);
    return GRED_OK;
}

gred_status gpu_plan_quantiles(struct gred_planner *planner, struct gred_pass *box)
{
    struct gred_work *work = &box->work;

    if (work->dtype[GRED_LABELS])
        GRED_TRY(gpu_plan_members(planner, box));
    box->kind = GRED_PASS_ORDER;
    box->word = work->size[GRED_X] == 8 ? 8 : 4;
    work->own[GPU_KEY_TYPE] = work->dtype[GRED_X];
    work->own[GPU_MOST_SORTED] = most_sorted(box);
    choose_digits(box);
    if (work->groups && work->positions > work->own[GPU_MOST_SORTED])
        GRED_TRY(add_cells(planner, box));

    /* A long row crosses the bus once for each digit, but then fits any device. */
    return gpu_plan_resident(planner, box, !work->groups && may_be_long(box) ? STREAMED : 0,
                             plan_quantile_band);
}

static void shape_order(struct gpu_spec *spec, const struct gred_pass *pass)
{
    const struct gred_work *work = &pass->work;

    shape_reading(spec, pass);
    spec->dtype[GRED_X] = (int32_t)work->own[GPU_KEY_TYPE];
    spec->dtype[GRED_LEVELS] = spec->dtype[GPU_ORDER_CELLS] = spec->dtype[GPU_ORDER_SEARCHES] = 0;
    spec->scaled &= work->phase != GPU_ORDER_COUNT;
    if (work->phase == GPU_ORDER_NARROW) {
        spec->addressing = GPU_FLAT;
        spec->replaces_nan = false;
    } else if (work->phase == GPU_ORDER_SORT) {
        spec->run = 1;
        spec->steps = (int)steps_to_sort(pass);
        spec->threads_per_row = (int)work->chunk / spec->steps;
    }
}

static const char *order_strategy(const struct gred_pass *pass)
{
    static const char *const names[] = {[GPU_ORDER_SORT] = "sort-series",
                                        [GPU_ORDER_SELECT] = "select-digits",
                                        [GPU_ORDER_COUNT] = "count-digit",
                                        [GPU_ORDER_NARROW] = "find-digit"};

    return names[pass->work.phase];
}

const struct gpu_own_kind gpu_order_kind = {shape_order, order_strategy};
