/* Chooses the passes of quantiles and histograms. */
#include "kernels/cpu/groups.h"
#include "kernels/cpu/order/order.h"
#include "lib/planner.h"

/* Below this much work, waking another thread costs more than it saves. */
#define LEAST_SLICE_WORK (1 << 16)

/* Twice as many keys still fit the second-level cache. */
#define MOST_HELD_KEYS (1 << 17)

/* The rows that are best read together. */
#define INNER_BAND 64
#define OUTER_BAND 256
#define LEAST_OUTER_BAND 16

/* Later sweeps are rare, and the slice that finishes a search makes them alone. */
#define SHARED_SWEEPS 3

/*
 * The members of labels should take less than this share of a large input. But each batch of them
 * reads all the labels. A batch has room for half as many again, since its last group goes beyond
 * it.
 */
#define MEMBER_PERCENT 22
#define MOST_BATCHES 8

/* A slice must count in 32 bits. */
#define MOST_CHUNK (INT64_C(1) << 31)

/* A slice of a histogram reads all the edges and writes all the counts, which this repays. */
#define LEAST_VALUES_PER_COUNT 32

/* The work of starting on a band, and of writing a quantile, in elements of the weight 1. */
#define BAND_WORK 300
#define QUANTILE_WORK 8

static int64_t log2_of(int64_t number)
{
    return 63 - __builtin_clzll((uint64_t)number);
}

static int64_t rows_per_band(const struct cpu_partitioner *cpu, const struct gred_pass *pass)
{
    int64_t share = gred_round_up(gred_ceil_div(pass->work.rows, cpu->threads), LEAST_OUTER_BAND);

    return gred_min(pass->is_outer ? gred_min(share, OUTER_BAND) : 1, pass->work.dims[0].extent);
}

/* The elements that a slice should have. */
static int64_t budget_of(const struct cpu_partitioner *cpu, const struct gred_pass *pass)
{
    int64_t share = pass->work.rows * gred_max(pass->work.positions, 1) / (4 * cpu->threads);

    return gred_max(gred_min(gred_max(share, LEAST_SLICE_WORK / pass->weight),
                             cpu->slice_elements / pass->weight),
                    2);
}

/* Gives each slice one chunk of whole bands. */
static void cut_rows(const struct cpu_partitioner *cpu, struct gred_pass *pass, int64_t band,
                     int64_t budget)
{
    int64_t rows = budget / gred_clamp(pass->work.positions, 1, pass->work.chunk);

    band = rows >= INNER_BAND ? gred_max(band, INNER_BAND) : band;
    pass->slice_rows = gred_max(rows / band, 1) * band;
    pass->slice_chunks = 1;
    pass->is_long = gred_pass_slice_work(pass) > 2 * cpu->slice_elements;
}

/* ---- Quantiles ---- */

static int64_t weight_of_quantiles(const struct gred_pass *pass)
{
    const struct gred_work *work = &pass->work;
    int64_t per_row = QUANTILE_WORK * work->k + BAND_WORK / work->dims[0].extent;

    return cpu_weight_of(pass) + (1 + log2_of(work->k)) * pass->word / 2 +
           per_row * gred_max(work->groups, 1) / gred_max(work->positions, 1);
}

static gred_status plan_shared_search(struct gred_planner *planner, struct gred_pass *sweep,
                                      int64_t lanes)
{
    const struct cpu_partitioner *cpu = cpu_partitioner_of(planner->partitioner);
    struct gred_work *work = &sweep->work;
    int64_t length = work->positions, bytes = cpu_search_bytes(sweep, length, lanes);
    int64_t chunks = gred_ceil_div(4 * cpu->threads, gred_ceil_div(work->rows, lanes));

    gred_pass_use_workspace(sweep, GRED_PER_ROW, gred_planner_reserve(planner, work->rows * bytes),
                            GRED_STATE, (int32_t)bytes);
    for (int d = 0; d < work->kept_rank; bytes *= work->dims[d++].extent)
        work->dims[d].stride[GRED_PER_ROW] = bytes;
    work->phase = CPU_ORDER_SWEEP;
    work->chunk = gred_clamp(gred_ceil_div(length, chunks),
                             gred_max(work->own[CPU_ORDER_MOST_HELD] / lanes, 2), MOST_CHUNK);
    sweep->slice_rows = lanes;
    sweep->slice_chunks = 1;
    sweep->is_long = true;

    /* The steps between sweeps read little, and are charged for about as much. */
    struct gred_pass step = *sweep;

    step.work.positions = step.work.chunk = gred_max(length / 64, 2);
    for (int i = 0; i < SHARED_SWEEPS; i++) {
        step.work.phase = i ? CPU_ORDER_NARROW : CPU_ORDER_SAMPLE;
        GRED_TRY(gred_planner_append(planner, &step));
        GRED_TRY(gred_planner_append(planner, sweep));
    }
    step.work.phase = CPU_ORDER_FINISH;
    return gred_planner_append(planner, &step);
}

static int64_t batches_of_labels(const struct cpu_partitioner *cpu, const struct gred_pass *box)
{
    int64_t bytes = box->work.rows * box->work.size[GRED_X], member = sizeof(int32_t);

    if (box->work.own[CPU_ORDER_LENGTH] <= cpu->slice_elements / 4 || bytes > 4 * member)
        return 1;
    return gred_min(gred_ceil_div(150 * member, MEMBER_PERCENT * bytes), MOST_BATCHES);
}

static gred_status plan_labels(struct gred_planner *planner, struct gred_pass *box)
{
    struct gred_work *work = &box->work;
    int64_t batches = batches_of_labels(cpu_partitioner_of(planner->partitioner), box);

    if (batches == 1) {
        GRED_TRY(cpu_plan_members(planner, box));
        return gred_planner_append(planner, box);
    }

    /* A batch is a whole number of cells, and has several for the threads to share. */
    int64_t all_keys = work->positions, keys = gred_ceil_div(all_keys, batches);
    struct gred_pass scatter;

    work->chunk = gred_min(work->chunk, gred_max(gred_pow2_floor(keys / 16), 2));
    keys = gred_round_up(keys, work->chunk);
    gred_pass_take_operand(box, GRED_Y, box, GRED_LABELS);
    work->dims[work->kept_rank].stride[GRED_Y] = gred_list_in(work, GRED_LABELS)->stride;
    GRED_TRY(cpu_plan_ranks(planner, box,
                            gred_min(keys + all_keys / batches / 2, work->own[CPU_ORDER_LENGTH]),
                            &scatter));
    for (int64_t key = 0; key < all_keys; key += keys) {
        scatter.work.own[CPU_SORT_FIRST_KEY] = key;
        scatter.work.own[CPU_SORT_END_KEY] = key + keys;
        work->own[CPU_ORDER_FIRST_CELL] = key / work->chunk;
        work->positions = gred_min(keys, all_keys - key);
        GRED_TRY(gred_planner_append(planner, &scatter));
        GRED_TRY(gred_planner_append(planner, box));
    }
    return GRED_OK;
}

gred_status cpu_plan_quantiles(struct gred_planner *planner, struct gred_pass *box)
{
    const struct cpu_partitioner *cpu = cpu_partitioner_of(planner->partitioner);
    struct gred_work *work = &box->work;
    int64_t length = work->positions, held = gred_min(cpu->slice_elements / 8, MOST_HELD_KEYS);
    int64_t lanes = box->is_outer ? gred_min(work->dims[0].extent, CPU_SEARCH_LANES) : 1;
    bool is_grouped = gred_pass_is_grouped(box);

    box->kind = GRED_PASS_ORDER;
    box->word = work->size[GRED_X] == 8 ? 8 : 4;
    work->own[CPU_ORDER_LENGTH] = length;
    work->own[CPU_ORDER_MOST_HELD] = held;
    work->positions += work->groups;
    box->weight = weight_of_quantiles(box);
    if (!is_grouped && length > 2 * held && cpu->threads > 1 &&
        work->rows < 4 * cpu->threads * lanes)
        return plan_shared_search(planner, box, lanes);

    int64_t band = rows_per_band(cpu, box), budget = budget_of(cpu, box);

    /* Short groups are sorted side by side, whichever way their rows lie. */
    if (is_grouped && !box->is_outer && length < INNER_BAND * work->groups)
        band = gred_min(work->dims[0].extent, INNER_BAND);
    work->chunk = gred_max(is_grouped ? gred_pow2_floor(budget / band) : length, 2);
    cut_rows(cpu, box, band, budget);
    box->is_long |= is_grouped;
    box->overrun = is_grouped ? length : 0; /* a slice takes each of its groups whole */
    return work->dtype[GRED_LABELS] ? plan_labels(planner, box) : gred_planner_append(planner, box);
}

/* ---- Histograms ---- */

gred_status cpu_plan_histogram(struct gred_planner *planner, struct gred_pass *box)
{
    const struct cpu_partitioner *cpu = cpu_partitioner_of(planner->partitioner);
    struct gred_work *work = &box->work;
    int64_t least = LEAST_VALUES_PER_COUNT * (int64_t)work->k;
    int64_t counting = 2 * (int64_t)work->k + BAND_WORK / work->dims[0].extent;

    box->kind = GRED_PASS_TALLY;
    box->word = 8;
    box->weight =
        cpu_weight_of(box) + 1 + log2_of(work->k) / 2 + counting / gred_max(work->positions, 1);

    int64_t band = rows_per_band(cpu, box), budget = budget_of(cpu, box);

    work->chunk = gred_clamp(gred_max(budget / band, least), 2, MOST_CHUNK);
    cut_rows(cpu, box, band, gred_max(budget, gred_min(least, 4 * work->positions)));
    if (gred_pass_chunks(box) == 1)
        return gred_planner_append(planner, box);

    struct gred_pass clear = *box;

    clear.work.phase = CPU_TALLY_CLEAR;
    clear.work.positions = 0;
    clear.weight = counting;
    cut_rows(cpu, &clear, 1, budget_of(cpu, &clear));
    GRED_TRY(gred_planner_append(planner, &clear));
    work->phase = CPU_TALLY_ADD;
    return gred_planner_append(planner, box);
}

const char *cpu_order_strategy(const struct gred_pass *pass)
{
    static const char *const searching[] = {[CPU_ORDER_SAMPLE] = "sample",
                                            [CPU_ORDER_SWEEP] = "sweep",
                                            [CPU_ORDER_NARROW] = "narrow",
                                            [CPU_ORDER_FINISH] = "finish"};

    if (pass->kind == GRED_PASS_ORDER && pass->work.phase != CPU_ORDER_ROWS)
        return searching[pass->work.phase];
    if (pass->kind == GRED_PASS_TALLY && pass->work.phase == CPU_TALLY_CLEAR)
        return "clear";
    return pass->is_outer ? "columns" : "rows";
}
