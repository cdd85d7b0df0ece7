/* The fast paths of the fold row_max; ../shortcuts.h says what each is. */
#ifndef GRED_CPU_FAST_ROW_MAX_H
#define GRED_CPU_FAST_ROW_MAX_H

#include "kernels/cpu/simd/fold_tree.h"
#include "kernels/cpu/simd/walking.h"

#define IDEMPOTENT 1
#define FAST_EIGHT row_max_of_eight
#define FAST_ROWS row_max_of_rows

/* larger() ignores a NaN in its first argument, so no element needs a test. */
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

/* Short rows advance together in one loop. The last vector may overlap the one before. */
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

#endif
