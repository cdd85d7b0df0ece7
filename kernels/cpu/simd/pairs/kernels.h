/* The SIMD kernels that sum pairs, in the order that kernels/math/pairs.h gives. */
#ifndef GRED_CPU_PAIR_KERNELS_H
#define GRED_CPU_PAIR_KERNELS_H

#include "kernels/cpu/simd/kernels.h"

/* Kernels write the sums of this many lines at a time, whether or not there are as many. */
#define CPU_LINES_AT_ONCE 16

/*
 * Lines of contiguous elements, in quads. The four lines of a quad are read together, and usually
 * lie in distant parts of memory. Line i begins at data + i / 4 * pitch + i % 4 * part, in bytes.
 */
struct cpu_lines {
    const char *data;
    int64_t pitch, part;
    int dtype; /* unless it is that of words, a vector's worth can be read before a line's end */
};

/* Up to one block of each line. */
struct cpu_block {
    struct cpu_lines x;
    int64_t quads, length;
    int metric; /* a gred_metric */
};

/* Lines of words, with zeros up to a multiple of GRED_CHAINS. */
struct cpu_queries {
    const char *data;
    int64_t pitch;
    int count;
};

/* Memory to prefetch during a kernel: `bytes` from `first` on, in each of CPU_PARTS parts. */
struct cpu_ahead {
    uintptr_t first;
    int64_t part, bytes;
};

/* A word passes unless its product with its factor is below the bound. */
struct cpu_hurdle {
    const void *factors; /* a word for each; or NULL, if all have `factor` */
    double factor, bound;
};

struct cpu_pair_kernels {
    unsigned dtypes; /* a bit for each type that lines may have */

    /* Pairs each line of x with the same line of y, which holds words or has the type of x. */
    void (*side_by_side)(const struct cpu_block *, const struct cpu_lines *y,
                         struct cpu_panel sums);

    /*
     * Pairs each line of x with each query, and gives each query a field. For a cosine, one more
     * field follows with the sums of x x.
     */
    void (*crosswise)(const struct cpu_block *, const struct cpu_queries *, struct cpu_ahead,
                      struct cpu_panel sums);

    /* Takes the next `steps` <= CPU_PARTS steps of one chain, whose lanes are neighbouring rows. */
    void (*lengthen)(int metric, const void *const *x, const void *const *y, int steps,
                     int64_t lanes, struct cpu_panel chain);

    /* The rest take arrays of words in scratch memory. A sum here is never -0. */
    void (*add)(void *to, const void *from, int64_t count);
    void (*add_to_f64)(double *to, const void *from, int64_t count);

    /* Zeroes the pairs that a mask, which may be NULL, or the option nan leaves out. */
    void (*leave_out)(const struct gred_params *, void *x, void *y, const char *mask,
                      int64_t count);

    /* 1 / sqrt(square), or 0 for 0. */
    void (*inverse_roots)(void *to, const void *squares, int64_t count);

    /* Lists the places of the words that pass, and returns their number. */
    int (*sift)(uint16_t *places, const void *words, int64_t count, const struct cpu_hurdle *);
};

#endif
