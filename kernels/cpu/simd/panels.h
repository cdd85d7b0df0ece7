/* Between a panel and the states that kernels/math computes with. */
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

#endif
