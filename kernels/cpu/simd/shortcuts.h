/*
 * Quicker ways to the bits that a fold's enter and merge would give. Each returns false where it
 * does not apply. simd_words.c includes this after the sum.
 */
#ifndef GRED_CPU_SHORTCUTS_H
#define GRED_CPU_SHORTCUTS_H

#include "kernels/cpu/simd/walking.h"
#include "kernels/math/folds.h"

GRED_INLINE state row_max_merge_within(params p, state s); /* from fold_kernels.inc */

/* ---- SHORTCUT: eight vectors folded lane by lane. x[i] has the index `index + i * step`. ---- */

/* The first of the least or of the greatest of eight vectors without NaN, and where it is. */
GRED_INLINE real first_extreme(bool least, const real x[8], unsigned_integer step, word *offset)
{
    real best = x[0];

    *offset = splat_word(0);
    UNROLL
    for (int i = 1; i < 8; i++) {
        *offset = pick_word(least ? x[i] < best : x[i] > best,
                            splat_word((integer)(step * (unsigned)i)), *offset);
        best = least ? smaller(x[i], best) : larger(x[i], best);
    }
    return best;
}

/* Infinities of both signs raise a false alarm. */
GRED_INLINE mask may_hold_nan(const real x[8])
{
    return is_nan(((x[0] + x[1]) + (x[2] + x[3])) + ((x[4] + x[5]) + (x[6] + x[7])));
}

/* Whether first_extreme() will do. absmax would lose a sign that only a partial state shows, and
 * those are wide. */
GRED_INLINE bool has_plain_ties(params p)
{
    return !p->tie_last && !(WORD_BITS == 64 && p->step == GRED_STEP_ABS);
}

/* Only the winner needs a key and a rank. */
GRED_INLINE bool extremum_of_eight(params p, enum cpu_source source, const real x[8], uword index,
                                   unsigned_integer step, state *s)
{
    real values[8], best;
    word offset;

    if (!has_plain_ties(p) || any_lane(may_hold_nan(x)))
        return false;
    if (p->step == GRED_STEP_MIN) {
        best = first_extreme(true, x, step, &offset);
    } else {
        UNROLL
        for (int i = 0; i < 8; i++)
            values[i] = p->step == GRED_STEP_ABS ? magnitude(x[i]) : x[i];
        best = first_extreme(false, values, step, &offset);
    }
    *s = extremum_enter(p, best, (word)(index + (uword)offset));
    return true;
}

/* larger() passes over a NaN in first place by itself. */
GRED_INLINE bool row_max_of_eight(params p, enum cpu_source source, const real x[8], uword index,
                                  unsigned_integer step, state *s)
{
    real maximum = -infinity();

    UNROLL
    for (int i = 0; i < 8; i++)
        maximum = larger(x[i], maximum);
    *s = state_of(maximum);
    return true;
}

#if WORD_BITS == 64

/*
 * A pair is its difference and the square of that. Merging two elements would also turn a
 * difference of -0 into +0, but merging two pairs hides that. For a -0 to survive, the later
 * pair's shift and difference must both be -0, and they need opposite zeros as its pivot.
 */
GRED_INLINE state moments_of_pairs(params p, const real *x, int count)
{
    state v[8];

    UNROLL
    for (int i = 0; i < count / 2; i++) {
        real difference = x[2 * i + 1] - x[2 * i];

        v[i] = state_of_3(x[2 * i], difference, difference * difference);
        v[i].field[MOMENT_COUNT] = splat(2);
    }
    UNROLL
    for (int left = count / 4; left > 0; left /= 2) {
        UNROLL
        for (int i = 0; i < left; i++)
            v[i] = moments_merge(p, v[2 * i], v[2 * i + 1]);
    }
    return v[0];
}

GRED_INLINE bool moments_of_eight(params p, enum cpu_source source, const real x[8], uword index,
                                  unsigned_integer step, state *s)
{
    *s = moments_of_pairs(p, x, 8);
    return true;
}

/* The square of a narrower float is exact, so it can be made and added in one step. */
GRED_INLINE bool square_sum_of_eight(params p, enum cpu_source source, const real x[8], uword index,
                                     unsigned_integer step, state *s)
{
    real pairs[4];

    if (source == CPU_WORDS)
        return false;
    UNROLL
    for (int i = 0; i < 4; i++)
        pairs[i] = fused(x[2 * i], x[2 * i], x[2 * i + 1] * x[2 * i + 1]);
    *s = state_of((pairs[0] + pairs[1]) + (pairs[2] + pairs[3]));
    return true;
}

#endif

/* ---- BLOCK_SHORTCUT: lane i of the state is the fold of the lanes of x[i]. ---- */

/* Terms are at most 1, and few of a chunk's are 1: most blocks are a plain sum. */
GRED_INLINE bool split_sum_of_block(params p, real x[LANES], state *s)
{
    real greatest = x[0];

    /* A NaN may hide a 1 from larger() only by staying to the end. */
    UNROLL
    for (int i = 1; i < LANES; i++)
        greatest = larger(x[i], greatest);
    if (any_lane(~(greatest < splat(1))))
        return false;
    *s = sum_fold_block(p, x, LANES);
    return true;
}

#if WORD_BITS == 64

GRED_INLINE bool moments_of_block(params p, real x[LANES], state *s)
{
    if (LANES < 4)
        return false;
    transpose(x);
    *s = moments_of_pairs(p, x, LANES);
    return true;
}

#endif

/* ---- TILE_SHORTCUT: the states of a whole tile of rows that lie side by side. ---- */

/* Lets eight lines challenge the bests so far, which `out` holds as values and indices. */
GRED_INLINE mask update_extremes(enum gred_step step, enum cpu_source source,
                                 const struct cpu_tile *tile, struct cpu_prefetch *ahead,
                                 int64_t line, struct cpu_panel out)
{
    int64_t size = size_of(source), pitch = tile->pitch * size, last = tile->lanes - LANES;
    word index = splat_word((integer)(tile->index + line * tile->weight)), offset;
    const char *from = (const char *)tile->data + line * pitch;
    bool least = step == GRED_STEP_MIN;
    mask has_nan = splat_word(0);

    NO_UNROLL
    for (int64_t next = 0; next < last + LANES; next += LANES) {
        int64_t lane = gred_min(next, last);
        real x[8];

        prefetch_next(ahead, 8 * LANES, 8 * LANES);
        UNROLL
        for (int i = 0; i < 8; i++) {
            x[i] = load_vector(source, from + lane * size + i * pitch);
            x[i] = step == GRED_STEP_ABS ? magnitude(x[i]) : x[i];
        }
        has_nan |= may_hold_nan(x);

        real value = first_extreme(least, x, (unsigned_integer)tile->weight, &offset);
        state s = state_of_2(value, real_of((word)((uword)index + (uword)offset)));

        if (line) {
            state best = get_state(out, lane, 2);

            s = pick_state(least ? value < best.field[0] : value > best.field[0], s, best);
        }
        put_state(out, lane, s, 2);
    }
    return has_nan;
}

/* Only the winner of all the lines needs a key and a rank. The last eight lines reach back. */
GRED_INLINE bool extremes_of_lines(params p, enum cpu_source source, const struct cpu_tile *given,
                                   struct cpu_panel out)
{
    const struct cpu_tile tile = *given;
    struct cpu_prefetch ahead = tile.ahead;

    if (!has_plain_ties(p) || tile.count < 8 || tile.lanes < 2 * LANES)
        return false;
    for (int64_t next = 0; next < tile.count; next += 8) {
        int64_t line = gred_min(next, tile.count - 8);

        if (any_lane(p->step == GRED_STEP_MIN
                         ? update_extremes(GRED_STEP_MIN, source, &tile, &ahead, line, out)
                     : p->step == GRED_STEP_ABS
                         ? update_extremes(GRED_STEP_ABS, source, &tile, &ahead, line, out)
                         : update_extremes(GRED_STEP_PLAIN, source, &tile, &ahead, line, out)))
            return false;
    }

    const struct gred_params options = *p;

    for (int64_t lane = 0; lane < tile.lanes; lane += LANES) {
        state best = get_state(out, lane, 2);

        put_state(out, lane, extremum_enter(&options, best.field[0], bits_of(best.field[1])), 2);
    }
    return true;
}

/* ---- RUN_SHORTCUT: lane i is the fold of the blocks of one push of row i, from `at` on. ---- */

#if defined(X86) && WORD_BITS == 64 && LANES == 4
#define HAS_SQUARES_OF_HALVES

/*
 * Converting to f64 is what bounds a sum of squares. But the square of a 16-bit float fits an f32,
 * whose bits moved 29 places up are an f64 that is 2^896 times smaller; and moving bits is cheap.
 * Infinity and NaN come out finite, at 2^128 or more.
 */
#define MOVED_BITS_SCALE 0x1p896

/* The square of the first or the second of the two floats in each lane. */
GRED_INLINE real moved_square(__m256 x, bool second)
{
    __m256i squares = (__m256i)(x * x);

    return (real)_mm256_mul_epu32(second ? _mm256_srli_epi64(squares, 32) : squares,
                                  (__m256i)splat_word(1 << 29));
}

/* Each lane has the sum for two neighbours, of 8 f16. */
GRED_INLINE real squares_of_f16(const char *from)
{
    __m256 x = load_eight_halves(CPU_F16, from);

    return moved_square(x, false) + moved_square(x, true);
}

/* For four neighbours, of 16 bf16. Times -2, the bits of the smallest that is not 0 are greatest.
 */
GRED_INLINE real squares_of_bf16(const char *from, __m256i *smallness)
{
    __m256i bits = (__m256i)load(from);
    __m256 even = (__m256)_mm256_slli_epi32(bits, 16);
    __m256 odd = (__m256)_mm256_and_si256(bits, _mm256_set1_epi32(-0x10000));

    *smallness = _mm256_max_epu16(*smallness, _mm256_mullo_epi16(bits, _mm256_set1_epi16(-2)));
    return (moved_square(even, false) + moved_square(odd, false)) +
           (moved_square(even, true) + moved_square(odd, true));
}

GRED_INLINE bool squares_of_halves(params p, enum cpu_source source, const char *const row[LANES],
                                   int64_t at, state *s)
{
    enum { LEAST_BF16 = 0x2000 }; /* 2^-63, whose square is the least normal f32 */
    int width = source == CPU_BF16 ? 16 : 8, count = MOST_BLOCKS_TO_A_PUSH * LANES / width;
    __m256i smallness = _mm256_setzero_si256();
    state columns[8];

    if (source != CPU_BF16 && source != CPU_F16)
        return false;
    UNROLL
    for (int column = 0; column < count; column++, at += width) {
        state v[LANES];

        UNROLL
        for (int i = 0; i < LANES; i++)
            v[i] = state_of(source == CPU_BF16 ? squares_of_bf16(row[i] + 2 * at, &smallness)
                                               : squares_of_f16(row[i] + 2 * at));
        columns[column] = sum_merge_lanes(p, v);
    }
    *s = state_of(sum_merge_all(p, columns, count).field[0] * splat(MOVED_BITS_SCALE));

    word too_small = (word)_mm256_subs_epu16(smallness, _mm256_set1_epi16(-2 * LEAST_BF16));

    return !any_lane((too_small != 0) | (s->field[0] >= splat(0x1p128)));
}

#endif

/* ---- ROWS_SHORTCUT: v[i] is the fold of row i of LANES rows of words, but for its lanes. ---- */

/* Short rows go in step, with no loop of their own. The last vector reaches back. */
GRED_INLINE bool row_max_of_rows(params p, const char *const row[LANES], int64_t count,
                                 state v[LANES])
{
    if (count < LANES || count > 24 * LANES)
        return false;
    UNROLL
    for (int i = 0; i < LANES; i++)
        v[i] = row_max_enter(p, load(row[i] + (count - LANES) * sizeof(scalar)), splat_word(0));
    NO_UNROLL
    for (int64_t at = 0; at < count - LANES; at += LANES) {
        UNROLL
        for (int i = 0; i < LANES; i++)
            v[i].field[0] = larger(load(row[i] + at * sizeof(scalar)), v[i].field[0]);
    }
    return true;
}

/* ---- SEARCH: where in each of some rows the eight vectors begin that decide its fold. ---- */

/* The winner of eight vectors, made the greatest. */
GRED_INLINE real best_of_eight(params p, enum cpu_source source, const char *from, mask *has_nan)
{
    real x[8], best;

    UNROLL
    for (int i = 0; i < 8; i++)
        x[i] = load_vector(source, from + i * LANES * size_of(source));
    *has_nan |= may_hold_nan(x);
#define OF_EIGHT(choose)                                   \
    choose(choose(choose(x[0], x[1]), choose(x[2], x[3])), \
           choose(choose(x[4], x[5]), choose(x[6], x[7])))
    if (p->step == GRED_STEP_MIN)
        return -OF_EIGHT(smaller);
    best = OF_EIGHT(larger);
    return p->step == GRED_STEP_ABS ? larger(best, -OF_EIGHT(smaller)) : best;
#undef OF_EIGHT
}

/* Each lane notes only where it met its best. The last eight vectors reach back. */
GRED_INLINE bool search_extremes(params p, enum cpu_source source, struct cpu_tile *tile,
                                 const char *const row[LANES], int64_t rows, int64_t found[LANES])
{
    int64_t count = tile->count, turn = tile->uncached ? TURN_VECTORS * LANES : count;
    mask has_nan = splat_word(0), tie_last = everywhere(p->tie_last);
    real bests[LANES];
    word places[LANES];

    UNROLL
    for (int i = 0; i < LANES; i++) {
        bests[i] = -infinity();
        places[i] = splat_word(0);
    }
    for (int64_t begin = 0; begin < count; begin += turn) {
        NO_UNROLL
        for (int64_t i = 0; i < rows; i++) {
            int64_t end = gred_min(begin + turn, count);
            real best = bests[i];
            word place = places[i];

            NO_UNROLL
            for (int64_t next = begin; next < end; next += 8 * LANES) {
                int64_t at = gred_min(next, count - 8 * LANES);
                real value = best_of_eight(p, source, row[i] + at * size_of(source), &has_nan);

                prefetch_next(&tile->ahead, gred_min(end - next, 8 * LANES), 8 * LANES);
                place = pick_word((value > best) | ((value == best) & tie_last),
                                  splat_word((integer)at), place);
                best = larger(value, best);
            }
            bests[i] = best;
            places[i] = place;
        }
    }
    if (any_lane(has_nan))
        return false;
    NO_UNROLL
    for (int64_t i = 0; i < rows; i++) {
        real rank = to_real(pick_word(tie_last, places[i], -places[i]));
        mask wins = bests[i] == row_max_merge_within(p, state_of(bests[i])).field[0];

        rank = row_max_merge_within(p, state_of(pick(wins, rank, -infinity()))).field[0];
        found[i] = (int64_t)magnitude(rank)[0];
    }
    return true;
}

/* ---- TERM_SHORTCUT: a term where the maximum is finite and the temperature is 1. ---- */

GRED_INLINE real exp_below_max(params p, real x, real y, real maximum)
{
    return exp_bounded(x - maximum);
}

#endif
