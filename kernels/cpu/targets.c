/* Gathers the element at each row's target, for a fold with the trait GRED_GATHERS_TARGET. */
#include <math.h>

#include "kernels/cpu/run.h"

/* The client could change a target at any time, so what is checked is a copy. */
static int64_t read_target(const struct cpu_run *run, int64_t lane)
{
    const void *target = run->band[GRED_PER_ROW] + lane * run->lane_stride[GRED_PER_ROW];

    if (run->work->dtype[GRED_PER_ROW] == GRED_I32)
        return *(const volatile int32_t *)target;
    return *(const volatile int64_t *)target;
}

static const char *element_at(const struct cpu_run *run, int slot, int64_t lane,
                              const struct gred_place *place)
{
    return run->band[slot] + lane * run->lane_stride[slot] + place->offset[slot];
}

static bool is_plus_infinity(const void *word, int64_t bytes)
{
    return bytes == 4 ? *(const float *)word == INFINITY : *(const double *)word == INFINITY;
}

void cpu_gather_targets(struct cpu_run *run, int64_t first, struct cpu_panel out)
{
    static const float nan = NAN, left_out = INFINITY; /* see kernels/math/operators/logprob.h */
    int64_t word = run->pass->word;

    run->io->load(run->reads, out.data, GRED_F32, &nan, 0, run->lanes);
    for (int64_t lane = 0; lane < run->lanes; lane++) {
        int64_t target = read_target(run, lane);

        if (target < 0 || target >= run->params->count)
            continue;

        int64_t position = gred_position_of(run->work, target);

        if (position < first || position >= first + GRED_ROW_CHUNK)
            continue;

        struct gred_place place = gred_locate_position(run->work, position);

        if (run->fills && !*element_at(run, GRED_WHERE, lane, &place)) {
            run->io->load(run->reads, out.data + lane * word, GRED_F32, &left_out, 0, 1);
            continue;
        }
        run->io->load(run->reads, run->scratch, run->work->dtype[GRED_X],
                      element_at(run, GRED_X, lane, &place), 0, 1);
        if (run->params->replace_nan)
            run->kernels->replace_nan(run->scratch, 1, run->params->nan_value);
        if (!is_plus_infinity(run->scratch, word))
            memcpy(out.data + lane * word, run->scratch, (size_t)word);
    }
}
