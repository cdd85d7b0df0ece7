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

static const char *element_at(const struct cpu_run *run, int slot, int64_t lane, int64_t offset)
{
    return run->band[slot] + lane * run->lane_stride[slot] + offset;
}

static bool is_plus_infinity(const void *word, int64_t bytes)
{
    return bytes == 4 ? *(const float *)word == INFINITY : *(const double *)word == INFINITY;
}

/* Returns whether the chunk has the target. Most rows are one axis, which needs no division. */
static bool locate_target(const struct cpu_run *run, int64_t target, int64_t first,
                          int64_t *x_offset, int64_t *mask_offset)
{
    const struct gred_dim *dim = gred_reduced_dims(run->work);
    bool is_plain = run->work->reduced_rank == 1 && dim->weight == 1;

    if (target < 0 || target >= run->params->count)
        return false;

    int64_t position = is_plain ? target : gred_position_of(run->work, target);

    *x_offset = position * dim->stride[GRED_X];
    *mask_offset = position * dim->stride[GRED_WHERE];
    if (!is_plain) {
        struct gred_place place = gred_locate_position(run->work, position);

        *x_offset = place.offset[GRED_X];
        *mask_offset = place.offset[GRED_WHERE];
    }
    return position >= first && position < first + GRED_ROW_CHUNK;
}

static void put_real(void *words, int64_t word, int64_t lane, float value)
{
    if (word == 4)
        ((float *)words)[lane] = value;
    else
        ((double *)words)[lane] = value;
}

/* The elements are collected as they are, so that one call converts them all. */
void cpu_gather_targets(struct cpu_run *run, int64_t first, struct cpu_panel out)
{
    enum { ABSENT, LEFT_OUT, PRESENT };
    int64_t word = run->pass->word, size = run->work->size[GRED_X], x_offset, mask_offset;
    char *mark = run->scratch, *states = cpu_take_bytes(run, run->lanes);
    char *elements = memset(cpu_take_bytes(run, run->lanes * size), 0, (size_t)(run->lanes * size));

    for (int64_t lane = 0; lane < run->lanes; lane++) {
        states[lane] = ABSENT;
        if (!locate_target(run, read_target(run, lane), first, &x_offset, &mask_offset))
            continue;
        states[lane] =
            run->fills && !*element_at(run, GRED_WHERE, lane, mask_offset) ? LEFT_OUT : PRESENT;
        memcpy(elements + lane * size, element_at(run, GRED_X, lane, x_offset), (size_t)size);
    }
    run->io->load(run->reads, out.data, run->work->dtype[GRED_X], elements, size, run->lanes);
    if (run->params->replace_nan)
        run->kernels->replace_nan(out.data, run->lanes, run->params->nan_value);

    /* See kernels/math/operators/logprob.h. */
    for (int64_t lane = 0; lane < run->lanes; lane++)
        if (states[lane] != PRESENT || is_plus_infinity(out.data + lane * word, word))
            put_real(out.data, word, lane, states[lane] == LEFT_OUT ? INFINITY : NAN);
    run->scratch = mark;
}
