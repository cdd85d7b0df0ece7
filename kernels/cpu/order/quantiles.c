/*
 * Runs the rows of a slice, or their groups, in one of three ways that depends on their length:
 * many short ones are sorted side by side, longer ones are held in scratch and split until the
 * ranks are found, and the longest are searched. All three find the same keys.
 */
#include <math.h>

#include "kernels/cpu/groups.h"
#include "kernels/cpu/order/order.h"

#define MOST_LANES 512

/* The keys of a band, if it can choose; and the bytes that it may take to make its lines long. */
#define BAND_KEYS 8192
#define MOST_BAND_BYTES (8 * GRED_MIB)
#define OUTER_LANES 64

#define BLOCK_OFFSETS 256

/* ---- Short rows, side by side ---- */

/* Sorting takes the same time for any number of quantiles, while selecting takes longer. */
static bool is_worth_sorting(const struct cpu_order *order, int64_t rows)
{
    int64_t lanes = order->run.kernels->lanes;

    return rows >= gred_max(lanes / 4, 2) &&
           order->length <= 16 * gred_min(rows, lanes) * gred_min(order->k, 8);
}

static void pick_from_columns(const struct cpu_order *order, const struct cpu_tile *sorted,
                              const int64_t *counts, double q, struct cpu_neighbours to)
{
    for (int64_t lane = 0; lane < sorted->lanes; lane++) {
        struct quantile_place place =
            place_of_quantile(order->run.params->method, gred_max(counts[lane], 1), q);

        cpu_put_key(order, to.lower, lane,
                    cpu_get_key(order, sorted->data, place.lower * sorted->pitch + lane));
        cpu_put_key(order, to.upper, lane,
                    cpu_get_key(order, sorted->data, place.upper * sorted->pitch + lane));
        to.fractions[lane] = counts[lane] ? place.fraction : NAN;
    }
}

static void sort_band(struct cpu_order *order)
{
    struct cpu_tile tile = cpu_take_keys(order, order->length, false);
    struct cpu_neighbours neighbours = cpu_take_neighbours(order, 1);
    int64_t absent[MOST_LANES], counts[MOST_LANES], missing = 0;

    memset(absent, 0, (size_t)tile.lanes * sizeof *absent);
    cpu_read_keys(order, order->first, &tile, absent);
    order->keys->sort_columns(&tile, counts);
    for (int64_t lane = 0; lane < tile.lanes; lane++)
        missing |= counts[lane];
    for (int64_t lane = 0; missing && lane < tile.lanes; lane++)
        counts[lane] = cpu_count_ranked(order, absent[lane], counts[lane]);

    for (int i = 0; i < order->k; i++) {
        if (missing) {
            pick_from_columns(order, &tile, counts, order->q[i], neighbours);
        } else { /* the neighbours are two whole lines */
            struct quantile_place place =
                place_of_quantile(order->run.params->method, order->length, order->q[i]);

            neighbours.lower = (char *)tile.data + place.lower * tile.pitch * order->word;
            neighbours.upper = (char *)tile.data + place.upper * tile.pitch * order->word;
            for (int64_t lane = 0; lane < tile.lanes; lane++)
                neighbours.fractions[lane] = place.fraction;
        }
        cpu_write_quantiles(order, i, 1, neighbours);
    }
}

/* ---- Rows that scratch can hold ---- */

static void select_in_band(struct cpu_order *order)
{
    struct cpu_tile tile = cpu_take_keys(order, order->length, true);
    struct cpu_neighbours neighbours = cpu_take_neighbours(order, order->k);
    void *spare = cpu_take_words(&order->run, order->length);
    int64_t absent[MOST_LANES], found[CPU_MOST_RANKS];

    memset(absent, 0, (size_t)tile.lanes * sizeof *absent);
    cpu_read_keys(order, order->first, &tile, absent);
    for (int64_t lane = 0; lane < tile.lanes; lane++) {
        char *keys = (char *)tile.data + lane * tile.pitch * order->word;
        struct cpu_survey survey = order->keys->survey(keys, tile.count);
        const struct cpu_ranks *ranks =
            cpu_ranks_for(order, cpu_count_ranked(order, absent[lane], survey.tops));

        order->keys->select(keys, spare, tile.count, survey.range, ranks->ranks, found,
                            ranks->wanted);
        cpu_set_neighbours(order, neighbours, lane, ranks, found);
        cpu_count_work(order, tile.count);
        if (order->run.is_abandoned)
            return;
    }
    cpu_write_quantiles(order, 0, order->k, neighbours);
}

/* ---- Slices ---- */

/* The rows of a band whose keys are held. */
static int64_t lanes_to_hold(const struct cpu_order *order, int64_t least)
{
    int64_t length = gred_max(order->length, 1);
    int64_t lanes = gred_pow2_floor(BAND_KEYS / length);

    if (order->run.pass->is_outer)
        least = gred_min(OUTER_LANES, gred_pow2_floor(MOST_BAND_BYTES / order->word / length));
    return gred_clamp(lanes, least, MOST_LANES);
}

/* Writes the quantiles of the positions [first, first + length) of each row of the slice. */
static void run_range(struct cpu_order *order, struct gred_slice slice, int64_t first,
                      int64_t length)
{
    struct cpu_run *run = &order->run;
    int64_t end = slice.first_row + slice.rows;
    char *mark = run->scratch;

    order->first = first;
    order->length = length;
    for (int64_t row = slice.first_row; row < end && !run->is_abandoned; row += run->lanes) {
        cpu_take_band(order, row, end - row);
        if (length > run->work->own[CPU_ORDER_MOST_HELD]) {
            run->lanes = gred_min(run->lanes, run->pass->is_outer ? CPU_SEARCH_LANES : 1);
            cpu_search_alone(order);
        } else if (length && is_worth_sorting(order, run->lanes)) {
            run->lanes = gred_min(run->lanes, lanes_to_hold(order, CPU_MOST_LANES));
            sort_band(order);
        } else {
            if (run->lanes > 1)
                run->lanes = gred_min(run->lanes, lanes_to_hold(order, 1));
            select_in_band(order);
        }
        run->scratch = mark;
    }
}

/*
 * The slice's chunk is a cell, as groups.h defines it, and takes the whole of each group that
 * begins there. Each offset is read once, and only the last of the groups may be longer than the
 * cell.
 */
static void run_groups(struct cpu_order *order, struct gred_slice slice)
{
    struct cpu_run *run = &order->run;
    int64_t length = run->work->own[CPU_ORDER_LENGTH], cell = run->work->chunk;
    int64_t group = cpu_groups_before(run, slice.first_chunk * cell, length);
    int64_t end_group =
        gred_min(cpu_groups_before(run, (slice.first_chunk + 1) * cell, length), group + cell);
    int64_t first = cpu_group_start(run, group, length), limit = gred_min(first + cell, length);
    int64_t ends[BLOCK_OFFSETS];

    if (run->work->dtype[GRED_LABELS])
        run->members = (const void *)cpu_operand(run, GRED_LABELS);
    while (group < end_group && !run->is_abandoned) {
        int64_t count = gred_min(BLOCK_OFFSETS, end_group - group);

        cpu_read_list(run, GRED_OFFSETS, group + 1, count, GRED_I64, ends);
        for (int64_t i = 0; i < count; i++, group++) {
            int64_t end = gred_clamp(ends[i], first, group + 1 < end_group ? limit : length);

            order->group_offset = group * run->work->group_stride;
            run_range(order, slice, first, end - first);
            first = end;
        }
    }
}

static void run_phase(struct cpu_order *order, struct gred_slice slice)
{
    struct cpu_run *run = &order->run;
    int64_t end = slice.first_row + slice.rows;
    char *mark = run->scratch;

    for (int64_t row = slice.first_row; row < end; row += run->lanes, run->scratch = mark) {
        cpu_take_band(order, row, end - row);
        cpu_search_together(order, slice.first_chunk);
    }
}

void cpu_run_quantiles(struct cpu_run *run, struct gred_slice slice)
{
    const struct cpu_order_tables *tables = cpu_order_tables_of(run->variant);
    struct cpu_order order;

    order.run = *run;
    order.row = -1;
    order.word = run->pass->word;
    order.keys = order.word == 4 ? tables->narrow : tables->wide;
    order.unpaused = order.first = order.group_offset = 0;
    order.length = run->work->own[CPU_ORDER_LENGTH];
    cpu_read_q(&order);
    if (run->work->phase != CPU_ORDER_ROWS)
        run_phase(&order, slice);
    else if (gred_pass_is_grouped(run->pass))
        run_groups(&order, slice);
    else
        run_range(&order, slice, 0, order.length);
}
