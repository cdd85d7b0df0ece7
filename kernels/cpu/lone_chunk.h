/*
 * A chunk of one row that lies along memory, for softmax and log-softmax: its peak, its terms and
 * their sum, in three plain loops. Fusing them is slower, since exp needs every register for its
 * constants. simd_words.c includes this after the folds.
 */
#ifndef GRED_CPU_LONE_CHUNK_H
#define GRED_CPU_LONE_CHUNK_H

#include "kernels/cpu/panels.h"
#include "kernels/cpu/reading.h"
#include "kernels/math/row_operators.h"

enum { BLOCK_WORDS = LANES * LANES };

/* What the first loop learns, passing over NaN. */
struct outline {
    real peak, least;                               /* the one in every lane, the other in some */
    real block_peaks[GRED_ROW_CHUNK / BLOCK_WORDS]; /* lane by lane, of each whole block */
};

GRED_INLINE void draw_outline(params p, const scalar *x, int64_t count, struct outline *outline)
{
    real peak = -infinity(), least = infinity();
    int64_t at = 0;

    for (real *block_peak = outline->block_peaks; at + BLOCK_WORDS <= count; block_peak++) {
        real high = -infinity(), low = infinity();

        UNROLL
        for (int i = 0; i < LANES; i++, at += LANES) {
            real next = load(x + at);

            high = larger(next, high);
            low = smaller(next, low);
        }
        *block_peak = high;
        peak = larger(high, peak);
        least = smaller(low, least);
    }
    NO_UNROLL
    for (; at < count; at += LANES) {
        real next = pick(first_lanes(count - at), load_first(x + at, gred_min(count - at, LANES)),
                         not_a_number());

        peak = larger(next, peak);
        least = smaller(next, least);
    }
    outline->peak = peak_finish(p, peak_merge_within(p, state_of(peak))).value;
    outline->least = least;
}

enum exp_case {
    EXP_NORMAL,  /* no temperature, and no term underflows */
    EXP_BOUNDED, /* no temperature, and a finite peak */
    EXP_GENERAL
};

GRED_INLINE real exp_in_case(params p, enum exp_case which, real x, real peak)
{
    return which == EXP_NORMAL    ? exp_normal(x - peak)
           : which == EXP_BOUNDED ? exp_bounded(x - peak)
                                  : softmax_term(p, x, x, peak);
}

GRED_INLINE void take_exps(params p, enum exp_case which, const struct cpu_chunk *chunk, real peak)
{
    enum { STEP = 2 * CACHE_LINE_WORDS };
    const struct cpu_ahead ahead = chunk->x.ahead;
    const scalar *x = chunk->x.data;
    scalar *terms = chunk->terms.data;
    int64_t count = chunk->x.count, at = 0;

    NO_UNROLL
    for (; at + STEP <= count; at += STEP) {
        prefetch(ahead, 0, at);
        prefetch(ahead, 0, at + CACHE_LINE_WORDS);
        UNROLL
        for (int i = 0; i < STEP; i += LANES)
            store(terms + at + i, exp_in_case(p, which, load(x + at + i), peak));
    }
    NO_UNROLL
    for (; at < count; at += LANES)
        store(terms + at,
              exp_in_case(p, which, load_first(x + at, gred_min(count - at, LANES)), peak));
}

/* Does what split_sum does with a term, but counts in place. */
GRED_INLINE real lift_ones(params p, real terms, real *ones)
{
    state s = split_sum_enter(p, terms, splat_word(0));

    *ones += s.field[1];
    return s.field[0];
}

/* The fields of sum or, if `splits`, of split_sum. Only a block near the peak can hold a 1. */
GRED_INLINE void add_terms(params p, bool splits, const struct cpu_tile *terms,
                           const struct outline *outline, struct cpu_panel out)
{
    real near = outline->peak - splat((scalar)p->temperature * (scalar)0x1p-20), ones = splat(0);
    const scalar *from = terms->data;
    int64_t count = terms->count, at = 0;
    struct sum_lone_row row;

    for (int64_t block = 0; at + BLOCK_WORDS <= count; block++) {
        real x[LANES];

        UNROLL
        for (int i = 0; i < LANES; i++, at += LANES)
            x[i] = load(from + at);
        if (splits && __builtin_expect(any_lane(~(outline->block_peaks[block] < near)), false)) {
            UNROLL
            for (int i = 0; i < LANES; i++)
                x[i] = lift_ones(p, x[i], &ones);
        }
        row.blocks[block][0] = sum_fold_block(p, x, LANES).field[0];
    }
    NO_UNROLL
    for (int i = 0; at < count; i++, at += LANES) {
        real x = pick(first_lanes(count - at), load(from + at), splat(0));

        row.tail[i] = splits ? lift_ones(p, x, &ones) : x;
    }
    sum_finish_lone_row(p, &row, count, out);
    if (splits)
        store(out.data + out.pitch, sum_merge_within(p, state_of(ones)).field[0]);
}

static void fold_lone_exps(params options, bool splits, const struct cpu_chunk *chunk,
                           struct cpu_panel sum)
{
    const struct gred_params p = {.temperature = options->temperature};
    struct outline outline;

    draw_outline(&p, chunk->x.data, chunk->x.count, &outline);
    store(chunk->peaks, outline.peak);
    if (p.temperature != 1 || any_lane(magnitude(outline.peak) == infinity()))
        take_exps(&p, EXP_GENERAL, chunk, outline.peak);
    else if (any_lane(outline.least - outline.peak < splat(EXP_LOWEST)))
        take_exps(&p, EXP_BOUNDED, chunk, outline.peak);
    else
        take_exps(&p, EXP_NORMAL, chunk, outline.peak);
    if (splits)
        add_terms(options, true, &chunk->terms, &outline, sum);
    else
        add_terms(options, false, &chunk->terms, &outline, sum);
}

#endif
