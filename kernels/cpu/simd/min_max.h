/* For stats: the extremes and the zeros of a line of finite floats, in one read. */
#ifndef GRED_CPU_MIN_MAX_H
#define GRED_CPU_MIN_MAX_H

#include "gpureduce/types.h"
#include "kernels/cpu/simd/kernels.h"

/* Of equal extremes, it has the one that the tie rule selects. */
struct cpu_min_max {
    struct cpu_extreme {
        double value;
        int64_t at;
    } least, greatest;
    int64_t zeros;
};

/* `dtype` is f16, bf16 or f32. Each instruction set has its own copy of this function. */
#define cpu_find_min_max CPU_TABLE(cpu_find_min_max, VARIANT)
void cpu_find_min_max(int dtype, const char *line, int64_t count, bool tie_last,
                      struct cpu_min_max *out);

#endif
