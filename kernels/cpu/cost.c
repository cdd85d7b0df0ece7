/*
 * What a pass costs for each element. The figures are nanoseconds of one AVX2 core, and are rough:
 * they only size slices. A worker measures what a slice really took, and charges that.
 */
#include <math.h>

#include "kernels/cpu/run.h"

/* Beyond a cache line, each element is a miss of its own; beyond a page, perhaps a page fault. */
#define LINE_BYTES 64
#define PAGE_BYTES 4096
#define LINE_NS 10
#define PAGE_NS 200

/* The cost of starting on a run of neighbouring elements, and on a band of neighbouring rows. */
#define RUN_NS 25
#define BAND_NS 150

/* The cost of a group in a lane of its own, and of gathering one of its members. */
#define GROUP_NS 10
#define MEMBER_NS 3

/* With p = 2, the fold power_sum needs no logarithm. */
#define SQUARES_NS 0.8

/* In random order, about k (1 + ln(n / k)) of n elements enter a heap of k. */
static double selecting_ns(const struct gred_work *work)
{
    double n = (double)gred_max(work->positions, 1), k = gred_min(work->k, n);

    return (20 + 8 * log2(k)) * k * (2 + log(n / k)) / n;
}

static double arithmetic_ns(const struct gred_pass *pass)
{
    double ns = 0.2 + gred_folds[pass->fold].element_ns;

    if (pass->kind == GRED_PASS_MERGE)
        return 4 * ns * gred_folds[pass->fold].fields;
    if (cpu_ranks_in_lanes(pass))
        return 0.4 + 0.04 * pass->word * pass->work.k;
    if (pass->kind == GRED_PASS_SELECT)
        return 0.2 + selecting_ns(&pass->work);
    if (pass->fold == GRED_FOLD_power_sum && pass->work.params.p == 2)
        return SQUARES_NS;
    if (pass->row)
        ns *= pass->word == 8 ? 5 : 1;
    if (gred_pass_maps_elements(pass) && pass->work.params.scaled)
        ns += 0.8;
    return ns;
}

/* What an operand's cache misses cost, judged by the step between its closest elements. */
static double distance_ns(const struct gred_pass *pass, int slot)
{
    const struct gred_work *work = &pass->work;
    bool by_position = gred_pass_reach(pass, slot) == GRED_BY_POSITION;
    int64_t step = gred_abs(work->dims[0].stride[slot]);
    bool single_rows = work->rows == 1 || work->dtype[GRED_TEMPERATURES];

    if (by_position && (single_rows || work->positions > 1))
        step = single_rows ? gred_abs(gred_reduced_dims(work)->stride[slot])
                           : gred_min(step, gred_abs(gred_reduced_dims(work)->stride[slot]));
    if (!work->dtype[slot] || step <= work->size[slot])
        return 0;

    double ns =
        step >= PAGE_BYTES ? PAGE_NS : LINE_NS * gred_min(step, LINE_BYTES) / (double)LINE_BYTES;

    return by_position ? ns : ns / (double)gred_max(work->positions, 1);
}

int64_t cpu_weight_of(const struct gred_pass *pass)
{
    const struct gred_work *work = &pass->work;
    double length = (double)gred_max(work->positions, 1);
    double line = work->dtype[GRED_TEMPERATURES] ? 1 : (double)work->dims[0].extent;
    double run = (double)gred_max(gred_reduced_dims(work)->extent, 1);
    double ns =
        arithmetic_ns(pass) + (1 + gred_folds[pass->fold].result_ns + BAND_NS / line) / length;

    if (work->reduced_rank > 1)
        ns += RUN_NS / (run * (pass->is_outer ? line : 1));
    ns += (GROUP_NS + gred_folds[pass->fold].result_ns) * (double)work->groups / length;
    if (work->dtype[GRED_LABELS] && !pass->is_outer)
        ns += MEMBER_NS;
    for (int slot = 0; slot < GRED_SLOTS; slot++)
        ns += distance_ns(pass, slot);
    return gred_max((int64_t)(ns / CPU_PLAIN_NS + 0.5), 1);
}
