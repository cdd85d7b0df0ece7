/* For topk: skips the elements that are worse than a threshold, and so cannot be among the best. */
#ifndef GRED_CPU_THRESHOLD_H
#define GRED_CPU_THRESHOLD_H

#include "kernels/cpu/simd/reading.h"
#include "kernels/math/elementary.h"
#include "lib/util.h"

/* A threshold of NaN lets everything pass. An element of NaN is among the largest, but never small.
 */
GRED_INLINE mask passes(real x, real threshold, bool integers, bool smallest)
{
    if (integers)
        return smallest ? bits_of(x) <= bits_of(threshold) : bits_of(x) >= bits_of(threshold);
    return smallest ? (x <= threshold) | is_nan(threshold) : ~(x < threshold);
}

GRED_INLINE int64_t find_passing_as(const scalar *x, int64_t count, const struct cpu_sieve *sieve,
                                    bool integers, bool smallest, const char *chosen)
{
    const scalar *thresholds = sieve->thresholds;
    struct cpu_prefetch ahead = sieve->ahead;
    integer first_threshold;
    int64_t at = 0;

    memcpy(&first_threshold, thresholds, sizeof first_threshold);

    real only_threshold = real_of(splat_word(first_threshold));

    for (; !sieve->threshold_step && at + 4 * LANES <= count; at += 4 * LANES) {
        mask found = splat_word(0);

        UNROLL
        for (int i = 0; i < 4; i++) {
            mask some = passes(load(x + at + i * LANES), only_threshold, integers, smallest);

            if (i * LANES % CACHE_LINE_WORDS == 0)
                prefetch(ahead, 0, at + i * LANES);
            found |= chosen ? some & load_mask(chosen + at + i * LANES) : some;
        }
        if (any_lane(found))
            break;
    }
    for (; at < count; at += LANES) {
        int64_t valid = gred_min(count - at, LANES);
        real some = valid == LANES ? load(x + at) : load_first(x + at, valid);
        real threshold = sieve->threshold_step ? load(thresholds + at) : only_threshold;
        mask found = passes(some, threshold, integers, smallest) & first_lanes(valid);

        if (chosen)
            found &= valid == LANES ? load_mask(chosen + at) : load_mask_part(chosen + at, valid);
        if (any_lane(found))
            return at + __builtin_ctz(lane_bits(found));
    }
    return count;
}

/* The branches give the compiler constants for each loop. */
GRED_INLINE int64_t find_passing_among(const void *words, int64_t count,
                                       const struct cpu_sieve *sieve, const char *chosen)
{
    if (WORD_BITS == 64 && sieve->integers)
        return sieve->smallest ? find_passing_as(words, count, sieve, true, true, chosen)
                               : find_passing_as(words, count, sieve, true, false, chosen);
    return sieve->smallest ? find_passing_as(words, count, sieve, false, true, chosen)
                           : find_passing_as(words, count, sieve, false, false, chosen);
}

static int64_t find_passing(const void *words, int64_t count, const struct cpu_sieve *sieve)
{
    if (sieve->chosen)
        return find_passing_among(words, count, sieve, sieve->chosen);
    return find_passing_among(words, count, sieve, NULL);
}

#endif
