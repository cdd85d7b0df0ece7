/* The kernels of answers.h, for the instruction set VARIANT and words of WORD_BITS. */
#include "kernels/cpu/lanes.h"

#include "gpureduce/types.h"
#include "kernels/cpu/answers.h"
#include "kernels/cpu/panels.h"
#include "kernels/cpu/reading.h"
#include "kernels/math/answers.h"
#include "lib/util.h"

/* Those of the same instruction set. */
extern const struct cpu_word_kernels CPU_TABLE(cpu_words64, VARIANT);
extern const struct cpu_edge_kernels CPU_TABLE(cpu_edges, VARIANT);
extern const struct cpu_answer_kernels CPU_TABLE(cpu_answers32, VARIANT);

/* ---- entropy ---- */

static void weigh_gaps(params options, const struct cpu_chunk *given, void *out)
{
    const struct gred_params p = *options;
    const struct cpu_chunk chunk = *given;
    bool along = chunk.x.along;
    int64_t lines = along ? chunk.x.lanes : chunk.x.count;
    int64_t length = along ? chunk.x.count : chunk.x.lanes;

    for (int64_t line = 0; line < lines; line++) {
        const scalar *x = (const scalar *)chunk.x.data + line * chunk.x.pitch;
        const scalar *terms = (const scalar *)chunk.terms.data + line * chunk.terms.pitch;
        const scalar *peaks = chunk.peaks;

        for (int64_t at = 0; at < length; at += LANES) {
            real element = at + LANES <= length ? load(x + at) : load_first(x + at, length - at);
            real peak = along ? splat(peaks[line]) : load(peaks + at);

            store((scalar *)out + line * chunk.terms.pitch + at,
                  weighted_gap(&p, element, peak, load(terms + at)));
        }
    }
}

/* ---- topk ---- */

/* A NaN on either side contends. */
GRED_INLINE mask contends(real x, real bar, bool integers)
{
    return integers ? bits_of(x) >= bits_of(bar) : ~(x < bar);
}

GRED_INLINE int64_t find_contender_as(const scalar *x, int64_t count, const scalar *bars,
                                      int bar_step, bool integers, struct cpu_ahead ahead)
{
    integer first_bar;
    int64_t at = 0;

    memcpy(&first_bar, bars, sizeof first_bar);

    real only_bar = real_of(splat_word(first_bar));

    for (; !bar_step && at + 4 * LANES <= count; at += 4 * LANES) {
        mask found = splat_word(0);

        UNROLL
        for (int i = 0; i < 4; i++) {
            if (i * LANES % CACHE_LINE_WORDS == 0)
                prefetch(ahead, 0, at + i * LANES);
            found |= contends(load(x + at + i * LANES), only_bar, integers);
        }
        if (any_lane(found))
            break;
    }
    for (; at < count; at += LANES) {
        int64_t valid = gred_min(count - at, LANES);
        real some = valid == LANES ? load(x + at) : load_first(x + at, valid);
        mask found =
            contends(some, bar_step ? load(bars + at) : only_bar, integers) & first_lanes(valid);

        if (any_lane(found))
            return at + __builtin_ctz(lane_bits(found));
    }
    return count;
}

static int64_t find_contender(const void *words, int64_t count, const void *bars, int bar_step,
                              bool integers, const struct cpu_ahead *ahead)
{
    if (WORD_BITS == 64 && integers)
        return find_contender_as(words, count, bars, bar_step, true, *ahead);
    return find_contender_as(words, count, bars, bar_step, false, *ahead);
}

/* ---- stats ---- */

#if WORD_BITS == 32

#include "kernels/cpu/survey.inc"

const struct cpu_answer_kernels CPU_TABLE(cpu_answers32, VARIANT) = {
    .weigh_gaps = weigh_gaps, .find_contender = find_contender, .survey = survey};

#else

#include "kernels/cpu/summary_kernels.inc"

const struct cpu_answer_kernels CPU_TABLE(cpu_answers64, VARIANT) = {
    .weigh_gaps = weigh_gaps,
    .find_contender = find_contender,
    .summaries = {&summary_kernels, &wide_summary_kernels}};

#endif
