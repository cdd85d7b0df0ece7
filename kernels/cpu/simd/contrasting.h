/* The kernels of a fold that is a contrast. Each lane follows one chain. */
#ifndef GRED_CPU_CONTRASTING_H
#define GRED_CPU_CONTRASTING_H

#include "kernels/cpu/simd/fold_tree.h"

GRED_INLINE pairing pair_at(params p, const struct cpu_chains *chains, int64_t at, word index,
                            bool is_regular)
{
    real x = load(chains->x + at), y = load(chains->y + at);
    pairing pair = {x, y, x - y, index, everywhere(true)};

    if (is_regular)
        return pair;
    pair.index = bits_of(load(chains->indices + at));
    pair.is_data = pair.index >= 0;
    if (chains->differences)
        pair.difference = load(chains->differences + at);
    return p->omit_nan || p->replace_nan ? without_nans(p, pair) : pair;
}

/* Prefetching goes with the sweep that has more arithmetic, since a burst of it would stall. */
enum { FETCHES_IN_SURVEY = (FOLD_TRAITS & GRED_YIELDS_RECORD) != 0 };

GRED_INLINE void fetch_next(const struct cpu_chains *chains, int64_t lane, int64_t step)
{
    prefetch(chains->ahead[0], 0, lane * chains->steps + step * LANES);
    prefetch(chains->ahead[1], 0, lane * chains->steps + step * LANES);
}

GRED_INLINE state follow(params p, const struct cpu_chains *chains, int64_t lane, bool is_regular)
{
    word index = chains->index + (lane_numbers() + lane) * chains->lane_weight;
    state s = fold_identity();

    for (int64_t step = 0; step < chains->steps; step++, index += chains->step_weight) {
        if (FETCHES_IN_SURVEY)
            fetch_next(chains, lane, step);
        s = MEMBER(FOLD, survey)(
            p, s, pair_at(p, chains, step * chains->lanes + lane, index, is_regular));
    }
    for (int64_t step = 0; step < chains->steps; step++) {
        if (!FETCHES_IN_SURVEY)
            fetch_next(chains, lane, step);
        s = MEMBER(FOLD, step)(p, s,
                               pair_at(p, chains, step * chains->lanes + lane, index, is_regular));
    }
    return MEMBER(FOLD, end_chain)(p, s);
}

/* The copies tell the compiler that stores cannot change the options or the lines. */
static void follow_chains_kernel(params options, const struct cpu_chains *given,
                                 struct cpu_panel out)
{
    const struct gred_params p = *options;
    const struct cpu_chains chains = *given;

    for (int64_t lane = 0; lane < chains.lanes; lane += LANES) {
        if (chains.indices)
            put_state(out, lane, follow(&p, &chains, lane, false), ALL_FIELDS);
        else
            put_state(out, lane, follow(&p, &chains, lane, true), ALL_FIELDS);
    }
}

#define EVERY_OTHER(lane, first) (2 * lane + first)

/* It reads whole pairs of vectors. */
static void merge_neighbours_kernel(params p, struct cpu_panel states, int64_t lanes)
{
    for (int64_t lane = 0; lane < lanes; lane += 2 * LANES) {
        state a = get_state(states, lane, ALL_FIELDS),
              b = get_state(states, lane + LANES, ALL_FIELDS);
        state even = a, odd = b;

        UNROLL
        for (int f = 0; f < ALL_FIELDS; f++) {
            even.field[f] =
                __builtin_shufflevector(a.field[f], b.field[f], EACH_LANE(EVERY_OTHER, 0));
            odd.field[f] =
                __builtin_shufflevector(a.field[f], b.field[f], EACH_LANE(EVERY_OTHER, 1));
        }
        put_state(states, lane / 2, fold_merge(p, even, odd), ALL_FIELDS);
    }
}

#endif
