/* Gives the words of a tile that a mask leaves out the values of their rows. */
#ifndef GRED_CPU_FILLING_H
#define GRED_CPU_FILLING_H

#include "kernels/cpu/simd/panels.h"
#include "kernels/cpu/simd/reading.h"

/* `chosen` is NULL if the whole line is left out. The word at `at` then becomes values[at * step].
 */
GRED_INLINE void fill_line(scalar *to, const scalar *from, int64_t length, const char *chosen,
                           const scalar *values, bool step)
{
    real value = splat(*values);
    int64_t at = 0, rest = length & (LANES - 1);

#pragma GCC unroll 2
    for (; at + LANES <= length; at += LANES) {
        value = step ? load(values + at) : value;
        store(to + at, chosen ? pick(load_mask(chosen + at), load(from + at), value) : value);
    }
    if (!rest)
        return;
    value = step ? load(values + at) : value;
    if (chosen)
        value = pick(load_mask_part(chosen + at, rest), load_first(from + at, rest), value);
    store(to + at, pick(first_lanes(rest), value, load(to + at)));
}

/*
 * Copies `from` to a tile in scratch, which may be the same one. Each element that is left out gets
 * the value of its lane or, without `by_lane`, the first value.
 */
static void fill(const struct cpu_tile *to, const struct cpu_tile *from,
                 const struct cpu_side *side, const void *values, bool by_lane)
{
    int64_t length = line_length(from);

    for (int64_t line = 0; line < line_count(from); line++) {
        const char *chosen = side->data + line * side->pitch;
        const scalar *value = (const scalar *)values + (by_lane && from->is_inner ? line : 0);
        scalar *target = word_in(to, line, 0), *source = word_in(from, line, 0);

        if (side->repeats && *chosen)
            memmove(target, source, (size_t)length * sizeof(scalar));
        else if (side->repeats || (by_lane && !from->is_inner))
            fill_line(target, source, length, side->repeats ? NULL : chosen, value,
                      by_lane && !from->is_inner);
        else
            fill_line(target, source, length, chosen, value, false);
    }
}

static bool are_finite(const void *words, int64_t count)
{
    mask others = splat_word(0);

    for (int64_t at = 0; at < count; at += LANES)
        others |=
            ~(magnitude(load((const scalar *)words + at)) < infinity()) & first_lanes(count - at);
    return !any_lane(others);
}

#endif
