/*
 * Fast paths for a chunk of one contiguous row, where the row operator ROW adds its terms up.
 *
 * Exponential terms take three plain loops: for the maximum, the terms and their sum. Fusing them
 * is slower, since exp needs every register for its constants. Other terms are cheap, and are added
 * as they are made.
 */
#ifndef GRED_CPU_SINGLE_CHUNK_H
#define GRED_CPU_SINGLE_CHUNK_H

#define FOLD sum
#include "kernels/cpu/simd/fold_single_row.h"
#include "kernels/cpu/simd/row_terms.h"

enum {
    BLOCK_WORDS = LANES * LANES,
    HAS_PLAIN_SUM = (int)MEMBER(ROW, term_fold) == GRED_FOLD_sum,
    SPLITS_SUM = (int)MEMBER(ROW, term_fold) == GRED_FOLD_split_sum
};

static void add_single_row(params options, const struct cpu_chunk *given, struct cpu_panel sum)
{
    const struct gred_params p = *options;
    const struct cpu_chunk chunk = *given;
    struct single_row row;
    int64_t at = 0;

    for (int64_t block = 0; at + BLOCK_WORDS <= chunk.x.count; block++) {
        real terms[LANES];

        UNROLL
        for (int i = 0; i < LANES; i++, at += LANES) {
            if (i * LANES % CACHE_LINE_WORDS == 0 && chunk.y.ahead.item) {
                prefetch(chunk.x.ahead, 0, at);
                prefetch(chunk.y.ahead, 0, at);
            }
            terms[i] = term_at(&p, &chunk, true, splat(0), 0, at, LANES);
        }
        row.blocks[block][0] = fold_block(&p, terms, LANES).field[0];
    }
    NO_UNROLL
    for (int i = 0; at < chunk.x.count; i++, at += LANES)
        row.tail[i] =
            term_at(&p, &chunk, true, splat(0), 0, at, gred_min(chunk.x.count - at, LANES));
    finish_single_row(options, &row, chunk.x.count, sum);
}

/* ---- Exponential terms ---- */

/* What the first loop finds. It ignores NaN. */
struct bounds {
    real maximum, least; /* the maximum in every lane, and the least in at least one */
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
    bounds->maximum = row_max_finish(p, state_of(max_of_lanes(maximum))).value;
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
                                  : row_term(p, x, x, maximum);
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

/* Only a block whose own maximum is near that of the chunk can hold a term of 1. */
GRED_INLINE bool may_hold_ones(params p, const struct bounds *bounds, int64_t block)
{
    real near = bounds->maximum - splat((scalar)p->temperature * (scalar)0x1p-20);

    return any_lane(~(bounds->block_maxima[block] < near));
}

/* Writes the fields of sum or, if SPLITS_SUM, of split_sum. */
GRED_INLINE void add_terms(params p, const struct cpu_tile *terms, const struct bounds *bounds,
                           struct cpu_panel out)
{
    real ones = splat(0);
    const scalar *from = terms->data;
    int64_t count = terms->count, at = 0;
    struct single_row row;

    for (int64_t block = 0; at + BLOCK_WORDS <= count; block++) {
        real x[LANES];

        UNROLL
        for (int i = 0; i < LANES; i++, at += LANES)
            x[i] = load(from + at);
        if (SPLITS_SUM && __builtin_expect(may_hold_ones(p, bounds, block), false)) {
            UNROLL
            for (int i = 0; i < LANES; i++)
                x[i] = count_ones(p, x[i], &ones);
        }
        row.blocks[block][0] = fold_block(p, x, LANES).field[0];
    }
    NO_UNROLL
    for (int i = 0; at < count; i++, at += LANES) {
        real x = pick(first_lanes(count - at), load(from + at), splat(0));

        row.tail[i] = SPLITS_SUM ? count_ones(p, x, &ones) : x;
    }
    finish_single_row(p, &row, count, out);
    if (SPLITS_SUM)
        store(out.data + out.pitch, merge_within(p, state_of(ones)).field[0]);
}

static void add_single_row_exps(params options, const struct cpu_chunk *chunk, struct cpu_panel sum)
{
    const struct gred_params p = {.temperature = options->temperature};
    struct bounds bounds;

    find_bounds(&p, chunk->x.data, chunk->x.count, &bounds);
    store(chunk->maxima, bounds.maximum);
    if (any_lane(needs_general_exponent(&p, bounds.maximum)))
        take_exps(&p, EXP_GENERAL, chunk, bounds.maximum);
    else if (any_lane(bounds.least - bounds.maximum < splat(EXP_LOWEST)))
        take_exps(&p, EXP_BOUNDED, chunk, bounds.maximum);
    else
        take_exps(&p, EXP_NORMAL, chunk, bounds.maximum);
    add_terms(options, &chunk->terms, &bounds, sum);
}

#endif
