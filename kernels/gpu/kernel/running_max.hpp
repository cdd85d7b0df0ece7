/*
 * Fast paths for the folds of extrema, whose elements cost some 20 instructions each to enter and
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

/* ---- Integers. A narrow key gets its place below it, so one maximum finds both. ---- */

template <class Fold> GRED_INLINE constexpr bool suits_packed_keys()
{
    return (int)Fold::number == GRED_FOLD_int_extremum && ADDRESSING == GPU_FLAT && X_SIZE <= 4 &&
           STEPS * RUN >= 4;
}

constexpr bool X_IS_SIGNED = X_TYPE == GRED_I8 || X_TYPE == GRED_I16 || X_TYPE == GRED_I32;

/* The state of the thread's elements of its row w. With SIZES, magnitudes are compared. */
template <class Fold, bool SIZES, class Input>
GRED_INLINE state greatest_packed_key(params p, const Input &x, int w)
{
    enum { COUNT = STEPS * RUN, PLACE_BITS = 8, PLACES = (1 << PLACE_BITS) - 1 };
    typedef typename bits_of_size<X_SIZE <= 2 ? 4 : 8>::type packed;
    static_assert((int)COUNT < PLACES, "no place may be 0, whichever way they are counted");

    uint32_t all = ~0u >> (32 - 8 * LESSER(X_SIZE, 4)), sign = X_IS_SIGNED ? all / 2 + 1 : 0;
    uint32_t flip = p->step == GRED_STEP_MIN ? sign ^ all : sign;
    uint32_t reverse = p->tie_last ? 0 : PLACES;
    packed best = 0, change = (packed)(SIZES ? 0 : flip) << PLACE_BITS | reverse;

    UNROLL
    for (int n = 0; n < COUNT; n++) {
        uint32_t key =
            X_TYPE == GRED_BOOL ? x.bits(n * WIDTH + w) != 0 : (uint32_t)x.bits(n * WIDTH + w);

        if (SIZES && key & sign)
            key = all - key + 1;

        packed own = ((packed)key << PLACE_BITS | (n + 1)) ^ change;

        best = x.has(n * WIDTH + w) && own > best ? own : best;
    }
    if (!best)
        return Fold::identity();

    uint32_t bits = (uint32_t)((best ^ change) >> PLACE_BITS);
    int n = (int)((best ^ change) & PLACES) - 1;

    return Fold::enter(p, real_of(SIZES ? (int64_t)bits : decode_i64(X_TYPE, bits)),
                       x.index(p, n * WIDTH));
}
