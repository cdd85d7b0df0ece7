/*
 * compare, as a contrast. The first sweep counts and finds the maxima. The second sums the squares,
 * of values that are scaled by those maxima so that no f64 input makes a sum overflow or vanish.
 */
#ifndef GRED_MATH_COMPARISON_H
#define GRED_MATH_COMPARISON_H

#include "kernels/math/contrast.h"
#include "kernels/math/pairs.h"

#if FOLD_TRAITS & GRED_YIELDS_RECORD

/* D is the difference. Clients store these states, so the order of the fields cannot change. */
enum {
    COMPARED_DD,
    COMPARED_XX,
    COMPARED_YY,
    COMPARED_XY,
    COMPARED_MAX_D,
    COMPARED_MAX_X,
    COMPARED_MAX_Y,
    COMPARED_MAX_REL,
    COMPARED_MAX_ULP, /* until its chain ends, this is what ulp_distance() gives */

    /* The two places are ranks, of which the greatest wins. 0 stands for none. */
    COMPARED_WORST,
    COMPARED_FIRST,
    COMPARED_COUNT,
    COMPARED_FINITE,
    COMPARED_MISMATCHES,
    COMPARED_NONFINITE_MISMATCHES
};

GRED_INLINE state comparison_identity(void)
{
    return state_of(splat(0));
}

GRED_INLINE word ranked(word index, int last_wins)
{
    return (word)(last_wins ? (uword)index + 1 : (uword)splat_word(WORD_MAX) - (uword)index);
}

GRED_INLINE real unranked(real rank, int last_wins)
{
    uword index =
        last_wins ? (uword)bits_of(rank) - 1 : (uword)splat_word(WORD_MAX) - (uword)bits_of(rank);

    return real_of(pick_word(bits_of(rank) == 0, splat_word(-1), (word)index));
}

GRED_INLINE real greater_word(real a, real b)
{
    return pick(bits_of(a) > bits_of(b), a, b);
}

GRED_INLINE real sum_of_words(real a, word b)
{
    return real_of((word)((uword)bits_of(a) + (uword)b));
}

GRED_INLINE real counted_if(real count, mask which)
{
    return pick(which, sum_of_words(count, splat_word(1)), count);
}

/* Takes a difference as the worst one if it is greater, or as great and has the higher rank. */
GRED_INLINE state with_worst(state s, real size, real rank)
{
    real worst = s.field[COMPARED_MAX_D];
    mask wins =
        (size > worst) | ((size == worst) & (bits_of(rank) > bits_of(s.field[COMPARED_WORST])));

    s.field[COMPARED_MAX_D] = larger(size, worst);
    s.field[COMPARED_WORST] = pick(wins, rank, s.field[COMPARED_WORST]);
    return s;
}

/*
 * How many numbers of the coarser type lie between 0 and |x|, in units of 2^-52 of a binade. Below
 * that type's least normal number its steps are even, as they are in the binade above.
 */
GRED_INLINE uword steps_from_zero(params p, real x)
{
    real size = magnitude(x), least = splat(p->least_normal);

    return (uword)pick_word(size < least, bits_of(size + least),
                            (word)((uword)bits_of(size) + FRACTION_UNIT)) -
           (uword)bits_of(least);
}

GRED_INLINE word ulp_distance(params p, real x, real y)
{
    uword a = steps_from_zero(p, x), b = steps_from_zero(p, y);

    return pick_word((bits_of(x) ^ bits_of(y)) < 0, (word)(a + b),
                     pick_word((word)a > (word)b, (word)(a - b), (word)(b - a)));
}

/* The pair if both are finite, and otherwise zeros that are not data. */
GRED_INLINE pairing finite_part(pairing pair)
{
    pair.is_data = pair.is_data & is_finite(pair.x) & is_finite(pair.y);
    pair.x = pick(pair.is_data, pair.x, splat(0));
    pair.y = pick(pair.is_data, pair.y, splat(0));
    pair.difference = pick(pair.is_data, pair.difference, splat(0));
    return pair;
}

GRED_INLINE state comparison_survey(params p, state s, pairing pair)
{
    pairing finite = finite_part(pair);
    real size = magnitude(finite.difference), reference = magnitude(finite.y);
    real ulps = real_of(ulp_distance(p, finite.x, finite.y));
    mask is_alike = (pair.x == pair.y) | (is_nan(pair.x) & is_nan(pair.y));
    mask is_odd = pair.is_data & ((finite.is_data | is_alike) == 0);
    mask differs = is_odd | (size > splat(p->atol) + splat(p->rtol) * reference);
    real *field = s.field;

    field[COMPARED_MAX_X] = larger(magnitude(finite.x), field[COMPARED_MAX_X]);
    field[COMPARED_MAX_Y] = larger(reference, field[COMPARED_MAX_Y]);
    field[COMPARED_MAX_REL] =
        larger(size / pick(reference == splat(0), infinity(), reference), field[COMPARED_MAX_REL]);
    field[COMPARED_MAX_ULP] = pick((uword)bits_of(ulps) > (uword)bits_of(field[COMPARED_MAX_ULP]),
                                   ulps, field[COMPARED_MAX_ULP]);
    field[COMPARED_FIRST] = greater_word(pick(differs, real_of(ranked(pair.index, 0)), splat(0)),
                                         field[COMPARED_FIRST]);
    field[COMPARED_COUNT] = counted_if(field[COMPARED_COUNT], pair.is_data);
    field[COMPARED_FINITE] = counted_if(field[COMPARED_FINITE], finite.is_data);
    field[COMPARED_MISMATCHES] = counted_if(field[COMPARED_MISMATCHES], differs);
    field[COMPARED_NONFINITE_MISMATCHES] = counted_if(field[COMPARED_NONFINITE_MISMATCHES], is_odd);
    return with_worst(s, size,
                      pick(finite.is_data, real_of(ranked(pair.index, p->tie_last)), splat(0)));
}

/* Values are multiplied by 2 to this power, which the greatest of them decides. */
GRED_INLINE real shift_for(state s, int maximum)
{
    return pick(s.field[maximum] > splat(0x1p400), splat(-600),
                pick(s.field[maximum] < splat(0x1p-400), splat(600), splat(0)));
}

GRED_INLINE state comparison_step(params p, state s, pairing pair)
{
    pairing finite = finite_part(pair);
    real d = finite.difference * power_of_two(shift_for(s, COMPARED_MAX_D));
    real x = finite.x * power_of_two(shift_for(s, COMPARED_MAX_X));
    real y = finite.y * power_of_two(shift_for(s, COMPARED_MAX_Y));

    s.field[COMPARED_DD] = fused(d, d, s.field[COMPARED_DD]);
    s.field[COMPARED_XX] = fused(x, x, s.field[COMPARED_XX]);
    s.field[COMPARED_YY] = fused(y, y, s.field[COMPARED_YY]);
    s.field[COMPARED_XY] = fused(x, y, s.field[COMPARED_XY]);
    return s;
}

/* Adding +0, here and in a merge, keeps a sum from being -0, which the identity would change. */
GRED_INLINE state comparison_end_chain(params p, state s)
{
    uword ulps = (uword)bits_of(s.field[COMPARED_MAX_ULP]);
    real distance =
        fused(to_real((word)(ulps >> 32)), splat(0x1p32), to_real((word)(ulps & 0xffffffff)));

    s.field[COMPARED_MAX_ULP] =
        p->epsilon == 0 ? s.field[COMPARED_MAX_D] : distance * splat(0x1p-52 / p->epsilon);
    s.field[COMPARED_XY] += splat(0);
    return s;
}

/* Gives the sums of `s` the scales of `both`. */
GRED_INLINE state comparison_rescaled(state s, state both)
{
    real d = power_of_two(shift_for(both, COMPARED_MAX_D) - shift_for(s, COMPARED_MAX_D));
    real x = power_of_two(shift_for(both, COMPARED_MAX_X) - shift_for(s, COMPARED_MAX_X));
    real y = power_of_two(shift_for(both, COMPARED_MAX_Y) - shift_for(s, COMPARED_MAX_Y));

    s.field[COMPARED_DD] = s.field[COMPARED_DD] * d * d;
    s.field[COMPARED_XX] = s.field[COMPARED_XX] * x * x;
    s.field[COMPARED_YY] = s.field[COMPARED_YY] * y * y;
    s.field[COMPARED_XY] = s.field[COMPARED_XY] * x * y;
    return s;
}

GRED_INLINE state comparison_merge(params p, state a, state b)
{
    state s = with_worst(a, b.field[COMPARED_MAX_D], b.field[COMPARED_WORST]);

    s.field[COMPARED_FIRST] = greater_word(a.field[COMPARED_FIRST], b.field[COMPARED_FIRST]);
    UNROLL
    for (int f = COMPARED_MAX_X; f <= COMPARED_MAX_ULP; f++)
        s.field[f] = larger(a.field[f], b.field[f]);
    UNROLL
    for (int f = COMPARED_COUNT; f <= COMPARED_NONFINITE_MISMATCHES; f++)
        s.field[f] = sum_of_words(a.field[f], bits_of(b.field[f]));
    a = comparison_rescaled(a, s);
    b = comparison_rescaled(b, s);
    UNROLL
    for (int f = COMPARED_DD; f <= COMPARED_XY; f++)
        s.field[f] = a.field[f] + b.field[f] + splat(0);
    return s;
}

/* Only states that a client has made up give a NaN, which must still be the same everywhere. */
GRED_INLINE real tidy_figure(real x)
{
    return pick(is_nan(x), not_a_number(), x);
}

GRED_INLINE state comparison_finish(params p, state s)
{
    const real *field = s.field;
    real dd = field[COMPARED_DD], shift = shift_for(s, COMPARED_MAX_D), cosine = splat(0);
    real rms = scale(root(dd / to_real(bits_of(field[COMPARED_FINITE]))), -shift);
    real relative =
        scale(root(dd) / root(field[COMPARED_YY]), shift_for(s, COMPARED_MAX_Y) - shift);

    FOR_EACH_LANE(lane)
        LANE_OF(cosine, lane) =
            cosine_of(LANE_OF(field[COMPARED_XY], lane), LANE_OF(field[COMPARED_XX], lane),
                      LANE_OF(field[COMPARED_YY], lane));

    state record = {{
        field[COMPARED_COUNT],
        field[COMPARED_MISMATCHES],
        unranked(field[COMPARED_FIRST], 0),
        field[COMPARED_NONFINITE_MISMATCHES],
        tidy_figure(field[COMPARED_MAX_D]),
        unranked(field[COMPARED_WORST], p->tie_last),
        tidy_figure(field[COMPARED_MAX_REL]),
        tidy_figure(field[COMPARED_MAX_ULP]),
        tidy_figure(pick(dd == splat(0), splat(0), rms)),
        tidy_figure(pick(dd == splat(0), splat(0), relative)),
        tidy_figure(cosine),
    }};

    return record;
}

#endif
#endif
