/* The kernels for histograms, for the instruction set VARIANT. Their words are f64. */
#include "kernels/cpu/simd/lanes.h"
#include "kernels/cpu/simd/order/tables.h"

/* Comparing whole vectors with this many edges is quicker than a search for each value. */
#define FEW_EDGES (4 * LANES)

/* Each step of a search waits for a load, so several values are searched at once. */
#define AT_ONCE 8

static bool are_equal(const struct cpu_edges *edges)
{
    const struct bin_scale scale = edges->scale;
    int all = 1;

    for (int32_t i = 0; i < scale.bins; i++)
        all &= is_equal_edge(&scale, i, edges->values[i]);
    return all;
}

GRED_INLINE void compare_with_all(double *passed, const struct cpu_edges *edges, const double *x)
{
    word counts[AT_ONCE / LANES] = {{0}};

    for (int32_t edge = 0; edge < edges->scale.bins; edge++) {
        UNROLL
        for (int v = 0; v < AT_ONCE / LANES; v++)
            counts[v] -= load(x + v * LANES) >= edges->values[edge];
    }
    UNROLL
    for (int v = 0; v < AT_ONCE / LANES; v++)
        store(passed + v * LANES, real_of(counts[v] | bits_of(splat(0x1p52))) - 0x1p52);
}

GRED_INLINE void search(double *passed, const struct cpu_edges *edges, const double *x)
{
    const double *values = edges->values;
    int64_t first[AT_ONCE] = {0};

    for (int64_t left = edges->scale.bins; left > 1; left -= left / 2) {
        UNROLL
        for (int i = 0; i < AT_ONCE; i++)
            first[i] += left / 2 & -(int64_t)(x[i] >= values[first[i] + left / 2]);
    }
    UNROLL
    for (int i = 0; i < AT_ONCE; i++)
        passed[i] = (double)(first[i] + (x[i] >= values[first[i]]));
}

static void find_unequal(int32_t *restrict bins, const struct cpu_edges *edges, const double *x,
                         int64_t count)
{
    const struct bin_scale scale = edges->scale;
    double passed[256];

    for (int64_t done = 0; done < count; done += 256) {
        int64_t block = count - done < 256 ? count - done : 256;

        for (int64_t i = 0; i < block; i += AT_ONCE)
            if (scale.bins <= FEW_EDGES)
                compare_with_all(passed + i, edges, x + done + i);
            else
                search(passed + i, edges, x + done + i);
        for (int64_t i = 0; i < block; i++)
            bins[done + i] = bin_of(&scale, x[done + i], passed[i]);
    }
}

static void find_bins(int32_t *restrict bins, const struct cpu_edges *edges, const double *x,
                      const uint8_t *chosen, int64_t count)
{
    const struct bin_scale scale = edges->scale;

    if (edges->are_equal)
        for (int64_t i = 0; i < count; i++)
            bins[i] = bin_of(&scale, x[i], equal_edges_passed(&scale, x[i]));
    else
        find_unequal(bins, edges, x, count);
    for (int64_t i = 0; chosen && i < count; i++) {
        int32_t is_out = -(chosen[i] == 0);

        bins[i] = (bins[i] & ~is_out) | ((scale.bins + BIN_LEFT_OUT) & is_out);
    }
}

extern const struct cpu_bin_kernels CPU_TABLE(cpu_bins, VARIANT);
const struct cpu_bin_kernels CPU_TABLE(cpu_bins, VARIANT) = {are_equal, find_bins};
