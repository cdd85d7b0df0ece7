/*
 * A chunk of one row that lies along memory, for softmax and log-softmax: its maximum, its terms
 * and their sum, in three plain loops. Fusing them is slower, since exp needs every register for
 * its constants. simd_words.c includes this after the folds.
 */
#ifndef GRED_CPU_LONE_CHUNK_H
#define GRED_CPU_LONE_CHUNK_H

#include "kernels/cpu/simd/panels.h"
#include "kernels/cpu/simd/reading.h"
#include "kernels/math/row_operators.h"

enum { BLOCK_WORDS = LANES * LANES };

/* What the first loop learns, passing over NaN. */
struct bounds {
    real maximum, least;                             /* the one in every lane, the other in some */
    real block_maxima[GRED_ROW_CHUNK / BLOCK_WORDS]; /* lane by lane, of each whole block */
};

GRED_INLINE void find_bounds(params p, const scalar *x, int64_t count, struct bounds *bounds)
{
    real maximum = -infinity(), least = infinity();
    int64_t at = 0;

    for (real *block_max = bounds->block_maxima; at + BLOCK_WORDS <= count; block_max++) {
        real high = -infinity(), low = infinity();

        UNROLL
        for (int i = 0; i < LANES; i++, at += LANES) {
            real next = load(x + at);

            high = larger(next, high);
            low = smaller(next, low);
        }
        *block_max = high;
        maximum = larger(high, maximum);
        least = smaller(low, least);
    }
    NO_UNROLL
    for (; at < count; at += LANES) {
        real next = pick(first_lanes(count - at), load_first(x + at, gred_min(count - at, LANES)),
                         not_a_number());

        maximum = larger(next, maximum);
        least = smaller(next, least);
    }
    bounds->maximum = row_max_finish(p, row_max_merge_within(p, state_of(maximum))).value;
    bounds->least = least;
}

enum exp_case {
    EXP_NORMAL,  /* no temperature, and no term underflows */
    EXP_BOUNDED, /* no temperature, and a finite maximum */
    EXP_GENERAL
};

GRED_INLINE real exp_in_case(params p, enum exp_case which, real x, real maximum)
{
    return which == EXP_NORMAL    ? exp_normal(x - maximum)
           : which == EXP_BOUNDED ? exp_bounded(x - maximum)
                                  : softmax_term(p, x, x, maximum);
}

GRED_INLINE void take_exps(params p, enum exp_case which, const struct cpu_chunk *chunk,
                           real maximum)
{
    enum { STEP = 2 * CACHE_LINE_WORDS };
    const struct cpu_prefetch ahead = chunk->x.ahead;
    const scalar *x = chunk->x.data;
    scalar *terms = chunk->terms.data;
    int64_t count = chunk->x.count, at = 0;

    NO_UNROLL
    for (; at + STEP <= count; at += STEP) {
        prefetch(ahead, 0, at);
        prefetch(ahead, 0, at + CACHE_LINE_WORDS);
        UNROLL
        for (int i = 0; i < STEP; i += LANES)
            store(terms + at + i, exp_in_case(p, which, load(x + at + i), maximum));
    }
    NO_UNROLL
    for (; at < count; at += LANES)
        store(terms + at,
              exp_in_case(p, which, load_first(x + at, gred_min(count - at, LANES)), maximum));
}

/* Does what split_sum does with a term, but counts in place. */
GRED_INLINE real count_ones(params p, real terms, real *ones)
{
    state s = split_sum_enter(p, terms, splat_word(0));

    *ones += s.field[1];
    return s.field[0];
}

/* The fields of sum or, if `splits`, of split_sum. Only a block near the maximum can hold a 1. */
GRED_INLINE void add_terms(params p, bool splits, const struct cpu_tile *terms,
                           const struct bounds *bounds, struct cpu_panel out)
{
    real near = bounds->maximum - splat((scalar)p->temperature * (scalar)0x1p-20), ones = splat(0);
    const scalar *from = terms->data;
    int64_t count = terms->count, at = 0;
    struct sum_single_row row;

    for (int64_t block = 0; at + BLOCK_WORDS <= count; block++) {
        real x[LANES];

        UNROLL
        for (int i = 0; i < LANES; i++, at += LANES)
            x[i] = load(from + at);
        if (splits && __builtin_expect(any_lane(~(bounds->block_maxima[block] < near)), false)) {
            UNROLL
            for (int i = 0; i < LANES; i++)
                x[i] = count_ones(p, x[i], &ones);
        }
        row.blocks[block][0] = sum_fold_block(p, x, LANES).field[0];
    }
    NO_UNROLL
    for (int i = 0; at < count; i++, at += LANES) {
        real x = pick(first_lanes(count - at), load(from + at), splat(0));

        row.tail[i] = splits ? count_ones(p, x, &ones) : x;
    }
    sum_finish_single_row(p, &row, count, out);
    if (splits)
        store(out.data + out.pitch, sum_merge_within(p, state_of(ones)).field[0]);
}

static void add_single_row_exps(params options, bool splits, const struct cpu_chunk *chunk,
                                struct cpu_panel sum)
{
    const struct gred_params p = {.temperature = options->temperature};
    struct bounds bounds;

    find_bounds(&p, chunk->x.data, chunk->x.count, &bounds);
    store(chunk->maxima, bounds.maximum);
    if (p.temperature != 1 || any_lane(magnitude(bounds.maximum) == infinity()))
        take_exps(&p, EXP_GENERAL, chunk, bounds.maximum);
    else if (any_lane(bounds.least - bounds.maximum < splat(EXP_LOWEST)))
        take_exps(&p, EXP_BOUNDED, chunk, bounds.maximum);
    else
        take_exps(&p, EXP_NORMAL, chunk, bounds.maximum);
    if (splits)
        add_terms(options, true, &chunk->terms, &bounds, sum);
    else
        add_terms(options, false, &chunk->terms, &bounds, sum);
}

#endif
