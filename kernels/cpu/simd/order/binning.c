/* The kernels for histograms, for the instruction set VARIANT. Their words are f64. */
#include "kernels/cpu/simd/lanes.h"
#include "kernels/cpu/simd/order/tables.h"
#include "lib/util.h"

/* Comparing whole vectors with this many edges is quicker than a search for each value. */
#define FEW_EDGES (3 * LANES)

/* Each step of a search waits for a load, so it is taken for a block of values at a time. */
#define BLOCK_VALUES 256

typedef int32_t numbers __attribute__((vector_size(VECTOR_BYTES / 2), aligned(4), may_alias));

GRED_INLINE void store_numbers(int32_t *to, real x)
{
    *(numbers *)to = __builtin_convertvector(x, numbers);
}

/* For a count below 2^52. Few processors can convert a vector of 64-bit integers. */
GRED_INLINE real real_of_count(word count)
{
    return real_of(count | bits_of(splat(0x1p52))) - 0x1p52;
}

/* ---- Preparing the edges ---- */

static bool are_equal(const struct cpu_edges *edges)
{
    const struct bin_scale scale = edges->scale;

    for (int64_t i = 0; i < scale.bins; i += LANES)
        if (any_lane(
                ~is_equal_edge(&scale, real_of_count(lane_numbers() + i), load(edges->values + i)) &
                first_lanes(scale.bins - i)))
            return false;
    return true;
}

/* The bits of a float ascend about like its logarithm. */
GRED_INLINE real coordinate(real x, bool is_logarithmic)
{
    word sign = bits_of(x) & INT64_MIN;

    if (!is_logarithmic)
        return x;
    return real_of(bits_of(real_of_count((word)((uword)(bits_of(x) ^ sign) >> 12))) | sign);
}

/* Counts the edges in each cell, and finds the most in any. The outer two may be far off. */
static void count_edges(struct cpu_edges *edges, bool is_logarithmic)
{
    int32_t bins = edges->scale.bins, cells[LANES];
    double low = coordinate(splat(edges->values[1]), is_logarithmic)[0];
    double high = coordinate(splat(edges->values[bins - 1]), is_logarithmic)[0];

    edges->is_logarithmic = is_logarithmic;
    edges->cells = bin_scale_of(low, high, CPU_GUIDE_CELLS * bins);
    edges->span = 0;
    memset(edges->guide, 0, (size_t)edges->cells.bins * sizeof *edges->guide);
    for (int64_t i = 0; i < bins; i += LANES) {
        store_numbers(cells, nearest_edge(&edges->cells,
                                          coordinate(load(edges->values + i), is_logarithmic)));
        for (int lane = 0; lane < gred_min(bins - i, LANES); lane++)
            edges->span = (int32_t)gred_max(edges->span, ++edges->guide[cells[lane]]);
    }
}

static void prepare(struct cpu_edges *edges)
{
    int32_t bins = edges->span = edges->scale.bins, before = 0;

    edges->are_equal = are_equal(edges);
    if (edges->are_equal || bins <= FEW_EDGES || !edges->guide)
        return;
    count_edges(edges, true);

    int32_t logarithmic_span = edges->span;

    count_edges(edges, false);
    if (edges->span > logarithmic_span)
        count_edges(edges, true);
    for (int32_t cell = 0; cell < edges->cells.bins; cell++) {
        int32_t count = edges->guide[cell];

        edges->guide[cell] = (int32_t)gred_min(before, bins - edges->span);
        before += count;
    }
}

/* ---- Finding bins ---- */

static void find_equal(int32_t *bins, struct bin_scale scale, const double *values, int64_t count)
{
    for (int64_t i = 0; i < count; i += LANES) {
        real x = load(values + i);

        store_numbers(bins + i, bin_of(&scale, x, equal_edges_passed(&scale, x)));
    }
}

static void find_among_few(int32_t *bins, struct cpu_edges edges, const double *values,
                           int64_t count)
{
    for (int64_t i = 0; i < count; i += LANES) {
        real x = load(values + i);
        word passed = splat_word(0);

        for (int32_t edge = 0; edge < edges.scale.bins; edge++)
            passed -= x >= edges.values[edge];
        store_numbers(bins + i, bin_of(&edges.scale, x, real_of_count(passed)));
    }
}

static void search_block(int32_t *at, struct cpu_edges edges, const double *x, int64_t count)
{
    memset(at, 0, (size_t)gred_round_up(count, LANES) * sizeof *at);
    for (int64_t i = 0; edges.guide && i < count; i += LANES)
        store_numbers(at + i,
                      nearest_edge(&edges.cells, coordinate(load(x + i), edges.is_logarithmic)));
    for (int64_t i = 0; edges.guide && i < count; i++)
        at[i] = edges.guide[at[i]];

    /* Among n edges there are n + 1 outcomes. */
    for (int32_t left = edges.span + 1; left > 1; left -= left / 2)
        for (int64_t i = 0; i < count; i++)
            at[i] += left / 2 & -(x[i] >= edges.values[at[i] + left / 2 - 1]);
    for (int64_t i = 0; i < count; i += LANES)
        store_numbers(at + i, bin_of(&edges.scale, load(x + i),
                                     __builtin_convertvector(*(numbers *)(at + i), real)));
}

static void find_bins(int32_t *restrict bins, const struct cpu_edges *edges, const double *values,
                      const uint8_t *chosen, int64_t count)
{
    int32_t left_out = edges->scale.bins + BIN_LEFT_OUT;

    if (edges->are_equal)
        find_equal(bins, edges->scale, values, count);
    else if (edges->scale.bins <= FEW_EDGES)
        find_among_few(bins, *edges, values, count);
    else
        for (int64_t i = 0; i < count; i += BLOCK_VALUES)
            search_block(bins + i, *edges, values + i, gred_min(count - i, BLOCK_VALUES));
    for (int64_t i = 0; chosen && i < count; i++) {
        int32_t is_out = -(chosen[i] == 0);

        bins[i] = (bins[i] & ~is_out) | (left_out & is_out);
    }
}

extern const struct cpu_bin_kernels CPU_TABLE(cpu_bins, VARIANT);
const struct cpu_bin_kernels CPU_TABLE(cpu_bins, VARIANT) = {prepare, find_bins};
