/* The kernels of answers.h, for the instruction set VARIANT and words of WORD_BITS. */
#include "kernels/cpu/simd/lanes.h"

#include "gpureduce/types.h"
#include "kernels/cpu/simd/answers.h"
#include "kernels/cpu/simd/panels.h"
#include "kernels/cpu/simd/reading.h"
#include "kernels/math/answers.h"
#include "lib/util.h"

/* Those of the same instruction set. */
extern const struct cpu_word_kernels CPU_TABLE(cpu_words64, VARIANT);
extern const struct cpu_io_kernels CPU_TABLE(cpu_io, VARIANT);
extern const struct cpu_answer_kernels CPU_TABLE(cpu_answers32, VARIANT);

/* ---- entropy ---- */

static void weigh_gaps(params options, const struct cpu_chunk *given, void *out)
{
    const struct gred_params p = *options;
    const struct cpu_chunk chunk = *given;
    bool is_inner = chunk.x.is_inner;
    int64_t lines = is_inner ? chunk.x.lanes : chunk.x.count;
    int64_t length = is_inner ? chunk.x.count : chunk.x.lanes;

    for (int64_t line = 0; line < lines; line++) {
        const scalar *x = (const scalar *)chunk.x.data + line * chunk.x.pitch;
        const scalar *terms = (const scalar *)chunk.terms.data + line * chunk.terms.pitch;
        const scalar *maxima = chunk.maxima;

        for (int64_t at = 0; at < length; at += LANES) {
            real element = at + LANES <= length ? load(x + at) : load_first(x + at, length - at);
            real maximum = is_inner ? splat(maxima[line]) : load(maxima + at);

            store((scalar *)out + line * chunk.terms.pitch + at,
                  weighted_gap(&p, element, maximum, load(terms + at)));
        }
    }
}

/* ---- topk ---- */

/* A NaN on either side contends. */
GRED_INLINE mask passes(real x, real threshold, bool integers)
{
    return integers ? bits_of(x) >= bits_of(threshold) : ~(x < threshold);
}

GRED_INLINE int64_t find_passing_as(const scalar *x, int64_t count, const scalar *thresholds,
                                    int threshold_step, bool integers, struct cpu_prefetch ahead)
{
    integer first_threshold;
    int64_t at = 0;

    memcpy(&first_threshold, thresholds, sizeof first_threshold);

    real only_threshold = real_of(splat_word(first_threshold));

    for (; !threshold_step && at + 4 * LANES <= count; at += 4 * LANES) {
        mask found = splat_word(0);

        UNROLL
        for (int i = 0; i < 4; i++) {
            if (i * LANES % CACHE_LINE_WORDS == 0)
                prefetch(ahead, 0, at + i * LANES);
            found |= passes(load(x + at + i * LANES), only_threshold, integers);
        }
        if (any_lane(found))
            break;
    }
    for (; at < count; at += LANES) {
        int64_t valid = gred_min(count - at, LANES);
        real some = valid == LANES ? load(x + at) : load_first(x + at, valid);
        mask found =
            passes(some, threshold_step ? load(thresholds + at) : only_threshold, integers) &
            first_lanes(valid);

        if (any_lane(found))
            return at + __builtin_ctz(lane_bits(found));
    }
    return count;
}

static int64_t find_passing(const void *words, int64_t count, const void *thresholds,
                            int threshold_step, bool integers, const struct cpu_prefetch *ahead)
{
    if (WORD_BITS == 64 && integers)
        return find_passing_as(words, count, thresholds, threshold_step, true, *ahead);
    return find_passing_as(words, count, thresholds, threshold_step, false, *ahead);
}

/* ---- stats ---- */

#if WORD_BITS == 32

#include "kernels/cpu/simd/min_max.inc"

const struct cpu_answer_kernels CPU_TABLE(cpu_answers32, VARIANT) = {
    .weigh_gaps = weigh_gaps, .find_passing = find_passing, .find_min_max = find_min_max};

#else

#include "kernels/cpu/simd/summary_kernels.inc"

const struct cpu_answer_kernels CPU_TABLE(cpu_answers64, VARIANT) = {
    .weigh_gaps = weigh_gaps,
    .find_passing = find_passing,
    .summaries = {&summary_kernels, &wide_summary_kernels}};

#endif
