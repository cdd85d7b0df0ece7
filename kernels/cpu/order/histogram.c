/* Counts a chunk of a band in a table in scratch, and then moves the counts to the output. */
#include "kernels/cpu/order/order.h"

#define TILE_VALUES 2048
#define MOST_LANES 256

/* A band's table should stay in the second-level cache, unless its lines would get too short. */
#define TABLE_COUNTS 65536
#define LEAST_OUTER_LANES 16

/*
 * A count can be raised only every few cycles, which would slow down constant or sorted data. So
 * neighbours in a long row take turns among several copies of its counts.
 */
#define COPIES 4
#define LEAST_VALUES_PER_COPIED_COUNT 16

/* With fewer values, making a guide to the edges takes longer than it saves. */
#define LEAST_VALUES_PER_GUIDED_EDGE 2

struct tally {
    struct cpu_order order;
    const struct cpu_bin_kernels *kernels;
    struct cpu_edges edges;
    int64_t copies;
    int64_t pitch; /* counts from row to row of the table */
    uint32_t *table;
};

/* The client may have changed them since they were checked. Any edges lead to valid bins. */
static void read_edges(struct tally *tally, int64_t elements)
{
    struct cpu_run *run = &tally->order.run;
    int64_t count = gred_list_in(run->work, GRED_LEVELS)->length;
    double *values = cpu_take_bytes(run, count * (int64_t)sizeof *values);

    cpu_read_list(run, GRED_LEVELS, 0, count, GRED_F64, values);
    tally->edges.values = values;
    tally->edges.scale = bin_scale_of(values[0], values[count - 1], (int32_t)count - 1);
    tally->edges.guide =
        elements < LEAST_VALUES_PER_GUIDED_EDGE * count
            ? NULL
            : cpu_take_bytes(run, CPU_GUIDE_CELLS * count * (int64_t)sizeof(int32_t));
    tally->kernels->prepare(&tally->edges);
}

static void read_values(const struct cpu_run *run, int slot, char *values, char *elements,
                        int64_t stride, int64_t count)
{
    cpu_fetch_ahead(cpu_order_of(run), elements, count * stride);
    run->io->load(GRED_F64, values, run->work->dtype[slot], elements, stride, count);
}

static void count_line(uint32_t *counts, int64_t copies, const int32_t *bins, int64_t count)
{
    int64_t i = 0;

    for (; copies == COPIES && i + COPIES <= count; i += COPIES)
        for (int copy = 0; copy < COPIES; copy++)
            counts[(int64_t)bins[i + copy] * COPIES + copy]++;
    for (; i < count; i++)
        counts[bins[i] * copies]++;
}

static void count_tile(const struct tally *tally, const struct cpu_tile *tile, const int32_t *bins)
{
    int64_t lanes = tile->lanes, pitch = tally->pitch, copies = tally->copies;

    for (int64_t lane = 0; tile->is_inner && lane < lanes; lane++)
        count_line(tally->table + lane * pitch, copies, bins + lane * tile->count, tile->count);
    for (int64_t line = 0; !tile->is_inner && line < tile->count; line++, bins += lanes) {
        uint32_t *counts = tally->table + (line & (copies - 1));

        for (int64_t lane = 0; lane < lanes; lane++, counts += pitch)
            counts[bins[lane] * copies]++;
    }
}

static void count_range(struct tally *tally, int64_t first, int64_t end)
{
    struct cpu_run *run = &tally->order.run;
    struct cpu_tile tile = {.data = cpu_take_bytes(run, TILE_VALUES * sizeof(double)),
                            .lanes = run->lanes,
                            .is_inner = cpu_reads_inner(&tally->order)};
    int32_t *bins = cpu_take_bytes(run, TILE_VALUES * sizeof *bins);
    char *mark = run->scratch;

    for (; first < end && !run->is_abandoned; first += tile.count, run->scratch = mark) {
        tile.count = gred_min(TILE_VALUES / tile.lanes, end - first);
        tile.pitch = tile.is_inner ? tile.count : tile.lanes;
        cpu_move_tile(run, GRED_X, first, &tile, sizeof(double), read_values);
        tally->kernels->find(bins, &tally->edges, tile.data, cpu_read_mask(run, first, &tile),
                             tile.count * tile.lanes);
        count_tile(tally, &tile, bins);
        cpu_count_work(&tally->order, tile.count * tile.lanes);
    }
}

/* Other slices add their chunks to the same counts. */
static void write_counts(char *out, int64_t stride, const uint32_t *counts, int64_t copies,
                         int64_t count, bool adds)
{
    for (int64_t i = 0; i < count; i++, out += stride, counts += copies) {
        int64_t sum = counts[0];

        for (int copy = 1; copies == COPIES && copy < COPIES; copy++)
            sum += counts[copy];
        if (!adds)
            memcpy(out, &sum, sizeof sum);
        else if (sum)
            __atomic_fetch_add((int64_t *)(void *)out, sum, __ATOMIC_RELAXED);
    }
}

static void write_band(struct tally *tally)
{
    struct cpu_run *run = &tally->order.run;
    const struct gred_work *work = run->work;
    int64_t stride = gred_reduced_dims(work)[work->reduced_rank].stride[GRED_OUT];

    for (int64_t done = 0; done < work->k;) {
        struct gred_place place = gred_locate_on_k_axis(work, done);

        for (int64_t lane = 0; lane < run->lanes; lane++) {
            write_counts(run->band[GRED_OUT] + lane * run->lane_stride[GRED_OUT] +
                             place.offset[GRED_OUT],
                         stride, tally->table + lane * tally->pitch + done * tally->copies,
                         tally->copies, place.run, work->phase == CPU_TALLY_ADD);
            cpu_count_work(&tally->order, place.run);
        }
        done += place.run;
    }
}

void cpu_run_histogram(struct cpu_run *run, struct gred_slice slice)
{
    const struct gred_work *work = run->work;
    int64_t first = slice.first_chunk * work->chunk, end_row = slice.first_row + slice.rows;
    int64_t length = gred_min(work->chunk, work->positions - first);
    int64_t counts = gred_list_in(work, GRED_LEVELS)->length - 1 + EXTRA_BINS;
    struct tally tally;

    tally.order.run = *run;
    tally.order.row = -1;
    tally.order.unpaused = 0;
    tally.kernels = cpu_order_tables_of(run->variant)->bins;
    run = &tally.order.run;

    bool has_lines = run->pass->is_outer && work->dims[0].extent >= COPIES;
    int64_t lanes = gred_min(run->pass->is_outer ? MOST_LANES : TILE_VALUES / gred_max(length, 1),
                             TABLE_COUNTS / counts);

    lanes = gred_clamp(lanes, run->pass->is_outer ? LEAST_OUTER_LANES : 1, MOST_LANES);
    lanes = gred_min(lanes, gred_min(slice.rows, work->dims[0].extent));
    tally.copies = !has_lines && length >= LEAST_VALUES_PER_COPIED_COUNT * counts ? COPIES : 1;
    tally.pitch = counts * tally.copies | 1;
    tally.table = cpu_take_bytes(run, lanes * tally.pitch * (int64_t)sizeof *tally.table);
    if (length)
        read_edges(&tally, slice.rows * length);

    char *mark = run->scratch;

    for (int64_t row = slice.first_row; row < end_row && !run->is_abandoned; row += run->lanes) {
        cpu_take_band(&tally.order, row, gred_min(lanes, end_row - row));
        memset(tally.table, 0, (size_t)(run->lanes * tally.pitch) * sizeof *tally.table);
        count_range(&tally, first, first + length);
        write_band(&tally);
        run->scratch = mark;
    }
}
