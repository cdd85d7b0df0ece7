/* For topk: skips the elements that are below a threshold, and so cannot be among the best. */
#ifndef GRED_CPU_THRESHOLD_H
#define GRED_CPU_THRESHOLD_H

#include "kernels/cpu/simd/reading.h"
#include "lib/util.h"

/* If either side is NaN, the element passes. */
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

#endif
