/* The extra field that logprob and entropy keep of each chunk; see kernels/math/answers.h. */
#include <math.h>

#include "kernels/cpu/run.h"

/* The client could change a target at any time, so what is checked is a copy. */
static int64_t read_target(const struct cpu_run *run, int64_t lane)
{
    const void *target = run->band[GRED_DY] + lane * run->lane_stride[GRED_DY];

    if (run->work->dtype[GRED_DY] == GRED_I32)
        return *(const volatile int32_t *)target;
    return *(const volatile int64_t *)target;
}

static void pick_targets(struct cpu_run *run, int64_t first, char *extras)
{
    static const float nan = NAN;
    int64_t word = run->pass->word;

    run->edges->load(run->reads, extras, GRED_F32, &nan, 0, run->lanes);
    for (int64_t lane = 0; lane < run->lanes; lane++) {
        int64_t target = read_target(run, lane);

        if (target < 0 || target >= run->params->count)
            continue;

        int64_t position = gred_position_of(run->work, target);

        if (position < first || position >= first + GRED_ROW_CHUNK)
            continue;

        const char *element = run->band[GRED_X] + lane * run->lane_stride[GRED_X] +
                              gred_locate_position(run->work, position).offset[GRED_X];

        run->edges->load(run->reads, run->scratch, run->work->dtype[GRED_X], element, 0, 1);
        if (run->params->replace_nan)
            run->kernels->replace_nan(run->scratch, 1, run->params->nan_value);
        memcpy(extras + lane * word, run->scratch, (size_t)word);
    }
}

static void add_gaps(struct cpu_run *run, const struct cpu_chunk *chunk, struct cpu_panel extras)
{
    struct cpu_tile gaps = chunk->terms;

    gaps.data = cpu_take_words(run, gaps.lanes * gaps.count);
    run->answers->weigh_gaps(run->params, chunk, gaps.data);
    run->kernels->folds[GRED_FOLD_sum]->fold[CPU_WORDS](run->params, &gaps, extras, run->scratch);
}

void cpu_add_extras(struct cpu_run *run, int64_t first, const struct cpu_chunk *chunk,
                    struct cpu_panel states)
{
    struct cpu_panel extras = {states.data + gred_folds[GRED_FOLD_exp_sum].fields * states.pitch,
                               states.pitch};

    if (run->pass->fold == GRED_FOLD_target_sum)
        pick_targets(run, first, extras.data);
    if (run->pass->fold == GRED_FOLD_entropy_sum)
        add_gaps(run, chunk, extras);
}
