/* Sorts, splits and selects keys; see tables.h. */
#ifndef GRED_CPU_SELECTION_H
#define GRED_CPU_SELECTION_H

#include "kernels/cpu/simd/lanes.h"
#include "kernels/cpu/simd/order/tables.h"
#include "kernels/cpu/simd/scalar_bits.h"
#include "kernels/math/order_keys.h"
#include "lib/util.h"

/* ---- Vectors of keys ---- */

#if defined(X86) && VECTOR_BYTES == 64 && WORD_BITS == 32
#define AVX512(name) _mm512_##name##_epi32
#define AVX512_ABOVE(a, b) _mm512_cmpgt_epi32_mask((__m512i)(a), (__m512i)(b))
#elif defined(X86) && VECTOR_BYTES == 64
#define AVX512(name) _mm512_##name##_epi64
#define AVX512_ABOVE(a, b) _mm512_cmpgt_epi64_mask((__m512i)(a), (__m512i)(b))
#endif

GRED_INLINE word load_word(const integer *from)
{
    return bits_of(load(from));
}

GRED_INLINE void store_word(integer *to, word x)
{
    store(to, real_of(x));
}

GRED_INLINE word lesser(word a, word b)
{
#if defined(AVX512)
    return (word)AVX512(min)((__m512i)a, (__m512i)b);
#elif defined(X86) && WORD_BITS == 32
    return (word)_mm256_min_epi32((__m256i)a, (__m256i)b);
#else
    return pick_word(a > b, b, a);
#endif
}

GRED_INLINE word greater(word a, word b)
{
#if defined(AVX512)
    return (word)AVX512(max)((__m512i)a, (__m512i)b);
#elif defined(X86) && WORD_BITS == 32
    return (word)_mm256_max_epi32((__m256i)a, (__m256i)b);
#else
    return pick_word(a > b, a, b);
#endif
}

GRED_INLINE word add_words(word a, word b)
{
    return a + b;
}

GRED_INLINE integer fold_lanes(word x, word (*merge)(word, word))
{
    UNROLL
    for (int level = 0; level < __builtin_ctz(LANES); level++)
        x = merge(bits_of(evens(real_of(x), real_of(x), 1 << level < BLOCK_LANES)),
                  bits_of(odds(real_of(x), real_of(x), 1 << level < BLOCK_LANES)));
    return x[0];
}

#if defined(X86) && !defined(AVX512)

/* For each mask of eight bits, the 32-bit lanes without a bit and then those with one, as nibbles.
 */
#define BITS_BEFORE(m, lane) __builtin_popcount((m) & ((1 << lane) - 1))
#define PLACED(m, lane)                                                                    \
    (uint32_t) lane << 4 * ((m) >> lane & 1 ? 8 - BITS_BEFORE(m, 8) + BITS_BEFORE(m, lane) \
                                            : lane - BITS_BEFORE(m, lane))
#define ORDER_1(m)                                                                            \
    PLACED(m, 1) | PLACED(m, 2) | PLACED(m, 3) | PLACED(m, 4) | PLACED(m, 5) | PLACED(m, 6) | \
        PLACED(m, 7)
#define ORDER_4(m) ORDER_1(m), ORDER_1(m + 1), ORDER_1(m + 2), ORDER_1(m + 3)
#define ORDER_16(m) ORDER_4(m), ORDER_4(m + 4), ORDER_4(m + 8), ORDER_4(m + 12)
#define ORDER_64(m) ORDER_16(m), ORDER_16(m + 16), ORDER_16(m + 32), ORDER_16(m + 48)
static const uint32_t lane_orders[] = {ORDER_64(0), ORDER_64(64), ORDER_64(128), ORDER_64(192)};

/* Moves the lanes of a mask to the top, and says how many they are. */
GRED_INLINE word move_up(word x, mask which, int *count)
{
    int bits = _mm256_movemask_ps((__m256)which);
    __m256i order = _mm256_srlv_epi32(_mm256_set1_epi32((int)lane_orders[bits]),
                                      _mm256_setr_epi32(0, 4, 8, 12, 16, 20, 24, 28));

    *count = __builtin_popcount((unsigned)bits) / (WORD_BITS / 32);
    return (word)_mm256_permutevar8x32_epi32((__m256i)x, order);
}

#endif

/* Writes the lanes of a mask next to each other, and returns their number. It may write a vector.
 */
GRED_INLINE int store_some(integer *to, word x, mask which)
{
    int count = 0;

#if defined(AVX512)
    count = __builtin_popcount(lane_bits(which));
    store_word(to, (word)AVX512(maskz_compress)(lane_bits(which), (__m512i)x));
#elif defined(X86)
    store_word(to, move_up(x, ~which, &count));
    count = LANES - count;
#else
    if (any_lane(which)) {
        UNROLL
        for (int lane = 0; lane < LANES; lane++) {
            to[count] = x[lane];
            count -= (int)which[lane];
        }
    }
#endif
    return count;
}

/* ---- Many short rows ---- */

/* Batcher's merge exchange, a sorting network for any number of lines. Each lane is a row. */
GRED_INLINE void sort_lines(integer *keys, int64_t count, int64_t pitch)
{
    int64_t half = gred_pow2_ceil(count) / 2;

    for (int64_t bit = half; bit; bit /= 2) {
        for (int64_t reach = 2 * half; reach > bit; reach /= 2) {
            int64_t side = reach > half ? 0 : bit, distance = side ? reach - bit : bit;

            /* The lines that have `side` in that bit of their number, one after another. */
            for (int64_t n = 0, i = side; i + distance < count; n++, i = n + (n & -bit) + side) {
                integer *first = keys + i * pitch, *second = first + distance * pitch;
                word a = load_word(first), b = load_word(second);

                store_word(first, lesser(a, b));
                store_word(second, greater(a, b));
            }
        }
    }
}

static void sort_columns(const struct cpu_tile *tile, int64_t *tops)
{
    const struct cpu_tile all = *tile;

    for (int64_t first = 0; first < all.lanes; first += LANES) {
        integer *keys = (integer *)all.data + first;
        word found = splat_word(0);

        for (int64_t line = 0; line < all.count; line++)
            found -= load_word(keys + line * all.pitch) == TOP_KEY;
        UNROLL
        for (int lane = 0; lane < LANES; lane++)
            tops[first + lane] = found[lane];
        sort_lines(keys, all.count, all.pitch);
    }
}

/* ---- One row ---- */

/* The vector at `from`, with `filler` in place of all but the first `count` lanes. */
GRED_INLINE word load_filled(const integer *from, int64_t count, integer filler)
{
    return pick_word(first_lanes(count), load_word(from), splat_word(filler));
}

static struct cpu_survey survey(const void *from, int64_t count)
{
    const integer *keys = from;
    int64_t whole = count & -LANES;
    word low = load_filled(keys + whole, count - whole, TOP_KEY);
    word high = load_filled(keys + whole, count - whole, BOTTOM_KEY), tops = -(high == TOP_KEY);

    for (int64_t at = 0; at < whole; at += LANES) {
        word x = load_word(keys + at);

        low = lesser(low, x);
        high = greater(high, x);
        tops -= x == TOP_KEY;
    }
    return (struct cpu_survey){{fold_lanes(low, lesser), fold_lanes(high, greater)},
                               fold_lanes(tops, add_words)};
}

/* Where the next key goes that is not above the pivot, and where those that are begin. */
struct ends {
    integer *left, *right;
};

/* Takes fewer keys than a vector has; or any number, if there is no better way. */
GRED_INLINE void split_some(struct ends *to, const integer *keys, int64_t count, integer pivot)
{
#ifdef AVX512
    __m512i x = (__m512i)load_word(keys);
    unsigned all = (1u << count) - 1, above = AVX512_ABOVE(x, splat_word(pivot)) & all;
    int highs = __builtin_popcount(above);

    AVX512(mask_storeu)(to->left, all >> highs, AVX512(maskz_compress)(~above, x));
    to->left += count - highs;
    to->right -= highs;
    AVX512(mask_storeu)(to->right, (1u << highs) - 1, AVX512(maskz_compress)(above, x));
#else
    for (int64_t i = 0; i < count; i++) {
        integer x = keys[i];
        int64_t is_high = x > pivot;

        *to->left = to->right[-1] = x;
        to->left += 1 - is_high;
        to->right -= is_high;
    }
#endif
}

#ifdef X86

/* The room between the ends is a multiple of a vector, so whole ones can be written at both. */
GRED_INLINE void split_vector(struct ends *to, word x, word pivot)
{
#ifdef AVX512
    unsigned above = AVX512_ABOVE(x, pivot);
    int highs = __builtin_popcount(above);

    store_word(to->left, (word)AVX512(maskz_compress)(~above, (__m512i)x));
    AVX512(mask_storeu)
    (to->right - highs, (1u << highs) - 1, AVX512(maskz_compress)(above, (__m512i)x));
#else
    int highs;

    x = move_up(x, x > pivot, &highs);
    store_word(to->left, x);
    store_word(to->right - LANES, x);
#endif
    to->left += LANES - highs;
    to->right -= highs;
}

#endif

static int64_t split(void *to, const void *from, int64_t count, int64_t pivot)
{
    const integer *keys = from;
    struct ends ends = {to, (integer *)to + count};

#ifdef X86
    split_some(&ends, keys, count % LANES, (integer)pivot);
    for (int64_t at = count % LANES; at < count; at += LANES)
        split_vector(&ends, load_word(keys + at), splat_word((integer)pivot));
#else
    split_some(&ends, keys, count, (integer)pivot);
#endif
    return ends.left - (integer *)to;
}

/* ---- Selecting from one row ---- */

/* This few keys are ranked by comparing each with all the others. */
#define FEW_VECTORS (LANES >= 16 ? 2 : LANES >= 8 ? 3 : 4)

/* Some of a row's keys, which have the ranks from `first` on, and the ranks wanted of them. */
struct part {
    integer *keys, *spare;
    int64_t count, first;
    struct cpu_key_range range;
    const int64_t *ranks;
    int64_t *found;
    int wanted;
    int poor_splits; /* in a row */
};

/* The key at a rank is the greatest of those that have no more than that many below them. */
GRED_INLINE void select_from_few(const struct part *part, int vectors)
{
    word x[FEW_VECTORS], below[FEW_VECTORS];

    UNROLL
    for (int v = 0; v < vectors; v++) {
        x[v] = splat_word(TOP_KEY);
        if (v * LANES < part->count)
            x[v] = load_filled(part->keys + v * LANES, part->count - v * LANES, TOP_KEY);
        below[v] = splat_word(0);
    }
    for (int64_t i = 0; i < part->count; i++) {
        UNROLL
        for (int v = 0; v < vectors; v++)
            below[v] -= x[v] > part->keys[i];
    }
    for (int i = 0; i < part->wanted; i++) {
        integer rank = (integer)(part->ranks[i] - part->first);
        word best = splat_word(BOTTOM_KEY);

        UNROLL
        for (int v = 0; v < vectors; v++)
            best = greater(best, pick_word(below[v] > rank, best, x[v]));
        part->found[i] = fold_lanes(best, greater);
    }
}

GRED_INLINE int64_t middle_of(int64_t a, int64_t b, int64_t c)
{
    return gred_max(gred_min(a, b), gred_min(gred_max(a, b), c));
}

/*
 * Usually the middle one of a few keys. If that keeps failing it is the middle of their range,
 * which can be halved only once for each bit. So no order of the keys takes quadratic time.
 */
GRED_INLINE int64_t choose_pivot(const struct part *part)
{
    struct cpu_key_range range = part->range;
    int64_t step = part->count / 9, middles[3];

    if (part->poor_splits > 1)
        return range.low + (int64_t)(((uint64_t)range.high - (uint64_t)range.low) / 2);
    UNROLL
    for (int i = 0; i < 3; i++) {
        const integer *keys = part->keys + i * step + step / 2;

        middles[i] = middle_of(keys[0], keys[3 * step], keys[6 * step]);
    }
    return gred_min(middle_of(middles[0], middles[1], middles[2]), range.high - 1);
}

/* Takes the ranks that the exact range of the keys answers. */
GRED_INLINE void take_extremes(struct part *part)
{
    part->range = survey(part->keys, part->count).range;
    for (; part->wanted && *part->ranks == part->first; part->wanted--, part->ranks++)
        *part->found++ = part->range.low;
    while (part->wanted && part->ranks[part->wanted - 1] == part->first + part->count - 1)
        part->found[--part->wanted] = part->range.high;
}

/* Leaves the upper side in `part`, and returns the lower one. */
GRED_INLINE struct part split_part(struct part *part)
{
    int64_t pivot = choose_pivot(part), count = part->count;
    int64_t lows = split(part->spare, part->keys, count, pivot);
    struct part lower = *part;

    lower.keys = part->spare;
    lower.spare = part->keys;
    lower.count = lows;
    lower.range.high = pivot;
    lower.poor_splits = lows > count - count / 8 ? part->poor_splits + 1 : 0;
    lower.wanted = 0;
    for (int i = 0; i < part->wanted; i++)
        lower.wanted += part->ranks[i] < part->first + lows;

    part->keys = lower.keys + lows;
    part->spare = lower.spare + lows;
    part->count -= lows;
    part->first += lows;
    part->range.low = pivot + 1;
    part->poor_splits = lows < count / 8 ? part->poor_splits + 1 : 0;
    part->ranks += lower.wanted;
    part->found += lower.wanted;
    part->wanted -= lower.wanted;
    return lower;
}

/* Each call has fewer ranks than its caller, which bounds the depth. */
static void select_from_part(struct part part)
{
    while (part.count > gred_max(FEW_VECTORS * LANES, 8)) {
        if (part.poor_splits || part.ranks[part.wanted - 1] == part.first ||
            part.ranks[0] == part.first + part.count - 1)
            take_extremes(&part);
        for (; part.wanted && part.range.low == part.range.high; part.wanted--)
            *part.found++ = part.range.low;
        if (!part.wanted)
            return;

        struct part lower = split_part(&part);

        if (!part.wanted)
            part = lower;
        else if (lower.wanted)
            select_from_part(lower);
    }
    if (part.count <= LANES)
        select_from_few(&part, 1);
    else
        select_from_few(&part, FEW_VECTORS);
}

static void select_ranks(void *keys, void *spare, int64_t count, struct cpu_key_range range,
                         const int64_t *ranks, int64_t *found, int wanted)
{
    if (wanted)
        select_from_part((struct part){keys, spare, count, 0, range, ranks, found, wanted, 0});
}

/* ---- Rows that are too long to hold ---- */

static int64_t sift(void *to, const void *from, int64_t count, struct cpu_key_range range,
                    struct cpu_sifted *counts)
{
    const integer *keys = from, low = (integer)range.low, high = (integer)range.high;
    integer *inside = to;
    word below = splat_word(0), above_low = below, above_high = below;

    /* The filler is above nothing, and so counts as below the range unless that begins with it. */
    for (int64_t at = 0; at < count; at += LANES) {
        word x = at + LANES <= count ? load_word(keys + at)
                                     : load_filled(keys + at, count - at, BOTTOM_KEY);

        below -= x < low;
        above_low -= x > low;
        above_high -= x > high;
        inside += store_some(inside, x, (x > low) & (x < high));
    }
    counts->below += fold_lanes(below, add_words) - (low > BOTTOM_KEY ? -count & (LANES - 1) : 0);
    counts->up_to_low += count - fold_lanes(above_low, add_words);
    counts->up_to_high += count - fold_lanes(above_high, add_words);
    return inside - (integer *)to;
}

static void tally(uint32_t *bins, const void *from, int64_t count, int64_t low, int shift)
{
    const unsigned_integer *keys = from;

    for (int64_t i = 0; i < count; i++)
        bins[(unsigned_integer)(keys[i] - (unsigned_integer)low) >> shift]++;
}

#endif
