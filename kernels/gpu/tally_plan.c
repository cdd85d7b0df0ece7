/* Chooses the passes of a histogram, and their geometry; see order.h. */
#include "kernels/gpu/order_plan.h"

/* A guess, from the instructions for each element. */
#define TALLY_WEIGHT 4

/* The most rows that a block should take, if their counts fit. */
static void choose_rows(struct gred_pass *pass)
{
    struct gred_work *work = &pass->work;
    int64_t room = work->k <= GPU_COUNTERS ? gred_pow2_floor(GPU_COUNTERS / work->k) : 0;
    int64_t least = columns_for(pass, SECTOR_BYTES), columns = columns_for(pass, INT32_MAX);
    int64_t workers = gred_max(gred_pow2_ceil(work->positions / (2 * RUN)), pass->is_outer ? 1 : 8);

    if (room && room >= least) {
        columns = gred_min(columns, room);
        workers = gred_max(workers, BLOCK / room);
    }
    workers = gred_min(workers, BLOCK / columns);
    work->own[GPU_ORDER_COLUMNS] = columns;
    work->own[GPU_TALLY_WORKERS] = workers;

    /* The threads of a warp would wait for each other to raise the same count. */
    int64_t useful = gred_min(gred_pow2_floor(work->positions / work->k / 4), 32 / columns);

    work->own[GPU_TALLY_COPIES] = gred_min(room / (BLOCK / workers), gred_min(useful, workers));
    work->chunk = GPU_CHUNK_ELEMENTS / columns;
}

static gred_status plan_histogram_band(struct gred_planner *planner, struct gred_pass *band)
{
    choose_rows(band);
    band->weight = TALLY_WEIGHT + band->work.k / gred_max(band->work.positions, 1);
    if (band->work.own[GPU_TALLY_COPIES] && gred_pass_chunks(band) == 1)
        return gpu_append(planner, band);

    struct gred_pass clear = *band;

    for (int slot = 0; slot < GRED_OUT; slot++)
        gred_pass_drop_operand(&clear, slot);
    clear.is_outer = false;
    clear.weight = 1;
    clear.work.phase = GPU_TALLY_CLEAR;
    clear.work.positions = clear.work.k;
    clear.work.chunk = BLOCK * RUN;
    clear.work.own[GPU_ORDER_COLUMNS] = 1;
    clear.work.own[GPU_TALLY_WORKERS] = clear.work.k < BLOCK ? 32 : BLOCK;
    GRED_TRY(gpu_append(planner, &clear));
    band->work.phase = GPU_TALLY_ADD;
    return gpu_append(planner, band);
}

gred_status gpu_plan_histogram(struct gred_planner *planner, struct gred_pass *box)
{
    box->kind = GRED_PASS_TALLY;
    box->word = 8;
    return gpu_plan_resident(planner, box, STREAMED, plan_histogram_band);
}

static void shape_tally(struct gpu_spec *spec, const struct gred_pass *pass)
{
    shape_reading(spec, pass);
    spec->threads_per_row = (int)pass->work.own[GPU_TALLY_WORKERS];
    if (pass->work.phase == GPU_TALLY_CLEAR)
        spec->addressing = GPU_FLAT;
}

static const char *tally_strategy(const struct gred_pass *pass)
{
    if (pass->work.phase == GPU_TALLY_CLEAR)
        return "clear-counts";
    return pass->work.own[GPU_TALLY_COPIES] ? "shared-counts" : "global-counts";
}

const struct gpu_own_kind gpu_tally_kind = {shape_tally, tally_strategy};
