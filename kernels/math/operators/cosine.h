/* The fold of cosine, which merges the three sums of blocks of pairs. */
#ifndef GRED_MATH_COSINE_H
#define GRED_MATH_COSINE_H

#include "kernels/math/pairs.h"
#include "kernels/math/state.h"

/* No sum of a block is -0, so +0 leaves them all alone. */
GRED_INLINE state cosine_identity(void)
{
    return state_of(splat(0));
}

GRED_INLINE state cosine_merge(params p, state a, state b)
{
    return state_of_3(a.field[PAIR_XY] + b.field[PAIR_XY], a.field[PAIR_XX] + b.field[PAIR_XX],
                      a.field[PAIR_YY] + b.field[PAIR_YY]);
}

GRED_INLINE result cosine_finish(params p, state s)
{
    real value = splat(0);

    FOR_EACH_LANE(lane)
        LANE_OF(value, lane) =
            (scalar)cosine_of(LANE_OF(s.field[PAIR_XY], lane), LANE_OF(s.field[PAIR_XX], lane),
                              LANE_OF(s.field[PAIR_YY], lane));
    return result_of(value);
}

#endif
