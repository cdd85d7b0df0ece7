/* Access to panels of states, and to tiles of words. */
#ifndef GRED_CPU_PANELS_H
#define GRED_CPU_PANELS_H

#include "kernels/cpu/simd/kernels.h"
#include "kernels/cpu/simd/lanes.h"
#include "kernels/math/state.h"

GRED_INLINE state get_state(struct cpu_panel panel, int64_t lane, int fields)
{
    state s = state_of(splat(0));

    UNROLL
    for (int f = 0; f < fields; f++)
        s.field[f] = load(panel.data + f * panel.pitch + lane * sizeof(scalar));
    return s;
}

GRED_INLINE void put_state(struct cpu_panel panel, int64_t lane, state s, int fields)
{
    UNROLL
    for (int f = 0; f < fields; f++)
        store(panel.data + f * panel.pitch + lane * sizeof(scalar), s.field[f]);
}

GRED_INLINE struct cpu_panel panel_from(struct cpu_panel panel, int64_t lane)
{
    return (struct cpu_panel){panel.data + lane * (int64_t)sizeof(scalar), panel.pitch};
}

GRED_INLINE void replace_nan(void *words, int64_t count, double value)
{
    for (int64_t at = 0; at < count; at += LANES) {
        real x = load((scalar *)words + at);

        store((scalar *)words + at, pick(is_nan(x), splat((scalar)value), x));
    }
}

GRED_INLINE int64_t line_count(const struct cpu_tile *tile)
{
    return tile->is_inner ? tile->lanes : tile->count;
}

GRED_INLINE int64_t line_length(const struct cpu_tile *tile)
{
    return tile->is_inner ? tile->count : tile->lanes;
}

GRED_INLINE scalar *word_in(const struct cpu_tile *tile, int64_t line, int64_t at)
{
    return (scalar *)tile->data + line * tile->pitch + at;
}

#endif
