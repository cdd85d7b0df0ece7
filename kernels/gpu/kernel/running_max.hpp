/*
 * A fast path for the extremum fold, whose elements cost some 20 instructions each to enter and
 * merge. Where a thread's indices rise with its elements, a running maximum finds the one that
 * would win, and only that one enters.
 */
#include "kernels/gpu/kernel/load_store.hpp"

template <class Fold> GRED_INLINE constexpr bool suits_running_max()
{
    return (int)Fold::number == GRED_FOLD_extremum && ADDRESSING == GPU_FLAT && STEPS * RUN >= 4;
}

/* The state of the thread's elements of its row w. */
template <class Input> GRED_INLINE state running_max_of(params p, const Input &x, int w)
{
    enum { COUNT = STEPS * RUN, SET_BITS = COUNT > 32 ? 64 : 32 };
    typedef typename bits_of_size<SET_BITS / 8>::type set; /* bit n is the thread's nth position */

    word flip = p->step == GRED_STEP_MIN ? WORD_MIN : 0;
    word keep = p->step == GRED_STEP_ABS ? WORD_MAX : -1;
    real scores[COUNT], best = -infinity();
    set negative = 0, ties = 0;
    bool any_nan = false;

    UNROLL
    for (int n = COUNT - 1; n >= 0; n--) {
        real value = x.get(p, n * WIDTH + w);

        scores[n] = x.has(n * WIDTH + w) ? real_of((bits_of(value) ^ flip) & keep) : not_a_number();
        best = max_ignoring_nan(best, scores[n]);
        any_nan |= is_nan(value);
        negative = negative << 1 | (uword)bits_of(value) >> (WORD_BITS - 1);
    }
    UNROLL
    for (int n = 0; n < COUNT; n++)
        if (scores[n] == best)
            ties |= (set)1 << n;

    bool last = p->tie_last;

    if (any_nan && (!p->omit_nan || !ties)) {
        set nans = 0;

        UNROLL
        for (int n = 0; n < COUNT; n++)
            nans |= (set)(x.has(n * WIDTH + w) && is_nan(scores[n])) << n;
        if (nans) {
            ties = nans;
            best = not_a_number();
            last = p->nan_last;
        }
    }
    if (!ties)
        return extremum_identity();

    int n = last ? 63 - __clzll((int64_t)ties) : __ffsll((int64_t)ties) - 1;
    real value = real_of(bits_of(magnitude(best)) | (negative >> n & 1 ? WORD_MIN : 0));

    return extremum_enter(p, value, x.index(p, n * WIDTH));
}
