/* The fast paths of the fold extremum; ../shortcuts.h says what each is. */
#ifndef GRED_CPU_FAST_EXTREMUM_H
#define GRED_CPU_FAST_EXTREMUM_H

#include "kernels/cpu/simd/fold_tree.h"
#include "kernels/cpu/simd/walking.h"

#define SOURCES (WORD_BITS == 32 ? FLOAT_SOURCES : 0)
#define IDEMPOTENT 1
#define FAST_EIGHT extremum_of_eight
#define FAST_CHOSEN extremum_of_chosen
#define FAST_TILE extremes_of_lines
#define FAST_SEARCH search_extremes

/* ---- Eight vectors ---- */

/* The least or the greatest of eight vectors without NaN, and the offset of its first place. */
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

/* Infinities of both signs also give true, which only costs time. */
GRED_INLINE mask may_hold_nan(const real x[8])
{
    return is_nan(((x[0] + x[1]) + (x[2] + x[3])) + ((x[4] + x[5]) + (x[6] + x[7])));
}

/*
 * Whether first_extreme() picks the right element. For absmax it loses the sign, which shows only
 * in a partial state, and those have 64-bit words.
 */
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

/* What is left out takes a value that loses, unless a chosen element has that value too. */
GRED_INLINE bool extremum_of_chosen(params p, const real x[8], const mask chosen[8], uword index,
                                    unsigned_integer step, state *s)
{
    real loser = p->step == GRED_STEP_ABS   ? splat(0)
                 : p->step == GRED_STEP_MIN ? infinity()
                                            : -infinity();
    real values[8];
    mask has_any = splat_word(0);

    UNROLL
    for (int i = 0; i < 8; i++) {
        values[i] = pick(chosen[i], x[i], loser);
        has_any |= chosen[i];
    }
    if (!extremum_of_eight(p, CPU_WORDS, values, index, step, s) ||
        any_lane(has_any & (bits_of(s->field[EXTREMUM_KEY]) ==
                            (p->step == GRED_STEP_ABS ? 0 : -INFINITY_BITS))))
        return false;
    *s = pick_state(has_any, *s, fold_identity());
    return true;
}

#if LANES >= 8
#define FAST_CHOSEN_BLOCK extremum_of_chosen_block

GRED_INLINE bool extremum_of_chosen_block(params p, real x[LANES], const integer bits[LANES],
                                          uword index, unsigned_integer step, state *s)
{
    word all_bits = bits_of(load(bits));
    bool has_all = !any_lane(all_bits != ALL_LANE_BITS);
    state v[LANES / 8];

    transpose(x);
    UNROLL
    for (int first = 0; first < LANES; first += 8, index += 8 * step) {
        mask chosen[8];

        UNROLL
        for (int i = 0; i < 8; i++)
            chosen[i] = (all_bits & 1 << (first + i)) != 0;
        if (has_all ? !extremum_of_eight(p, CPU_WORDS, x + first, index, step, &v[first / 8])
                    : !extremum_of_chosen(p, x + first, chosen, index, step, &v[first / 8]))
            return false;
    }
    *s = merge_all(p, v, LANES / 8);
    return true;
}

#endif

/* ---- A whole outer tile ---- */

/* Updates the running extremes with eight lines. `out` holds their values and indices. */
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

/*
 * Only the winner of all the lines needs a key and a rank. The last eight lines may overlap the
 * ones before.
 */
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

/* ---- Searching long rows ---- */

/* The best of eight vectors, negated for min so that greater is always better. */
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

/*
 * Each lane notes only where it met its best value. The last eight vectors may overlap the ones
 * before.
 */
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
                if (tile->lead)
                    prefetch_stream(row[i] + at * size_of(source), tile->lead,
                                    8 * LANES * size_of(source));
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
        mask wins = bests[i] == max_of_lanes(bests[i]);

        rank = max_of_lanes(pick(wins, rank, -infinity()));
        found[i] = (int64_t)magnitude(rank)[0];
    }
    return true;
}

#endif
