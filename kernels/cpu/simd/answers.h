/* The SIMD kernels that stats, topk and entropy need beyond those of kernels.h. */
#ifndef GRED_CPU_ANSWERS_H
#define GRED_CPU_ANSWERS_H

#include "kernels/cpu/simd/kernels.h"

/* The most positions in a tile of stats, and the fewest for which it reads narrow floats in place.
 */
#define CPU_SUMMARY_POSITIONS CPU_SINGLE_ROW_POSITIONS
#define CPU_LEAST_MIN_MAX 64

/* Of a line of finite floats. Of equal extremes, it has the one that the tie rule selects. */
struct cpu_min_max {
    struct cpu_extreme {
        double value;
        int64_t at;
    } least, greatest;
    int64_t zeros;
};

struct cpu_answer_kernels {
    /* Writes the weighted gap of each term of a chunk. `out` is laid out like the terms. */
    void (*weigh_gaps)(const struct gred_params *, const struct cpu_chunk *, void *out);

    /* The first of `count` words that is not below its bar, or `count`. With a `threshold_step` of
     * 0 they all have the same bar, and with 1 each has its own. It fetches one line `ahead`. */
    int64_t (*find_passing)(const void *words, int64_t count, const void *thresholds,
                            int threshold_step, bool integers, const struct cpu_prefetch *ahead);

    /* With 32-bit words only. `dtype` is f16, bf16 or f32. */
    void (*find_min_max)(int dtype, const char *line, int64_t count, bool tie_last,
                         struct cpu_min_max *);

    /* With 64-bit words only: summary and wide_summary. `finish` writes the words of a gred_summary
     * as fields, and `fold` needs spare room for a copy of a vector of lines, or of a tile of
     * words. */
    const struct cpu_fold_kernels *summaries[2];
};

#endif
