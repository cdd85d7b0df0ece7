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

/* If there are few rows, short groups are read and written a block at a time. */
#define SHORT_GROUP 256
#define BLOCK_GROUPS 128
#define FEW_ROWS 8

/* ---- Short rows, side by side ---- */

/* Sorting takes the same time for any number of quantiles, while selecting takes longer. */
static bool is_worth_sorting(const struct cpu_order *order, int64_t rows)
{
    int64_t lanes = order->run.kernels->lanes;

    return rows >= gred_max(lanes / 4, 2) &&
           order->length <= 12 * gred_min(rows, lanes) * gred_min(order->k, 8);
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

static void select_in_line(struct cpu_order *order, void *keys, void *spare, int64_t absent,
                           struct cpu_neighbours to, int64_t lane)
{
    struct cpu_survey survey = order->keys->survey(keys, order->length);
    const struct cpu_ranks *ranks =
        cpu_ranks_for(order, cpu_count_ranked(order, absent, survey.tops));
    int64_t found[CPU_MOST_RANKS];

    order->keys->select(keys, spare, order->length, survey.range, ranks->ranks, found,
                        ranks->wanted);
    cpu_set_neighbours(order, to, lane, ranks, found);
    cpu_count_work(order, order->length);
}

static void select_in_band(struct cpu_order *order)
{
    struct cpu_tile tile = cpu_take_keys(order, order->length, true);
    struct cpu_neighbours neighbours = cpu_take_neighbours(order, order->k);
    void *spare = cpu_take_words(&order->run, order->length);
    int64_t absent[MOST_LANES];

    memset(absent, 0, (size_t)tile.lanes * sizeof *absent);
    cpu_read_keys(order, order->first, &tile, absent);
    for (int64_t lane = 0; lane < tile.lanes && !order->run.is_abandoned; lane++)
        select_in_line(order, (char *)tile.data + lane * tile.pitch * order->word, spare,
                       absent[lane], neighbours, lane);
    if (!order->run.is_abandoned)
        cpu_write_quantiles(order, 0, order->k, neighbours);
}

/* ---- Short groups of one row ---- */

static int64_t count_zeros(const uint8_t *bytes, int64_t first, int64_t end)
{
    int64_t count = 0;

    for (int64_t i = first; bytes && i < end; i++)
        count += !bytes[i];
    return count;
}

/* Group i is from starts[i] up to the next. For their results, the groups are taken as a band. */
static void select_in_groups(struct cpu_order *order, const int64_t *starts, int64_t groups)
{
    struct cpu_run *run = &order->run;
    char *mark = run->scratch;
    struct cpu_tile tile = cpu_take_keys(order, starts[groups] - starts[0], true);
    const uint8_t *mask = cpu_read_mask(run, starts[0], &tile);
    void *spare = cpu_take_words(run, SHORT_GROUP);
    int64_t unused = 0;

    cpu_read_keys(order, starts[0], &tile, &unused);
    run->lanes = groups;
    run->lane_stride[GRED_OUT] = run->work->group_stride;

    struct cpu_neighbours neighbours = cpu_take_neighbours(order, order->k);

    for (int64_t i = 0; i < groups; i++) {
        int64_t first = starts[i] - starts[0];

        order->length = starts[i + 1] - starts[i];
        select_in_line(order, (char *)tile.data + first * order->word, spare,
                       count_zeros(mask, first, first + order->length), neighbours, i);
    }
    cpu_write_quantiles(order, 0, order->k, neighbours);
    run->lane_stride[GRED_OUT] = run->work->dims[0].stride[GRED_OUT];
    run->scratch = mark;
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

/* Runs the first of `count` groups, or several short ones. Returns how many. */
static int64_t run_some_groups(struct cpu_order *order, struct gred_slice slice,
                               const int64_t *starts, int64_t count)
{
    int64_t most = slice.rows < FEW_ROWS ? count : 0, groups = 0;

    while (groups < most && starts[groups + 1] - starts[groups] <= SHORT_GROUP)
        groups++;
    if (groups < 2) {
        run_range(order, slice, starts[0], starts[1] - starts[0]);
        return 1;
    }
    for (int64_t row = slice.first_row; row < slice.first_row + slice.rows; row++) {
        cpu_take_band(order, row, 1);
        select_in_groups(order, starts, groups);
    }
    return groups;
}

static void run_by_label(struct cpu_order *order, struct gred_slice slice, int64_t group)
{
    order->run.members = NULL;
    order->label = group;
    order->group_offset = group * order->run.work->group_stride;
    run_range(order, slice, 0, order->run.work->own[CPU_ORDER_LENGTH]);
}

/*
 * The slice's chunk is a cell, as groups.h defines it, and takes the whole of each group that
 * begins there. Each offset is read once, and only the last of the groups may be longer than the
 * cell.
 */
static void run_groups(struct cpu_order *order, struct gred_slice slice)
{
    struct cpu_run *run = &order->run;
    const struct gred_work *work = run->work;
    int64_t length = work->own[CPU_ORDER_LENGTH], cell = work->chunk;
    int64_t first_key = work->own[CPU_ORDER_FIRST_CELL] * cell;
    int64_t key = first_key + slice.first_chunk * cell, group = cpu_groups_before(run, key, length);
    int64_t end_group = gred_min(cpu_groups_before(run, key + cell, length), group + cell);
    int64_t starts[BLOCK_GROUPS + 1] = {cpu_group_start(run, group, length)};
    int64_t limit = gred_min(starts[0] + cell, length), first_rank = 0;
    bool is_batch = work->dtype[GRED_Y] != 0, lacks_room = false;

    if (work->dtype[GRED_LABELS])
        run->members = (const void *)cpu_operand(run, GRED_LABELS);
    if (is_batch) { /* its offsets lie in the workspace, and cannot change */
        first_rank = cpu_group_start(run, cpu_groups_before(run, first_key, length), length);
        lacks_room = end_group > group && cpu_group_start(run, end_group, length) - first_rank >
                                              gred_list_in(work, GRED_LABELS)->length;
    }
    starts[0] -= first_rank;
    while (group < end_group - lacks_room && !run->is_abandoned) {
        int64_t count = gred_min(BLOCK_GROUPS, end_group - lacks_room - group);

        cpu_read_list(run, GRED_OFFSETS, group + 1, count, GRED_I64, starts + 1);
        for (int64_t i = 1; i <= count; i++)
            starts[i] = gred_clamp(starts[i], first_rank + starts[i - 1],
                                   group + i < end_group ? limit : length) -
                        first_rank;
        for (int64_t done = 0; done < count;) {
            order->group_offset = (group + done) * work->group_stride;
            done += run_some_groups(order, slice, starts + done, count - done);
        }
        starts[0] = starts[count];
        group += count;
    }
    if (lacks_room)
        run_by_label(order, slice, end_group - 1);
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
    order.row = order.label = -1;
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
