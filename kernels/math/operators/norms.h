/* Norms, in f64: S = sum |x|^p, then eps, then the root. */
#ifndef GRED_MATH_NORMS_H
#define GRED_MATH_NORMS_H

#include "kernels/math/operators/sums.h"

#if WORD_BITS == 64

GRED_INLINE real with_eps(params p, real sum, real eps)
{
    return p->eps_max ? larger(eps, sum) : sum + eps;
}

/* ---- abs_sum: p = 1 ---- */

GRED_INLINE state abs_sum_identity(void)
{
    return state_of(splat(0));
}

GRED_INLINE state abs_sum_enter(params p, real x, word index)
{
    return state_of(magnitude(x));
}

GRED_INLINE state abs_sum_merge(params p, state a, state b)
{
    return sum_merge(p, a, b);
}

GRED_INLINE result abs_sum_finish(params p, state s)
{
    return result_of(with_eps(p, s.field[0], splat(p->eps)));
}

/* ---- square_sum: p = 2, for any type whose squares fit f64 ---- */

GRED_INLINE state square_sum_identity(void)
{
    return state_of(splat(0));
}

GRED_INLINE state square_sum_enter(params p, real x, word index)
{
    return state_of(x * x);
}

GRED_INLINE state square_sum_merge(params p, state a, state b)
{
    return sum_merge(p, a, b);
}

GRED_INLINE result square_sum_finish(params p, state s)
{
    real sum = with_eps(p, s.field[0], splat(p->eps));

    return result_of(p->no_root ? sum : root(sum));
}

/* ---- power_sum: any p, in one read. S = SUM * 2^EXPONENT. ---- */

enum { POWER_SUM, POWER_EXPONENT };

/* Beyond the exponent of any |x|^p. Infinity and NaN get it, and 0 gets its negative. */
#define EXPONENT_BEYOND 0x1p100

/* `wide` stands for `x`, unless that is 0, infinite or NaN. */
GRED_INLINE state power_state(real x, wide_real wide)
{
    state special =
        state_of_2(x, pick(x == splat(0), splat(-EXPONENT_BEYOND), splat(EXPONENT_BEYOND)));

    return pick_state((x > splat(0)) & (x < infinity()), state_of_2(wide.fraction, wide.exponent),
                      special);
}

GRED_INLINE state power_sum_identity(void)
{
    return state_of_2(splat(0), splat(-EXPONENT_BEYOND));
}

GRED_INLINE state power_sum_enter(params p, real x, word index)
{
    wide_real parts = split(x);
    wide_real square = {parts.fraction * parts.fraction, parts.exponent + parts.exponent};

    return power_state(magnitude(x),
                       p->p == 2 ? square : wide_exp2(wide_log2(parts) * splat(p->p)));
}

GRED_INLINE real power_sum_in_units_of(state s, real exponent)
{
    return s.field[POWER_SUM] * power_of_two(s.field[POWER_EXPONENT] - exponent);
}

GRED_INLINE state power_sum_merge(params p, state a, state b)
{
    real exponent = larger(a.field[POWER_EXPONENT], b.field[POWER_EXPONENT]);

    return state_of_2(power_sum_in_units_of(a, exponent) + power_sum_in_units_of(b, exponent),
                      exponent);
}

GRED_INLINE result power_sum_finish(params p, state s)
{
    state eps = power_state(splat(p->eps), split(splat(p->eps)));
    real exponent = larger(s.field[POWER_EXPONENT], eps.field[POWER_EXPONENT]);
    real sum =
        with_eps(p, power_sum_in_units_of(s, exponent), power_sum_in_units_of(eps, exponent));
    wide_real whole = {sum, exponent};

    if (!p->no_root && p->p == 2) {
        whole.exponent = nearest_integer(exponent * splat(0.5));
        whole.fraction = root(sum * power_of_two(exponent - whole.exponent * splat(2)));
    } else if (!p->no_root) {
        whole = wide_exp2(wide_log2(whole) / splat(p->p));
    }
    return result_of(
        pick((sum > splat(0)) & (sum < infinity()), scale(whole.fraction, whole.exponent), sum));
}

#endif
#endif
