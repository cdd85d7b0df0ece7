/* Makes the terms of the row operator ROW from tiles of words. */
#ifndef GRED_CPU_ROW_TERMS_H
#define GRED_CPU_ROW_TERMS_H

#include "kernels/cpu/simd/panels.h"
#include "kernels/cpu/simd/reading.h"

/* After the lanes, which the arithmetic is written on. */
#include "all_operators.h"

GRED_INLINE real load_from(const struct cpu_tile *tile, int64_t line, int64_t at, int64_t count)
{
    return load_part(CPU_WORDS, (const char *)word_in(tile, line, at), count);
}

/* The lanes in which exponent_against() is more than the plain difference x - maximum. */
GRED_INLINE mask needs_general_exponent(params p, real maximum)
{
    return (magnitude(maximum) == infinity()) | everywhere(p->temperature != 1);
}

/* `count` is LANES, or what is left of a line. `plain` says that no lane needs that general way. */
GRED_INLINE real term_at(params p, const struct cpu_chunk *chunk, bool plain, real maximum,
                         int64_t line, int64_t at, int64_t count)
{
    real x = load_from(&chunk->x, line, at, count), y = load_from(&chunk->y, line, at, count);

    return HAS_EXP_TERMS && plain ? exp_bounded(x - maximum) : row_term(p, x, y, maximum);
}

#endif
