/* How the CPU device likes a pass cut into chunks and slices. */
#include "kernels/cpu/run.h"

/* Below this, waking another thread costs more than it saves. */
#define LEAST_SLICE_ELEMENTS (1 << 16)

/* With shorter chunks the states in the workspace would be a noticeable share of the traffic. */
#define LEAST_CHUNK 512

/* Rows that lie side by side are normalised at least this many at a time, to use whole lines. */
#define LEAST_BAND_ROWS 32

static void cut(const struct gred_cutter *base, struct gred_pass *pass)
{
    const struct cpu_cutter *cutter = GRED_OWNER(base, const struct cpu_cutter, base);
    struct gred_work *work = &pass->work;
    int64_t positions = gred_max(work->positions, 1);
    int64_t fair_share =
        gred_max(work->rows * positions / (8 * cutter->threads), LEAST_SLICE_ELEMENTS);
    int64_t budget = gred_min(fair_share, cutter->slice_elements);
    int64_t side_by_side = pass->across ? work->dims[0].extent : 1;
    int64_t band = gred_min(side_by_side, pass->row ? LEAST_BAND_ROWS : CPU_BAND_ROWS);
    int64_t least_chunk =
        pass->row ? GRED_ROW_CHUNK : gred_clamp(gred_pow2_floor(budget), 2, LEAST_CHUNK);

    work->chunk = gred_max(gred_pow2_floor(budget / band), least_chunk);
    if (pass->kind == GRED_PASS_NORMALIZE)
        work->chunk =
            gred_max(gred_pow2_floor(gred_min(CPU_KEPT_WORDS, cutter->slice_elements) / band),
                     GRED_ROW_CHUNK);
    work->chunk = gred_min(work->chunk, gred_max(gred_pow2_ceil(positions), least_chunk));

    int64_t rows = gred_max(budget / gred_min(work->chunk, positions), band);

    /* Whole vectors of rows, and no cache line of the output shared by two threads. */
    pass->slice_rows = rows > 64 ? gred_round_up(rows, 64) : rows;
    pass->slice_chunks = 1;
}

static const char *strategy_name(const struct gred_pass *pass)
{
    return pass->across ? "columns" : "rows";
}

struct cpu_cutter cpu_cutter(int threads, int64_t slice_elements)
{
    return (struct cpu_cutter){{cut, strategy_name}, threads, slice_elements};
}
